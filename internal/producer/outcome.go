package producer

import (
	"cmp"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/troupe-go/troupe/kafka"
)

// outcome is what the futures of one batch share. It holds none of the batch's bytes.
type outcome struct {
	producer *Producer // nil for a future that no producer made
	done     chan struct{}
	// urgent ends the batch's linger.
	urgent atomic.Bool

	// These belong to whoever holds the batch, and never change once it has resolved.
	kafka.TopicPartition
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
	err    error
}

// follower is the outcome that a record was given before it had a batch.
type follower struct {
	outcome *outcome
	index   int32
}

func newOutcome(p *Producer) *outcome {
	o := &outcome{producer: p, done: make(chan struct{})}
	o.spans = o.oneSpan[:0]
	return o
}

func (o *outcome) result(index int32) (Metadata, error) {
	s := &o.spans[0]
	if len(o.spans) > 1 {
		i, _ := slices.BinarySearchFunc(o.spans, index+1, func(s span, first int32) int { return cmp.Compare(s.first, first) })
		s = &o.spans[i-1]
	}
	meta := Metadata{Topic: o.Topic, Partition: o.Partition, Offset: s.offset}
	if s.offset >= 0 {
		meta.Offset += int64(index - s.first)
	}
	return meta, s.err
}

func (o *outcome) resolveAs(meta Metadata, err error) {
	o.Topic, o.Partition, o.awaited = meta.Topic, meta.Partition, 1
	o.addResult(span{offset: meta.Offset, err: err}, 1)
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
		f.outcome.resolveAs(o.result(f.index))
	}
	o.followers = nil
	o.mu.Lock()
	defer o.mu.Unlock()
	o.resolved = true
	o.startCallbacks()
	close(o.done)
}
