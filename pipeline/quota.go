package pipeline

import (
	"context"
	"math"
	"slices"
	"sync"
	"time"

	"github.com/troupe-go/troupe"
	"github.com/troupe-go/troupe/telemetry"
)

const (
	// untilStopped is how long a record beyond the quota is postponed.
	untilStopped = time.Hour
	finishPoll   = 10 * time.Millisecond
)

// quota admits a number of source records. One that is delivered again is not counted again.
type quota struct {
	// spent is closed once left is zero. ends no longer changes then.
	spent chan struct{}

	mu   sync.Mutex
	left int64
	// ends holds the offset after each partition's last admitted record.
	ends map[troupe.TopicPartition]int64
}

func newQuota(records int64) *quota {
	return &quota{spent: make(chan struct{}), left: records, ends: map[troupe.TopicPartition]int64{}}
}

// admit returns the offset below which the batch's records are within the quota, which may be nil.
func (q *quota) admit(ctx context.Context, b troupe.Batch) int64 {
	if q == nil {
		return math.MaxInt64
	}
	p, _ := troupe.PartitionOf(ctx)
	for r := range b.All() {
		if r.Topic != p.Topic {
			return math.MaxInt64 // a retry or a replay, whose record was counted when it was first read
		}
		break
	}
	q.mu.Lock()
	defer q.mu.Unlock()
	end := q.ends[p.TopicPartition]
	if q.left == 0 {
		return end
	}
	for r := range b.All() {
		if q.left > 0 && r.Offset >= end {
			q.left, end = q.left-1, r.Offset+1
		}
	}
	q.ends[p.TopicPartition] = end
	if q.left == 0 {
		close(q.spent)
	}
	return end
}

// await returns once every admitted record is finished or no longer owned, or the consumer has stopped.
func (q *quota) await(c *troupe.Consumer) {
	select {
	case <-q.spent:
	case <-c.Done():
		return
	}
	unfinished := func(p telemetry.Partition) bool { return p.Position < q.ends[p.TopicPartition] }
	for slices.ContainsFunc(c.Snapshot().Partitions, unfinished) {
		select {
		case <-time.After(finishPoll):
		case <-c.Done():
			return
		}
	}
}
