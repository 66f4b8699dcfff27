package groups_test

import (
	"context"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/troupe-go/troupe"
	"github.com/troupe-go/troupe/internal/rig"
	"github.com/troupe-go/troupe/kafka"
	"github.com/troupe-go/troupe/telemetry"
)

func TestAStaticMembersRestartCausesNoRebalance(t *testing.T) {
	both(t, 4, func(t *testing.T, s *scene) {
		if s.Fake != nil && s.Protocol == troupe.ClassicProtocol {
			t.Skip("kfake, unlike Kafka, rebalances when a static member comes back as leader or with other metadata")
		}
		ids := []string{"leader", "follower"}
		members := []*rig.Member{s.caughtUp(instance(ids[0])), s.member(instance(ids[1]))}
		awaitShares(t, 2, members...)
		for i, id := range ids {
			other := members[1-i]
			had, before := owned(members[i]), other.Snapshot()
			members[i].Close()
			s.Feed(fed)
			var l link
			members[i] = s.caughtUp(instance(id), l.through)
			s.awaitBeats(&l, 10) // past its audit
			rig.Equal(t, "partitions", owned(members[i]), had)
			after := other.Snapshot()
			rig.Equal(t, "the other's standing", after.Member, before.Member)
			rig.Equal(t, "the other's joins", after.Counts["rebalance_started"], before.Counts["rebalance_started"])
		}
		s.complete(3*fed, members...)
	})
}

func TestOfTwoMembersWithOneInstanceIDOneStopsWithoutLeaving(t *testing.T) {
	both(t, 2, func(t *testing.T, s *scene) {
		var l link
		first := s.caughtUp(instance("twin"), l.through)
		second := s.member(instance("twin"), l.through, func(c *troupe.Config) { c.Membership.SessionTimeout = 2 * time.Second })
		// The classic protocol believes the newcomer, and the consumer protocol the incumbent.
		fenced, survivor, code := first, second, kafka.FencedInstanceID
		if s.Protocol == troupe.ConsumerProtocol {
			fenced, survivor, code = second, first, kafka.UnreleasedInstanceID
		}
		rig.Equal(t, "code", rig.ErrorAs[kafka.Code](t, fenced.Result(), "membership.instance_id"), code)
		rig.Equal(t, "leaves", count[telemetry.Left](fenced)+len(sent[*kmsg.LeaveGroupRequest](&l)), 0)
		s.Feed(fed)
		s.complete(2*fed, survivor)
		rig.Equal(t, "the survivor's joins", count[telemetry.RebalanceStarted](survivor), 1)
	})
}

func TestAStaticMemberThatComesBackToAGrownTopicReadsAllOfIt(t *testing.T) {
	both(t, 1, func(t *testing.T, s *scene) {
		if s.Fake != nil && s.Protocol == troupe.ConsumerProtocol {
			t.Skip("kfake, unlike Kafka, does not reassign for a static member that is away")
		}
		s.caughtUp(instance("one")).Close()
		s.AddPartitions(s.Topic, 2)
		awaitShares(t, 2, s.member(instance("one")))
	})
}

func TestAStaticFollowerThatComesBackWithAnotherTopicGetsIt(t *testing.T) {
	both(t, 2, func(t *testing.T, s *scene) {
		leader, follower := s.caughtUp(assignors("range")), s.member(assignors("range"), instance("one"))
		awaitShares(t, 1, leader, follower)
		follower.Close()
		awaitShares(t, 2, leader, s.member(assignors("range"), instance("one"), topics(s.Cluster.Topic(2))))
	})
}

func TestAStaticMemberThatStopsHalfwayThroughAHandOverLeaves(t *testing.T) {
	s := newScene(t, troupe.ClassicProtocol, 2)
	gate := make(chan struct{})
	first, second := s.blocked(gate, instance("one")), s.member()
	awaitDraining(t, first)
	first.Stop()
	close(gate)
	rig.Is(t, first.Result(), nil)
	rig.Is(t, rig.Await[telemetry.Left](first, 1).Err, nil)
	s.complete(fed, second)
}

// memberIDs returns what lists the group's members.
func (s *scene) memberIDs() func() []string {
	client, err := troupe.Connect(s.T.Context(), s.Config())
	rig.Is(s.T, err, nil)
	s.T.Cleanup(func() { rig.Is(s.T, client.Close(context.Background()), nil) })
	return func() (ids []string) {
		group, _ := client.DescribeGroup(s.T.Context(), s.Group) // after an error it lists nobody
		for _, m := range group.Members {
			ids = append(ids, m.ID)
		}
		return ids
	}
}

func TestAStaticMemberThatStopsDuringItsFirstJoinLeavesUnderItsMemberID(t *testing.T) {
	s := newScene(t, troupe.ClassicProtocol, 2)
	var slow, l link
	first := s.caughtUp(slow.through)
	release := hold[*kmsg.JoinGroupRequest](&slow)
	members := s.memberIDs()
	newcomer := s.member(instance("two"), l.through)
	var listed []string
	rig.Eventually(t, "the newcomer is waiting in its join", func() bool { listed = members(); return len(listed) == 2 })
	newcomer.Close()
	rig.Is(t, rig.Await[telemetry.Left](newcomer, 1).Err, nil)
	// A leave with no member id would remove any process that had taken the instance id meanwhile.
	rig.Equal(t, "the leave names a member", slices.Contains(listed, sent[*kmsg.LeaveGroupRequest](&l)[0].Members[0].MemberID), true)
	rig.Eventually(t, "the newcomer is gone", func() bool { return len(members()) == 1 })
	release()
	s.complete(fed, first)
}

func TestAStaticMemberThatStopsBeforeItsJoinArrivesLeavesItsTwinInTheGroup(t *testing.T) {
	s := newScene(t, troupe.ClassicProtocol, 2)
	incumbent := s.caughtUp(instance("twin"))
	var l link
	hold[*kmsg.JoinGroupRequest](&l)
	var twin *rig.Member
	awaitMore[*kmsg.JoinGroupRequest](t, &l, 1, func() { twin = s.member(instance("twin"), l.through) })
	twin.Close()
	rig.Equal(t, "leaves", len(sent[*kmsg.LeaveGroupRequest](&l)), 0)
	s.Feed(fed)
	s.complete(2*fed, incumbent)
	rig.Equal(t, "the incumbent's joins", count[telemetry.RebalanceStarted](incumbent), 1)
}

// A static member that joins under a new member id fences its old one, which a transaction may still be using.
func TestAStaticMemberIsNotFencedByItsOwnRejoin(t *testing.T) {
	s := newScene(t, troupe.ClassicProtocol, 1)
	var l link
	m := s.caughtUp(instance("one"), l.through, func(c *troupe.Config) { c.Producer.TransactionalID = s.Group })
	asked, rejoined := make(chan struct{}), make(chan struct{})
	var first sync.Once
	on(&l, func(e *exchange, _ *kmsg.TxnOffsetCommitRequest) kmsg.Response {
		first.Do(func() {
			close(asked)
			select {
			case <-rejoined:
			case <-e.Done():
			}
		})
		return e.forward()
	})
	s.Feed(fed)
	<-asked
	refuse[*kmsg.HeartbeatRequest](&l, kafka.UnknownMemberID)
	rig.Await[telemetry.Joined](m, 2)
	close(rejoined)
	rig.Equal(t, "the class of the late commit", rig.Await[telemetry.CommitFailed](m, 1).Class, telemetry.Stale)
	s.awaitCommitted()
	m.Close()
}
