package telemetry

import "time"

// Totals is what a consumer or a client has done since it started. It is kept only under a Monitor.
type Totals struct {
	// Since is when it started.
	Since time.Time
	// Requests is by Kafka's name for the API.
	Requests map[string]RequestTotals
	// Topics is by name. Sends that failed before their topic was ever written to are under "".
	Topics map[string]TopicTotals
}

// RequestTotals is the requests of one API that have finished.
type RequestTotals struct {
	Took   Timing
	Failed int64
}

// TopicTotals is what was read from one topic, and written to it.
type TopicTotals struct {
	TopicCounts
	// Handling is of handler calls, and Sending of batches that were acknowledged.
	Handling, Sending Timing
}

// TopicCounts is the plain numbers of TopicTotals.
type TopicCounts struct {
	// Assigned says that a partition of the topic has been.
	Assigned                               bool
	FetchedBytes, HandlerFailures, Skipped int64
	// Delivered counts the records that the handler was given, each time that it was.
	Delivered int64
	// Retried and DeadLettered count records that were written aside, and SetAsideFailures the writes that failed.
	Retried, DeadLettered, SetAsideFailures int64
	// Sent and Unsent count records. SentBytes is after compression.
	Sent, Unsent, SentBytes int64
}

// Timing is a reading of a Histogram.
type Timing struct {
	Count   uint64
	Seconds float64
	// Buckets says, for each bound in seconds, how many took no longer.
	Buckets map[float64]uint64
	// Failed is the part of all this that failed, or nil.
	Failed *Timing
}
