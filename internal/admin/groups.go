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
	"github.com/troupe-go/troupe/internal/wire"
	"github.com/troupe-go/troupe/kafka"
)

// Groups lists every group, by name. Each broker knows only its own, so all must answer.
func Groups(ctx context.Context, c *actors.Cluster) ([]kafka.GroupSummary, error) {
	groups := map[string]kafka.GroupSummary{}
	err := actors.Retry(ctx, func() error {
		clear(groups)
		view, err := c.Refresh(ctx)
		if err != nil {
			return err
		}
		for _, broker := range view.Brokers {
			resp, err := actors.Ask[*kmsg.ListGroupsResponse](ctx, c.At(broker.Addr, nil), kmsg.NewPtrListGroupsRequest())
			if err != nil {
				return err
			}
			for _, g := range resp.Groups {
				groups[g.Group] = kafka.GroupSummary{Name: g.Group, State: g.GroupState, Type: g.ProtocolType}
			}
		}
		return nil
	})
	if err != nil {
		return nil, fmt.Errorf("listing groups: %w", err)
	}
	return slices.SortedFunc(maps.Values(groups), func(a, b kafka.GroupSummary) int { return cmp.Compare(a.Name, b.Name) }), nil
}

// atCoordinator retries ask, and follows the group's coordinator if it moves.
func atCoordinator(ctx context.Context, c *actors.Cluster, doing, group string, ask func(*actors.Coordinator) error) error {
	if group == "" {
		return fmt.Errorf("%s a group needs its name: %w", doing, kafka.InvalidGroupID)
	}
	coordinator := c.GroupCoordinator(group)
	if err := actors.Retry(ctx, func() error {
		err := ask(coordinator)
		coordinator.Observe(err)
		return err
	}); err != nil {
		return fmt.Errorf("%s group %.300q: %w", doing, group, err)
	}
	return nil
}

// DescribeGroup describes a group of any protocol. An unknown one is a kafka.GroupIDNotFound.
func DescribeGroup(ctx context.Context, c *actors.Cluster, name string) (group kafka.GroupDescription, err error) {
	err = atCoordinator(ctx, c, "describing", name, func(coordinator *actors.Coordinator) (err error) {
		group, err = describeConsumerGroup(ctx, c, coordinator.On(nil), name)
		version, unserved := errors.AsType[*kafka.VersionError](err)
		if unserved && !version.Pinned || errors.Is(err, kafka.GroupIDNotFound) || errors.Is(err, kafka.UnsupportedVersion) {
			group, err = describeClassicGroup(ctx, coordinator.On(nil), name)
		}
		if errors.Is(err, kafka.GroupIDNotFound) {
			if shared, shareErr := describeShareGroup(ctx, coordinator.On(nil), name); shareErr == nil || actors.Retriable(shareErr) {
				group, err = shared, shareErr
			}
		}
		return err
	})
	slices.SortFunc(group.Members, func(a, b kafka.GroupMember) int { return cmp.Compare(a.ID, b.ID) })
	for _, m := range group.Members {
		slices.SortFunc(m.Partitions, kafka.TopicPartition.Compare)
	}
	return group, err
}

func describeConsumerGroup(ctx context.Context, c *actors.Cluster, coordinator actors.Destination, name string) (kafka.GroupDescription, error) {
	req := kmsg.NewPtrConsumerGroupDescribeRequest()
	req.Groups = []string{name}
	resp, err := actors.Ask[*kmsg.ConsumerGroupDescribeResponse](ctx, coordinator, req)
	if err != nil || len(resp.Groups) == 0 {
		return kafka.GroupDescription{}, cmp.Or(err, actors.ErrUnanswered)
	}
	g := resp.Groups[0]
	group := kafka.GroupDescription{GroupSummary: kafka.GroupSummary{Name: name, State: g.State, Type: "consumer"}, Protocol: "consumer", Assignor: g.AssignorName}
	var names map[kafka.TopicID]string
	for _, m := range g.Members {
		member := newMember(m.MemberID, m.InstanceID, m.ClientID, m.ClientHost)
		for _, t := range m.Assignment.TopicPartitions {
			if t.Topic == "" && names == nil { // some servers give only the id
				names, err = topicNames(ctx, c)
				if err != nil {
					return kafka.GroupDescription{}, err
				}
			}
			addPartitions(&member, cmp.Or(t.Topic, names[t.TopicID]), t.Partitions)
		}
		group.Members = append(group.Members, member)
	}
	return group, errorWithMessage(g.ErrorCode, g.ErrorMessage)
}

func topicNames(ctx context.Context, c *actors.Cluster) (map[kafka.TopicID]string, error) {
	view, err := c.RefreshAll(ctx)
	if err != nil {
		return nil, err
	}
	names := map[kafka.TopicID]string{}
	for name, topic := range view.Topics {
		names[topic.ID] = name
	}
	return names, nil
}

func describeClassicGroup(ctx context.Context, coordinator actors.Destination, name string) (kafka.GroupDescription, error) {
	req := kmsg.NewPtrDescribeGroupsRequest()
	req.Groups = []string{name}
	resp, err := actors.Ask[*kmsg.DescribeGroupsResponse](ctx, coordinator, req)
	if err != nil || len(resp.Groups) == 0 {
		return kafka.GroupDescription{}, cmp.Or(err, actors.ErrUnanswered)
	}
	g := resp.Groups[0]
	if g.ErrorCode == 0 && g.State == "Dead" { // how these versions say that there is none
		return kafka.GroupDescription{}, kafka.GroupIDNotFound
	}
	group := kafka.GroupDescription{GroupSummary: kafka.GroupSummary{Name: name, State: g.State, Type: g.ProtocolType}, Protocol: "classic", Assignor: g.Protocol}
	for _, m := range g.Members {
		member := newMember(m.MemberID, m.InstanceID, m.ClientID, m.ClientHost)
		// Other types of group have assignments of their own making, and during a rebalance there is none.
		if assignment := kmsg.NewConsumerMemberAssignment(); g.ProtocolType == "consumer" && assignment.ReadFrom(m.MemberAssignment) == nil {
			for _, t := range assignment.Topics {
				addPartitions(&member, t.Topic, t.Partitions)
			}
		}
		group.Members = append(group.Members, member)
	}
	return group, wire.ErrorFor(g.ErrorCode)
}

func newMember(id string, instanceID *string, clientID, host string) kafka.GroupMember {
	m := kafka.GroupMember{ID: id, ClientID: clientID, Host: host}
	if instanceID != nil {
		m.InstanceID = *instanceID
	}
	return m
}

func addPartitions(m *kafka.GroupMember, topic string, numbers []int32) {
	for _, number := range numbers {
		m.Partitions = append(m.Partitions, kafka.TopicPartition{Topic: topic, Partition: number})
	}
}

// DeleteGroup deletes a group that has no members, and its offsets.
func DeleteGroup(ctx context.Context, c *actors.Cluster, name string) error {
	var tries attempts
	err := atCoordinator(ctx, c, "deleting", name, func(coordinator *actors.Coordinator) error {
		req := kmsg.NewPtrDeleteGroupsRequest()
		req.Groups = []string{name}
		resp, err := actors.Ask[*kmsg.DeleteGroupsResponse](ctx, coordinator.On(nil), req)
		switch {
		case errors.As(err, new(kafka.Code)):
			return err // from the search for the coordinator: the response has no code of its own
		case err != nil || len(resp.Groups) == 0:
			return tries.record(cmp.Or(err, actors.ErrUnanswered))
		}
		return tries.record(wire.ErrorFor(resp.Groups[0].ErrorCode))
	})
	return tries.outcome(err, kafka.GroupIDNotFound)
}
