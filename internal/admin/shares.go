package admin

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/troupe-go/troupe/internal/actors"
	"github.com/troupe-go/troupe/internal/producer"
	"github.com/troupe-go/troupe/kafka"
)

// ShareStartConfig is the group config that says where a share group starts in a partition that is new to it.
const ShareStartConfig = "share.auto.offset.reset"

// ShareOffset is how far a share group is in one partition. Either field is -1 if the broker does not know it yet.
type ShareOffset struct {
	// Start is an offset below which all is finished. A broker may store it late.
	Start int64
	// Lag counts the unfinished offsets, those that members are working on included.
	Lag int64
}

// ShareOffsets returns a share group's progress in the partitions, or with nil in all that it has state for.
func ShareOffsets(ctx context.Context, c *actors.Cluster, group string, partitions []kafka.TopicPartition) (map[kafka.TopicPartition]ShareOffset, error) {
	asked := kmsg.DescribeShareGroupOffsetsRequestGroup{GroupID: group}
	for topic, numbers := range actors.ByTopic(slices.Values(partitions)) {
		asked.Topics = append(asked.Topics, kmsg.DescribeShareGroupOffsetsRequestGroupTopic{Topic: topic, Partitions: numbers})
	}
	offsets := map[kafka.TopicPartition]ShareOffset{}
	return offsets, atCoordinator(ctx, c, "reading the offsets of", group, func(coordinator *actors.Coordinator) error {
		req := &kmsg.DescribeShareGroupOffsetsRequest{Groups: []kmsg.DescribeShareGroupOffsetsRequestGroup{asked}}
		resp, err := actors.Ask[*kmsg.DescribeShareGroupOffsetsResponse](ctx, coordinator.On(nil), req)
		if err != nil || len(resp.Groups) == 0 {
			return cmp.Or(err, actors.ErrUnanswered)
		}
		for _, t := range resp.Groups[0].Topics {
			for _, p := range t.Partitions {
				offset := ShareOffset{p.StartOffset, p.Lag}
				if p.ErrorCode != 0 {
					offset = ShareOffset{-1, -1}
				}
				offsets[kafka.TopicPartition{Topic: t.Topic, Partition: p.Partition}] = offset
			}
		}
		return errorWithMessage(resp.Groups[0].ErrorCode, resp.Groups[0].ErrorMessage)
	})
}

// SetShareOffsets moves a share group that has no members, and forgets what it had finished past those offsets.
// What it refuses is in a [*kafka.OffsetsError].
func SetShareOffsets(ctx context.Context, c *actors.Cluster, group string, offsets map[kafka.TopicPartition]int64) error {
	req := &kmsg.AlterShareGroupOffsetsRequest{GroupID: group}
	for topic, numbers := range actors.ByTopic(maps.Keys(offsets)) {
		t := kmsg.AlterShareGroupOffsetsRequestTopic{Topic: topic}
		for _, number := range numbers {
			offset := offsets[kafka.TopicPartition{Topic: topic, Partition: number}]
			t.Partitions = append(t.Partitions, kmsg.AlterShareGroupOffsetsRequestTopicPartition{Partition: number, StartOffset: offset})
		}
		req.Topics = append(req.Topics, t)
	}
	return atCoordinator(ctx, c, "moving", group, func(coordinator *actors.Coordinator) error {
		resp, err := actors.Ask[*kmsg.AlterShareGroupOffsetsResponse](ctx, coordinator.On(nil), req)
		if err != nil {
			return err
		}
		errs := map[kafka.TopicPartition]error{}
		for _, t := range resp.Topics {
			for _, p := range t.Partitions {
				if p.ErrorCode != 0 {
					errs[kafka.TopicPartition{Topic: t.Topic, Partition: p.Partition}] = errorWithMessage(p.ErrorCode, p.ErrorMessage)
				}
			}
		}
		return producer.Refusals(group, errs)
	})
}

// shareProtocol is the Protocol, and the Type, of a share group.
const shareProtocol = "share"

func describeShareGroup(ctx context.Context, coordinator actors.Destination, name string) (kafka.GroupDescription, error) {
	resp, err := actors.Ask[*kmsg.ShareGroupDescribeResponse](ctx, coordinator, &kmsg.ShareGroupDescribeRequest{GroupIDs: []string{name}})
	if err != nil || len(resp.Groups) == 0 {
		return kafka.GroupDescription{}, cmp.Or(err, actors.ErrUnanswered)
	}
	g := resp.Groups[0]
	group := kafka.GroupDescription{GroupSummary: kafka.GroupSummary{Name: name, State: g.GroupState, Type: shareProtocol}, Protocol: shareProtocol, Assignor: g.Assignor}
	for _, m := range g.Members {
		member := newMember(m.MemberID, nil, m.ClientID, m.ClientHost)
		for _, t := range m.Assignment.TopicPartitions {
			addPartitions(&member, t.Topic, t.Partitions)
		}
		group.Members = append(group.Members, member)
	}
	return group, errorWithMessage(g.ErrorCode, g.ErrorMessage)
}

// isShareGroup is for requests that a coordinator answers for a share group as it would for no group. Any refusal is
// left to that request.
func isShareGroup(ctx context.Context, c *actors.Cluster, doing, group string) (is bool, err error) {
	err = atCoordinator(ctx, c, doing, group, func(coordinator *actors.Coordinator) error {
		_, err := describeShareGroup(ctx, coordinator.On(nil), group)
		if is = err == nil; is || !actors.Retriable(err) {
			return nil
		}
		return err
	})
	return is, err
}

// progressIfShared returns nil unless the group is a share group.
func progressIfShared(ctx context.Context, c *actors.Cluster, group string, partitions []kafka.TopicPartition) (map[kafka.TopicPartition]ShareOffset, error) {
	if is, err := isShareGroup(ctx, c, "reading the offsets of", group); err != nil || !is {
		return nil, err
	}
	return ShareOffsets(ctx, c, group, partitions)
}

// CheckReplayReaches fails if a group would never be given a record that is now written to a partition of its replay topic.
// That is so for a share group that starts at the latest record, until it has a start there.
func CheckReplayReaches(ctx context.Context, c *actors.Cluster, group string, tp kafka.TopicPartition) error {
	progress, err := progressIfShared(ctx, c, group, []kafka.TopicPartition{tp})
	if offset, known := progress[tp]; progress == nil || known && offset.Start >= 0 {
		return err
	}
	configs, err := GroupConfig(ctx, c, group)
	if err != nil || configs[ShareStartConfig].Value == "earliest" {
		return err
	}
	return fmt.Errorf("share group %.300q has no start in %v yet, and would pass over what is written there now; "+
		"stop all its members, and start one again", group, tp)
}

// GroupConfig returns a group's configs. The group need not exist.
func GroupConfig(ctx context.Context, c *actors.Cluster, group string) (map[string]kafka.GroupSetting, error) {
	return groupConfigAt(ctx, c.Any(), group)
}

func groupConfigAt(ctx context.Context, to actors.Destination, group string) (map[string]kafka.GroupSetting, error) {
	described, err := describeResource(ctx, to, kmsg.ConfigResourceTypeGroupConfig, group)
	if err != nil {
		return nil, fmt.Errorf("reading the group's configs: %w", err)
	}
	configs := map[string]kafka.GroupSetting{}
	for _, config := range described {
		configs[config.Name] = kafka.GroupSetting{Value: *cmp.Or(config.Value, new("")), Set: config.Source == kmsg.ConfigSourceGroupConfig}
	}
	return configs, nil
}

var errNotPropagated = errors.New("a broker has yet to hear of them")

// SetGroupConfig sets configs of a group, and waits until every broker has them: each leader reads them for itself.
func SetGroupConfig(ctx context.Context, c *actors.Cluster, group string, configs map[string]string) error {
	err := atCoordinator(ctx, c, "setting the configs of", group, func(coordinator *actors.Coordinator) error {
		return alterGroupConfig(ctx, coordinator.On(nil), group, configs)
	})
	for _, broker := range c.View().Brokers {
		if err != nil {
			break
		}
		err = actors.Retry(ctx, func() error {
			has, err := groupConfigAt(ctx, c.At(broker.Addr, nil), group)
			for name, value := range configs {
				if has[name].Value != value {
					err = cmp.Or(err, errNotPropagated)
				}
			}
			return err
		})
	}
	return err
}

// alterGroupConfig with no configs only shows whether the client may set some.
func alterGroupConfig(ctx context.Context, to actors.Destination, group string, configs map[string]string) error {
	resource := kmsg.IncrementalAlterConfigsRequestResource{ResourceType: kmsg.ConfigResourceTypeGroupConfig, ResourceName: group}
	for name, value := range configs {
		resource.Configs = append(resource.Configs, kmsg.IncrementalAlterConfigsRequestResourceConfig{Name: name, Op: kmsg.IncrementalAlterConfigOpSet, Value: &value})
	}
	req := &kmsg.IncrementalAlterConfigsRequest{Resources: []kmsg.IncrementalAlterConfigsRequestResource{resource}, ValidateOnly: len(configs) == 0}
	resp, err := actors.Ask[*kmsg.IncrementalAlterConfigsResponse](ctx, to, req)
	if err != nil || len(resp.Resources) == 0 {
		return cmp.Or(err, actors.ErrUnanswered)
	}
	return errorWithMessage(resp.Resources[0].ErrorCode, resp.Resources[0].ErrorMessage)
}
