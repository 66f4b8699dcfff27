package coordinator

import (
	"context"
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
			workers := m.cfg.Workers
			if starved := workers.Fetchers.Config().Budget.Starved(); workers.Restless() || starved {
				m.refreshEnds(ctx, starved)
			}
		case <-ctx.Done():
			return
		}
	}
}

// refreshEnds asks about every partition if fetches wait for memory, and so bring news of none.
func (m *Member) refreshEnds(ctx context.Context, starved bool) {
	owned := map[kafka.TopicPartition]*partitionworker.Partition{}
	m.mu.Lock()
	for tp, p := range m.owned {
		if p != nil && (starved || !p.Calm()) {
			owned[tp] = p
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
	workers := m.cfg.Workers
	for results := range workers.Cluster.ListOffsets(ctx, latest, workers.Fetchers.Config().ReadCommitted) {
		for tp, end := range results {
			if end.Err == nil { // whatever is wrong, reading the partition reports it
				owned[tp].UpdateEnd(was[tp], end.Offset)
			}
		}
	}
}
