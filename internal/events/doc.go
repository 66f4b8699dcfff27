// Package events takes what the actors report to where it is seen: the log, the
// counters, the totals, the journal, and the application's subscribers.
package events
