package producer

import (
	"bytes"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/troupe-go/troupe/internal/wire"
	"github.com/troupe-go/troupe/kafka"
	"github.com/troupe-go/troupe/supervisor"
)

// unplacedOverhead is roughly what an unplaced record costs beyond its bytes.
const unplacedOverhead = 512

// unplaced is a record whose partition is not known yet.
type unplaced struct {
	record
	to    Target
	since instant
	// refused is the partitioner's failure. Like to, it is the watcher's own.
	refused error
}

func (t *topic) unplacedCost(r *record) int64 {
	if r.unbuffered {
		return 0
	}
	return int64(min(r.size+unplacedOverhead, t.producer.cfg.BufferLimit/2))
}

// awaitUnplacedRoom takes the room and the buffer that an unplaced record needs.
func (t *topic) awaitUnplacedRoom(ctx context.Context, r *record) error {
	p := t.producer
	// Waiting for this room with buffer in hand would let a missing topic take it all.
	p.buffer.Release(int64(r.held))
	r.held = 0
	if p.unplacedRoom.Acquire(ctx, t.unplacedCost(r)) != nil {
		return fmt.Errorf("waiting for the topic's metadata: %w", context.Cause(ctx))
	}
	if p.buffer.TryAcquire(int64(r.alone())) {
		r.held = r.alone()
	} else if err := p.awaitBuffer(ctx, r); err != nil {
		p.unplacedRoom.Release(t.unplacedCost(r))
		return err
	}
	return nil
}

// keepUnplaced keeps a copy of a record until its partition is known.
func (t *topic) keepUnplaced(ctx context.Context, to Target, r *record) (_ Future, err error) {
	p := t.producer
	if !r.unbuffered {
		if err := t.awaitUnplacedRoom(ctx, r); err != nil {
			return Future{}, err
		}
	}
	defer func() {
		if err != nil {
			p.unplacedRoom.Release(t.unplacedCost(r))
		}
	}()

	t.mu.Lock()
	defer t.mu.Unlock()
	if t.forgotten || t.layout.Load().has(&to) {
		return Future{}, errMoved
	}
	defer t.refresh() // also after a refusal, so that the topic is forgotten
	if err := p.admits(r.txn); err != nil {
		return Future{}, err
	}
	m := kafka.Message{
		Key: bytes.Clone(r.Key), Value: bytes.Clone(r.Value), Timestamp: r.Timestamp,
		Headers: wire.HeadersOf(bytes.Clone(wire.EncodedHeaders(r.Headers))),
	}
	if m.Timestamp.IsZero() {
		m.Timestamp = time.Now()
	}
	promised := newOutcome(p)
	t.unplaced = append(t.unplaced, &unplaced{record: record{Message: m, format: r.format, size: r.size, held: r.held, unbuffered: r.unbuffered, promised: promised}, to: to, since: p.now()})
	return Future{outcome: promised}, nil
}

// placeWaiting places records in order, up to the first that needs the application's partitioner, and
// returns all that need it. When none does, it publishes the layout.
func (t *topic) placeWaiting(l *layout) (undecided []*unplaced) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.unplaced = slices.DeleteFunc(t.unplaced, func(r *unplaced) bool {
		if !l.has(&r.to) {
			return false
		}
		if r.refused != nil {
			t.reject(r.refused, r)
			return true
		}
		if t.needsPartitioner(&r.to) {
			undecided = append(undecided, r)
		}
		if len(undecided) > 0 {
			return false
		}
		if _, err := t.defaultPartition(l, &r.to, &r.record).add(&r.record); err != nil {
			t.reject(err, r)
		} else {
			t.producer.unplacedRoom.Release(t.unplacedCost(&r.record))
		}
		return true
	})
	if len(undecided) == 0 {
		t.layout.Store(l)
	}
	return undecided
}

// askPartitioner decides the records' targets. It holds no lock, so a partitioner that hangs cannot hold up a stop.
func (t *topic) askPartitioner(records []*unplaced, partitions int32) {
	for _, r := range records {
		r.refused = <-supervisor.Contain(func() (err error) {
			r.to, err = t.producer.cfg.Partitioner.decide(r.to, &r.Message, partitions)
			return err
		})
	}
}

// failUnplaced fails each unplaced record for which reason gives an error.
func (t *topic) failUnplaced(reason func(*unplaced) error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	var failed []*unplaced
	var cause error
	report := func() {
		if len(failed) > 0 {
			t.reject(cause, failed...)
		}
	}
	t.unplaced = slices.DeleteFunc(t.unplaced, func(r *unplaced) bool {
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

// reject fails unplaced records of one transaction, or of none.
func (t *topic) reject(cause error, records ...*unplaced) {
	p := t.producer
	err := p.failure(t.name, -1, len(records), records[0].txn, cause)
	for _, r := range records {
		p.unplacedRoom.Release(t.unplacedCost(&r.record))
		p.buffer.Release(int64(r.held))
		r.promised.resolveAs(Metadata{Topic: t.name, Partition: -1, Offset: -1}, err)
	}
}
