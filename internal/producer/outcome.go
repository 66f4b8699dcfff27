package producer

import (
	"cmp"
	"slices"
	"sync"
	"sync/atomic"
	"time"
)

// outcome is what the futures of one batch share. It holds none of the batch's bytes.
type outcome struct {
	producer *Producer // nil for a future that no producer made
	done     chan struct{}
	// urgent ends the batch's linger.
	urgent atomic.Bool

	// These belong to whoever holds the batch, and never change once it has resolved.
	// A batch sets only meta's Topic and Partition. An outcome that has no batch is complete: meta is its result.
	meta      Metadata
	complete  bool
	awaited   int32
	spans     []span // one, unless the batch was split
	oneSpan   [1]span
	followers []follower

	mu                sync.Mutex
	callbacks         *callbackList // nil if none waits
	resolved, calling bool
}

// span is the result of the records from first up to the next span.
type span struct {
	first  int32
	offset int64
	// appendTime is the timestamp that the broker gave the records, if it is positive.
	appendTime int64
	err        error
}

// entry is what a future keeps of its own record, so that the batch need keep nothing for each.
type entry struct {
	millis int64
	// index is the record's place in its outcome.
	index, keySize, valueSize int32
}

func nullableSize(b []byte) int32 {
	if b == nil {
		return -1
	}
	return int32(len(b))
}

// follower is the outcome that a record was given before it had a batch.
type follower struct {
	outcome *outcome
	entry
}

func newOutcome(p *Producer) *outcome {
	o := &outcome{producer: p, done: make(chan struct{})}
	o.spans = o.oneSpan[:0]
	return o
}

func (o *outcome) result(e entry) (Metadata, error) {
	s := &o.spans[0]
	if o.complete {
		return o.meta, s.err
	}
	if len(o.spans) > 1 {
		i, _ := slices.BinarySearchFunc(o.spans, e.index+1, func(s span, first int32) int { return cmp.Compare(s.first, first) })
		s = &o.spans[i-1]
	}
	if s.err != nil {
		return Metadata{Topic: o.meta.Topic, Partition: o.meta.Partition, Offset: -1}, s.err
	}
	offset := s.offset
	if offset >= 0 {
		offset += int64(e.index - s.first)
	}
	if s.appendTime > 0 {
		e.millis = s.appendTime
	}
	return Metadata{
		Topic: o.meta.Topic, Partition: o.meta.Partition, Offset: offset,
		Timestamp: time.UnixMilli(e.millis), KeySize: int(e.keySize), ValueSize: int(e.valueSize),
	}, nil
}

func (o *outcome) resolveAs(meta Metadata, err error) {
	o.meta, o.complete, o.awaited = meta, true, 1
	o.addResult(span{err: err}, 1)
}

// addResult records the result of count records, and resolves the futures once all have one.
func (o *outcome) addResult(s span, count int32) {
	o.spans = append(o.spans, s)
	o.awaited -= count
	if o.awaited > 0 {
		return
	}
	slices.SortFunc(o.spans, func(a, b span) int { return cmp.Compare(a.first, b.first) })
	for _, f := range o.followers {
		f.outcome.resolveAs(o.result(f.entry))
	}
	o.followers = nil
	o.mu.Lock()
	defer o.mu.Unlock()
	o.resolved = true
	o.startCallbacks()
	close(o.done)
}
