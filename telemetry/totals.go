package telemetry

import (
	"strings"
	"sync"
)

// Totals is what a consumer or a client has done since it started. It is kept only under a Monitor.
type Totals struct {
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
	// Retried and DeadLettered count records that were written aside, and SetAsideFailures the writes that failed.
	Retried, DeadLettered, SetAsideFailures int64
	// Sent and Unsent count records. SentBytes is after compression.
	Sent, Unsent, SentBytes int64
}

// tally adds events up as they are emitted, so that a reader that falls behind misses none.
type tally struct {
	mu       sync.Mutex
	requests map[string]*requestTally
	topics   map[string]*topicTally
}

type requestTally struct {
	took   Histogram
	failed int64
}

type topicTally struct {
	TopicCounts
	handling, sending Histogram
}

func entry[T any](m map[string]*T, key string) *T {
	if m[key] == nil {
		m[strings.Clone(key)] = new(T)
	}
	return m[key]
}

func (t *tally) add(event Event) {
	t.mu.Lock()
	defer t.mu.Unlock()
	switch e := event.(type) {
	case RequestFinished:
		api := entry(t.requests, e.API)
		if api.took.Observe(e.Took, 1); e.Err != nil {
			api.failed++
		}
	case Fetched:
		entry(t.topics, e.Topic).FetchedBytes += int64(e.Bytes)
	case Produced:
		topic := entry(t.topics, e.Topic)
		topic.Sent += int64(e.Records)
		topic.SentBytes += int64(e.Bytes)
		topic.sending.Observe(e.Took, 1)
	case SendFailed:
		if e.Partition < 0 && t.topics[e.Topic] == nil {
			e.Topic = "" // it may be no topic at all, and there is no end to such names
		}
		entry(t.topics, e.Topic).Unsent += int64(e.Records)
	case HandlerFailed:
		entry(t.topics, e.Topic).HandlerFailures++
	case RecordSkipped:
		entry(t.topics, e.Topic).Skipped++
	case RetryScheduled:
		entry(t.topics, e.Topic).Retried++
	case DeadLettered:
		entry(t.topics, e.Topic).DeadLettered++
	case SetAsideFailed:
		entry(t.topics, e.Topic).SetAsideFailures++
	}
}

// KeepTotals makes the bus add up what it is told. Call it before the bus is shared.
func (b *Bus) KeepTotals() {
	b.tally = &tally{requests: map[string]*requestTally{}, topics: map[string]*topicTally{}}
}

// Handling returns the histogram of a topic's handler calls, or nil if no totals are kept.
func (b *Bus) Handling(topic string) *Histogram {
	if b.tally == nil {
		return nil
	}
	b.tally.mu.Lock()
	defer b.tally.mu.Unlock()
	t := entry(b.tally.topics, topic)
	t.Assigned = true
	return &t.handling
}

// Totals returns what has been added up.
func (b *Bus) Totals() Totals {
	if b.tally == nil {
		return Totals{}
	}
	totals := Totals{Requests: map[string]RequestTotals{}, Topics: map[string]TopicTotals{}}
	b.tally.mu.Lock()
	defer b.tally.mu.Unlock()
	for api, r := range b.tally.requests {
		totals.Requests[api] = RequestTotals{r.took.read(), r.failed}
	}
	for name, t := range b.tally.topics {
		totals.Topics[name] = TopicTotals{t.TopicCounts, t.handling.read(), t.sending.read()}
	}
	return totals
}
