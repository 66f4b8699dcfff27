package coordinator

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/troupe-go/troupe/kafka"
	"github.com/troupe-go/troupe/telemetry"
)

// eagerBeat is the interval of a member that has no partition yet. The coordinator's own is five seconds.
const eagerBeat = 100 * time.Millisecond

var errNeverAssigned = errors.New("it has assigned no partition within request_timeout, which is what happens when the share coordinator cannot start")

const shareCoordinatorFix = "see the broker's log, and the topic __share_group_state; a cluster of under three brokers must lower " +
	"share.coordinator.state.topic.replication.factor and share.coordinator.state.topic.min.isr"

// shareProtocol is KIP-932. The coordinator names the partitions to fetch from, and needs no acknowledgement. Locks on
// records keep members apart, and do not depend on membership, so a member that is fenced keeps working while it rejoins.
type shareProtocol struct {
	*session
	target byID
	names  map[kafka.TopicID]string
	// draining has the partitions that are being revoked. They start again only once that is over.
	draining map[kafka.TopicPartition]bool
	// rejoin is why the next heartbeat joins, until that has been reported.
	rejoin string
	// announced says that the coordinator may know the member.
	announced bool
	// sentTopics is the subscription that the coordinator has, or nil if that is not known.
	sentTopics []string
	// unassignedFor adds up the time between answers that had no partition, until one has had some.
	unassignedFor time.Duration
	everAssigned  bool

	beating bool
	beatAt  time.Time
}

func newShareProtocol(s *session) *shareProtocol {
	return &shareProtocol{session: s, names: map[kafka.TopicID]string{}, draining: map[kafka.TopicPartition]bool{}, rejoin: "starting"}
}

// subscription lists the topics and their replay topics, sorted. It is never nil, which would mean "as before".
func (p *shareProtocol) subscription() []string {
	topics := append([]string{}, p.topics...)
	for _, q := range p.queues {
		if q.Retry == 0 {
			topics = append(topics, q.Topic)
		}
	}
	slices.Sort(topics)
	return topics
}

// awaitsPartitions reports whether the member has none, though there are some. A coordinator gives every member at least one.
func (p *shareProtocol) awaitsPartitions() bool {
	return len(p.owned) == 0 && slices.ContainsFunc(p.topics, func(name string) bool { return len(p.view.Topics[name].Partitions) > 0 })
}

func (p *shareProtocol) settled() bool {
	return p.generation > joinEpoch && !p.unnamed && !p.awaitsPartitions() && slices.Equal(p.sentTopics, p.subscription())
}

func (p *shareProtocol) forget(error) {
	p.round++
	p.target = nil
}

func (p *shareProtocol) take(in input) {
	switch in := in.(type) {
	case subscribed:
		if p.failures == 0 && !slices.Equal(p.sentTopics, p.subscription()) {
			p.beatAt = p.now
		}
	case answered:
		if in.request.(*kmsg.ShareGroupHeartbeatRequest).MemberEpoch == leaveEpoch {
			p.leftGroup(in.err)
			return
		}
		p.beating = false
		if in.round == p.round && !p.leaving {
			p.heartbeatAnswered(in)
		}
	}
}

func (p *shareProtocol) advance() {
	switch {
	case p.leaving:
	case p.stopping && p.revoking == 0:
		p.leaving, p.ended = p.announced, !p.announced
		if p.leaving {
			p.send(p.request(leaveEpoch), min(leaveTimeout, p.RequestTimeout))
		}
	case p.view != nil:
		p.reconcile()
		if !p.beating && (p.generation > joinEpoch || !p.stopping) && p.due(p.beatAt) {
			p.beat()
		}
	}
}

// reconcile starts the target's partitions without waiting for others to drain.
func (p *shareProtocol) reconcile() {
	if p.stopping {
		return
	}
	p.nameTopics(p.names, p.target)
	sources := map[string]string{}
	for _, q := range p.queues {
		sources[q.Topic] = q.Source
	}
	target := map[kafka.TopicPartition]bool{}
	for id, name := range p.names {
		for _, number := range p.target[id] {
			// The coordinator deals out the partitions of all topics alike, which would leave half of the members with
			// only a replay topic. A leader serves any member, so those read the source's partition too.
			if source, replays := sources[name]; replays && int(number) < len(p.view.Topics[source].Partitions) {
				target[kafka.TopicPartition{Topic: source, Partition: number}] = true
			}
			if p.wants(name) || sources[name] != "" {
				target[kafka.TopicPartition{Topic: name, Partition: number}] = true
			}
		}
	}
	if p.revoking == 0 {
		clear(p.draining)
	}
	for tp := range p.owned {
		if !target[tp] {
			p.draining[tp] = true
		}
	}
	p.revokeAllBut(target)
	maps.DeleteFunc(target, func(tp kafka.TopicPartition, _ bool) bool { return p.draining[tp] })
	p.gain(target)
}

func (p *shareProtocol) request(epoch int32) *kmsg.ShareGroupHeartbeatRequest {
	req := kmsg.NewPtrShareGroupHeartbeatRequest()
	req.GroupID, req.MemberID, req.MemberEpoch = p.Name, p.memberID, epoch
	return req
}

func (p *shareProtocol) beat() {
	if p.rejoin != "" {
		p.do(report{telemetry.RebalanceStarted{Reason: p.rejoin}})
		p.rejoin = ""
	}
	req := p.request(max(p.generation, joinEpoch))
	if topics := p.subscription(); req.MemberEpoch == joinEpoch || p.sentTopics == nil || !slices.Equal(topics, p.sentTopics) {
		if req.MemberEpoch == joinEpoch && len(topics) == 0 {
			return // a coordinator refuses a join with no topics, so a pattern has to match one first
		}
		req.SubscribedTopicNames, p.sentTopics = topics, topics
		if p.Rack != "" {
			req.RackID = &p.Rack
		}
	}
	p.beating, p.announced = true, true
	p.send(req, p.heartbeatTimeout())
}

func (p *shareProtocol) heartbeatAnswered(in answered) {
	resp, _ := in.response.(*kmsg.ShareGroupHeartbeatResponse)
	if in.err != nil {
		if resp != nil && resp.ErrorMessage != nil {
			in.err = fmt.Errorf("%w (%q)", in.err, *resp.ErrorMessage)
		}
		p.beatFailed(in)
		return
	}
	p.failures = 0
	if resp.MemberEpoch != p.generation {
		p.generation = resp.MemberEpoch
		p.do(report{telemetry.Joined{MemberID: p.memberID, Generation: p.generation}})
	}
	if resp.Assignment != nil {
		target := byID{}
		for _, t := range resp.Assignment.TopicPartitions {
			target.add(t.TopicID, t.Partitions)
		}
		// The answer to a rejoin may come before the assignor has run. Draining for that would be in vain.
		if len(target) > 0 {
			p.target, p.everAssigned = target, true
		}
	}
	interval := min(time.Duration(resp.HeartbeatIntervalMillis)*time.Millisecond, p.HeartbeatInterval)
	if len(p.target) == 0 && p.awaitsPartitions() {
		interval = min(interval, eagerBeat)
		p.unassignedFor += max(interval, p.now.Sub(in.at))
	}
	p.beatAt = in.at.Add(interval)
	if !slices.Equal(p.sentTopics, p.subscription()) {
		p.beatAt = p.now
	}
	if !p.everAssigned && p.unassignedFor >= p.RequestTimeout {
		p.giveUp(&kafka.GroupError{Group: p.Name, Request: kmsg.ShareGroupHeartbeat.Name(), Err: errNeverAssigned, Fix: shareCoordinatorFix})
	}
}

func (p *shareProtocol) beatFailed(in answered) {
	p.sentTopics = nil // a full request has the assignment sent again, which the lost answer may have had
	fenced := errors.Is(in.err, kafka.FencedMemberEpoch) || errors.Is(in.err, kafka.UnknownMemberID)
	switch {
	case p.generation > joinEpoch && (fenced || dropped(in.err)):
		p.generation, p.rejoin, p.beatAt = -1, in.err.Error(), p.now
	case fenced:
		p.beatAt = p.backOff(in.request, in.err)
	default:
		p.beatAt = p.refused(in.request, in.err)
	}
}
