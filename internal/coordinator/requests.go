package coordinator

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/troupe-go/troupe/internal/actors"
	"github.com/troupe-go/troupe/internal/coordinator/assignor"
	"github.com/troupe-go/troupe/internal/wire"
	"github.com/troupe-go/troupe/kafka"
)

// ask does the I/O of a send.
func (m *Member) ask(ctx context.Context, a send) answered {
	to := m.cfg.Coordinator.On(m.cfg.HeartbeatLane)
	call := wire.Call{Request: a.request, Timeout: a.timeout}
	switch req := a.request.(type) {
	case *kmsg.JoinGroupRequest, *kmsg.SyncGroupRequest:
		to = m.cfg.Coordinator.On(m.cfg.JoinLane)
	case *kmsg.DescribeGroupsRequest, *kmsg.ConsumerGroupDescribeRequest:
		to = m.cfg.Coordinator.On(nil)
	case *kmsg.LeaveGroupRequest:
		return leave(ctx, to, a)
	case *kmsg.ShareGroupHeartbeatRequest:
		if req.MemberEpoch < joinEpoch {
			return leave(ctx, to, a)
		}
	case *kmsg.ConsumerGroupHeartbeatRequest:
		if req.MemberEpoch < joinEpoch {
			return leave(ctx, to, a)
		}
	}
	if a.afterTransaction {
		m.awaitTransaction(ctx)
	}
	reply := to(ctx, call)
	if joined, ok := reply.Response.(*kmsg.JoinGroupResponse); ok && reply.Err == nil {
		reply.Err = m.checkPeers(ctx, joined)
	} else if errors.Is(reply.Err, kafka.InconsistentGroupProtocol) {
		running, members := m.describe(ctx)
		reply.Err = cmp.Or(m.refuseOldBrod(running, members), error(groupError(m.cfg.Group.Name, kmsg.JoinGroup, running, reply.Err)))
	}
	return answered{a, reply.Response, reply.Err}
}

// awaitTransaction lets an open transaction end in its own generation. One that
// outlasts the wait is refused by the group, aborted, and written again.
func (m *Member) awaitTransaction(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, min(lastCommitGrace, m.cfg.DrainTimeout))
	defer cancel()
	_ = m.cfg.Workers.Ledger.AwaitTransaction(ctx)
}

// leave keeps trying for the request's timeout, and no longer.
func leave(ctx context.Context, to actors.Destination, a send) answered {
	ctx, cancel := context.WithTimeout(ctx, a.timeout)
	defer cancel()
	err := actors.Retry(ctx, func() error { return to(ctx, wire.Call{Request: a.request}).Err })
	if dropped(err) {
		err = nil
	}
	return answered{send: a, err: err}
}

// describe returns the group's assignor and the ids of its members, or nothing if the coordinator does not tell.
func (m *Member) describe(ctx context.Context) (protocol string, members []string) {
	req := &kmsg.DescribeGroupsRequest{Groups: []string{m.cfg.Group.Name}}
	resp, err := actors.Ask[*kmsg.DescribeGroupsResponse](ctx, m.cfg.Coordinator.On(nil), req)
	if err != nil || len(resp.Groups) == 0 {
		return "", nil
	}
	for _, member := range resp.Groups[0].Members {
		members = append(members, member.MemberID)
	}
	return resp.Groups[0].Protocol, members
}

// checkPeers refuses a group that has been joined, if sharing it would lose records.
func (m *Member) checkPeers(ctx context.Context, joined *kmsg.JoinGroupResponse) error {
	if joined.Protocol == nil || *joined.Protocol != assignor.OldBrodProtocol {
		return nil
	}
	members := []string{joined.LeaderID}
	for _, member := range joined.Members {
		members = append(members, member.MemberID)
	}
	if joined.LeaderID != joined.MemberID { // only the leader is told who the others are
		_, others := m.describe(ctx)
		members = append(members, others...)
	}
	return m.refuseOldBrod(*joined.Protocol, members)
}

func (m *Member) refuseOldBrod(protocol string, members []string) error {
	i := slices.IndexFunc(members, func(id string) bool { return assignor.IsOldBrod(protocol, id) })
	if i < 0 {
		return nil
	}
	return &kafka.GroupError{
		Group: m.cfg.Group.Name, Request: kmsg.JoinGroup.Name(), Err: kafka.InconsistentGroupProtocol,
		Fix: fmt.Sprintf("member %q is brod before 3.3.3, which would skip a record after each of Troupe's commits; "+
			"stop all such members, then set membership.assignors: [roundrobin_v2]", members[i]),
	}
}

// plan is the leader's work. It looks at every member's topics, not only its own.
func (m *Member) plan(ctx context.Context, a plan) planned {
	members, err := assignor.Members(a.assignor, a.joined.Members)
	if err != nil {
		return planned{err: actors.Final(err)}
	}
	counts := map[string]int32{}
	var topics []string
	for _, member := range members {
		for _, topic := range member.Topics {
			if _, seen := counts[topic]; !seen {
				counts[topic], topics = 0, append(topics, topic)
			}
		}
	}
	view, err := m.cfg.Workers.Cluster.Refresh(ctx, topics...)
	if err != nil {
		return planned{err: err}
	}
	group := assignor.Group{Leader: a.joined.LeaderID, Generation: a.joined.Generation, Members: members, Partitions: map[string]int32{}}
	for _, topic := range topics {
		counts[topic] = int32(len(view.Topics[topic].Partitions))
		if counts[topic] > 0 {
			group.Partitions[topic] = counts[topic]
		}
	}
	outcome := planned{partitions: counts, view: view}
	// A static leader that has come back is told to leave the assignment as it is.
	if !a.joined.SkipAssignment {
		outcome.assignments, err = assignor.Lead(a.assignor, group)
		if err != nil {
			outcome.err = actors.Final(err)
		}
	}
	return outcome
}
