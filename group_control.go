package troupe

import (
	"context"
	"errors"
	"time"

	"github.com/troupe-go/troupe/internal/actors"
	"github.com/troupe-go/troupe/internal/admin"
	"github.com/troupe-go/troupe/internal/control"
	"github.com/troupe-go/troupe/internal/stream"
	"github.com/troupe-go/troupe/telemetry"
)

// GroupReports returns the latest report of each member of a consumer's group, by name. It needs group_control. The
// consumer's own is its state now. With an error, the others' are those that were last read.
func GroupReports(ctx context.Context, c *Consumer) ([]telemetry.Report, error) {
	if c.control == nil {
		return nil, errors.New("members report only with group_control: true")
	}
	return c.control.Reports(ctx)
}

// newControlAgent returns what reports for the consumer, and takes its orders. Its sockets close when life ends.
func newControlAgent(life context.Context, c *Consumer) *control.Agent {
	s := c.settings
	fetching := s.fetchConfig(nil, c.bus)
	fetching.ReadCommitted = false
	return control.NewAgent(control.Config{
		InstanceID:     s.Membership.InstanceID,
		RequestTimeout: s.RequestTimeout,
		Bus:            c.bus,
		Cluster:        c.cluster,
		Producer:       c.aside.producer,
		Log:            controlLog{s, &stream.Source{Life: life, Cluster: c.cluster, Fetching: fetching, RequestTimeout: s.RequestTimeout}},
		Ensure: func(ctx context.Context) (string, error) {
			return c.aside.queues.Topics.EnsureControl(ctx, s.Group, int(control.Partitions))
		},
		Snapshot:  func() (telemetry.Member, []telemetry.Partition) { return c.member.Snapshot() },
		SetPaused: func(paused func(TopicPartition) bool) { c.member.SetGroupPaused(paused) },
		Release: func(ctx context.Context, r control.Release) error {
			switch action := Action(r.Action); {
			case action != Skip && action != DeadLetter:
				return errors.New("an order's action must be skip or dead_letter")
			case r.AllRecords:
				return c.ReleaseParked(ctx, r.TopicPartition, r.Offset, action)
			default:
				return c.Release(ctx, r.TopicPartition, r.Offset, action)
			}
		},
	})
}

// controlLog reads the control topic on a consumer's connections.
type controlLog struct {
	settings *settings
	source   *stream.Source
}

func (l controlLog) Bounds(ctx context.Context, tp TopicPartition) (start, end int64, err error) {
	ctx, cancel := l.settings.withDeadline(ctx, 0)
	defer cancel()
	starts, err := admin.Offsets(ctx, l.source.Cluster, actors.EarliestTimestamp, false, tp)
	if err != nil {
		return 0, 0, err
	}
	ends, err := admin.Offsets(ctx, l.source.Cluster, actors.LatestTimestamp, false, tp)
	return starts[tp], ends[tp], err
}

func (l controlLog) Fetch(ctx context.Context, tp TopicPartition, offset int64, maxWait time.Duration) (stream.Fetched, error) {
	ctx, cancel := l.settings.withDeadline(ctx, maxWait)
	defer cancel()
	return l.source.Fetch(ctx, stream.Request{TopicPartition: tp, Offset: offset, MaxWait: maxWait, MinBytes: 1, MaxBytes: int(MiB)})
}
