package partitionworker

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/troupe-go/troupe/internal/partitionworker/core"
	"github.com/troupe-go/troupe/internal/partitionworker/sink"
	"github.com/troupe-go/troupe/internal/producer"
	"github.com/troupe-go/troupe/internal/state"
	"github.com/troupe-go/troupe/kafka"
)

// keyed joins a partition to the state of a keyed actor. Its methods do nothing special for a nil one.
//
// Whatever finishes a record tells the state first: a call, a retry, a dead letter and parking. So the state's
// checkpoint never lacks a record that the core has finished.
type keyed struct {
	p     *Partition
	input *state.Input
	// session is the partition's latest, or nil.
	session atomic.Pointer[session]
}

var (
	errKeyedSeek  = errors.New("a keyed actor's state would count records twice, or miss them; see `troupe state`")
	errKeyedDefer = core.Terminal(errors.New("troupe.Defer cannot be used by a keyed actor, whose changes apply when its call returns"))
)

// AddKeyed has a partition change a table, which has admitted it. It comes before AddParked, and before its progress is tracked.
func AddKeyed(p *Partition, table *state.Table) {
	k := &keyed{p: p}
	waits := k.waits
	if p.aside.isQueue {
		waits = nil // its records have given up their order
	}
	k.input = table.Attach(p.Topic, p.progress, p.quota, waits)
	p.keyed, p.aside.sink = k, k
	if p.TopicPartition == table.TopicPartition {
		addTimers(p, table)
	}
}

// begin says that a session, which has its core, reads the partition from its position.
func (k *keyed) begin(s *session) {
	k.input.Restart()
	k.session.Store(s)
}

// waits reports whether a key may have records that were read and are not finished, or are parked.
func (k *keyed) waits(key []byte) bool {
	waits := true
	if s := k.session.Load(); s != nil {
		k.p.withFailures(s.epoch, func(_ *core.Failures, stale bool) { waits = stale || s.core.HasTask(core.HashKey(key)) })
	}
	return waits || k.p.Parked.diverts() && k.p.Parked.lot.Has(key)
}

// around returns a handler that gives each record's call its key, and applies what the call has changed.
func (k *keyed) around(handle func(context.Context, kafka.Record) error) func(context.Context, kafka.Record) error {
	if k == nil {
		return handle
	}
	return func(ctx context.Context, record kafka.Record) error {
		c := ctx.(*call)
		p, offset := c.session.r.p, record.Offset
		if p.aside.isQueue {
			offset = c.extras.Load().offset
		} else {
			k.input.Reached(record.Timestamp)
		}
		if !p.isSide && k.input.Finished(offset) {
			return nil
		}
		if c.state.Load()&shared != 0 && p.workers.Room.Tight() {
			return core.ErrUntried // a stream passes no gate
		}
		return verdictOnState(k.call(c, offset, &record, handle), offset)
	}
}

func (k *keyed) call(c *call, offset int64, record *kafka.Record, handle func(context.Context, kafka.Record) error) error {
	key, err := k.input.Table.Lock(record.Key, c.session.epoch, c.session.r.p.quota)
	if err != nil {
		return err
	}
	defer key.Unlock()
	if err := fireOverdue(c, key, offset, record.Timestamp); err != nil {
		return err
	}
	changes := key.Begin(c)
	defer changes.Discard()
	if err := handle(changes, *record); err != nil {
		return userError{err}
	}
	if parked := c.session.r.p.triesOf; parked != nil {
		return key.Apply(changes, func() bool { return parked.lot.Tries.Succeeded(offset, nil) })
	}
	return key.Finish(changes, k.input, offset)
}

// userError keeps an error of the application's from being taken for one of the state's, which it may wrap.
type userError struct{ error }

// verdictOnState says what follows from a key that could not be locked or changed. The record is not to blame.
func verdictOnState(err error, offset int64) error {
	if user, is := err.(userError); is || err == nil { //nolint:errorlint // Only the outermost counts.
		return user.error
	}
	if errors.Is(err, state.ErrBusy) {
		return core.ErrUntried
	}
	return core.Postpone(offset, abandonAfter) // the partition is being restarted or let go
}

// slowTimers is how long a record's call may spend on timers. After that it begins again, so that the record has the
// whole of handler_timeout, and meets the gates as they are by then.
const slowTimers = 10 * time.Millisecond

// fireOverdue runs the timers that were due before a record was stamped. If one fails, the record waits for it.
func fireOverdue(c *call, key *state.Key, offset int64, timestamp time.Time) error {
	var began time.Time
	for {
		overdue, wait := key.Overdue(timestamp)
		switch {
		case !overdue:
			return nil
		case wait > 0:
			return userError{core.Postpone(offset, wait)}
		}
		if began.IsZero() {
			began = time.Now()
		}
		var o *core.Outcome
		var failure error
		c.session.inTimers.Store(offset, true)
		protect(func() error { failure = key.Fire(c); return failure }, func(outcome *core.Outcome) {
			if o = outcome; o != nil && !o.Terminal && !o.Outage {
				key.TimerFailed(o.Err, o.Delay) // here, since a runtime.Goexit goes no further
			}
		})
		c.session.inTimers.Delete(offset)
		switch {
		case c.session.epoch.Stale():
			return state.ErrUnavailable
		case o == nil && (c.session.r.p.workers.Room.Tight() || time.Since(began) > slowTimers):
			return state.ErrBusy // the gate comes before the next
		case o == nil:
		case o.Terminal:
			return userError{core.Terminal(o.Err)}
		case o.Outage:
			return userError{failure}
		}
	}
}

// excuseTimer keeps a call that has crashed in a timer from spending an attempt of its record.
func (s *session) excuseTimer(offset int64, o *core.Outcome) *core.Outcome {
	if o == nil || !o.Crashed {
		return o
	}
	if _, inTimer := s.inTimers.Load(offset); !inTimer {
		return o
	}
	excused := *o
	excused.Excused = true
	return &excused
}

// emitWithState is Emit for a keyed actor, whose output is applied with its changes.
func emitWithState(ctx context.Context, to *producer.Target, m *kafka.Message) error {
	if err := kafka.CheckTopic(to.Topic()); err != nil {
		return core.Poison(err)
	}
	if changes := state.CallOf(ctx); changes == nil || !changes.Emit(to, m) {
		return errEmitOutside
	}
	return nil
}

// setAside runs take, which reports whether it has parked a record. For a keyed actor that finishes the record, and
// take does not run if the state has it already.
func (k *keyed) setAside(offset int64, take func() bool) {
	if k == nil {
		take()
	} else {
		k.input.SetAside(offset, nil, take)
	}
}

// Write implements sink.Sink, for retries and dead letters.
func (k *keyed) Write(w sink.Write) (staged bool) {
	defer w.Output.Release()
	k.input.SetAside(w.Output.First, w.Output, func() bool {
		current, _ := k.p.progress.Current()
		return current == w.Counter
	})
	return true
}

// Flush implements sink.Sink.
func (*keyed) Flush(context.Context) {}

func (k *keyed) lostRecords(from, end int64) error {
	return fmt.Errorf("the log, which ends at %d, has lost records before offset %d, and reading it again would count others twice; "+
		"stop the group, set its offset with `troupe groups reset`, and then run %s", end, from, k.input.Table.Command("adopt"))
}
