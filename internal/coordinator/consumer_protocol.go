package coordinator

import (
	"crypto/rand"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/troupe-go/troupe/kafka"
	"github.com/troupe-go/troupe/telemetry"
)

// The member epochs that have a meaning of their own.
const (
	joinEpoch        = 0
	leaveEpoch       = -1
	staticLeaveEpoch = -2
)

// consumerProtocol is KIP-848: the coordinator names a target in a heartbeat's
// response, and the member acknowledges it once it has let the rest go.
type consumerProtocol struct {
	*session
	target byID
	names  map[kafka.TopicID]string
	// rejoin is why the next heartbeat joins, until that has been reported.
	rejoin string
	// announced says that the coordinator may know the member, and targeted that it has given it an assignment.
	announced, targeted bool
	// reconciled says that what is owned matches the target, as far as its topics are known.
	reconciled bool
	// owed says that the target is yet to be acknowledged. The coordinator may be
	// waiting to hear that the member lacks partitions, even ones that it never took.
	owed         bool
	acknowledged byID
	// news says that the coordinator may not know the subscription or what is owned.
	news       bool
	sentTopics []string

	beating bool
	beatAt  time.Time
	// returning says that this member id has been in the group, and may still hold the instance id.
	returning bool
	// unreleasedSince is when the instance id was first found taken.
	unreleasedSince time.Time

	targetCheck
}

func newConsumerProtocol(s *session) *consumerProtocol {
	restarted := s.memberID != ""
	c := &consumerProtocol{session: s, names: map[kafka.TopicID]string{}, rejoin: "starting", announced: restarted, returning: restarted}
	if !restarted {
		s.memberID = rand.Text()
	}
	return c
}

func (c *consumerProtocol) settled() bool {
	return c.generation > joinEpoch && c.reconciled && !c.unnamed && c.revoking == 0 && c.confirmed
}

func (c *consumerProtocol) forget(cause error) {
	c.round++
	c.target, c.acknowledged, c.reconciled, c.targeted, c.confirmed = nil, nil, false, false, false
	c.rejoin, c.returning = cause.Error(), true
}

func (c *consumerProtocol) take(in input) {
	switch in := in.(type) {
	case subscribed:
		c.reconciled = false
		if !slices.Equal(c.topics, c.sentTopics) {
			c.confirmed = false
			c.tell()
		}
	case answered:
		if beat, ok := in.request.(*kmsg.ConsumerGroupHeartbeatRequest); !ok {
			c.described(in)
		} else if beat.MemberEpoch < joinEpoch && c.leaving {
			c.leftGroup(in.err)
		} else {
			c.beating = false
			if beat.MemberEpoch >= joinEpoch && in.round == c.round && !c.leaving {
				c.heartbeatAnswered(in)
			}
		}
	}
}

// tell brings the next heartbeat forward, unless it is backing off.
func (c *consumerProtocol) tell() {
	c.news = true
	if c.failures == 0 {
		c.beatAt = c.now
	}
}

func (c *consumerProtocol) advance() {
	switch {
	case c.leaving:
	case c.stopping && c.revoking == 0:
		c.leave()
	case c.view != nil:
		c.reconcile()
		c.checkTarget()
		if !c.beating && (c.generation > joinEpoch || !c.stopping) && c.due(c.beatAt) {
			c.beat()
		}
	}
}

func (c *consumerProtocol) reconcile() {
	if c.reconciled || c.stopping || c.generation <= joinEpoch {
		return
	}
	c.nameTopics(c.names, c.target)
	taken, target := byID{}, map[kafka.TopicPartition]bool{}
	for id, name := range c.names {
		// The target may lag behind the subscription.
		if c.wants(name) {
			taken[id] = c.target[id]
			for _, number := range taken[id] {
				target[kafka.TopicPartition{Topic: name, Partition: number}] = true
			}
		}
	}
	c.revokeAllBut(target)
	if c.revoking > 0 {
		return
	}
	c.gain(target)
	if c.owed || !taken.equal(c.acknowledged) {
		c.tell()
	}
	c.reconciled, c.owed, c.acknowledged = true, false, taken
}

// nameTopics finds the names of the target's topics. Metadata that lags, or
// fails, takes no name away, but a topic's replacement does.
func (s *session) nameTopics(names map[kafka.TopicID]string, target byID) {
	maps.DeleteFunc(names, func(id kafka.TopicID, name string) bool { return target[id] == nil || s.view.Replaced(name, id) })
	for name, topic := range s.view.Topics {
		if target[topic.ID] != nil {
			names[topic.ID] = name
		}
	}
	unnamed := len(names) < len(target)
	if unnamed && !s.unnamed {
		s.do(refresh{})
	}
	s.unnamed = unnamed
}

func (c *consumerProtocol) request(epoch int32) *kmsg.ConsumerGroupHeartbeatRequest {
	req := kmsg.NewPtrConsumerGroupHeartbeatRequest()
	req.Group, req.MemberID, req.MemberEpoch, req.InstanceID = c.Name, c.memberID, epoch, c.instanceID()
	return req
}

func (c *consumerProtocol) beat() {
	if c.rejoin != "" {
		c.do(report{telemetry.RebalanceStarted{Reason: c.rejoin}})
		c.rejoin = ""
	}
	req := c.request(max(c.generation, joinEpoch))
	if c.news || req.MemberEpoch == joinEpoch {
		// Null means "as before", so an empty list must not be nil.
		req.SubscribedTopicNames = append([]string{}, c.topics...)
		req.Topics = []kmsg.ConsumerGroupHeartbeatRequestTopic{}
		for id, numbers := range c.acknowledged {
			req.Topics = append(req.Topics, kmsg.ConsumerGroupHeartbeatRequestTopic{TopicID: id, Partitions: numbers})
		}
		req.RebalanceTimeoutMillis = int32(c.RebalanceTimeout.Milliseconds())
		if c.Rack != "" {
			req.RackID = &c.Rack
		}
		c.sentTopics = c.topics
	}
	c.beating, c.news, c.announced = true, false, true
	c.send(req, c.heartbeatTimeout())
}

func (c *consumerProtocol) heartbeatAnswered(in answered) {
	resp, _ := in.response.(*kmsg.ConsumerGroupHeartbeatResponse)
	if in.err != nil {
		if resp != nil && resp.ErrorMessage != nil {
			in.err = fmt.Errorf("%w (%q)", in.err, *resp.ErrorMessage)
		}
		c.beatFailed(in)
		return
	}
	c.failures, c.unreleasedSince = 0, time.Time{}
	c.alive(in.at)
	c.checkDue = true
	if !c.news {
		// The broker's interval suits its own session timeout, which may be longer than this member's.
		c.beatAt = in.at.Add(min(time.Duration(resp.HeartbeatIntervalMillis)*time.Millisecond, c.SessionTimeout/3))
	}
	if resp.MemberID != nil && *resp.MemberID != "" {
		c.memberID = *resp.MemberID
	}
	if resp.MemberEpoch != c.generation {
		c.generation = resp.MemberEpoch
		c.resume()
		c.do(report{telemetry.Joined{MemberID: c.memberID, Generation: c.generation}})
	}
	if resp.Assignment != nil {
		target := byID{}
		for _, t := range resp.Assignment.Topics {
			target.add(t.TopicID, t.Partitions)
		}
		// The answer to an acknowledgement repeats the target.
		if !c.targeted || !target.equal(c.target) {
			c.target, c.targeted, c.reconciled, c.owed = target, true, false, true
		}
	}
}

func (c *consumerProtocol) beatFailed(in answered) {
	c.news = true
	if errors.Is(in.err, kafka.UnreleasedInstanceID) && c.unreleasedSince.IsZero() {
		c.unreleasedSince = c.now
	}
	switch {
	case c.generation > joinEpoch && (errors.Is(in.err, kafka.FencedMemberEpoch) || dropped(in.err)):
		c.lose(in.err)
	case errors.Is(in.err, kafka.UnreleasedInstanceID) && c.returning:
		// The coordinator takes this only from the member id that holds the instance id.
		c.returning, c.beating = false, true
		c.send(c.request(staticLeaveEpoch), min(leaveTimeout, c.RequestTimeout))
	case errors.Is(in.err, kafka.UnreleasedInstanceID) && c.now.Sub(c.unreleasedSince) < c.SessionTimeout,
		errors.Is(in.err, kafka.FencedMemberEpoch), errors.Is(in.err, kafka.UnknownMemberID):
		// An instance id may still be held by this very instance, before it was killed.
		c.beatAt = c.backOff(in.request, in.err)
	default:
		c.beatAt = c.refused(in.request, in.err)
	}
}

// leave tells the coordinator, which keeps a static member's partitions for it.
func (c *consumerProtocol) leave() {
	if !c.announced {
		c.ended = true
		return
	}
	epoch := int32(leaveEpoch)
	if c.InstanceID != "" {
		epoch = staticLeaveEpoch
	}
	c.leaving = true
	c.suspend()
	c.send(c.request(epoch), min(leaveTimeout, c.RequestTimeout))
}
