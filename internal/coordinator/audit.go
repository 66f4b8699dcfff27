package coordinator

import (
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/troupe-go/troupe/internal/coordinator/assignor"
	"github.com/troupe-go/troupe/kafka"
)

const (
	// returnAuditBeats is how many heartbeats a static member lets pass before it audits.
	returnAuditBeats = 5
	// insistence is a protocol that is never chosen. A coordinator rebalances for
	// a follower only if its join differs from the one before, and this makes it differ.
	insistence = "troupe-rebalance"
)

// audit looks for partitions that a stable classic group has left unread. A static
// member that comes back causes no rebalance, and is given its old assignment even
// if it was killed halfway through a hand-over, its topics have grown, or it now
// subscribes to others. So it checks soon after it starts, and a leader checks once
// any hand-over must be over.
type audit struct {
	auditAt   time.Time // zero if none is to come
	begun     bool      // an assignment has been received
	insisting bool
}

func (c *classic) scheduleAudit() {
	switch {
	case c.InstanceID != "" && !c.begun:
		c.auditAt = c.now.Add(returnAuditBeats * c.HeartbeatInterval)
	case c.leader && c.chosen.Cooperative:
		c.auditAt = c.now.Add(c.RebalanceTimeout)
	default:
		c.auditAt = time.Time{}
	}
	c.begun, c.insisting = true, false
}

func (c *classic) auditIfDue() {
	if c.rejoin == "" && !c.auditAt.IsZero() && c.due(c.auditAt) {
		c.auditAt = time.Time{}
		c.send(&kmsg.DescribeGroupsRequest{Groups: []string{c.Name}}, c.RequestTimeout)
	}
}

func (c *classic) audited(in answered) {
	if in.round != c.round || c.stopping {
		return
	}
	resp, _ := in.response.(*kmsg.DescribeGroupsResponse)
	if resp == nil || len(resp.Groups) != 1 || resp.Groups[0].State != "Stable" {
		c.auditAt = c.now.Add(c.SessionTimeout)
		return
	}
	read := maps.Clone(c.owned)
	for _, member := range resp.Groups[0].Members {
		if member.MemberID != c.memberID {
			partitions, _ := assignor.Assignment(member.MemberAssignment) // what cannot be decoded is not being read
			for _, tp := range partitions {
				read[tp] = true
			}
		}
	}
	wanted := slices.Clone(c.previous)
	for _, topic := range slices.AppendSeq(slices.Clone(c.topics), maps.Keys(c.dealt)) {
		for number := range c.view.Topics[topic].Partitions {
			wanted = append(wanted, kafka.TopicPartition{Topic: topic, Partition: int32(number)})
		}
	}
	if i := slices.IndexFunc(wanted, func(tp kafka.TopicPartition) bool { return !read[tp] }); i >= 0 {
		c.insisting = !c.leader
		c.needJoin(fmt.Sprintf("no member reads %v", wanted[i]))
	}
}
