package producer

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/troupe-go/troupe/actors"
	"github.com/troupe-go/troupe/kafka"
	"github.com/troupe-go/troupe/supervisor"
)

// parkedOverhead is roughly what a parked record costs beyond its bytes.
const parkedOverhead = 512

var lookupBackoff = supervisor.Backoff{Min: actors.RetryBackoff.Min, Max: actors.MissingGrace / 4}

// topic routes records to partitions, and keeps those whose partition is not known yet.
type topic struct {
	producer *Producer
	name     string
	// layout is nil until the topic has been found. It is replaced under mu, and
	// only after the parked records have been placed, which keeps them in order.
	layout atomic.Pointer[layout]
	// turn picks the partition of records without a key. It moves on when their batch closes.
	turn    atomic.Uint32
	refusal atomic.Pointer[refusal]
	// batchSize is the configured one, until the broker refuses a batch as too large.
	batchSize atomic.Int64

	wanted, watching atomic.Bool
	missingSince     instant // the watcher's own

	mu sync.Mutex
	// partitions never shrinks, even if the topic is created again with fewer.
	partitions []*partition
	parked     []*parked
	forgotten  bool
}

type layout struct {
	partitions []*partition
	led        []*partition // those that have a leader, or all if none has
	readAt     instant
}

func (l *layout) has(to *Target) bool { return l != nil && int(to.partition) < len(l.partitions) }

// refusal fails the batches that were opened before the cluster was asked.
type refusal struct {
	err   error
	asked instant
}

type parked struct {
	record
	to    Target
	since instant
}

func (p *Producer) topic(name string) (*topic, error) {
	if t, ok := p.topics.Load(name); ok {
		return t.(*topic), nil
	}
	if err := kafka.CheckTopic(name); err != nil {
		return nil, err
	}
	fresh := &topic{producer: p, name: name, missingSince: never}
	fresh.turn.Store(rand.Uint32())
	fresh.batchSize.Store(int64(p.cfg.BatchSize))
	t, _ := p.topics.LoadOrStore(fresh.name, fresh)
	return t.(*topic), nil
}

func (t *topic) choose(l *layout, to *Target, r *record) (*partition, error) {
	if to.fixed {
		return l.partitions[to.partition], nil
	}
	count := int32(len(l.partitions))
	if custom := t.producer.cfg.Partitioner; custom != nil {
		if chosen, err := custom.choose(t.name, r.Message, count); err != nil {
			return nil, err
		} else if chosen >= 0 {
			return l.partitions[chosen], nil
		}
	}
	if r.Key != nil {
		return l.partitions[keyPartition(r.Key, count)], nil
	}
	r.sticky = true
	return l.led[t.turn.Load()%uint32(len(l.led))], nil
}

func (t *topic) parkingFee(r *record) int64 {
	return int64(min(r.size+parkedOverhead, t.producer.cfg.BufferLimit/2))
}

// park keeps a copy of a record until its partition is known.
func (t *topic) park(ctx context.Context, to Target, r *record) (_ Future, err error) {
	p := t.producer
	// Waiting for parking with buffer in hand would let a missing topic take it all.
	p.buffer.Release(int64(r.held))
	r.held = 0
	if p.parking.Acquire(ctx, t.parkingFee(r)) != nil {
		return Future{}, fmt.Errorf("waiting for the topic's metadata: %w", context.Cause(ctx))
	}
	defer func() {
		if err != nil {
			p.parking.Release(t.parkingFee(r))
		}
	}()
	if p.buffer.TryAcquire(int64(r.alone())) {
		r.held = r.alone()
	} else if err := p.awaitBuffer(ctx, r); err != nil {
		return Future{}, err
	}

	t.mu.Lock()
	defer t.mu.Unlock()
	if t.forgotten || t.layout.Load().has(&to) {
		return Future{}, errMoved
	}
	defer t.refresh() // also after a refusal, so that the topic is forgotten
	if err := p.admits(r.txn); err != nil {
		return Future{}, err
	}
	m := &kafka.Message{
		Key: bytes.Clone(r.Key), Value: bytes.Clone(r.Value), Timestamp: r.Timestamp,
		Headers: kafka.HeadersOf(bytes.Clone(kafka.EncodedHeaders(r.Headers))),
	}
	if m.Timestamp.IsZero() {
		m.Timestamp = time.Now()
	}
	promised := newOutcome(p)
	t.parked = append(t.parked, &parked{record{Message: m, format: r.format, size: r.size, held: r.held, promised: promised}, to, p.now()})
	return Future{outcome: promised}, nil
}

// unpark fails each parked record for which reason gives an error.
func (t *topic) unpark(reason func(*parked) error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	var failed []*parked
	var cause error
	report := func() {
		if len(failed) > 0 {
			t.reject(cause, failed...)
		}
	}
	t.parked = slices.DeleteFunc(t.parked, func(r *parked) bool {
		err := reason(r)
		if err == nil {
			return false
		}
		if len(failed) > 0 && (err.Error() != cause.Error() || r.txn != failed[0].txn) {
			report()
			failed = nil
		}
		failed, cause = append(failed, r), err
		return true
	})
	report()
}

// reject fails parked records of one transaction, or of none.
func (t *topic) reject(cause error, records ...*parked) {
	p := t.producer
	err := p.failure(t.name, -1, len(records), records[0].txn, cause)
	for _, r := range records {
		p.parking.Release(t.parkingFee(&r.record))
		p.buffer.Release(int64(r.held))
		r.promised.resolveAs(Metadata{t.name, -1, -1}, err)
	}
}

// hurry ends the linger of the topic's records, and appends their outcomes to pending.
func (t *topic) hurry(pending []*outcome) []*outcome {
	t.mu.Lock()
	for _, r := range t.parked {
		pending = append(pending, r.promised)
	}
	partitions := t.partitions
	t.mu.Unlock()
	for _, pt := range partitions {
		pending = pt.hurry(pending)
	}
	return pending
}

// Refresh has the producer look for new partitions of a topic now, and not only after the metadata interval.
func (p *Producer) Refresh(name string) {
	if t, ok := p.topics.Load(name); ok {
		t.(*topic).refresh()
	}
}

// refresh has the topic's metadata read again soon. It never blocks.
func (t *topic) refresh() {
	t.wanted.Store(true)
	if t.watching.CompareAndSwap(false, true) {
		go t.watch()
	}
}

// watch is not the actor's work, since placing a record may call the user's partitioner.
func (t *topic) watch() {
	for round := 1; ; round++ {
		t.wanted.Store(false)
		t.lookUp()
		if lookupBackoff.Wait(t.producer.life, round) != nil {
			return
		}
		t.mu.Lock()
		waiting := len(t.parked) > 0
		if t.forgotten = !waiting && t.layout.Load() == nil; t.forgotten {
			t.producer.topics.Delete(t.name)
			t.mu.Unlock()
			return
		}
		t.mu.Unlock()
		if !waiting {
			if t.watching.Store(false); !t.wanted.Load() || !t.watching.CompareAndSwap(false, true) {
				return
			}
		}
	}
}

func (t *topic) lookUp() {
	p := t.producer
	asked := p.now()
	patience := p.cfg.DeliveryTimeout
	t.mu.Lock()
	if len(t.parked) > 0 {
		patience -= asked - t.parked[0].since
	}
	t.mu.Unlock()
	ctx, cancel := context.WithTimeout(p.life, patience)
	defer cancel()

	view, err := p.cfg.Cluster.Refresh(ctx, t.name)
	if err == nil {
		err = view.Has(kafka.TopicPartition{Topic: t.name})
	}
	final := err != nil && !actors.Retriable(err)
	if errors.Is(err, kafka.UnknownTopicOrPartition) {
		t.missingSince = min(t.missingSince, asked)
		final = asked-t.missingSince >= actors.MissingGrace
	} else if err == nil {
		t.missingSince = never
		t.adopt(view.Topics[t.name], asked)
	}
	if final {
		t.refusal.Store(&refusal{err, asked})
	}
	p.wake()

	now := p.now()
	t.unpark(func(r *parked) error {
		switch {
		case r.txn.failed() != nil:
			return r.txn.failed()
		case final && r.since <= asked:
			return err
		case err == nil && asked-r.since >= actors.MissingGrace:
			return view.Has(kafka.TopicPartition{Topic: t.name, Partition: r.to.partition})
		case now-r.since >= p.cfg.DeliveryTimeout:
			return timedOut(err)
		}
		return nil
	})
}

func timedOut(last error) error {
	if last == nil {
		return ErrDeliveryTimeout
	}
	return fmt.Errorf("%w (the last attempt failed with: %w)", ErrDeliveryTimeout, last)
}

// adopt takes in the topic's partitions, and places the records that waited for them.
func (t *topic) adopt(found actors.Topic, readAt instant) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for len(t.partitions) < len(found.Partitions) {
		t.partitions = append(t.partitions, newPartition(t, int32(len(t.partitions))))
	}
	l := &layout{partitions: t.partitions[:len(found.Partitions)], readAt: readAt}
	for number, known := range found.Partitions {
		if known.Leader >= 0 {
			l.led = append(l.led, l.partitions[number])
		}
	}
	if len(l.led) == 0 {
		l.led = l.partitions
	}
	t.parked = slices.DeleteFunc(t.parked, func(r *parked) bool {
		if !l.has(&r.to) {
			return false
		}
		pt, err := t.choose(l, &r.to, &r.record)
		if err == nil {
			_, err = pt.add(&r.record)
		}
		if err != nil {
			t.reject(err, r)
		} else {
			t.producer.parking.Release(t.parkingFee(&r.record))
		}
		return true
	})
	t.layout.Store(l)
}
