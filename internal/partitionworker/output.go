package partitionworker

import (
	"errors"

	"github.com/troupe-go/troupe/internal/output"
	"github.com/troupe-go/troupe/internal/partitionworker/core"
	"github.com/troupe-go/troupe/internal/partitionworker/sink"
	"github.com/troupe-go/troupe/internal/producer"
	"github.com/troupe-go/troupe/kafka"
)

// newSink returns a sink that sends through the producer, or under exactly-once one that stages.
func newSink(p *Partition, through *producer.Producer, start func()) sink.Sink {
	cfg := &p.workers.Config
	if p.workers.exactlyOnce() {
		return sink.Staging{Partition: p.TopicPartition, Progress: p.progress, Ledger: cfg.Ledger}
	}
	return &sink.Sending{Base: cfg.Base, Producer: through, Start: start, Quota: p.quota}
}

// write sends the output of a task whose call has succeeded.
func (s *session) write(t *core.Task, out *output.Output) {
	out.First, out.Last = t.First, t.Last
	staged := s.r.p.output.Write(sink.Write{
		Output: out, Counter: s.epoch.counter, Cautious: t.Retries > 0 && t.Count > 1,
		Done: func(failure *sink.Failure) { s.written(t, verdictOn(failure), false) },
	})
	if staged {
		s.events = append(s.events, core.Event{Kind: core.Written, Task: t})
	}
}

// written reports the end of a write. Any goroutine may call it.
func (s *session) written(t *core.Task, err error, staged bool) {
	event := core.Event{Kind: core.Written, Task: t, Outcome: core.Classify(err), Flag: staged}
	s.r.wake(s.r.inbox.Put(message{session: s, event: event}), err != nil)
}

// verdictOn says whether output that failed is its record's fault.
func verdictOn(failure *sink.Failure) error {
	if failure == nil {
		return nil
	}
	err := failure.Err
	var code kafka.Code
	errors.As(err, &code)
	switch code {
	case kafka.MessageTooLarge, kafka.InvalidRecord, kafka.InvalidTimestamp:
		err = core.Poison(err)
	case kafka.TopicAuthorizationFailed:
		err = core.Terminal(err)
	default:
		err = core.RetryAfter(0, err)
	}
	return core.FailedAt(failure.Offset, err)
}
