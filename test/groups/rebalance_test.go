package groups_test

import (
	"context"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/troupe-go/troupe"
	"github.com/troupe-go/troupe/internal/rig"
	"github.com/troupe-go/troupe/kafka"
	"github.com/troupe-go/troupe/telemetry"
)

// changes logs each call of a listener, with its number of partitions.
type changes struct{ rig.Log[string] }

func (c *changes) listen(cfg *troupe.Config) {
	note := func(name string) func(context.Context, []troupe.TopicPartition) {
		return func(_ context.Context, partitions []troupe.TopicPartition) {
			c.Add(fmt.Sprint(name, " ", len(partitions)))
		}
	}
	cfg.Listeners = troupe.Listeners{Assigned: note("assigned"), Revoked: note("revoked"), Lost: note("lost")}
}

// blocked starts a member whose handler waits at each partition's offset 5, until the gate opens or it is fenced.
func (s *scene) blocked(gate <-chan struct{}, options ...option) *rig.Member {
	m := s.Start(s.config(append(options, hourly)...), troupe.Each(func(ctx context.Context, r troupe.Record) error {
		if s.sink.Add(r); r.Offset == 5 {
			select {
			case <-gate:
			case <-ctx.Done():
			}
		}
		return nil
	}))
	s.sink.Exactly(s.T, s.Partitions, 6)
	return m
}

func awaitDraining(t testing.TB, m *rig.Member) {
	rig.Eventually(t, "a partition is draining", func() bool {
		return slices.ContainsFunc(m.Snapshot().Partitions, func(p telemetry.Partition) bool { return p.State == telemetry.Draining })
	})
}

func TestARevocationLetsTheRunningCallFinishAndCommitsIt(t *testing.T) {
	both(t, 2, func(t *testing.T, s *scene) {
		var l link
		gate := make(chan struct{})
		first, second := s.blocked(gate, l.through), s.member()
		awaitDraining(t, first)
		s.awaitBeats(&l, 3)
		rig.Equal(t, "partitions handed over during the call", len(owned(second)), 0)
		close(gate)
		rig.Is(t, rig.Await[telemetry.Revoked](first, 1).Err, nil)
		awaitShares(t, 1, first, second)
		s.complete(fed, first, second)
	})
}

func TestACallThatOutlastsTheDrainIsFencedAndRepeated(t *testing.T) {
	both(t, 2, func(t *testing.T, s *scene) {
		first := s.blocked(nil, func(c *troupe.Config) { c.DrainTimeout = 100 * time.Millisecond })
		s.member()
		revoked := rig.Await[telemetry.Revoked](first, 1)
		rig.Is(t, revoked.Err, troupe.ErrDrainTimeout)
		s.sink.WaitLen(t, 2*6+5)
		// The handler answered its cancellation with success, which counts for nothing.
		rig.Equal(t, "records", s.sink.Offsets(revoked.Partitions[0].Partition), append(rig.Range(0, 6), rig.Range(5, fed)...))
	})
}

func TestPartitionsLostDuringAJoinAreStillHandedOver(t *testing.T) {
	s := newScene(t, troupe.ClassicProtocol, 2)
	var l link
	first := s.caughtUp(l.through, func(c *troupe.Config) { c.Membership.SessionTimeout = 3 * time.Second })
	release := hold[*kmsg.JoinGroupRequest](&l)
	var second *rig.Member
	awaitMore[*kmsg.JoinGroupRequest](t, &l, 1, func() { second = s.member() })
	// The coordinator hears these heartbeats, so only the member thinks that its session is over.
	lift := on(&l, func(e *exchange, req *kmsg.HeartbeatRequest) kmsg.Response {
		e.forward()
		return refusal(req, kafka.CoordinatorLoadInProgress)
	})
	rig.Await[telemetry.Lost](first, 1)
	lift()
	release()
	awaitShares(t, 1, first, second)
	s.Feed(fed)
	s.complete(2*fed, first, second)
}

func TestListenersHearOfEachChangeInOrder(t *testing.T) {
	both(t, 4, func(t *testing.T, s *scene) {
		var calls changes
		first := s.caughtUp(calls.listen)
		second := s.member()
		awaitShares(t, 2, first, second)
		second.Close()
		awaitShares(t, 4, first)
		s.complete(fed, first)
		rig.Equal(t, "calls", calls.All(), []string{"assigned 4", "revoked 2", "assigned 2", "revoked 4"})
	})
}

func TestAssignedRunsBeforeAnyRecordAndRevokedMayCommit(t *testing.T) {
	both(t, 1, func(t *testing.T, s *scene) {
		var l link
		gate := make(chan struct{})
		m := s.member(l.through, manual, func(c *troupe.Config) {
			c.Listeners.Assigned = func(context.Context, []troupe.TopicPartition) { <-gate }
			c.Listeners.Revoked = func(ctx context.Context, _ []troupe.TopicPartition) {
				if err := troupe.ConsumerOf(ctx).Commit(ctx); err != nil {
					t.Error(err)
				}
			}
		})
		rig.Await[telemetry.Committed](m, 1)
		s.awaitBeats(&l, 3)
		rig.Equal(t, "records before Assigned returned", len(s.sink.All()), 0)
		close(gate)
		s.complete(fed, m)
	})
}

func TestAListenerThatPanicsOrHangsIsReportedAndPassedOver(t *testing.T) {
	both(t, 1, func(t *testing.T, s *scene) {
		m := s.member(func(c *troupe.Config) {
			c.DrainTimeout = 500 * time.Millisecond
			c.Listeners.Assigned = func(context.Context, []troupe.TopicPartition) { panic("boom") }
			c.Listeners.Revoked = func(context.Context, []troupe.TopicPartition) { <-t.Context().Done() }
		})
		s.complete(fed, m)
		failed := rig.Events[telemetry.ListenerFailed](m)
		rig.Equal(t, "failures", len(failed), 2)
		_ = rig.ErrorAs[*troupe.PanicError](t, failed[0].Err)
		rig.Equal(t, "the listener that hung", failed[1].Listener, "revoked")
	})
}
