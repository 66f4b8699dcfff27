// Package troupetest is for testing an application's handlers and consumers.
//
// [Drive] gives records to a handler, and says what became of them. [VerdictOf] says
// what one of its errors asks for. [Run] starts an in-memory
// [Cluster], to feed, to start consumers on, and to inject faults into.
// Neither opens a socket or needs a broker to be running. Both use Troupe's real
// consumer, so a handler meets what it will meet in production, and both run under
// testing/synctest, so backoffs, timers and timeouts take no real time.
//
// Methods fail the test when they cannot do as asked, so call them from the test's
// own goroutine. What they start is stopped when the test ends.
package troupetest
