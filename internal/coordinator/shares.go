package coordinator

import (
	"context"
	"maps"
	"slices"

	"github.com/troupe-go/troupe/internal/actors"
	"github.com/troupe-go/troupe/internal/admin"
	"github.com/troupe-go/troupe/internal/partitionworker"
	"github.com/troupe-go/troupe/kafka"
)

// sharedStarts stands in for the resolver: the broker keeps a share group's positions.
func sharedStarts(partitions []kafka.TopicPartition) []start {
	starts := make([]start, len(partitions))
	for i, tp := range partitions {
		starts[i].partition = tp
	}
	return starts
}

// finalCommit stores what partitions have finished, after their drain.
func (m *Member) finalCommit(ctx context.Context, partitions []kafka.TopicPartition) error {
	if m.cfg.Shares != nil {
		return m.cfg.Shares.Leave(ctx, partitions)
	}
	return m.cfg.Workers.Ledger.FinalCommit(ctx, partitions)
}

// latestStarts says where a group that starts at the latest record begins in each partition: a replay topic is read whole.
func (s *subscribed) latestStarts() map[kafka.TopicPartition]int64 {
	starts := map[kafka.TopicPartition]int64{}
	for _, tp := range allPartitions(s.view, s.topics) {
		starts[tp] = actors.LatestTimestamp
	}
	for _, q := range s.queues {
		for number := range int32(q.Partitions) {
			starts[kafka.TopicPartition{Topic: q.Topic, Partition: number}] = actors.EarliestTimestamp
		}
	}
	return starts
}

// RefreshShares asks how far a share group is in the member's partitions. It leaves whatever fails to the next call,
// and does nothing in any other group.
func (m *Member) RefreshShares(ctx context.Context) {
	if m.cfg.Shares == nil {
		return
	}
	started := map[kafka.TopicPartition]*partitionworker.Partition{}
	for _, p := range m.Started() {
		started[p.TopicPartition] = p
	}
	if len(started) == 0 {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, endsInterval)
	defer cancel()
	ends := m.cfg.lookUp(ctx, maps.Keys(started), actors.LatestTimestamp)
	offsets, err := admin.ShareOffsets(ctx, m.cfg.Workers.Cluster, m.cfg.Group.Name, slices.Collect(maps.Keys(started)))
	if err != nil {
		return
	}
	// The broker stores a start, and counts the lag, only from the first ack on. Nor does retention move what it has stored.
	behind := maps.Clone(offsets)
	maps.DeleteFunc(behind, func(tp kafka.TopicPartition, o admin.ShareOffset) bool { return o.Lag == 0 || ends[tp] == 0 })
	firsts := m.cfg.lookUp(ctx, maps.Keys(behind), actors.EarliestTimestamp)
	for tp, end := range ends {
		o, known := offsets[tp]
		if !known {
			continue
		}
		if o.Start < 0 && m.cfg.Shares.StartsAtLatest() {
			o.Start = end
		}
		progress := partitionworker.GroupProgress{Start: max(o.Start, firsts[tp]), End: end, Lag: o.Lag}
		if most := max(0, end-progress.Start); o.Lag < 0 || o.Lag > most && firsts[tp] > o.Start {
			progress.Lag = most
		}
		started[tp].Shared.Observe(started[tp], progress)
	}
}
