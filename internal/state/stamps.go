package state

import (
	"context"
	"sync"
	"time"

	"github.com/troupe-go/troupe/internal/admin"
	"github.com/troupe-go/troupe/internal/committer"
	"github.com/troupe-go/troupe/kafka"
)

// ownersFresh is how long one look at the group's commits answers for who owns what.
const ownersFresh = 500 * time.Millisecond

// stamps is what the group's commits say of each partition: who has it, and how its keys are placed. An owner commits as
// soon as it has restored one.
type stamps struct {
	mu     sync.Mutex
	latest *stampLookup
}

type stampLookup struct {
	began time.Time
	// done is closed once the rest is set.
	done        chan struct{}
	byPartition map[int32]committer.StateStamp
	err         error
}

// Owner returns the address of the member that last committed a partition, or nothing if that is this one, has
// none, or cannot be found out.
func (ts *Tables) Owner(ctx context.Context, partition int32) string {
	stamps, _ := ts.lookUpStamps(ownersFresh).wait(ctx)
	if s := stamps[partition]; s.Placements == 0 || s.Address != "" && s.Address == ts.cfg.Address {
		stamps, _ = ts.lookUpStamps(0).wait(ctx) // the partition has only just got its owner
	}
	if address := stamps[partition].Address; address != ts.cfg.Address {
		return address
	}
	return ""
}

// lookUpStamps begins a lookup, unless one is under way or is younger than maxAge. It also narrows the placements.
func (ts *Tables) lookUpStamps(maxAge time.Duration) *stampLookup {
	s := &ts.stamps
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.latest == nil || s.latest.byPartition != nil && time.Since(s.latest.began) >= maxAge {
		s.latest = &stampLookup{began: time.Now(), done: make(chan struct{})}
		go ts.readStamps(s.latest)
	}
	return s.latest
}

func (l *stampLookup) wait(ctx context.Context) (map[int32]committer.StateStamp, error) {
	select {
	case <-l.done:
		return l.byPartition, l.err
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	}
}

func (ts *Tables) readStamps(lookup *stampLookup) {
	defer close(lookup.done)
	partitions := make([]kafka.TopicPartition, ts.topic.Load().partitions)
	for i := range partitions {
		partitions[i] = kafka.TopicPartition{Topic: ts.cfg.Topics[0], Partition: int32(i)}
	}
	ctx, cancel := context.WithTimeout(context.Background(), ts.cfg.RequestTimeout)
	defer cancel()
	offsets, err := admin.Committed(ctx, ts.cfg.Cluster, ts.cfg.Group, partitions...)
	byPartition := map[int32]committer.StateStamp{}
	for tp, offset := range offsets {
		stamp, _ := committer.ParseStamp(offset.Metadata)
		byPartition[tp.Partition] = stamp.State
		ts.learn(Placements(stamp.State.Placements))
	}
	ts.stamps.mu.Lock()
	defer ts.stamps.mu.Unlock()
	lookup.byPartition, lookup.err = byPartition, err
}
