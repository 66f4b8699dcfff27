package coordinator

import (
	"context"
	"maps"
	"time"

	"github.com/troupe-go/troupe/internal/actors"
	"github.com/troupe-go/troupe/internal/partitionworker"
	"github.com/troupe-go/troupe/kafka"
)

// endsInterval is how old a log's end may get before it is looked up.
const endsInterval = 5 * time.Second

// watchEnds keeps lag true, until ctx ends, for the partitions that are not being
// fetched: held, paused, or behind a slow handler. It asks each leader once for
// all of them, and asks nothing while the consumer is caught up.
func (m *Member) watchEnds(ctx context.Context) {
	tick := time.NewTicker(endsInterval)
	defer tick.Stop()
	for {
		select {
		case <-tick.C:
			m.refreshEnds(ctx)
		case <-ctx.Done():
			return
		}
	}
}

func (m *Member) refreshEnds(ctx context.Context) {
	workers := m.cfg.Workers
	owned := map[kafka.TopicPartition]*partitionworker.Partition{}
	active := workers.TakeActive()
	if m.cfg.Shares != nil {
		m.RefreshShares(ctx)
		return
	}
	// Fetches that wait for memory bring news of no partition.
	starved := workers.Fetchers.Config().Budget.Starved()
	m.mu.Lock()
	if starved {
		maps.Copy(owned, m.owned)
		maps.DeleteFunc(owned, func(_ kafka.TopicPartition, p *partitionworker.Partition) bool { return p == nil })
	}
	for _, p := range active {
		if m.owned[p.TopicPartition] == p {
			owned[p.TopicPartition] = p
		}
	}
	m.mu.Unlock()
	now, was, latest := time.Now(), map[kafka.TopicPartition]int64{}, map[kafka.TopicPartition]int64{}
	for tp, p := range owned {
		if end, stale := p.Sample(now); stale || starved {
			was[tp], latest[tp] = end, actors.LatestTimestamp
		}
	}
	if len(latest) == 0 {
		return
	}
	// A leader that is silent must not delay the next round for the others.
	ctx, cancel := context.WithTimeout(ctx, endsInterval)
	defer cancel()
	for results := range workers.Cluster.ListOffsets(ctx, latest, workers.Fetchers.Config().ReadCommitted) {
		for tp, end := range results {
			if end.Err == nil { // whatever is wrong, reading the partition reports it
				owned[tp].UpdateEnd(was[tp], end.Offset)
			}
		}
	}
}
