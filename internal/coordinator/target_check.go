package coordinator

import (
	"maps"
	"slices"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/troupe-go/troupe/internal/actors"
	"github.com/troupe-go/troupe/internal/wire"
	"github.com/troupe-go/troupe/kafka"
)

// byID is an assignment as the consumer protocol states it.
type byID map[kafka.TopicID][]int32

func (b byID) add(id kafka.TopicID, partitions []int32) {
	if len(partitions) > 0 {
		b[id] = slices.Sorted(slices.Values(partitions))
	}
}

func (b byID) equal(other byID) bool { return maps.EqualFunc(b, other, slices.Equal) }

// targetCheck finds out whether a member of the consumer protocol has all that is meant
// for it, after it joins or subscribes. No heartbeat says so: the coordinator may put
// off its assignor's run, and names no partition that another member still holds.
type targetCheck struct {
	confirmed bool
	// checkDue is set by each heartbeat, which so paces the questions.
	checkDue, asking bool
}

func (c *consumerProtocol) checkTarget() {
	if !c.confirmed && c.checkDue && !c.asking && !c.stopping && c.generation > joinEpoch {
		c.checkDue, c.asking = false, true
		c.send(&kmsg.ConsumerGroupDescribeRequest{Groups: []string{c.Name}}, c.RequestTimeout)
	}
}

func (c *consumerProtocol) described(in answered) {
	c.asking = false
	if in.round != c.round {
		return
	}
	var group kmsg.ConsumerGroupDescribeResponseGroup
	if resp, _ := in.response.(*kmsg.ConsumerGroupDescribeResponse); resp != nil && len(resp.Groups) == 1 {
		group = resp.Groups[0]
		in.err = wire.ErrorFor(group.ErrorCode)
	}
	if in.err != nil && !actors.Retriable(in.err) {
		c.confirmed = true // there is no way to know better
		return
	}
	for _, member := range group.Members {
		if member.MemberID == c.memberID {
			meant := byID{}
			for _, t := range member.TargetAssignment.TopicPartitions {
				meant.add(t.TopicID, t.Partitions)
			}
			c.confirmed = group.AssignmentEpoch == group.Epoch && meant.equal(c.target) &&
				slices.Equal(slices.Sorted(slices.Values(member.SubscribedTopics)), c.topics)
		}
	}
}
