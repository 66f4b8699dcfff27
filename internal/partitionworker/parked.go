package partitionworker

import (
	"context"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/troupe-go/troupe/internal/envelope"
	"github.com/troupe-go/troupe/internal/parking"
	"github.com/troupe-go/troupe/internal/partitionworker/core"
	"github.com/troupe-go/troupe/internal/wire"
	"github.com/troupe-go/troupe/kafka"
	"github.com/troupe-go/troupe/telemetry"
)

// Parked joins a partition to its parked records. The source parks them, and a side tries them.
type Parked struct {
	lot           *parking.Lot
	source, tries *Partition
	// batches is set once the source's handler is known to take batches.
	batches atomic.Bool
	// handled is the highest count that a snapshot has shown.
	handled atomic.Int64
}

// AddParked gives a partition, before its Start, the parked topic with this name and id.
func AddParked(p *Partition, topic string, id kafka.TopicID) {
	w := p.workers
	k := &Parked{source: p}
	k.tries = addSide(p, kafka.TopicPartition{Topic: topic, Partition: p.Partition}, id)
	k.tries.keyed = p.keyed
	k.lot = parking.NewLot(parking.Config{
		Source: p.TopicPartition, Group: w.Aside.Queues.Group, Topic: topic, Protection: w.Aside.Protection,
		Backoff: w.Failure.Backoff, ShowKeys: w.ShowKeys, Exact: w.exactlyOnce() && p.keyed == nil,
		SourceQuota: p.quota, TryQuota: k.tries.quota, Check: w.Aside.Producer.Check, Bus: w.Bus,
		Changed: p.progress.Touch,
	})
	k.tries.output = triesSink{k, k.tries.output}
	p.Parked, k.tries.triesOf = k, k
	p.progress.Attach(k.lot)
}

// diverts reports whether some of the source's records may not be for the handler. k may be nil.
func (k *Parked) diverts() bool { return k != nil && k.lot.Diverts() }

// keyOf returns what orders a record. It may run the application's code.
func (r *runner) keyOf(record *kafka.Record) []byte {
	if key := r.host.handler.Key; key != nil {
		return key(*record)
	}
	return record.Key
}

// follow parks a record if its key is parked, and reports whether the handler is to be spared it.
func (k *Parked) follow(s *session, record *kafka.Record) (followed bool, err error) {
	key := s.r.keyOf(record)
	k.source.keyed.setAside(record.Offset, func() (taken bool) {
		followed, taken, err = k.lot.Follow(s.epoch.counter, key, record)
		return taken
	})
	if followed && k.source.keyed != nil {
		k.source.keyed.input.Reached(record.Timestamp)
	}
	if followed {
		k.source.workers.Ledger.Staged()
	}
	if err != nil {
		err = fmt.Errorf("parking the record behind its key: %w", err)
	}
	return followed, err
}

// invoke calls the handler for those of a task's records whose key is not parked.
func (k *Parked) invoke(c *call, t *core.Task) error {
	actor := &c.session.r.host.actor
	if actor.Batch == nil {
		followed, err := k.follow(c.session, &t.Record)
		if followed {
			c.diverted = 1
			return err
		}
		return actor.Record(c, t.Record)
	}
	var err error
	live := wire.Filter(t.Batch, func(record *kafka.Record) bool {
		followed := true
		if err == nil {
			followed, err = k.follow(c.session, record)
		}
		return !followed
	})
	if err != nil || live.Len() == 0 {
		c.diverted = t.Count
		return err
	}
	c.diverted = t.Count - int32(live.Len()) // it is no larger
	if c.diverted > 0 {
		c.needExtras().offset = live.FirstOffset()
	}
	return actor.Batch(c, live)
}

// around returns a stream's handle, for the records whose key is not parked. A stream passes no gate, so it ends
// once the room for output is short. It does that first: a record that it had parked would wait for room that it takes itself.
func (k *Parked) around(s *session, handle func(context.Context, kafka.Record) error) func(context.Context, kafka.Record) error {
	return func(ctx context.Context, record kafka.Record) error {
		if k.source.workers.Room.Tight() {
			return core.ErrUntried
		}
		if followed, err := k.follow(s, &record); followed {
			return err
		}
		return handle(ctx, record)
	}
}

// park takes the record of a task that is out of attempts. The session hears how that ended.
func (k *Parked) park(s *session, t *core.Task, e envelope.Entry, cause error) {
	r, workers := s.r, k.source.workers
	park := func(key []byte) {
		var err error
		k.source.keyed.setAside(e.Offset, func() (taken bool) {
			taken, err = k.lot.Park(s.epoch.counter, key, e, cause)
			return taken
		})
		workers.Ledger.Staged()
		s.written(t, err, true)
	}
	switch {
	case workers.Unordered && r.host.handler.Stateless:
		park(nil)
	case r.host.handler.Key == nil:
		park(e.Key)
	default:
		e.Record = wire.First(wire.BatchOf(e.Record)) // the task's memory may be freed meanwhile
		go func() {
			ctx, cancel := context.WithTimeout(r.ctx, workers.RequestTimeout)
			defer cancel()
			key := make(chan []byte, 1)
			// If the key function is what fails, the record has no key to hold back.
			if workers.supervise(ctx, r.p.TopicPartition, e.Offset, func(context.Context) error { key <- r.keyOf(&e.Record); return nil }) != nil {
				park(nil)
			} else {
				park(<-key)
			}
		}()
	}
}

// snapshot adds the parked records to the source's snapshot. k may be nil.
func (k *Parked) snapshot(s *telemetry.Partition) {
	if k == nil {
		return
	}
	parked, restore, unreadable := k.lot.Snapshot()
	s.Restore = restore
	if parked.Keys > 0 {
		s.Parked = &parked
	}
	if unreadable != nil {
		s.Failure = unreadable
	}
	if s.State == telemetry.Starting && unreadable != nil {
		s.State = telemetry.Held
	} else if s.State == telemetry.Starting && restore != nil {
		s.State = telemetry.Restoring
	}
	if r := k.tries.currentRunner(); r != nil && s.Gate == "" {
		s.Gate = r.pool.admission.waiting()
	}
	s.Calling = max(s.Calling, time.Duration(k.tries.meter.calling.Load()))
	// A record that is parked counts as handled until its call has returned, so the difference could fall.
	s.Handled += k.lot.HandledOnBalance()
	for shown := k.handled.Load(); s.Handled > shown && !k.handled.CompareAndSwap(shown, s.Handled); {
		shown = k.handled.Load()
	}
	s.Handled = k.handled.Load()
}

// List returns every parked key. k may be nil.
func (k *Parked) List() []telemetry.ParkedKey {
	if k == nil {
		return nil
	}
	return k.lot.List()
}

// Order applies an action to the key whose oldest parked record has a source offset: to that record, or to all that
// the key has now. It waits until the outcome is committed. k may be nil.
func (k *Parked) Order(ctx context.Context, offset int64, action parking.Action, all bool) error {
	if k == nil {
		return ErrNotParked
	}
	if action == parking.DeadLetter && !k.source.aside.takesDeadLetters() {
		return errNowhere
	}
	outcome := k.lot.Order(offset, action, all)
	if outcome == nil {
		return ErrNotParked
	}
	select {
	case err := <-outcome:
		if err != nil || action == parking.Try {
			return err
		}
		return k.source.workers.Ledger.Commit(ctx, k.source.TopicPartition)
	case <-ctx.Done():
		return fmt.Errorf("the records are still being released: %w", context.Cause(ctx))
	}
}
