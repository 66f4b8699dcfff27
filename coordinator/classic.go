package coordinator

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/troupe-go/troupe/coordinator/assignor"
	"github.com/troupe-go/troupe/kafka"
	"github.com/troupe-go/troupe/telemetry"
)

const (
	protocolType = "consumer"
	// joinGrace is how long past the rebalance timeout a join may stay unanswered.
	joinGrace = 5 * time.Second
	// firstBeat is the first heartbeat interval after a rebalance; it doubles up to
	// the configured one. A cooperative hand-over takes a second rebalance, which
	// the members that give nothing up hear of only by a heartbeat.
	firstBeat = 25 * time.Millisecond
)

// classic is the protocol of JoinGroup, SyncGroup and Heartbeat.
type classic struct {
	*session
	cooperative bool
	// rejoin is why a join is needed, and empty if none is.
	rejoin  string
	joinAt  time.Time
	joining bool // from JoinGroup until SyncGroup is answered

	// joinedWith and claimed are the topics and the partitions that the latest join named.
	joinedWith []string
	claimed    []kafka.TopicPartition
	chosen     assignor.Assignor
	leader     bool
	// dealt is the partition counts that this member, as leader, assigned from.
	dealt map[string]int32
	// previous is the latest assignment, made in previousGeneration.
	previous           []kafka.TopicPartition
	previousGeneration int32

	beating  bool
	beatAt   time.Time
	interval time.Duration

	audit
}

func newClassic(s *session) *classic {
	eager := slices.ContainsFunc(s.Assignors, func(a assignor.Assignor) bool { return !a.Cooperative })
	return &classic{session: s, cooperative: !eager, rejoin: "starting", previousGeneration: -1, interval: s.HeartbeatInterval}
}

func (c *classic) settled() bool {
	return c.view != nil && c.revoking == 0 && !c.joining && (c.rejoin == "" || len(c.topics) == 0)
}

func (c *classic) needJoin(reason string) {
	if c.rejoin == "" {
		c.rejoin = reason
	}
}

func (c *classic) forget(cause error) {
	c.previous, c.previousGeneration = nil, -1
	if errors.Is(cause, kafka.UnknownMemberID) || errors.Is(cause, kafka.GroupIDNotFound) {
		c.memberID = ""
	}
	if !c.joining {
		c.round++
		c.needJoin(cause.Error())
	}
}

func (c *classic) take(in input) {
	if c.leaving {
		if in, ok := in.(answered); ok && in.request.Key() == kmsg.LeaveGroup.Int16() {
			c.leftGroup(in.err)
		}
		return
	}
	switch in := in.(type) {
	case planned:
		c.planned(in)
	case answered:
		switch in.request.(type) {
		case *kmsg.HeartbeatRequest:
			c.heard(in)
		case *kmsg.JoinGroupRequest:
			c.joined(in)
		case *kmsg.SyncGroupRequest:
			c.synced(in)
		case *kmsg.DescribeGroupsRequest:
			c.audited(in)
		}
	}
}

func (c *classic) advance() {
	switch {
	case c.leaving:
		return
	case c.stopping && c.revoking == 0:
		if c.leaving = c.leave(); !c.leaving {
			c.ended = true
		}
		return
	case c.stopping && !c.joining && !c.committing && c.generation >= 0:
		c.resume() // a join failed, and the last commit cannot wait for another
	case c.stopping || c.joining || c.view == nil:
	default:
		c.noticeChanges()
		c.auditIfDue()
		c.joinIfNeeded()
	}
	// Heartbeats go on during a join. They are what shows that a member that
	// still handles its partitions has not been dropped meanwhile.
	if c.generation >= 0 && !c.beating && c.due(c.beatAt) {
		c.beating = true
		c.send(&kmsg.HeartbeatRequest{Group: c.Name, Generation: c.generation, MemberID: c.memberID, InstanceID: c.instanceID()}, c.heartbeatTimeout())
	}
}

func (c *classic) noticeChanges() {
	if !slices.Equal(c.topics, c.joinedWith) {
		c.needJoin("the subscription changed")
	}
	for name, count := range c.dealt {
		if topic, known := c.view.Topics[name]; known && topic.Err == nil && int32(len(topic.Partitions)) != count {
			c.needJoin(fmt.Sprintf("topic %s has %d partitions now", name, len(topic.Partitions)))
		}
	}
}

func (c *classic) joinIfNeeded() {
	if c.rejoin == "" {
		return
	}
	keep := maps.Clone(c.owned)
	maps.DeleteFunc(keep, func(tp kafka.TopicPartition, _ bool) bool { return !c.cooperative || !c.wants(tp.Topic) })
	c.revokeAllBut(keep)
	switch {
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
	if c.rejoin != retrying {
		c.do(report{telemetry.RebalanceStarted{Reason: c.rejoin}})
	}
	c.round++
	c.joining, c.rejoin, c.joinedWith, c.dealt = true, "", c.topics, nil
	c.suspend()
	c.send(req, c.RebalanceTimeout+joinGrace)
}

// The reasons of a join that only continues an unfinished one, and of a cooperative rebalance's second round.
const (
	retrying    = "retrying"
	handingOver = "handing partitions over"
)

func (c *classic) joined(in answered) {
	resp, _ := in.response.(*kmsg.JoinGroupResponse)
	if errors.Is(in.err, kafka.MemberIDRequired) && resp != nil {
		c.memberID, c.joining, c.rejoin = resp.MemberID, false, retrying
		return
	}
	if in.err != nil {
		c.joinFailed(in)
		return
	}
	c.memberID, c.generation, c.leader = resp.MemberID, resp.Generation, resp.LeaderID == resp.MemberID
	c.alive(c.now)
	chosen := slices.IndexFunc(c.Assignors, func(a assignor.Assignor) bool { return resp.Protocol != nil && a.Name == *resp.Protocol })
	if chosen < 0 {
		c.giveUp(&GroupError{Group: c.Name, Request: kmsg.JoinGroup.Name(), Err: kafka.InconsistentGroupProtocol})
		return
	}
	if c.chosen = c.Assignors[chosen]; c.leader {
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

// dropped reports whether the coordinator no longer counts the member in its generation.
func dropped(err error) bool {
	return errors.Is(err, kafka.UnknownMemberID) || errors.Is(err, kafka.IllegalGeneration) || errors.Is(err, kafka.GroupIDNotFound)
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
		c.giveUp(&GroupError{Group: c.Name, Request: kmsg.SyncGroup.Name(), Err: err})
		return
	}
	c.round++
	c.joining, c.failures, c.previous, c.previousGeneration = false, 0, partitions, c.generation
	c.alive(c.now)
	if c.interval = c.HeartbeatInterval; c.chosen.Cooperative {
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

func (c *classic) heard(in answered) {
	c.beating = false
	if in.err == nil || errors.Is(in.err, kafka.RebalanceInProgress) {
		c.alive(in.at)
	}
	if in.round != c.round || in.request.(*kmsg.HeartbeatRequest).Generation != c.generation {
		return // it speaks of a generation that has been dealt with
	}
	c.interval = min(2*c.interval, c.HeartbeatInterval)
	c.beatAt = in.at.Add(c.interval)
	switch {
	case c.joining:
		// The join's own answer will tell.
	case in.err == nil:
		c.failures = 0
	case errors.Is(in.err, kafka.RebalanceInProgress):
		c.needJoin("the group is rebalancing")
	case dropped(in.err):
		c.lose(in.err)
	default:
		c.beatAt = c.refused(in.request, in.err)
	}
}

// leave reports whether there was anything to tell the coordinator. A static
// member stays, unless the group is waiting for it to hand partitions over.
func (c *classic) leave() bool {
	if c.memberID == "" || c.InstanceID != "" && c.stopping && c.rejoin != handingOver {
		return false
	}
	c.suspend()
	c.send(&kmsg.LeaveGroupRequest{
		Group: c.Name, MemberID: c.memberID,
		Members: []kmsg.LeaveGroupRequestMember{{MemberID: c.memberID, InstanceID: c.instanceID()}},
	}, min(leaveTimeout, c.RequestTimeout))
	return true
}
