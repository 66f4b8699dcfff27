package events

import (
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/troupe-go/troupe/telemetry"
)

// tally adds events up as they are emitted, so that a reader that falls behind misses none.
type tally struct {
	since time.Time

	mu       sync.Mutex
	requests map[string]*requestTally
	topics   map[string]*topicTally
}

type requestTally struct {
	took   Histogram
	failed int64
}

type topicTally struct {
	telemetry.TopicCounts
	handling Handling
	sending  Histogram
}

// Handling is the totals of one topic's handler calls.
type Handling struct {
	Histogram
	// Records counts those that the calls were given.
	Records atomic.Int64
}

func entry[T any](m map[string]*T, key string) *T {
	if m[key] == nil {
		m[strings.Clone(key)] = new(T)
	}
	return m[key]
}

func (t *tally) add(event telemetry.Event) {
	t.mu.Lock()
	defer t.mu.Unlock()
	switch e := event.(type) {
	case telemetry.RequestFinished:
		api := entry(t.requests, e.API)
		api.took.Observe(e.Took, 1, e.Err != nil)
		if e.Err != nil {
			api.failed++
		}
	case telemetry.Fetched:
		entry(t.topics, e.Topic).FetchedBytes += int64(e.Bytes)
	case telemetry.Produced:
		topic := entry(t.topics, e.Topic)
		topic.Sent += int64(e.Records)
		topic.SentBytes += int64(e.Bytes)
		topic.sending.Observe(e.Took, 1, false)
	case telemetry.SendFailed:
		if e.Partition < 0 && t.topics[e.Topic] == nil {
			e.Topic = "" // it may be no topic at all, and there is no end to such names
		}
		entry(t.topics, e.Topic).Unsent += int64(e.Records)
	case telemetry.HandlerFailed:
		entry(t.topics, e.Topic).HandlerFailures++
	case telemetry.RecordSkipped:
		entry(t.topics, e.Topic).Skipped++
	case telemetry.RetryScheduled:
		entry(t.topics, e.Topic).Retried++
	case telemetry.DeadLettered:
		entry(t.topics, e.Topic).DeadLettered++
	case telemetry.SetAsideFailed:
		entry(t.topics, e.Topic).SetAsideFailures++
	}
}

// KeepTotals makes the bus add up what it is told. Call it before the bus is shared.
func (b *Bus) KeepTotals() {
	b.tally = &tally{since: time.Now(), requests: map[string]*requestTally{}, topics: map[string]*topicTally{}}
}

// Handling returns the totals of a topic's handler calls, or nil if no totals are kept.
func (b *Bus) Handling(topic string) *Handling {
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
func (b *Bus) Totals() telemetry.Totals {
	if b.tally == nil {
		return telemetry.Totals{}
	}
	totals := telemetry.Totals{Since: b.tally.since, Requests: map[string]telemetry.RequestTotals{}, Topics: map[string]telemetry.TopicTotals{}}
	b.tally.mu.Lock()
	defer b.tally.mu.Unlock()
	for api, r := range b.tally.requests {
		totals.Requests[api] = telemetry.RequestTotals{Took: r.took.read(), Failed: r.failed}
	}
	for name, t := range b.tally.topics {
		t.Delivered = t.handling.Records.Load()
		totals.Topics[name] = telemetry.TopicTotals{TopicCounts: t.TopicCounts, Handling: t.handling.read(), Sending: t.sending.read()}
	}
	return totals
}
