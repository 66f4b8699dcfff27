package admin

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/troupe-go/troupe/internal/actors"
	"github.com/troupe-go/troupe/internal/committer"
	"github.com/troupe-go/troupe/internal/producer"
	"github.com/troupe-go/troupe/kafka"
)

// Offsets returns each partition's first offset at or after a timestamp, in the form that ListOffsets takes.
func Offsets(ctx context.Context, c *actors.Cluster, timestamp int64, readCommitted bool, partitions ...kafka.TopicPartition) (map[kafka.TopicPartition]int64, error) {
	if _, err := Locate(ctx, c, partitions...); err != nil {
		return nil, err
	}
	times := make(map[kafka.TopicPartition]int64, len(partitions))
	for _, tp := range partitions {
		times[tp] = timestamp
	}
	return c.Offsets(ctx, times, readCommitted)
}

// Commit stores offsets for a group that has no members. What it refuses is in a [*kafka.OffsetsError].
func Commit(ctx context.Context, c *actors.Cluster, group string, offsets map[kafka.TopicPartition]kafka.Offset) error {
	pending := maps.Clone(offsets)
	for tp, o := range offsets {
		if o.Offset < 0 {
			return fmt.Errorf("%v: cannot commit the negative offset %d", tp, o.Offset)
		}
	}
	if shared, err := isShareGroup(ctx, c, "committing for", group); err != nil {
		return err
	} else if shared {
		starts := make(map[kafka.TopicPartition]int64, len(offsets))
		for tp, o := range offsets {
			starts[tp] = o.Offset
		}
		return SetShareOffsets(ctx, c, group, starts)
	}
	return atCoordinator(ctx, c, "committing for", group, func(coordinator *actors.Coordinator) error {
		store := committer.KafkaStore{Group: group, Cluster: c, Coordinator: coordinator}
		errs := store.Save(ctx, committer.Request{Identity: committer.Identity{Generation: -1}, Offsets: pending})
		maps.DeleteFunc(pending, func(tp kafka.TopicPartition, _ kafka.Offset) bool { return errs[tp] == nil })
		err := producer.Refusals(group, errs)
		if errors.Is(err, kafka.UnknownTopicOrPartition) {
			if _, missing := Locate(ctx, c, slices.Collect(maps.Keys(pending))...); missing != nil {
				return actors.Final(err)
			}
		} else if errors.Is(err, kafka.UnknownMemberID) {
			return fmt.Errorf("%w (the group has members; stop them first)", err)
		}
		return err
	})
}

// Committed returns a group's offsets for the partitions, or all that it has if none is given. Those without one are left out.
func Committed(ctx context.Context, c *actors.Cluster, group string, partitions ...kafka.TopicPartition) (map[kafka.TopicPartition]kafka.Offset, error) {
	shared, err := progressIfShared(ctx, c, group, partitions)
	if err != nil {
		return nil, err
	}
	return committedOffsets(ctx, c, group, shared, partitions)
}

// committedOffsets takes the progress of a share group, or nil for any other.
func committedOffsets(ctx context.Context, c *actors.Cluster, group string, shared map[kafka.TopicPartition]ShareOffset, partitions []kafka.TopicPartition) (map[kafka.TopicPartition]kafka.Offset, error) {
	offsets := map[kafka.TopicPartition]kafka.Offset{}
	if shared != nil {
		for tp, o := range shared {
			if o.Start >= 0 {
				offsets[tp] = kafka.Offset{Position: kafka.At(o.Start)}
			}
		}
		return offsets, nil
	}
	err := atCoordinator(ctx, c, "reading the offsets of", group, func(coordinator *actors.Coordinator) (err error) {
		if len(partitions) == 0 {
			partitions, err = committedPartitions(ctx, coordinator, group)
			if err != nil {
				return err
			}
		}
		store := committer.KafkaStore{Group: group, Cluster: c, Coordinator: coordinator}
		for tp, loaded := range store.Load(ctx, partitions) {
			if loaded.Err != nil {
				return fmt.Errorf("%v: %w", tp, loaded.Err)
			} else if loaded.Found {
				offsets[tp] = loaded.Offset
			}
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	return offsets, nil
}

func committedPartitions(ctx context.Context, coordinator *actors.Coordinator, group string) (partitions []kafka.TopicPartition, _ error) {
	req := kmsg.NewPtrOffsetFetchRequest()
	req.Group = group
	resp, err := actors.Ask[*kmsg.OffsetFetchResponse](ctx, coordinator.On(nil), req)
	if errors.Is(err, kafka.GroupIDNotFound) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	for _, t := range resp.Topics {
		for _, p := range t.Partitions {
			partitions = append(partitions, kafka.TopicPartition{Topic: t.Topic, Partition: p.Partition})
		}
	}
	return partitions, nil
}

// Lag returns a group's lag on the partitions, in order. If none is given, that is on all of each topic that it has an offset in.
func Lag(ctx context.Context, c *actors.Cluster, group string, readCommitted bool, partitions ...kafka.TopicPartition) ([]kafka.PartitionLag, error) {
	shared, err := progressIfShared(ctx, c, group, partitions)
	if err != nil {
		return nil, err
	}
	committed, err := committedOffsets(ctx, c, group, shared, partitions)
	if err == nil && len(partitions) == 0 {
		partitions, err = Partitions(ctx, c, slices.Collect(maps.Keys(actors.ByTopic(maps.Keys(committed))))...)
	}
	if err != nil {
		return nil, err
	}
	starts, err := Offsets(ctx, c, actors.EarliestTimestamp, readCommitted, partitions...)
	if err != nil {
		return nil, err
	}
	ends, err := Offsets(ctx, c, actors.LatestTimestamp, readCommitted, partitions...)
	if err != nil {
		return nil, err
	}
	var lags []kafka.PartitionLag
	view := c.View()
	for _, tp := range slices.SortedFunc(maps.Keys(ends), kafka.TopicPartition.Compare) {
		lag := kafka.PartitionLag{TopicPartition: tp, Committed: -1, End: ends[tp]}
		offset, ok := committed[tp]
		if stamp, _ := committer.ParseStamp(offset.Metadata); ok && stamp.Provenance(&view.ClusterMetadata, tp.Topic).Usable() {
			lag.Committed = offset.Offset
		}
		lag.Lag = max(0, lag.End-max(lag.Committed, starts[tp]))
		if o, ok := shared[tp]; ok && o.Lag >= 0 {
			lag.Lag = min(lag.Lag, o.Lag)
		}
		lags = append(lags, lag)
	}
	return lags, nil
}
