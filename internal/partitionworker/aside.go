package partitionworker

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/troupe-go/troupe/internal/brief"
	"github.com/troupe-go/troupe/internal/envelope"
	"github.com/troupe-go/troupe/internal/output"
	"github.com/troupe-go/troupe/internal/partitionworker/core"
	"github.com/troupe-go/troupe/internal/partitionworker/sink"
	"github.com/troupe-go/troupe/internal/producer"
	"github.com/troupe-go/troupe/kafka"
	"github.com/troupe-go/troupe/telemetry"
)

// Aside is where records go that a policy takes out of their partition's way.
type Aside struct {
	// Queues names the group's retry, replay and dead-letter topics.
	Queues *envelope.Queues
	// Sink, unless nil, takes the dead letters in place of the topic.
	Sink       func(context.Context, envelope.Entry) error
	Protection envelope.Protection
	// Refusal, unless nil, is why the handler must not be given retried or replayed records. They are held.
	Refusal error
	// Producer writes the entries, unless they are part of a transaction.
	Producer *producer.Producer
}

// setAside writes the retries and dead letters of one partition, and reads the entries of one that is a queue: a
// retry or replay topic. There, tasks, failures and the progress count in the queue's own offsets, and the handler is
// given the original records, one to a call.
type setAside struct {
	*Aside
	p       *Partition
	queue   envelope.Queue
	isQueue bool
	sink    sink.Sink
	// topicExists is set while the latest write to the dead-letter topic has succeeded.
	topicExists atomic.Bool
}

func (a *setAside) init(p *Partition) {
	a.Aside, a.p = &p.workers.Aside, p
	a.queue, a.isQueue = a.Queues.Lookup(p.Topic)
	a.sink = newSink(p, a.Producer, func() {})
}

// sourceTopic returns the topic that the partition's records were first read from.
func (a *setAside) sourceTopic() string { return cmp.Or(a.queue.Source, a.p.Topic) }

func (a *setAside) policy() core.Policy {
	policy := a.p.workers.Failure
	isReplay := a.isQueue && a.queue.Retry == 0
	policy.RetryTopic = !isReplay && a.queue.Retry < len(a.Queues.Delays)
	if a.queue.Parked {
		policy.Parked, policy.Attempts, policy.RetryTopic = true, 1, false
	}
	for _, action := range []*core.Action{&policy.Then, &policy.OnDecode} {
		if *action == core.Park && a.isQueue {
			*action = core.Hold // it has no order left to keep, and holds up no source
		}
	}
	return policy
}

func (a *setAside) takesDeadLetters() bool { return a.Queues.DeadLetterTopic != "" || a.Sink != nil }

func (a *setAside) deadLetterTopic() string { return a.Queues.StoredName(a.Queues.DeadLetterTopic) }

// overlaps reports whether several records may be on their way at once. The application's sink gets a partition's in order.
// A handler that stores offsets itself would move them past a record that is not yet stored.
// A key's next record must find it parked.
func (a *setAside) overlaps() bool {
	return a.Sink == nil && !a.p.workers.handlerStoresOffsets() && !a.Queues.Parks
}

// open returns the entry that a queue's record holds. No policy may pass one that
// cannot be opened: the cure is a key, or a newer release.
func (a *setAside) open(record kafka.Record) (envelope.Entry, error) {
	e, err := envelope.Decode(record.Value)
	if err == nil {
		e, err = a.Protection.Keys.Open(e)
	}
	if err == nil && (e.Group != a.Queues.Group || e.Topic != a.queue.Source) {
		err = fmt.Errorf("the entry belongs to group %.300q and topic %q", e.Group, e.Topic)
	}
	if err != nil {
		return e, core.Unreadable(err)
	}
	return e, nil
}

// shownKey returns the key that events show of one of the partition's records. In a queue that is the original's.
func (a *setAside) shownKey(record kafka.Record) string {
	if !a.p.workers.ShowKeys {
		return ""
	}
	if a.isQueue {
		e, err := a.open(record)
		if err != nil {
			return ""
		}
		record = e.Record
	}
	return brief.Text(string(record.Key))
}

// shownKeyOf is shownKey for the record of an entry, which may be sealed.
func (a *setAside) shownKeyOf(e envelope.Entry) string {
	if !a.p.workers.ShowKeys {
		return ""
	}
	opened, err := a.Protection.Keys.Open(e)
	if err != nil {
		return ""
	}
	return a.shownKey(opened.Record)
}

func dueOf(record kafka.Record) time.Time {
	e, _ := envelope.Decode(record.Value) // its call fails, if it cannot be read
	return e.Due
}

// entryOf adds a history to that of a task's record.
func (a *setAside) entryOf(t *core.Task, h *core.History) envelope.Entry {
	e := envelope.Entry{Record: t.FirstRecord()}
	if a.isQueue {
		// What cannot be opened is kept as it lies, as a record of the queue's own.
		if earlier, err := a.open(e.Record); err == nil {
			e = earlier
		}
	}
	e.Group, e.Error, e.FailedAt, e.Due = a.Queues.Group, h.Cause.Err.Error(), h.At, time.Time{}
	e.Attempts += h.Attempts
	e.Stage = envelope.StageHandler
	if h.Cause.Undecodable {
		e.Stage = envelope.StageDecode
	}
	e.Stage = cmp.Or(h.Cause.Stage, e.Stage)
	return e
}

// scratch is room to encode an entry of the usual size in, until it has been copied into its output.
type scratch [2 << 10]byte

var scratches = sync.Pool{New: func() any { return new(scratch) }}

// store begins to write a task's record. The session hears how that ended.
func (a *setAside) store(s *session, t *core.Task, d *core.Detail) {
	if s.tickets != nil {
		s.tickets.failed(t, d.History.Cause)
		return
	}
	e, tp, offset, cause := a.entryOf(t, &d.History), a.p.TopicPartition, t.First, d.History.Cause.Err
	if d.Action == core.Park {
		a.p.Parked.park(s, t, e, cause)
		return
	}
	w := &entryWrite{a: a, s: s, task: t, history: &d.History}
	room := scratches.Get().(*scratch)
	defer scratches.Put(room)
	if d.Action == core.RetryLater {
		delay := a.Queues.Delays[a.queue.Retry]
		e.Retries, e.Due = a.queue.Retry+1, s.r.now.Add(delay)
		topic := a.Queues.StoredName(envelope.RetryTopic(e.Group, a.sourceTopic(), e.Retries))
		w.event = telemetry.RetryScheduled{TopicPartition: tp, Offset: offset, Key: a.shownKey(t.FirstRecord()), To: topic, Retry: e.Retries, Delay: delay, Attempts: e.Attempts, Err: cause}
		// A retry topic mirrors its source, so the entry belongs in the partition of the same number.
		w.send(producer.To(topic).Partition(tp.Partition), &kafka.Message{Value: envelope.Append(room[:0], a.Protection.Apply(e))})
		return
	}
	event, m := a.deadLetter(room[:0], a.Protection.Apply(e), offset, cause)
	event.Key = a.shownKey(t.FirstRecord())
	w.event, w.deadLetter = event, true
	switch {
	case a.Sink != nil:
		encoded := bytes.Clone(m.Value)
		go func() { w.end(a.giveToSink(s.r.ctx, offset, encoded), false) }()
	case a.topicExists.Load():
		w.send(producer.To(event.To), &m)
	default:
		go w.ensureTopicAndSend(kafka.Message{Key: m.Key, Value: bytes.Clone(m.Value)})
	}
}

// deadLetter returns the message for an entry that is protected, and the event for when that has been written.
// The message's value is appended to room.
func (a *setAside) deadLetter(room []byte, e envelope.Entry, offset int64, cause error) (telemetry.DeadLettered, kafka.Message) {
	event := telemetry.DeadLettered{TopicPartition: a.p.TopicPartition, Offset: offset, To: a.deadLetterTopic(), ID: e.ID(), Stage: e.Stage, Attempts: e.Attempts, Err: cause}
	return event, kafka.Message{Key: []byte(event.ID), Value: envelope.Append(room, e)}
}

func (a *setAside) ensureDeadLetters(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, a.p.workers.RequestTimeout)
	defer cancel()
	return a.Queues.EnsureDeadLetters(ctx)
}

// giveToSink decodes the entry again, so that a sink that is abandoned shares no buffer.
func (a *setAside) giveToSink(ctx context.Context, offset int64, encoded []byte) error {
	workers := a.p.workers
	entry, err := envelope.Decode(encoded)
	if err != nil {
		return err
	}
	timeout := fmt.Errorf("no answer within request_timeout: %w", context.DeadlineExceeded)
	ctx, cancel := context.WithTimeoutCause(ctx, workers.RequestTimeout, timeout)
	defer cancel()
	if o := workers.supervise(ctx, a.p.TopicPartition, offset, func(ctx context.Context) error { return a.Sink(ctx, entry) }); o != nil {
		return o.Err
	}
	return nil
}

// entryWrite is the write of one retry or dead letter.
type entryWrite struct {
	a          *setAside
	s          *session
	task       *core.Task
	history    *core.History
	event      telemetry.Event
	deadLetter bool
}

func (w *entryWrite) ensureTopicAndSend(m kafka.Message) {
	if err := w.a.ensureDeadLetters(w.s.r.ctx); err != nil {
		w.end(err, false)
	} else {
		w.send(producer.To(w.a.deadLetterTopic()), &m)
	}
}

func (w *entryWrite) send(to producer.Target, m *kafka.Message) {
	a := w.a
	to = producer.Verbatim(to)
	if err := a.Producer.Check(&to, m); err != nil {
		w.end(err, false)
		return
	}
	entry := output.New()
	entry.Add(w.history.First, &to, m)
	entry = entry.Charge(a.p.quota)
	entry.First, entry.Last = w.history.First, w.history.First
	staged := a.sink.Write(sink.Write{Output: entry, Counter: w.s.epoch.counter, Done: func(failure *sink.Failure) {
		if failure != nil {
			w.end(failure.Err, false)
		} else {
			w.end(nil, false)
		}
	}})
	if staged {
		w.end(nil, true)
	}
}

func (w *entryWrite) end(err error, staged bool) {
	if w.deadLetter {
		w.a.topicExists.Store(err == nil)
	}
	if err == nil && !staged {
		w.a.p.withFailures(w.s.epoch, func(failures *core.Failures, _ bool) { failures.Stored(w.history) })
	}
	if err == nil && (!staged || !w.s.epoch.Stale()) {
		w.a.p.workers.Bus.Emit(w.event)
	}
	w.s.written(w.task, err, staged)
}
