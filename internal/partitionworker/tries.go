package partitionworker

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"time"

	"github.com/troupe-go/troupe/internal/actors"
	"github.com/troupe-go/troupe/internal/envelope"
	"github.com/troupe-go/troupe/internal/output"
	"github.com/troupe-go/troupe/internal/parking"
	"github.com/troupe-go/troupe/internal/partitionworker/core"
	"github.com/troupe-go/troupe/internal/partitionworker/sink"
	"github.com/troupe-go/troupe/internal/producer"
	"github.com/troupe-go/troupe/internal/source"
	"github.com/troupe-go/troupe/internal/wire"
	"github.com/troupe-go/troupe/kafka"
	"github.com/troupe-go/troupe/telemetry"
)

// longestTry is the most parked records that a batch handler gets in one call.
const longestTry = 1000

// tries is a session's work on parked records. Each of its tasks stands for a parking.Attempt.
type tries struct {
	*Parked
	s      *session
	reader *parking.Reader
	// busy is set while the topic's bounds are being looked up, and for good once the topic is of no more use.
	busy bool
}

func newTries(s *session, cfg source.Config) *tries {
	k := s.r.p.triesOf
	return &tries{Parked: k, s: s, reader: parking.NewReader(k.lot, cfg)}
}

// poll reads the parked topic, and carries out operators' orders.
func (ts *tries) poll() {
	if ts.busy || ts.s.mode.draining {
		return
	}
	r, ledger := ts.s.r, ts.source.workers.Ledger
	if ts.reader.NeedsBounds() {
		ts.lookUpBounds()
		return
	}
	if ts.batches.Load() {
		ts.reader.Batch = min(cmp.Or(ts.s.mode.limits.maxBatch, longestTry), longestTry)
	}
	polled, err := ts.reader.Poll(r.now)
	ts.giveUp(err)
	if polled.Moved {
		r.memory.moves.Add(1)
	}
	if polled.Uncommitted {
		ts.source.progress.Seal()
		ledger.Hurry()
	}
	for _, attempt := range polled.Ordered {
		go ts.setAside(attempt)
	}
	for _, number := range polled.InTheWay {
		r.releaseCall(number, core.Park)
	}
	// A key's next try waits for this one's ack, so nothing would come to fill the handler's batch.
	if status := &ts.s.status; status.Awaiting > 0 && status.Calling == 0 {
		r.host.askForAcks()
	}
}

func (ts *tries) giveUp(err error) {
	if err == nil {
		return
	}
	r := ts.s.r
	ts.busy, err = true, fmt.Errorf("topic %q: %w", r.p.Topic, err)
	if errors.Is(err, parking.ErrLost) {
		r.p.workers.Ledger.Config().Reload(err)
	} else {
		r.fail(-1, err)
	}
}

func (ts *tries) lookUpBounds() {
	r := ts.s.r
	ts.busy = true
	r.background(func() func() {
		var first, end int64
		err := actors.Retry(r.ctx, func() (err error) {
			first, end, err = r.p.workers.bounds(r.ctx, r.p.TopicPartition)
			return err
		})
		return func() {
			ts.busy = false
			if err == nil {
				ts.reader.SetBounds(first, end)
			}
			ts.giveUp(err)
		}
	})
}

// invoke calls the handler for the records of an attempt.
func (ts *tries) invoke(c *call, t *core.Task) error {
	c.diverted = 1
	attempt := ts.lot.Tries.Begin(t.First)
	if attempt == nil {
		return nil // an order, or a new attempt, has taken its records
	}
	records, err := ts.open(attempt)
	if err != nil {
		return err
	}
	c.retries += int32(attempt.Failures) // it is capped
	c.needExtras().offset = t.First
	return c.relayed(t, func(actor *Actor) (err error) {
		if actor.Batch == nil {
			records = records[:1]
		}
		ts.lot.Tries.Cut(t.First, len(records), nil)
		c.diverted = 1 - int32(len(records)) // at most longestTry
		if actor.Batch == nil {
			return actor.Record(c, records[0])
		}
		err = actor.Batch(c, wire.BatchOf(records...))
		if err != nil && c.state.Load()&deferred != 0 {
			err = core.FailedAt(records[0].Offset, err) // the error voids the ack that earlier records wait for
		}
		return err
	})
}

// open returns an attempt's records, up to the first that cannot be opened.
func (ts *tries) open(attempt *parking.Attempt) (records []kafka.Record, _ error) {
	entries, err := attempt.Entries()
	for i := 0; i < len(entries) && err == nil; i++ {
		var e envelope.Entry
		e, err = ts.source.aside.Protection.Keys.Open(entries[i])
		if err == nil {
			records = append(records, e.Record)
		}
	}
	if len(records) == 0 {
		return nil, core.Unreadable(err)
	}
	return records, nil
}

// returned gives the core's event for the result of a call. To the core, an attempt succeeds if any of its records
// does. It always has output, so that its end reaches triesSink.
func (ts *tries) returned(c *call, t *core.Task, o *core.Outcome) core.Event {
	if o != nil && o.Untried && !ts.s.epoch.Stale() {
		ts.lot.Tries.TurnedBack(t.First)
	}
	if o != nil && (o.Terminal || ts.s.epoch.Stale() || !ts.lot.Tries.CutAt(t.First, o.Offset, failureOf(o))) {
		c.takeOutput(t, &core.Outcome{Offset: -1})
		return core.Event{Kind: core.Returned, Task: t, Outcome: o}
	}
	out := c.takeOutput(&core.Task{First: -1, Last: math.MaxInt64}, o)
	if out == nil {
		out = output.New()
	}
	return core.Event{Kind: core.Returned, Task: t, Output: out}
}

func failureOf(o *core.Outcome) parking.Failure {
	f := parking.Failure{Err: o.Err, Delay: o.Delay, Excused: o.Excused || o.RetryAfter || o.Postponed}
	if o.Postponed {
		f.Err = nil
	}
	if o.Excused && f.Delay == 0 {
		f.Delay = time.Millisecond // it waits at the gate, for the outage's end
	}
	return f
}

// failed has the records of a task wait again.
func (ts *tries) failed(t *core.Task, o *core.Outcome) {
	ts.lot.Tries.Failed(t.First, failureOf(o))
	ts.s.written(t, nil, false)
}

// setAside carries out an order. It may block.
func (ts *tries) setAside(attempt *parking.Attempt) {
	a := &ts.source.aside
	ts.lot.Tries.Begin(attempt.Number)
	entries, err := attempt.Entries()
	if err == nil && attempt.Action == parking.DeadLetter && a.Sink == nil {
		err = a.ensureDeadLetters(ts.s.r.ctx)
	}
	out := output.New()
	var events []telemetry.Event
	for i := 0; i < len(entries) && err == nil; i++ {
		e := entries[i]
		cause := errBehindParked
		if i == 0 && attempt.Failures > 0 {
			e.Attempts, cause = attempt.Failures, errors.New(attempt.Error)
		}
		var event telemetry.Event = telemetry.RecordSkipped{TopicPartition: ts.source.TopicPartition, Offset: e.Offset, Key: ts.source.aside.shownKeyOf(e), Attempts: e.Attempts, Err: cause}
		if attempt.Action == parking.DeadLetter {
			event, err = ts.deadLetter(e, cause, out)
		}
		if err == nil {
			events = append(events, event)
		}
	}
	var failure *parking.Failure
	if err != nil {
		failure = &parking.Failure{Err: fmt.Errorf("setting the record aside: %w", err), Excused: true, Delay: time.Second}
	}
	if len(events) == 0 {
		out.Release()
		ts.lot.Tries.Failed(attempt.Number, *failure)
		return
	}
	ts.lot.Tries.Cut(attempt.Number, len(events), failure)
	if ts.lot.Tries.Succeeded(attempt.Number, out.Charge(ts.tries.quota)) {
		for _, event := range events {
			ts.source.workers.Bus.Emit(event)
		}
	}
	ts.source.workers.Ledger.Staged()
}

// deadLetter gives a parked record to the application's sink, or else adds its dead letter to out. One that cannot be
// opened stays sealed.
func (ts *tries) deadLetter(e envelope.Entry, cause error, out *output.Output) (telemetry.Event, error) {
	a := &ts.source.aside
	key := a.shownKeyOf(e)
	e.FailedAt, e.Due = time.Now(), time.Time{}
	if opened, err := a.Protection.Keys.Open(e); err == nil {
		opened.Error = cause.Error()
		e = a.Protection.Apply(opened)
	}
	event, m := a.deadLetter(nil, e, e.Offset, cause)
	event.Key = key
	if a.Sink != nil {
		return event, a.giveToSink(ts.s.r.ctx, e.Offset, m.Value)
	}
	to := producer.Verbatim(producer.To(event.To))
	err := a.Producer.Check(&to, &m)
	if err == nil {
		out.Add(0, &to, &m)
	}
	return event, err
}

// triesSink takes an attempt's records out of their queue once their output is safe.
type triesSink struct {
	*Parked
	next sink.Sink
}

// Write implements sink.Sink.
func (s triesSink) Write(w sink.Write) (staged bool) {
	number, done, ledger := w.Output.First, w.Done, s.source.workers.Ledger
	if w.Output.Len() == 0 || s.source.workers.exactlyOnce() {
		s.lot.Tries.Succeeded(number, w.Output)
		ledger.Staged()
		return true
	}
	w.Done = func(failure *sink.Failure) {
		if failure == nil {
			s.lot.Tries.Succeeded(number, nil)
		}
		done(failure)
	}
	return s.next.Write(w)
}

// Flush implements sink.Sink.
func (s triesSink) Flush(ctx context.Context) { s.next.Flush(ctx) }
