package coordinator

import (
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"
)

const (
	// idSearchTimeout is how long a stop waits for the description of the group.
	idSearchTimeout = leaveTimeout
	// fenceGrace is how long a join's answer may trail that description, which comes on another socket.
	fenceGrace = 100 * time.Millisecond
)

// idSearch finds the member id of a static member that stops while its first join is unanswered.
//
// The coordinator has added such a member, and may make it the leader, so it must leave. But a leave that names only
// the instance id removes whichever process has that id now. One that names the member id too is refused if another
// process has taken over. So the member reads its id from the group's description.
type idSearch struct {
	until time.Time // zero until the search begins
	found string
}

// searchingForID reports whether the leave has to wait. The join's own answer ends the search.
func (c *classic) searchingForID() bool {
	if c.InstanceID == "" || c.memberID != "" || !c.joinPending {
		return false
	}
	if c.search.until.IsZero() {
		c.search.until = c.now.Add(idSearchTimeout)
		c.send(&kmsg.DescribeGroupsRequest{Groups: []string{c.Name}}, idSearchTimeout)
	}
	if !c.due(c.search.until) {
		return true
	}
	c.memberID = c.search.found
	return false
}

// described takes the id that the group lists under this member's instance id. If a later process has that id, the
// coordinator has already refused this member's join, and that answer arrives within fenceGrace. A group that is not
// collecting joins does not hold this member's: either the answer is on its way, or the id is an earlier process's.
func (s *idSearch) described(in answered, instanceID string, now time.Time) {
	s.until = now.Add(fenceGrace)
	resp, _ := in.response.(*kmsg.DescribeGroupsResponse)
	if resp == nil || len(resp.Groups) != 1 || resp.Groups[0].State != "PreparingRebalance" {
		return
	}
	for _, member := range resp.Groups[0].Members {
		if member.InstanceID != nil && *member.InstanceID == instanceID {
			s.found = member.MemberID
		}
	}
}
