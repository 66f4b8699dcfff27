package producer

import (
	"bytes"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/troupe-go/troupe/internal/wire"
	"github.com/troupe-go/troupe/kafka"
)

// parkedOverhead is roughly what a parked record costs beyond its bytes.
const parkedOverhead = 512

// parked is a record whose partition is not known yet.
type parked struct {
	record
	to    Target
	since instant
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
	m := kafka.Message{
		Key: bytes.Clone(r.Key), Value: bytes.Clone(r.Value), Timestamp: r.Timestamp,
		Headers: wire.HeadersOf(bytes.Clone(wire.EncodedHeaders(r.Headers))),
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
		r.promised.resolveAs(Metadata{Topic: t.name, Partition: -1, Offset: -1}, err)
	}
}
