package producer

import (
	"math/rand/v2"
	"sync"
	"sync/atomic"

	"github.com/troupe-go/troupe/kafka"
)

// topic routes records to partitions, and keeps those whose partition is not known yet.
type topic struct {
	producer *Producer
	name     string
	// layout is nil until the topic has been found. It is replaced under mu, and
	// only after the unplaced records have been placed, which keeps them in order.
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
	unplaced   []*unplaced
	forgotten  bool
}

type layout struct {
	partitions []*partition
	led        []*partition // those that have a leader, or all if none has
	readAt     instant
}

func (l *layout) has(to *Target) bool { return l != nil && int(to.partition) < len(l.partitions) }

// refusal fails the batches that were opened before the cluster was asked, in
// the partitions for which reason gives an error.
type refusal struct {
	reason func(kafka.TopicPartition) error
	asked  instant
}

func (p *Producer) topic(name string) (*topic, error) {
	first := p.first.Load()
	if first != nil && first.name == name {
		return first, nil
	}
	if t, ok := p.topics.Load(name); ok {
		if first == nil && t.(*topic).layout.Load() != nil {
			p.first.Store(t.(*topic))
		}
		return t.(*topic), nil
	}
	if err := kafka.CheckTopic(name); err != nil {
		return nil, err
	}
	fresh := &topic{producer: p, name: name, missingSince: never}
	fresh.turn.Store(rand.Uint32())
	fresh.batchSize.Store(int64(min(p.cfg.BatchSize, p.cfg.requestRoom()-batchFraming(name))))
	t, _ := p.topics.LoadOrStore(fresh.name, fresh)
	return t.(*topic), nil
}

func (t *topic) needsPartitioner(to *Target) bool {
	return t.producer.cfg.Partitioner != nil && !to.fixed && !to.verbatim
}

// defaultPartition is the target's own partition, else the key's, else the one whose turn it is.
func (t *topic) defaultPartition(l *layout, to *Target, r *record) *partition {
	switch {
	case to.fixed:
		return l.partitions[to.partition]
	case r.Key != nil:
		return l.partitions[Murmur2(r.Key, int32(len(l.partitions)))]
	}
	r.sticky = true
	return l.led[t.turn.Load()%uint32(len(l.led))]
}

// hurry ends the linger of the topic's records, and appends their outcomes to pending.
func (t *topic) hurry(pending []*outcome) []*outcome {
	t.mu.Lock()
	for _, r := range t.unplaced {
		pending = append(pending, r.promised)
	}
	partitions := t.partitions
	t.mu.Unlock()
	for _, pt := range partitions {
		pending = pt.hurry(pending)
	}
	return pending
}
