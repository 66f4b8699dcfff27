package coordinator

import (
	"errors"
	"maps"
	"slices"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/troupe-go/troupe/internal/coordinator/assignor"
	"github.com/troupe-go/troupe/kafka"
	"github.com/troupe-go/troupe/telemetry"
)

func (c *classic) joinIfNeeded() {
	if c.rejoin == "" {
		return
	}
	keep := maps.Clone(c.owned)
	maps.DeleteFunc(keep, func(tp kafka.TopicPartition, _ bool) bool { return !c.cooperative || !c.wants(tp.Topic) })
	c.revokeAllBut(keep)
	switch {
	case c.revoking > 0 && !c.committing && c.generation >= 0:
		c.resume() // a join failed, and the next waits for the revoke, which waits for its last commit
	case c.revoking > 0 || !c.due(c.joinAt):
	case len(c.topics) == 0:
		// Java's sticky assignor may deal partitions to a member that wants none.
		c.leave()
		c.memberID, c.generation, c.previous, c.previousGeneration = "", -1, nil, -1
	default:
		c.join()
	}
}

func (c *classic) join() {
	req := kmsg.NewPtrJoinGroupRequest()
	req.Group, req.MemberID, req.InstanceID, req.ProtocolType = c.Name, c.memberID, c.instanceID(), protocolType
	req.SessionTimeoutMillis, req.RebalanceTimeoutMillis = int32(c.SessionTimeout.Milliseconds()), int32(c.RebalanceTimeout.Milliseconds())
	c.claimed = sorted(c.owned)
	subscription := assignor.Subscription{Topics: c.topics, Rack: c.Rack, Owned: c.claimed, Previous: c.previous, Generation: c.previousGeneration}
	for _, a := range c.Assignors {
		req.Protocols = append(req.Protocols, kmsg.JoinGroupRequestProtocol{Name: a.Name, Metadata: assignor.Subscribe(a, subscription)})
	}
	if c.insisting {
		req.Protocols = append(req.Protocols, kmsg.JoinGroupRequestProtocol{Name: insistence, Metadata: req.Protocols[0].Metadata})
	}
	first := c.rejoin != retrying
	if first {
		c.do(report{telemetry.RebalanceStarted{Reason: c.rejoin}})
	}
	c.round++
	c.joining, c.rejoin, c.joinedWith, c.dealt = true, "", c.topics, nil
	c.joinPending, c.slowAt = true, c.now.Add(slowJoin)
	c.suspend()
	// To wait for the same transaction at each try could use up the rebalance timeout.
	c.do(send{request: req, timeout: c.RebalanceTimeout + joinGrace, round: c.round, at: c.now, afterTransaction: first})
}

// overtakeJoin lets the last commit go out beside a join, which may wait for another member
// for longer than a stop does. The coordinator takes commits of the old generation until it
// answers the join. Committing stays unset, since a refusal means only that the answer is on its way.
func (c *classic) overtakeJoin() {
	as := c.identity()
	as.Joining, c.joinPending = true, false
	c.do(resume{as})
}

// The reasons of a join that only continues an unfinished one, and of a cooperative rebalance's second round.
const (
	retrying    = "retrying"
	handingOver = "handing partitions over"
)

func (c *classic) joined(in answered) {
	c.joinPending = false
	if c.stopping {
		c.suspend()
	}
	resp, _ := in.response.(*kmsg.JoinGroupResponse)
	if errors.Is(in.err, kafka.MemberIDRequired) && resp != nil {
		c.memberID, c.joining, c.rejoin = resp.MemberID, false, retrying
		return
	}
	if resp != nil && resp.ErrorCode == 0 {
		// Even a member that refuses the group is in it now, and has to leave.
		c.memberID, c.generation, c.leader = resp.MemberID, resp.Generation, resp.LeaderID == resp.MemberID
		c.alive(c.now)
	}
	if in.err != nil {
		c.joinFailed(in)
		return
	}
	chosen := slices.IndexFunc(c.Assignors, func(a assignor.Assignor) bool { return resp.Protocol != nil && a.Name == *resp.Protocol })
	if chosen < 0 {
		c.giveUp(groupError(c.Name, kmsg.JoinGroup, "", kafka.InconsistentGroupProtocol))
		return
	}
	c.chosen = c.Assignors[chosen]
	if c.leader {
		c.do(plan{c.chosen, resp})
	} else {
		c.do(watch{})
		c.sync(nil)
	}
}

func (c *classic) planned(in planned) {
	if in.err != nil {
		c.joinFailed(answered{send: send{request: kmsg.NewPtrSyncGroupRequest()}, err: in.err})
		return
	}
	c.dealt, c.view = in.partitions, in.view
	c.do(watch{slices.Sorted(maps.Keys(c.dealt))})
	c.sync(in.assignments)
}

func (c *classic) sync(assignments []kmsg.SyncGroupRequestGroupAssignment) {
	c.send(&kmsg.SyncGroupRequest{
		Group: c.Name, Generation: c.generation, MemberID: c.memberID, InstanceID: c.instanceID(),
		ProtocolType: kmsg.StringPtr(protocolType), Protocol: kmsg.StringPtr(c.chosen.Name), GroupAssignment: assignments,
	}, c.RebalanceTimeout+joinGrace)
}

func (c *classic) joinFailed(in answered) {
	c.joining, c.rejoin = false, retrying
	switch {
	case errors.Is(in.err, kafka.RebalanceInProgress):
	case dropped(in.err):
		c.lose(in.err)
		c.joinAt = c.backOff(in.request, in.err)
	default:
		c.joinAt = c.refused(in.request, in.err)
	}
}

func (c *classic) synced(in answered) {
	if in.err == nil && c.generation < 0 {
		in.err = kafka.RebalanceInProgress // the session expired meanwhile
	}
	if in.err != nil {
		c.joinFailed(in)
		return
	}
	partitions, err := assignor.Assignment(in.response.(*kmsg.SyncGroupResponse).MemberAssignment)
	if err != nil {
		c.giveUp(groupError(c.Name, kmsg.SyncGroup, "", err))
		return
	}
	c.round++
	c.joining, c.failures, c.previous, c.previousGeneration = false, 0, partitions, c.generation
	c.alive(c.now)
	c.interval = c.HeartbeatInterval
	if c.chosen.Cooperative {
		c.interval = min(firstBeat, c.interval)
	}
	c.beatAt = c.now.Add(c.interval)
	c.scheduleAudit()
	c.resume()
	c.do(report{telemetry.Joined{MemberID: c.memberID, Generation: c.generation, Assignor: c.chosen.Name, Leader: c.leader}})

	target := map[kafka.TopicPartition]bool{}
	for _, tp := range partitions {
		if c.wants(tp.Topic) {
			target[tp] = true
		}
	}
	// What the leader took from the claim is nobody's until this member joins
	// again, even if it has lost those partitions since it claimed them.
	if slices.ContainsFunc(c.claimed, func(tp kafka.TopicPartition) bool { return !target[tp] }) {
		c.needJoin(handingOver)
	}
	c.revokeAllBut(target)
	c.gain(target)
}
