package state

import (
	"cmp"
	"context"
	"maps"
	"math"
	"slices"
	"time"

	"github.com/troupe-go/troupe/internal/output"
	"github.com/troupe-go/troupe/internal/source"
	"github.com/troupe-go/troupe/internal/wire"
	"github.com/troupe-go/troupe/kafka"
	"github.com/troupe-go/troupe/telemetry"
)

const (
	// ticketsPerRun is how many keys the core is given at once.
	ticketsPerRun = 64
	// A timer that waits for its key's records looks again after minDelay, which doubles up to maxDelay. A call that
	// finishes one of them ends the wait at once.
	minDelay, maxDelay = 10 * time.Millisecond, 10 * time.Second
)

// Timers hands out a ticket for each key whose timer is due. As a source.Source it yields a record for each, whose offset
// is the ticket's number. The table's lock guards it.
type Timers struct {
	table  *Table
	open   map[int64]*alarm
	issued int64
	// looked is when Next last did, in milliseconds.
	looked int64
	// failure is the latest.
	failure *telemetry.Failure
}

// Timers returns the table's timers, which from now on call wake when one may be due. It must not block.
func (t *Table) Timers(wake func()) *Timers {
	t.schedule.wake.Store(&wake)
	return &t.timers
}

// Next implements source.Source.
func (ts *Timers) Next(from kafka.Position) (source.Run, bool, error) {
	t := ts.table
	t.mu.Lock()
	defer t.mu.Unlock()
	var tickets []kafka.Record
	add := func(number int64) {
		tickets = append(tickets, kafka.Record{Topic: t.topic.name, Partition: t.Partition, Offset: number, Timestamp: time.UnixMilli(0)})
	}
	if from.Offset < ts.issued { // after a restart, or an eviction
		for _, number := range slices.Sorted(maps.Keys(ts.open)) {
			if number >= from.Offset {
				add(number)
			}
		}
	}
	ts.looked = time.Now().UnixMilli()
	for len(tickets) < ticketsPerRun && !t.closed {
		a := t.schedule.take(ts.looked, t.watermark)
		if a == nil {
			break
		}
		ts.open[ts.issued] = a
		add(ts.issued)
		ts.issued++
	}
	return source.Run{Batch: wire.BatchOf(tickets...), From: from.Offset, Next: kafka.At(ts.issued)}, from.Offset < ts.issued, nil
}

// watermark returns the time up to which the records of all the actor's topics have been taken up. It needs the lock.
func (t *Table) watermark() int64 {
	watermark := int64(math.MaxInt64)
	for _, topic := range t.tables.cfg.Topics {
		in := t.input(topic)
		if in == nil {
			return 0
		}
		watermark = min(watermark, in.watermark())
	}
	return watermark
}

// Due implements source.Source.
func (ts *Timers) Due() time.Time {
	ts.table.mu.Lock()
	defer ts.table.mu.Unlock()
	if next := ts.table.schedule.next(ts.looked); next != 0 {
		return time.UnixMilli(next)
	}
	return time.Time{}
}

// Holding implements source.Source.
func (*Timers) Holding() bool { return false }

// Starved implements source.Source.
func (*Timers) Starved() bool { return false }

// Rest implements source.Source.
func (*Timers) Rest() {}

// Drop implements source.Source.
func (*Timers) Drop() {}

// Fire runs the first timer of a ticket's key, if that is still due. It calls begin first, with the timer's failures.
func (ts *Timers) Fire(ctx context.Context, number int64, epoch Epoch, quota *output.Quota, begin func(failures int32)) error {
	t := ts.table
	t.mu.Lock()
	a := ts.open[number]
	t.mu.Unlock()
	if a == nil {
		return nil
	}
	k, err := t.Lock([]byte(a.key), epoch, quota)
	if err != nil {
		return err
	}
	defer k.Unlock()
	failures, due := ts.ready(a, k)
	if !due {
		return nil
	}
	begin(failures)
	return k.Fire(ctx)
}

// ready reports whether a key's first timer is to fire now. Records of the key that wait or are parked come first: they may renew it.
func (ts *Timers) ready(a *alarm, k *Key) (failures int32, due bool) {
	t, now := ts.table, time.Now()
	var waits []func([]byte) bool
	t.mu.Lock()
	failures = a.failures
	// A call of an earlier epoch may have closed the ticket meanwhile, and the key may have another alarm by now.
	due = a.due != 0 && a.due == firstDue(k.value) && a.at() <= now.UnixMilli() && (failures > 0 || a.due <= t.watermark())
	for _, in := range t.inputs {
		if in.waits != nil {
			waits = append(waits, in.waits)
		}
	}
	t.mu.Unlock()
	if !due || failures > 0 || !slices.ContainsFunc(waits, func(waits func([]byte) bool) bool { return waits(k.bytes) }) {
		return failures, due
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	a.notBefore, a.delays = now.Add(min(minDelay<<a.delays, maxDelay)).UnixMilli(), min(a.delays+1, 16)
	return failures, false
}

// Close ends a ticket. If its call has failed, the timer is tried again after delay, or with zero after a backoff.
func (ts *Timers) Close(number int64, failure error, delay time.Duration) {
	t := ts.table
	t.mu.Lock()
	defer t.mu.Unlock()
	a := ts.open[number]
	if a == nil {
		return
	}
	if failure != nil {
		t.timerFailed(a.key, failure, delay)
	}
	delete(ts.open, number)
	t.schedule.enqueue(a)
}

// timerFailed needs the lock.
func (t *Table) timerFailed(key string, err error, delay time.Duration) {
	a, cfg, now := t.schedule.byKey[key], &t.tables.cfg, time.Now()
	if a == nil || a.due == 0 {
		return
	}
	attempts := int(a.failures) + 1
	t.schedule.fail(a, now.Add(cmp.Or(max(delay, 0), cfg.Backoff(attempts))).UnixMilli()+1)
	t.timers.failure = &telemetry.Failure{Offset: -1, Attempts: attempts, Error: err.Error(), At: now}
	event := telemetry.TimerFailed{TopicPartition: t.TopicPartition, Attempts: attempts, Err: err}
	if cfg.ShowKeys {
		event.Key = key
	}
	cfg.Bus.Emit(event)
}
