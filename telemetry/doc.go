// Package telemetry is how a consumer shows what it is doing: typed events,
// each also a log line and a counter, and snapshots of its state. Its subpackages
// serve those as metrics, probes and a dashboard, trace records, and let an operator step in.
//
// An application gets events through troupe.Config's Subscribers.
//
// Nothing here ever holds a record's key, value or headers. The text of an
// error that a handler returns is passed on as it is.
package telemetry
