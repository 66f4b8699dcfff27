package coordinator

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/troupe-go/troupe/internal/coordinator/assignor"
	"github.com/troupe-go/troupe/kafka"
	"github.com/troupe-go/troupe/telemetry"
)

const (
	protocolType = "consumer"
	// joinGrace is how long past the rebalance timeout a join may stay unanswered.
	joinGrace = 5 * time.Second
	// slowJoin is how long a join may stay unanswered before that is reported. A new group's first takes 3 s.
	slowJoin = 10 * time.Second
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
	// joinPending says that a JoinGroup is out, and that commits are waiting for it.
	joinPending bool
	// slowAt is when that join counts as slow, or zero once that has been reported.
	slowAt time.Time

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
	search idSearch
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
			c.heartbeatAnswered(in)
		case *kmsg.JoinGroupRequest:
			c.joined(in)
		case *kmsg.SyncGroupRequest:
			c.synced(in)
		case *kmsg.DescribeGroupsRequest:
			if c.search.until.IsZero() {
				c.audited(in)
			} else if in.round == c.round {
				c.search.described(in, c.InstanceID, c.now)
			}
		}
	}
}

func (c *classic) advance() {
	switch {
	case c.leaving, c.stopping && c.searchingForID():
		return
	case c.stopping && c.revoking == 0:
		c.leaving = c.leave()
		if !c.leaving {
			c.ended = true
		}
		return
	case c.stopping && !c.joining && !c.committing && c.generation >= 0:
		c.resume() // a join failed, and the last commit cannot wait for another
	case c.stopping && c.joinPending && c.generation >= 0:
		c.overtakeJoin()
	case c.stopping || c.joining || c.view == nil:
	default:
		c.noticeChanges()
		c.auditIfDue()
		c.joinIfNeeded()
	}
	if c.joinPending && !c.slowAt.IsZero() && c.due(c.slowAt) {
		c.slowAt = time.Time{}
		c.do(report{telemetry.JoinSlow{Waited: slowJoin}})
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

func (c *classic) heartbeatAnswered(in answered) {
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
	case c.joining && errors.Is(in.err, kafka.UnknownMemberID):
		c.lose(in.err) // it came too late for the rebalance, and others have its partitions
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

// awaited reports whether the group may be waiting for this member: to hand partitions over, or to
// lead. Any member that is joining may be made the leader, and nobody can commit until that one syncs.
func (c *classic) awaited() bool { return c.rejoin == handingOver || c.joining }

// leave reports whether there was anything to tell the coordinator. A static member stays unless it is awaited.
func (c *classic) leave() bool {
	needed := c.memberID != ""
	if c.InstanceID != "" && c.stopping {
		needed = needed && c.awaited()
	}
	if !needed {
		return false
	}
	c.suspend()
	c.send(&kmsg.LeaveGroupRequest{
		Group: c.Name, MemberID: c.memberID,
		Members: []kmsg.LeaveGroupRequestMember{{MemberID: c.memberID, InstanceID: c.instanceID()}},
	}, min(leaveTimeout, c.RequestTimeout))
	return true
}
