package groups_test

import (
	"context"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kbin"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/troupe-go/troupe"
	"github.com/troupe-go/troupe/internal/coordinator/assignor"
	"github.com/troupe-go/troupe/internal/rig"
	"github.com/troupe-go/troupe/kafka"
	"github.com/troupe-go/troupe/telemetry"
)

func TestEveryAssignorSharesALiveGroupAndRepeatsNothing(t *testing.T) {
	for _, name := range assignor.Names() {
		t.Run(name, func(t *testing.T) {
			s := newScene(t, troupe.ClassicProtocol, 6)
			first, second, third := s.member(assignors(name), hourly), s.member(assignors(name), hourly), s.member(assignors(name), hourly)
			awaitShares(t, 2, first, second, third)
			s.Feed(fed)
			first.Close()
			awaitShares(t, 3, second, third)
			s.Feed(fed)
			s.complete(3*fed, second, third)
			rig.Equal(t, "assignor", rig.Await[telemetry.Joined](third, 1).Assignor, name)
		})
	}
}

func TestACustomAssignorDealsThePartitions(t *testing.T) {
	s := newScene(t, troupe.ClassicProtocol, 3)
	standby := troupe.Assignor{Name: "standby", Cooperative: true, Assign: func(g troupe.AssignorGroup) troupe.AssignorPlan {
		active := g.Leader
		for _, m := range g.Members {
			if m.Rack == "primary" {
				active = m.ID
			}
		}
		return troupe.AssignorPlan{active: {s.TP(0), s.TP(1), s.TP(2)}}
	}}
	in := func(rack string) option {
		return func(c *troupe.Config) { c.Rack, c.Membership.CustomAssignors = rack, []troupe.Assignor{standby} }
	}
	spare, primary := s.caughtUp(in("spare")), s.member(in("primary"))
	awaitShares(t, 3, primary)
	awaitShares(t, 0, spare)
	s.Feed(fed)
	s.complete(2*fed, spare, primary)
}

func TestAGroupMovesFromAnEagerAssignorToTheCooperativeOneMemberByMember(t *testing.T) {
	s := newScene(t, troupe.ClassicProtocol, 4)
	old := s.caughtUp(assignors("range"))
	for _, names := range [][]string{{"cooperative-sticky", "range"}, {"cooperative-sticky"}} {
		next := s.member(assignors(names...))
		awaitShares(t, 2, old, next)
		s.Feed(fed)
		old.Close()
		awaitShares(t, 4, next)
		old = next
	}
	s.complete(3*fed, old)
}

func TestARefusedAssignorNamesTheOneThatTheGroupRuns(t *testing.T) {
	s := newScene(t, troupe.ClassicProtocol, 1)
	s.caughtUp(assignors("roundrobin"))
	failure := rig.ErrorAs[*troupe.GroupError](t, s.member().Result(), "membership.assignors: [roundrobin]")
	rig.Is(t, failure, kafka.InconsistentGroupProtocol)
}

func TestAGroupWithOldBrodIsRefusedAndLeft(t *testing.T) {
	for _, name := range []string{"cooperative-sticky", "roundrobin"} {
		t.Run(name, func(t *testing.T) {
			s := newScene(t, troupe.ClassicProtocol, 2)
			assigned := new(rig.Log[int])
			s.Client(kgo.ClientID("app@h1/<0.77.0>"), kgo.ConsumerGroup(s.Group), kgo.ConsumeTopics(s.Topic),
				kgo.Balancers(kgo.RoundRobinBalancer()), kgo.HeartbeatInterval(100*time.Millisecond),
				kgo.OnPartitionsAssigned(func(_ context.Context, _ *kgo.Client, got map[string][]int32) { assigned.Add(len(got[s.Topic])) }))
			assigned.WaitLen(t, 1)
			m := s.member(assignors(name), func(c *troupe.Config) { c.Membership.SessionTimeout = 2 * rig.Patience })
			_ = rig.ErrorAs[*troupe.GroupError](t, m.Result(), "brod before 3.3.3", "[roundrobin_v2]")
			rig.Equal(t, "commits", s.Offsets(), map[int32]int64{})
			if name == "roundrobin" {
				assigned.Wait(t, "the other member has both partitions again", func(all []int) bool { return len(all) > 1 && all[len(all)-1] == 2 })
			}
		})
	}
}

func TestOldBrodOffsetsAreUpgradedOnlyUnderItsAssignor(t *testing.T) {
	for name, starts := range map[string][]int64{"roundrobin_v2": {5, 4}, "roundrobin": {4, 4}} {
		t.Run(name, func(t *testing.T) {
			s := newScene(t, troupe.ClassicProtocol, 2)
			s.Commit(s.Group, s.Topic, 0, 4, "app@h1/<0.77.0>")
			s.Commit(s.Group, s.Topic, 1, 4, "+1/app@h1/<0.77.0>")
			var l link
			s.caughtUp(assignors(name), l.through)
			rig.Equal(t, "starts", []int64{s.sink.Offsets(0)[0], s.sink.Offsets(1)[0]}, starts)
			marked := strings.HasPrefix(*sent[commit](&l)[0].Topics[0].Partitions[0].Metadata, "+1/")
			rig.Equal(t, "commits are marked for brod", marked, name == "roundrobin_v2")
		})
	}
}

func TestALeaderReadsSubscriptionsOfANewerVersion(t *testing.T) {
	s := newScene(t, troupe.ClassicProtocol, 2)
	var l link
	on(&l, func(e *exchange, _ *kmsg.JoinGroupRequest) kmsg.Response {
		resp := e.forward()
		if joined, ok := resp.(*kmsg.JoinGroupResponse); ok {
			for i, m := range joined.Members {
				joined.Members[i].ProtocolMetadata = slices.Concat(kbin.AppendInt16(nil, 99), m.ProtocolMetadata[2:], []byte("fields of the future"))
			}
		}
		return resp
	})
	leader, follower := s.caughtUp(l.through), s.member()
	awaitShares(t, 1, leader, follower)
	s.complete(fed, leader, follower)
}
