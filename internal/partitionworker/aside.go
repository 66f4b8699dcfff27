package partitionworker

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/troupe-go/troupe/internal/envelope"
	"github.com/troupe-go/troupe/kafka"
	"github.com/troupe-go/troupe/supervisor"
	"github.com/troupe-go/troupe/telemetry"
)

// Aside is where records go that a policy takes out of their partition's way.
type Aside struct {
	Group string
	// Delays has an element for each retry topic.
	Delays []time.Duration
	// Topic takes the dead letters, unless Sink does. With neither, there can be none.
	Topic string
	Sink  func(context.Context, envelope.Entry) error
	// EnsureTopic makes sure that Topic exists.
	EnsureTopic func(context.Context) error
	Protection  envelope.Protection
	// QueueOf reports whether a topic is one of the group's retry or replay topics.
	QueueOf func(topic string) (Queue, bool)
	// Grace is how long a drain waits for a write.
	Grace time.Duration
}

// Write stores m, the entry of the record at offset of the partition from, in
// topic. The progress passes that record once it returns nil. The partition's
// runner calls it, and does nothing else meanwhile. A retry topic mirrors its
// source, so there m belongs in the partition of from's number; in the dead-letter
// topic it has a key, which chooses the partition.
type Write func(ctx context.Context, from Control, offset int64, topic string, m kafka.Message) error

// ErrDeadLettered is why a consumer stops under dead_letter_and_stop.
var ErrDeadLettered = errors.New("the record was dead-lettered, and the policy is to stop")

var errNowhere = errors.New("a consumer with no group needs failure.dead_letter_topic to dead-letter a record")

// dispose applies an action that sets the one record of a task aside.
func (r *runner) dispose(t *task, s strike, action Action) {
	if action == Skip {
		r.p.cfg.Bus.Emit(telemetry.RecordSkipped{TopicPartition: r.p.TopicPartition, Offset: t.first, Attempts: s.attempts, Err: s.err})
		r.setAside(t)
		return
	}
	ctx, cancel := context.WithTimeoutCause(r.ctx, r.p.cfg.CallTimeout, fmt.Errorf("no answer within request_timeout: %w", context.DeadlineExceeded))
	defer cancel()
	// A drain that ended the write at once would repeat a record without any fault.
	defer context.AfterFunc(r.waits, func() {
		select {
		case <-time.After(r.p.cfg.Aside.Grace):
			cancel()
		case <-ctx.Done():
		}
	})()
	write := r.writeDeadLetter
	if action == retryLater {
		write = r.writeRetry
	}
	event, err := write(ctx, t.first, r.entryOf(t, s), s.err)
	switch {
	case r.ctx.Err() != nil:
	case err != nil:
		r.unwritten(t, s, err)
	default:
		r.p.cfg.Bus.Emit(event)
		if r.transactional && (action == retryLater || r.p.cfg.Aside.Sink == nil) {
			r.passStaged(t, s)
		} else {
			r.setAside(t)
		}
		if action == DeadLetterAndStop {
			r.fail(t.first, fmt.Errorf("%w: %w", ErrDeadLettered, s.err))
		}
	}
}

// entryOf adds a strike to the history of a task's record.
func (r *runner) entryOf(t *task, s strike) envelope.Entry {
	e := envelope.Entry{Record: t.record}
	for record := range t.batch.All() {
		e.Record = record
	}
	if r.p.queued {
		// What cannot be opened is kept as it lies, as a record of the queue's own.
		if earlier, err := r.open(e.Record); err == nil {
			e = earlier
		}
	}
	e.Group, e.Error, e.FailedAt, e.Due = r.p.cfg.Aside.Group, s.err.Error(), s.at, time.Time{}
	e.Attempts += s.attempts
	if e.Stage = envelope.StageHandler; find(s.err, undecodable) != nil {
		e.Stage = envelope.StageDecode
	}
	if v := find(s.err, staged); v != nil {
		e.Stage = cmp.Or(v.stage, e.Stage)
	}
	return e
}

func (r *runner) writeRetry(ctx context.Context, offset int64, e envelope.Entry, cause error) (telemetry.Event, error) {
	p, aside := r.p, &r.p.cfg.Aside
	e.Retries, e.Due = p.queue.Retry+1, time.Now().Add(aside.Delays[p.queue.Retry])
	topic, m := envelope.RetryTopic(aside.Group, p.queue.Source, e.Retries), kafka.Message{Value: envelope.Encode(aside.Protection.Apply(e))}
	event := telemetry.RetryScheduled{
		TopicPartition: p.TopicPartition, Offset: offset, To: topic, Retry: e.Retries, Delay: aside.Delays[p.queue.Retry], Attempts: e.Attempts, Err: cause,
	}
	return event, p.cfg.Write(ctx, Control{p.TopicPartition, r}, offset, topic, m)
}

func (r *runner) writeDeadLetter(ctx context.Context, offset int64, e envelope.Entry, cause error) (telemetry.Event, error) {
	p, aside := r.p, &r.p.cfg.Aside
	event := telemetry.DeadLettered{TopicPartition: p.TopicPartition, Offset: offset, ID: e.ID(), Stage: e.Stage, Attempts: e.Attempts, Err: cause}
	if e = aside.Protection.Apply(e); aside.Sink != nil {
		// A copy, since a sink that is abandoned must not see its buffer reused.
		own, err := envelope.Decode(envelope.Encode(e))
		if err == nil {
			select {
			case err = <-supervisor.Contain(func() error { return aside.Sink(ctx, own) }):
			case <-ctx.Done():
				err = context.Cause(ctx)
			}
		}
		return event, err
	}
	if err := aside.EnsureTopic(ctx); err != nil {
		return nil, err
	}
	event.To = aside.Topic
	return event, p.cfg.Write(ctx, Control{p.TopicPartition, r}, offset, aside.Topic, kafka.Message{Key: []byte(event.ID), Value: envelope.Encode(e)})
}

// unwritten holds a record whose entry could not be stored. Its strike stays
// spent, so what is tried again is the write and not the handler.
func (r *runner) unwritten(t *task, s strike, err error) {
	s.last, s.crashes, s.unwritten = t.first, 0, fmt.Errorf("setting the record aside: %w", err)
	s.writes++
	r.p.editStrikes(r, func(strikes map[int64]strike) {
		s.release = cmp.Or(strikes[t.first].release, s.release) // an operator may have chosen meanwhile
		strikes[t.first] = s
		r.p.noteFailure(t.first, s.attempts, s.unwritten, true)
	})
	r.p.cfg.Bus.Emit(telemetry.SetAsideFailed{TopicPartition: r.p.TopicPartition, Offset: t.first, Writes: s.writes, Err: err})
	r.await(t, r.p.policy.Backoff.Delay(s.writes))
	t.struck, t.stalled, r.troubled = true, true, true
}
