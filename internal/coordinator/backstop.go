package coordinator

import (
	"context"
	"slices"
	"time"

	"github.com/troupe-go/troupe/internal/actors"
	"github.com/troupe-go/troupe/kafka"
	"github.com/troupe-go/troupe/telemetry"
)

// backstop reports the records that the broker has written to a share group's backstop topic: those that are there at
// first, and then whenever there are more.
type backstop struct {
	cfg *Config
	// reported is the end of each partition as of its last report.
	reported map[kafka.TopicPartition]int64
}

func (b backstop) watch(ctx context.Context) {
	tick := time.NewTicker(b.cfg.MetadataInterval)
	defer tick.Stop()
	for {
		select {
		case <-tick.C:
			if topic := b.cfg.Shares.Backstop(); topic != "" {
				b.look(ctx, topic)
			}
		case <-ctx.Done():
			return
		}
	}
}

func (b backstop) look(ctx context.Context, topic string) {
	ctx, cancel := context.WithTimeout(ctx, b.cfg.Group.RequestTimeout)
	defer cancel()
	view, err := b.cfg.Workers.Cluster.Refresh(ctx, topic)
	if err != nil {
		return
	}
	partitions := slices.Values(allPartitions(view, []string{topic}))
	firsts := b.cfg.lookUp(ctx, partitions, actors.EarliestTimestamp)
	for tp, end := range b.cfg.lookUp(ctx, partitions, actors.LatestTimestamp) {
		first, known := firsts[tp]
		if from := max(first, b.reported[tp]); known && end > from {
			b.reported[tp] = end
			b.cfg.Workers.Bus.Emit(telemetry.DeliveriesRanOut{TopicPartition: tp, Offset: from, Records: end - from})
		}
	}
}
