package groups_test

import (
	"context"
	"net"
	"sync/atomic"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/troupe-go/troupe"
	"github.com/troupe-go/troupe/internal/rig"
	"github.com/troupe-go/troupe/kafka"
	"github.com/troupe-go/troupe/telemetry"
)

func TestACoordinatorThatMovesOrLoadsCostsNoAssignment(t *testing.T) {
	both(t, 3, func(t *testing.T, s *scene) {
		var l link
		m := s.caughtUp(l.through)
		codes := []kafka.Code{kafka.NotCoordinator, kafka.CoordinatorLoadInProgress, kafka.CoordinatorNotAvailable}
		awaitMore[*kmsg.FindCoordinatorRequest](t, &l, 3, func() {
			refuse[*kmsg.FindCoordinatorRequest](&l, kafka.CoordinatorNotAvailable)
			refuse[*kmsg.HeartbeatRequest](&l, codes...)
			refuse[*kmsg.ConsumerGroupHeartbeatRequest](&l, codes...)
		})
		if s.Fake != nil {
			for was := s.Fake.CoordinatorFor(s.Group); s.Fake.CoordinatorFor(s.Group) == was; {
				s.Fake.RehashCoordinators()
			}
		}
		s.Feed(fed)
		s.awaitBeats(&l, 3)
		s.complete(2*fed, m)
		rig.Equal(t, "joins", count[telemetry.RebalanceStarted](m), 1)
		rig.Equal(t, "assignments", count[telemetry.Assigned](m), 1)
	})
}

func TestPastTheSessionTimeoutPartitionsAreLostAndNothingIsCommitted(t *testing.T) {
	both(t, 1, func(t *testing.T, s *scene) {
		var l link
		var calls changes
		var fenced rig.Log[error]
		m := s.Start(s.config(l.through, hourly, calls.listen, func(c *troupe.Config) { c.Membership.SessionTimeout = 3 * time.Second }),
			troupe.Each(func(ctx context.Context, r troupe.Record) error {
				if s.sink.Add(r); r.Offset == fed-1 && len(fenced.All()) == 0 {
					<-ctx.Done()
					fenced.Add(context.Cause(ctx))
				}
				return nil
			}))
		s.sink.Exactly(t, 1, fed)
		heal := hold[kmsg.Request](&l)
		rig.Is(t, rig.Await[telemetry.Lost](m, 1).Err, troupe.ErrSessionExpired)
		rig.Is(t, fenced.WaitLen(t, 1)[0], troupe.ErrFenced)
		rig.Equal(t, "listeners", calls.WaitLen(t, 2), []string{"assigned 1", "lost 1"})
		rig.Equal(t, "commits", committedOffsets(&l), []int64{0})

		heal()
		s.sink.WaitLen(t, 2*fed)
		rig.Equal(t, "records", s.sink.Offsets(0), append(rig.Range(0, fed), rig.Range(0, fed)...))
	})
}

func TestAMemberThatTheCoordinatorDroppedLosesItsPartitionsAndJoinsAgain(t *testing.T) {
	both(t, 2, func(t *testing.T, s *scene) {
		m := s.caughtUp()
		id := m.Snapshot().Member.ID
		var evict kmsg.Request = &kmsg.LeaveGroupRequest{Group: s.Group, Members: []kmsg.LeaveGroupRequestMember{{MemberID: id}}}
		if s.Protocol == troupe.ConsumerProtocol {
			evict = &kmsg.ConsumerGroupHeartbeatRequest{Group: s.Group, MemberID: id, MemberEpoch: -1, RebalanceTimeoutMillis: -1}
		}
		_, err := s.Client().Request(patiently(t), evict)
		rig.Is(t, err, nil)
		rig.Is(t, rig.Await[telemetry.Lost](m, 1).Err, kafka.UnknownMemberID)
		s.Feed(fed)
		s.complete(2*fed, m)
	})
}

func TestAJoinTakesTheRequiredIDAndMayOutlastTheRequestTimeout(t *testing.T) {
	s := newScene(t, troupe.ClassicProtocol, 2)
	var slow, l link
	first := s.caughtUp(slow.through)
	release := hold[*kmsg.JoinGroupRequest](&slow)
	var second *rig.Member
	awaitMore[*kmsg.JoinGroupRequest](t, &slow, 1, func() {
		second = s.member(l.through, func(c *troupe.Config) { c.RequestTimeout = time.Second })
	})
	s.Feed(fed)
	s.sink.Exactly(t, 2, 2*fed)
	s.awaitBeats(&slow, 15) // of 100 ms each
	joins := sent[*kmsg.JoinGroupRequest](&l)
	release()
	rig.Equal(t, "joins", len(joins), 2)
	rig.Equal(t, "member ids", []string{joins[0].MemberID, joins[1].MemberID}, []string{"", rig.Await[telemetry.Joined](second, 1).MemberID})
	awaitShares(t, 1, first, second)
	s.complete(2*fed, first, second)
}

func TestALongJoinDelaysNoOtherConsumerOfTheSameClient(t *testing.T) {
	both(t, 3, func(t *testing.T, s *scene) {
		var l link
		client, err := troupe.Connect(patiently(t), s.config(l.through))
		rig.Is(t, err, nil)
		t.Cleanup(func() { rig.Is(t, client.Close(context.Background()), nil) })
		shared := func(c *troupe.Config) { c.Client = client }
		m := s.caughtUp(shared)

		// Whichever broker coordinates m, some of these joins park there.
		hold[*kmsg.JoinGroupRequest](&l)
		const joiners = 8
		awaitMore[*kmsg.JoinGroupRequest](t, &l, joiners, func() {
			for range joiners {
				s.member(shared, func(c *troupe.Config) { c.Group, c.Membership.Protocol = s.Name("joining"), troupe.ClassicProtocol })
			}
		})
		s.Feed(fed)
		s.awaitBeats(&l, 3)
		s.complete(2*fed, m)
		rig.Equal(t, "assignments", count[telemetry.Assigned](m), 1)
	})
}

func TestAForbiddenCoordinatorLookupNamesTheGroup(t *testing.T) {
	both(t, 1, func(t *testing.T, s *scene) {
		var l link
		refuse[*kmsg.FindCoordinatorRequest](&l, kafka.GroupAuthorizationFailed)
		failure := rig.ErrorAs[*troupe.GroupError](t, s.member(l.through).Result(), s.Group, "grant")
		rig.Is(t, failure, kafka.GroupAuthorizationFailed)
		rig.Equal(t, "lookups", len(sent[*kmsg.FindCoordinatorRequest](&l)), 1)
	})
}

func TestStopReturnsAndClosesEverySocket(t *testing.T) {
	for name, stage := range map[string]func(*scene, *link) *rig.Member{
		"during a join": func(s *scene, l *link) *rig.Member {
			hold[*kmsg.JoinGroupRequest](l)
			hold[*kmsg.ConsumerGroupHeartbeatRequest](l)
			m := s.member(l.through)
			rig.Eventually(s.T, "a join is out", func() bool {
				return len(sent[*kmsg.JoinGroupRequest](l))+len(sent[*kmsg.ConsumerGroupHeartbeatRequest](l)) > 0
			})
			return m
		},
		"during a dial": func(s *scene, _ *link) *rig.Member {
			var dials rig.Log[string]
			defer dials.WaitLen(s.T, 1)
			return s.member(func(c *troupe.Config) {
				c.Dialer = func(ctx context.Context, _, addr string) (net.Conn, error) {
					dials.Add(addr)
					<-ctx.Done()
					return nil, ctx.Err()
				}
			})
		},
		"during a backoff": func(s *scene, l *link) (m *rig.Member) {
			on(l, func(_ *exchange, req *kmsg.FindCoordinatorRequest) kmsg.Response {
				return refusal(req, kafka.CoordinatorNotAvailable)
			})
			awaitMore[*kmsg.FindCoordinatorRequest](s.T, l, 4, func() { m = s.member(l.through) })
			return m
		},
		"during an outage": func(s *scene, l *link) *rig.Member {
			m := s.caughtUp(l.through)
			hold[kmsg.Request](l)
			return m
		},
	} {
		t.Run(name, func(t *testing.T) {
			both(t, 1, func(t *testing.T, s *scene) {
				var l link
				stage(s, &l).Close()
				rig.Eventually(t, "every socket is closed", func() bool { return l.open.Load() == 0 })
			})
		})
	}
}

func TestAStopThatCannotCommitSaysSo(t *testing.T) {
	both(t, 1, func(t *testing.T, s *scene) {
		var l link
		m := s.member(l.through, hourly, func(c *troupe.Config) { c.DrainTimeout, c.RequestTimeout = time.Second, 2*time.Second })
		m.CatchUp()
		on(&l, func(*exchange, kmsg.Request) kmsg.Response { return nil })
		m.Stop()
		err := m.Result()
		rig.Is(t, err, context.DeadlineExceeded)
		rig.Equal(t, "the offset that was not committed", rig.ErrorAs[*troupe.CommitError](t, err).Offset, fed)
	})
}

func TestAStopDuringARebalanceStillCommits(t *testing.T) {
	s := newScene(t, troupe.ClassicProtocol, 2)
	var l link
	first := s.member(l.through, hourly)
	first.CatchUp()
	release := hold[*kmsg.SyncGroupRequest](&l)
	var second *rig.Member
	awaitMore[*kmsg.SyncGroupRequest](t, &l, 1, func() { second = s.member() })
	first.Stop()
	s.awaitBeats(&l, 2)
	release()
	rig.Is(t, first.Result(), nil)
	s.Feed(fed)
	s.complete(2*fed, second)
}

func TestAStopCommitsThoughItsJoinWaitsForAnotherMember(t *testing.T) {
	s := newScene(t, troupe.ClassicProtocol, 2)
	var own, slow link
	stopping, other := s.caughtUp(own.through, hourly), s.member(slow.through, hourly)
	awaitShares(t, 1, stopping, other)
	s.Feed(fed)
	s.sink.Exactly(t, 2, 2*fed)

	release := hold[*kmsg.JoinGroupRequest](&slow)
	var third *rig.Member
	awaitMore[*kmsg.JoinGroupRequest](t, &own, 1, func() { third = s.member() })
	partition := owned(stopping)[0].Partition
	stopping.Close()
	rig.Equal(t, "committed", s.Offsets()[partition], 2*fed)
	release()
	s.complete(2*fed, other, third)
}

func TestAStopDuringAJoinDoesNotOvertakeAnOlderCommit(t *testing.T) {
	s := newScene(t, troupe.ClassicProtocol, 1)
	var l link
	stopping := s.caughtUp(l.through, hourly)
	s.Feed(fed)
	s.sink.Exactly(t, 1, 2*fed)
	stopping.CatchUp()
	var commits atomic.Int32
	gate := make(chan struct{})
	on(&l, func(e *exchange, _ *kmsg.OffsetCommitRequest) kmsg.Response {
		if commits.Add(1) == 1 {
			<-gate
		}
		return e.forward()
	})
	hold[*kmsg.JoinGroupRequest](&l)
	awaitMore[*kmsg.OffsetCommitRequest](t, &l, 1, func() { go func() { _ = stopping.Commit(t.Context()) }() })
	s.Feed(fed)
	s.sink.Exactly(t, 1, 3*fed)
	other := s.member()
	rig.Await[telemetry.RebalanceStarted](stopping, 2)

	stopping.Stop()
	s.awaitBeats(&l, 2)
	rig.Equal(t, "commits sent while the first is on its way", commits.Load(), 1)
	close(gate)
	rig.Is(t, stopping.Result(), nil)
	s.complete(3*fed, other)
}

func TestATopicDroppedDuringAJoinThatFailsGetsItsLastCommit(t *testing.T) {
	s := newScene(t, troupe.ClassicProtocol, 2)
	kept, added := s.Cluster.Topic(1), s.Cluster.Topic(1)
	var l link
	m := s.member(l.through, hourly, topics(s.Topic, kept))
	m.CatchUp()

	lift := on(&l, func(e *exchange, req *kmsg.SyncGroupRequest) kmsg.Response {
		e.forward() // so that the group takes commits, as it does when it gives this answer itself
		return refusal(req, kafka.RebalanceInProgress)
	})
	awaitMore[*kmsg.SyncGroupRequest](t, &l, 1, func() {
		rig.Is(t, m.Subscribe(troupe.Subscription{Topics: []string{s.Topic, kept, added}}), nil)
	})
	rig.Is(t, m.Subscribe(troupe.Subscription{Topics: []string{kept, added}}), nil)
	rig.Is(t, rig.Await[telemetry.Revoked](m, 1).Err, nil)
	lift()
	awaitShares(t, 2, m)
	s.complete(fed, m)
}

func TestAMemberThatGivesUpLeavesTheGroup(t *testing.T) {
	s := newScene(t, troupe.ClassicProtocol, 2)
	m := s.member(func(c *troupe.Config) {
		c.Membership.CustomAssignors = []troupe.Assignor{{Name: "none", Assign: func(troupe.AssignorGroup) troupe.AssignorPlan { return nil }}}
	})
	_ = rig.ErrorAs[*troupe.GroupError](t, m.Result(), "to no member")
	rig.Is(t, rig.Await[telemetry.Left](m, 1).Err, nil)
	s.complete(fed, s.member()) // which shares no assignor with it
}
