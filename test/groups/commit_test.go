package groups_test

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/troupe-go/troupe"
	"github.com/troupe-go/troupe/internal/rig"
	"github.com/troupe-go/troupe/internal/testcluster"
	"github.com/troupe-go/troupe/kafka"
	"github.com/troupe-go/troupe/telemetry"
)

type commit = *kmsg.OffsetCommitRequest

func manual(c *troupe.Config) { c.Commit.Manual = true }

func hourly(c *troupe.Config) { c.Commit.Interval = time.Hour }

// committedOffsets lists the offsets that the commits of a topic with one partition carried.
func committedOffsets(l *link) (offsets []int64) {
	for _, c := range sent[commit](l) {
		offsets = append(offsets, c.Topics[0].Partitions[0].Offset)
	}
	return offsets
}

func TestProgressIsCommittedAtTheIntervalAndAnIdleOffsetHourly(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := &scene{Rig: rig.New(t, testcluster.Virtual(t), 1)}
		s.Feed(fed)
		var l link
		s.member(l.through, func(c *troupe.Config) {
			c.Commit.Interval, c.MetadataInterval, c.Fetch.MaxWait, c.Membership.HeartbeatInterval = time.Minute, time.Hour, time.Minute, 15*time.Second
		})
		for _, step := range []struct {
			after time.Duration
			want  []int64
		}{{59 * time.Second, []int64{0}}, {2 * time.Second, []int64{0, fed}}, {58 * time.Minute, []int64{0, fed}}, {4 * time.Minute, []int64{0, fed, fed}}} {
			time.Sleep(step.after)
			rig.Equal(t, "commits", committedOffsets(&l), step.want)
		}
	})
}

func TestEnoughRecordsBringACommitForward(t *testing.T) {
	both(t, 1, func(t *testing.T, s *scene) {
		var l link
		m := s.member(l.through, hourly, func(c *troupe.Config) { c.Commit.Every = 2 * fed })
		m.CatchUp()
		s.awaitBeats(&l, 2)
		rig.Equal(t, "commits below the count", committedOffsets(&l), []int64{0})
		for _, more := range []int{fed, 2 * fed} {
			s.Feed(more)
			s.awaitCommitted()
		}
	})
}

func TestManualCommitsStoreOnlyWhatWasAskedFor(t *testing.T) {
	both(t, 1, func(t *testing.T, s *scene) {
		var l link
		m := s.caughtUp(l.through, manual)
		s.Feed(fed)
		m.CatchUp()
		s.awaitBeats(&l, 2)
		m.Close()
		rig.Equal(t, "commits", slices.Compact(committedOffsets(&l)), []int64{0, fed})
		rig.Equal(t, "committed", s.Offsets()[0], fed)
	})
}

func TestRetryableCommitFailuresAreSentAgainWithNoRejoin(t *testing.T) {
	both(t, 1, func(t *testing.T, s *scene) {
		var l link
		m := s.caughtUp(l.through, hourly)
		codes := []kafka.Code{
			kafka.RebalanceInProgress, kafka.UnstableOffsetCommit, kafka.NotCoordinator, kafka.CoordinatorNotAvailable,
			kafka.CoordinatorLoadInProgress, kafka.RequestTimedOut, kafka.StaleMemberEpoch, kafka.UnknownTopicOrPartition,
		}
		for i, code := range codes {
			refuse[commit](&l, code)
			s.Feed(1)
			flush(t, m)
			failed := rig.Await[telemetry.CommitFailed](m, i+1)
			rig.Is(t, failed.Err, code)
			failed.Err = nil
			rig.Equal(t, "event", failed, telemetry.CommitFailed{Group: s.Group, TopicPartition: s.TP(0), Offset: int64(fed + i + 1), Partitions: []troupe.TopicPartition{s.TP(0)}, Class: telemetry.Retryable})
		}
		s.complete(fed+len(codes), m)
		rig.Equal(t, "joins", count[telemetry.RebalanceStarted](m), 1)
	})
}

func TestARetriedCommitNeverTakesTheOffsetBackButASeekDoes(t *testing.T) {
	both(t, 1, func(t *testing.T, s *scene) {
		var l link
		m := s.caughtUp(l.through, func(c *troupe.Config) { c.RequestTimeout = 2 * time.Second })
		faults := []func(*exchange){
			func(e *exchange) { e.forward() }, // stored, but the response is lost
			func(*exchange) {},                // the socket breaks first
			func(e *exchange) { <-e.Done() },  // silence
		}
		for _, fault := range faults {
			lift := on(&l, func(e *exchange, _ commit) kmsg.Response { fault(e); return nil })
			awaitMore[commit](t, &l, 1, func() { s.Feed(1) })
			s.Feed(1)
			m.CatchUp()
			lift()
			flush(t, m)
		}
		if offsets := committedOffsets(&l); !slices.IsSorted(offsets) {
			t.Fatalf("the commits were %v", offsets)
		}
		rig.Equal(t, "committed", s.Offsets()[0], int64(fed+2*len(faults)))
		rig.Equal(t, "joins", count[telemetry.RebalanceStarted](m), 1)

		m.Pause()
		rig.Is(t, m.Seek(t.Context(), map[troupe.TopicPartition]int64{s.TP(0): 3}), nil)
		m.Close()
		rig.Equal(t, "committed after a seek", s.Offsets()[0], 3)
	})
}

func TestABurstOfStaleCommitsCausesOneRejoin(t *testing.T) {
	both(t, 64, func(t *testing.T, s *scene) {
		var l link
		m := s.caughtUp(l.through, hourly)
		codes := []kafka.Code{kafka.IllegalGeneration, kafka.GroupIDNotFound, kafka.UnknownMemberID}
		// The broker still knows this member, and would wait for it if it came back under a new id.
		on(&l, func(e *exchange, req *kmsg.JoinGroupRequest) kmsg.Response {
			if req.MemberID != "" {
				return e.forward()
			}
			resp := refusal(req, kafka.MemberIDRequired).(*kmsg.JoinGroupResponse)
			resp.MemberID = rig.Events[telemetry.Joined](m)[0].MemberID
			return resp
		})
		for i, code := range codes {
			s.Feed(1)
			m.CatchUp()
			refuse[commit](&l, code)
			rig.Is(t, m.Commit(patiently(t)), troupe.ErrNotOwned)
			rig.Is(t, rig.Await[telemetry.Lost](m, i+1).Err, code)
			flush(t, m)
			rig.Equal(t, "committed", s.Offsets(), s.Ends(s.Topic))
		}
		s.awaitBeats(&l, 2)
		m.Close()
		stale := slices.DeleteFunc(rig.Events[telemetry.CommitFailed](m), func(f telemetry.CommitFailed) bool { return f.Class != telemetry.Stale })
		rig.Equal(t, "stale failures", len(stale), len(codes))
		for _, f := range stale {
			rig.Equal(t, "the partition named, and the others", []int{int(f.Partition), f.Others}, []int{0, 63})
			rig.Equal(t, "partitions", len(f.Partitions), 64)
			for i, tp := range f.Partitions {
				rig.Equal(t, "partition", tp, s.TP(int32(i)))
			}
		}
		rig.Equal(t, "joins", count[telemetry.RebalanceStarted](m), 1+len(codes))
	})
}

func TestATerminalCommitFailureEndsRunWithNoRejoin(t *testing.T) {
	both(t, 4, func(t *testing.T, s *scene) {
		for _, code := range []kafka.Code{
			kafka.FencedInstanceID, kafka.GroupAuthorizationFailed, kafka.TopicAuthorizationFailed,
			kafka.OffsetMetadataTooLarge, kafka.InvalidCommitOffsetSize,
		} {
			var l link
			var events rig.Log[any]
			on(&l, func(_ *exchange, req commit) kmsg.Response { return refusal(req, code) })
			cfg := s.config(l.through, func(c *troupe.Config) {
				c.Subscribers = append(c.Subscribers, func(e telemetry.Event) { events.Add(e) })
			})
			failure := rig.ErrorAs[*troupe.CommitError](t, troupe.Run(patiently(t), cfg, s.sink.Handler()))
			rig.Is(t, failure, code)
			rig.Equal(t, "class", failure.Class, telemetry.Terminal)
			rig.Equal(t, "group and topic", failure.Group+failure.Topic, s.Group+s.Topic)
			rig.Equal(t, "joins", len(only[telemetry.RebalanceStarted](events.All())), 1)
			rig.Equal(t, "restarts", len(only[telemetry.ActorRestarted](events.All())), 0)
		}
		rig.Equal(t, "records delivered from a start that was never committed", len(s.sink.All()), 0)
	})
}

func TestAManualAssignmentCannotCommitToALiveGroup(t *testing.T) {
	both(t, 1, func(t *testing.T, s *scene) {
		s.caughtUp(manual)
		s.Feed(1)
		failure := rig.ErrorAs[*troupe.CommitError](t, s.member(s.assigned(nil)).Result(), "live members")
		rig.Equal(t, "class", failure.Class, telemetry.Terminal)
	})
}

func TestACommitThatARebalanceOvertakesIsSentAgainWithNoRejoin(t *testing.T) {
	both(t, 2, func(t *testing.T, s *scene) {
		var l link
		m := s.caughtUp(l.through)
		joins, epochs := len(sent[*kmsg.JoinGroupRequest](&l)), count[telemetry.Joined](m)
		overtaken, code := make(chan struct{}), kafka.IllegalGeneration
		if s.Protocol == troupe.ConsumerProtocol {
			code = kafka.StaleMemberEpoch
		}
		var held atomic.Bool
		on(&l, func(e *exchange, req commit) kmsg.Response {
			if held.Swap(true) {
				return e.forward()
			}
			<-overtaken
			return refusal(req, code)
		})
		awaitMore[commit](t, &l, 1, func() { s.Feed(1) })
		s.member(topics(s.Cluster.Topic(1)))
		rig.Eventually(t, "the rebalance has overtaken the commit", func() bool {
			return len(sent[*kmsg.JoinGroupRequest](&l)) > joins || count[telemetry.Joined](m) > epochs
		})
		close(overtaken)
		s.awaitCommitted()
		s.complete(fed+1, m)
		rig.Equal(t, "losses", count[telemetry.Lost](m), 0)
		rig.Equal(t, "assignments", count[telemetry.Assigned](m), 1)
	})
}

func TestNoCommitGoesOutBetweenJoinGroupAndTheSyncGroupReply(t *testing.T) {
	s := newScene(t, troupe.ClassicProtocol, 2)
	var l link
	m := s.caughtUp(l.through, func(c *troupe.Config) { c.Commit.Interval = time.Millisecond })
	releaseJoin, releaseSync := hold[*kmsg.JoinGroupRequest](&l), hold[*kmsg.SyncGroupRequest](&l)
	awaitMore[*kmsg.JoinGroupRequest](t, &l, 1, func() { s.member(topics(s.Cluster.Topic(1))) })
	var asked sync.WaitGroup
	for i, next := range []func(){func() { awaitMore[*kmsg.SyncGroupRequest](t, &l, 1, releaseJoin) }, releaseSync} {
		s.Feed(1)
		s.sink.Exactly(t, 2, fed+i+1) // the partitions go on meanwhile
		asked.Go(func() {
			if err := m.Commit(context.Background()); err != nil {
				t.Error(err)
			}
		})
		s.awaitBeats(&l, 2)
		next()
	}
	asked.Wait()
	s.complete(fed+2, m)
	joining := false
	for _, item := range l.traffic.All() {
		switch item.(type) {
		case *kmsg.JoinGroupRequest:
			joining = true
		case *kmsg.SyncGroupResponse:
			joining = false
		case commit:
			rig.Equal(t, "a commit went out during a join", joining, false)
		}
	}
}
