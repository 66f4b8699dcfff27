package deadletter_test

import (
	"context"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/troupe-go/troupe"
	"github.com/troupe-go/troupe/internal/rig"
	"github.com/troupe-go/troupe/internal/testcluster"
	"github.com/troupe-go/troupe/telemetry"
)

// virtually runs a test on a virtual clock, with one attempt and one retry topic.
func virtually(t *testing.T, partitions int, test func(*testing.T, *scene)) {
	synctest.Test(t, func(t *testing.T) {
		s := sceneOn(t, testcluster.Virtual(t), partitions)
		s.cfg.Failure.Attempts, s.cfg.Failure.RetryDelays = 1, []time.Duration{time.Second}
		s.cfg.Fetch.MaxWait, s.cfg.MetadataInterval, s.cfg.Membership.HeartbeatInterval = 0, 0, 0
		test(t, s)
	})
}

// retrying fails record 1 in its own topic, and gives it to retried when it comes back.
func (s *scene) retrying(retried func(context.Context) error, edit func(troupe.Partition, *troupe.Actor)) troupe.Handler {
	return troupe.Actors(func(p troupe.Partition) troupe.Actor {
		a := troupe.Actor{Record: func(ctx context.Context, r troupe.Record) error {
			if _, _, requeued := troupe.Requeued(ctx); requeued {
				return retried(ctx)
			} else if r.Offset == 1 {
				return errBoom
			}
			return s.sink.Handle(ctx, r)
		}}
		if edit != nil {
			edit(p, &a)
		}
		return a
	})
}

func TestRetriesAndReplaysReachTheirPartitionsOwnActor(t *testing.T) {
	for _, protocol := range []troupe.Protocol{troupe.ClassicProtocol, troupe.ConsumerProtocol} {
		t.Run(string(protocol), func(t *testing.T) {
			t.Parallel()
			s := sceneOn(t, testcluster.New(t), 3)
			s.Use(protocol)
			s.cfg.Membership.Protocol, s.cfg.Failure.Attempts, s.cfg.Failure.RetryDelays = protocol, 1, []time.Duration{soon}
			s.Feed(4)
			m := s.Start(s.cfg, troupe.Actors(func(p troupe.Partition) troupe.Actor {
				var seen []int64 // with no lock
				return troupe.Actor{
					Record: func(ctx context.Context, r troupe.Record) error {
						if r.Topic != p.Topic || r.Partition != p.Partition {
							t.Errorf("the actor of %v got a record of %s-%d", p, r.Topic, r.Partition)
						}
						if r.Offset == 1 && troupe.Retries(ctx) == 0 || r.Offset == 2 && !s.fixed.Load() {
							return errBoom
						}
						seen = append(seen, r.Offset)
						return s.sink.Handle(ctx, r)
					},
					Call: func(context.Context, any) (any, error) { return sorted(seen), nil },
				}
			}))
			rig.Await[telemetry.DeadLettered](m, 3)
			s.fixed.Store(true)
			replayAll(t, s.store(), 3)
			s.sink.WaitLen(t, 12)
			for _, tp := range []troupe.TopicPartition{s.TP(0), s.TP(1), s.TP(2), {Topic: s.retryTopic(1)}} {
				seen, err := m.Call(t.Context(), tp, nil)
				rig.Is(t, err, nil)
				rig.Equal(t, "what one actor has seen", seen.([]int64), rig.Range(0, 4))
			}
		})
	}
}

func TestARetryThatTakesTheActorDownSpendsItsOwnAttempts(t *testing.T) {
	for name, retried := range map[string]func(context.Context) error{
		"panic":   func(context.Context) error { panic("boom") },
		"timeout": func(ctx context.Context) error { <-ctx.Done(); return ctx.Err() },
	} {
		t.Run(name, func(t *testing.T) {
			virtually(t, 1, func(t *testing.T, s *scene) {
				s.cfg.HandlerTimeout, s.cfg.Failure.Attempts = time.Minute, 2
				s.Feed(3)
				var built atomic.Int32
				m := s.Start(s.cfg, s.retrying(retried, func(troupe.Partition, *troupe.Actor) { built.Add(1) }))
				time.Sleep(5 * time.Minute)
				rig.Equal(t, "attempts", rig.Await[telemetry.DeadLettered](m, 1).Attempts, 4)
				rig.Equal(t, "actors", built.Load(), 3)
				s.Feed(1)
				s.sink.WaitLen(t, 3)
				rig.Equal(t, "handled", s.sink.Offsets(0), []int64{0, 2, 3})
				for _, p := range m.Snapshot().Partitions {
					rig.Equal(t, "restarts of "+p.Topic, p.Restarts, map[string]int{s.retryTopic(1): 2}[p.Topic])
				}
			})
		})
	}
}

func TestATerminalPanicInARetryStopsTheConsumerAtOnce(t *testing.T) {
	virtually(t, 1, func(t *testing.T, s *scene) {
		s.Feed(3)
		var panicked time.Time
		m := s.Start(s.cfg, s.retrying(func(context.Context) error {
			panicked = time.Now()
			panic(troupe.Terminal(errBoom))
		}, nil))
		err := m.Result()
		rig.Is(t, err, errBoom)
		rig.Equal(t, "the stop took under a second", time.Since(panicked) < time.Second, true)
		rig.Equal(t, "the topic at fault", rig.ErrorAs[*troupe.RecordError](t, err).Topic, s.retryTopic(1))
		rig.Equal(t, "the source's offset", s.Offsets()[0], 3)
		rig.Equal(t, "the retry topic's offset", s.Committed(s.Group, s.retryTopic(1))[0], 0)
	})
}

func TestARetryIsNotBlamedForAHangOfItsSource(t *testing.T) {
	virtually(t, 1, func(t *testing.T, s *scene) {
		s.cfg.HandlerTimeout = time.Minute
		s.Feed(3)
		m := s.Start(s.cfg, troupe.Actors(func(troupe.Partition) troupe.Actor {
			return troupe.Actor{Record: func(ctx context.Context, r troupe.Record) error {
				switch first := troupe.Retries(ctx) == 0; {
				case first && r.Offset == 1:
					return errBoom
				case first && r.Offset == 2:
					<-ctx.Done()
					return ctx.Err()
				}
				return s.sink.Handle(ctx, r)
			}}
		}))
		time.Sleep(5 * time.Minute)
		rig.Equal(t, "handled", s.sink.Offsets(0), []int64{0, 1, 2})
		rig.Equal(t, "failures", len(rig.Events[telemetry.HandlerFailed](m)), 2)
	})
}

func TestAHungRetryIsReportedAndReleasedByItsOwnName(t *testing.T) {
	virtually(t, 1, func(t *testing.T, s *scene) {
		s.Feed(2)
		over := make(chan struct{})
		defer close(over)
		m := s.Start(s.cfg, s.retrying(func(context.Context) error { <-over; return nil }, nil))
		time.Sleep(2 * time.Minute)
		slow := rig.Await[telemetry.HandlerSlow](m, 1)
		rig.Equal(t, "slow", slow.Topic, s.retryTopic(1))
		rig.Is(t, m.Release(t.Context(), slow.TopicPartition, slow.Offset, troupe.DeadLetter), nil)
		rig.Await[telemetry.DeadLettered](m, 1)
		s.Feed(1)
		s.sink.WaitLen(t, 2)
	})
}

func TestADeferredRetryIsFlushedByADrainAndRepeatedAfterARestart(t *testing.T) {
	virtually(t, 1, func(t *testing.T, s *scene) {
		s.Feed(2)
		var life rig.Log[string]
		var ack *troupe.Ack
		m := s.Start(s.cfg, s.retrying(func(ctx context.Context) error {
			ack = troupe.Defer(ctx)
			life.Add("deferred")
			return nil
		}, func(_ troupe.Partition, a *troupe.Actor) {
			ack = nil
			a.Cast = func(context.Context, any) error { return errBoom }
			a.Terminate = func(_ context.Context, reason troupe.Reason) { life.Add(string(reason)) }
			a.Flush = func(context.Context, bool) {
				if ack != nil {
					life.Add("flushed")
					ack.Done(nil)
					ack = nil
				}
			}
		}))
		life.WaitLen(t, 1)
		rig.Is(t, m.Cast(t.Context(), s.TP(0), nil), nil)
		life.WaitLen(t, 3)
		m.Close()
		rig.Equal(t, "life", life.All(), []string{"deferred", "crashed", "deferred", "flushed", "shutdown"})
		rig.Equal(t, "committed", s.Committed(s.Group, s.retryTopic(1)), map[int32]int64{0: 1})
	})
}

func TestAnActorsCommitIncludesItsRetries(t *testing.T) {
	virtually(t, 1, func(t *testing.T, s *scene) {
		s.cfg.Commit.Manual = true
		s.Feed(2)
		var own troupe.Partition
		s.Start(s.cfg, s.retrying(func(context.Context) error { own.CommitAfter(); return nil }, func(p troupe.Partition, _ *troupe.Actor) { own = p }))
		time.Sleep(time.Minute)
		rig.Equal(t, "committed", []int64{s.Offsets()[0], s.Committed(s.Group, s.retryTopic(1))[0]}, []int64{2, 1})
	})
}

func TestCompanionsGoWithTheirSourcesThroughARebalance(t *testing.T) {
	virtually(t, 5, func(t *testing.T, s *scene) {
		s.cfg.Failure.RetryDelays = []time.Duration{time.Minute, time.Minute}
		s.Feed(2)
		members := []*rig.Member{s.Start(s.cfg, s.failing(1))}
		rig.Await[telemetry.RetryScheduled](members[0], 5)
		s.fixed.Store(true)
		members = append(members, s.Start(s.cfg, s.failing(1)))
		time.Sleep(5 * time.Minute)
		s.sink.Exactly(t, 5, 2)
		for _, m := range members {
			owned := map[string][]int32{}
			for _, p := range m.Snapshot().Partitions {
				owned[p.Topic] = append(owned[p.Topic], p.Partition)
			}
			sources := owned[s.Topic]
			rig.Equal(t, "owned", owned, map[string][]int32{s.Topic: sources, s.retryTopic(1): sources, s.retryTopic(2): sources})
			rig.Equal(t, "warnings", len(rig.Events[telemetry.RetriesWaiting](m)), 0)
		}
	})
}

func TestRetriesWaitInPlainSightWhileAnotherClientOwnsTheirSource(t *testing.T) {
	virtually(t, 2, func(t *testing.T, s *scene) {
		s.cfg.Failure.RetryDelays, s.cfg.Membership.Assignors = []time.Duration{time.Minute}, []string{"range"}
		s.cfg.Membership.HeartbeatInterval, s.cfg.Membership.SessionTimeout, s.cfg.Fetch.MaxWait = 15*time.Second, time.Minute, 20*time.Second
		s.Feed(2)
		m := s.Start(s.cfg, s.failing(1))
		rig.Await[telemetry.RetryScheduled](m, 2)
		s.fixed.Store(true)
		other := s.Client(kgo.ConsumerGroup(s.Group), kgo.ConsumeTopics(s.Topic), kgo.Balancers(kgo.RangeBalancer()), kgo.HeartbeatInterval(15*time.Second), kgo.DisableAutoCommit())
		time.Sleep(5 * time.Minute)
		waiting := rig.Events[telemetry.RetriesWaiting](m)
		rig.Equal(t, "warnings", len(waiting), 1)
		rig.Equal(t, "waiting", waiting[0].Records, 1)
		rig.Equal(t, "handled", len(s.sink.All()), 3)

		var renewals atomic.Int32
		s.Fake.ControlKey(kmsg.OffsetCommit.Int16(), func(req kmsg.Request) (kmsg.Response, error, bool) {
			s.Fake.KeepControl()
			for _, topic := range req.(*kmsg.OffsetCommitRequest).Topics {
				if slices.ContainsFunc(topic.Partitions, func(p kmsg.OffsetCommitRequestTopicPartition) bool { return p.Partition == waiting[0].Partition }) {
					renewals.Add(1)
				}
			}
			return nil, nil, false
		})
		time.Sleep(7 * time.Hour)
		rig.Equal(t, "commits that keep its offset from expiring", renewals.Load(), 1)

		other.Close()
		s.sink.WaitLen(t, 4)
	})
}

// forgetful is a store that keeps nothing.
type forgetful struct{}

func (forgetful) Load(context.Context, []troupe.TopicPartition) (map[troupe.TopicPartition]troupe.StoredOffset, error) {
	return map[troupe.TopicPartition]troupe.StoredOffset{}, nil
}

func (forgetful) Save(context.Context, map[troupe.TopicPartition]troupe.StoredOffset) error {
	return nil
}

func TestAHandlerWithAnOffsetStoreGetsOldOffsetsOnlyIfItAcceptsThem(t *testing.T) {
	virtually(t, 1, func(t *testing.T, s *scene) {
		s.cfg.Commit.Store = forgetful{}
		_, err := troupe.Start(t.Context(), s.cfg, s.failing())
		_ = rig.ErrorAs[*troupe.ConfigError](t, err, "failure.retry_delays", "commit.accept_requeued")

		s.cfg.Failure.RetryDelays = nil
		s.Feed(3)
		m := s.Start(s.cfg, s.failing(1))
		rig.Await[telemetry.DeadLettered](m, 1)
		s.fixed.Store(true)
		replayAll(t, s.store(), 1)
		time.Sleep(time.Minute)
		held := rig.Await[telemetry.PartitionHeld](m, 1)
		rig.Equal(t, "advice", strings.Contains(held.Err.Error(), "troupe.Requeued"), true)
		rig.Equal(t, "handled", s.sink.Offsets(0), []int64{0, 2})
		m.Close()

		s.cfg.Commit.AcceptRequeued = true
		var requeued rig.Log[[]int64]
		s.Start(s.cfg, troupe.Each(func(ctx context.Context, r troupe.Record) error {
			if at, offset, ok := troupe.Requeued(ctx); ok && at == held.TopicPartition {
				requeued.Add([]int64{offset, r.Offset})
			}
			return nil
		}))
		rig.Equal(t, "offsets in the replay topic and the source", requeued.WaitLen(t, 1)[0], []int64{0, 1})
	})
}

func TestARetryThatWaitsForTheActorCanBePausedAndNotReleased(t *testing.T) {
	virtually(t, 1, func(t *testing.T, s *scene) {
		s.Feed(3)
		m := s.Start(s.cfg, troupe.Actors(func(troupe.Partition) troupe.Actor {
			return troupe.Actor{Record: func(ctx context.Context, r troupe.Record) error {
				if r.Offset == 1 && troupe.Retries(ctx) == 0 {
					return errBoom
				} else if r.Offset == 2 {
					time.Sleep(time.Minute)
				}
				return s.sink.Handle(ctx, r)
			}}
		}))
		time.Sleep(30 * time.Second)
		retries := troupe.TopicPartition{Topic: s.retryTopic(1)}
		rig.Is(t, m.Release(t.Context(), retries, 0, troupe.Skip), troupe.ErrNotHeld)
		m.Pause(retries)
		time.Sleep(time.Minute)
		rig.Equal(t, "handled while paused", s.sink.Offsets(0), []int64{0, 2})
		m.Resume(retries)
		s.sink.WaitLen(t, 3)
	})
}

func TestARetryThatKeepsPanickingLetsItsSourceFlush(t *testing.T) {
	virtually(t, 1, func(t *testing.T, s *scene) {
		s.cfg.Failure.Then = troupe.Hold
		s.Feed(4)
		s.Start(s.cfg, s.retrying(func(context.Context) error { panic("boom") }, func(_ troupe.Partition, a *troupe.Actor) {
			var acks []*troupe.Ack
			handle := a.Record
			a.Record = func(ctx context.Context, r troupe.Record) error {
				if r.Offset > 1 {
					acks = append(acks, troupe.Defer(ctx))
				}
				return handle(ctx, r)
			}
			a.Flush = func(context.Context, bool) {
				for _, ack := range acks {
					ack.Done(nil)
				}
			}
		}))
		time.Sleep(5 * time.Minute)
		rig.Equal(t, "committed", s.Offsets()[0], 4)
	})
}

// lastSaved is a store that takes a second to save, and remembers the last offset.
type lastSaved struct {
	forgetful
	next *atomic.Int64
}

func (s lastSaved) Save(_ context.Context, offsets map[troupe.TopicPartition]troupe.StoredOffset) error {
	time.Sleep(time.Second)
	for _, offset := range offsets {
		s.next.Store(offset.Next)
	}
	return nil
}

func TestAnOffsetStoreIsNeverPastARecordThatIsOwed(t *testing.T) {
	virtually(t, 1, func(t *testing.T, s *scene) {
		store := lastSaved{next: new(atomic.Int64)}
		s.cfg.Commit.Store, s.cfg.Failure.RetryDelays = store, nil
		s.Feed(10)
		var calls rig.Log[int64]
		m := s.Start(s.cfg, troupe.Each(func(_ context.Context, r troupe.Record) error {
			if next := store.next.Load(); next > r.Offset {
				t.Errorf("record %d came while the store was at %d", r.Offset, next)
			}
			if stored := s.Ends(s.dlq())[0]; stored != int64(len(calls.All())) {
				t.Errorf("record %d came while only %d dead letters were stored", r.Offset, stored)
			}
			calls.Add(r.Offset)
			return errBoom
		}))
		time.Sleep(time.Minute)
		rig.Is(t, m.SeekTo(t.Context(), troupe.Earliest, s.TP(0)), nil)
		calls.WaitLen(t, 20)
	})
}

// On a virtual clock, fetches that are answered at once and for ever would keep time from passing.
func TestASpareRetryTopicCanBeDeletedWhileItIsRead(t *testing.T) {
	virtually(t, 2, func(t *testing.T, s *scene) {
		s.CreateTopic(s.retryTopic(2), 2)
		m := s.Start(s.cfg, s.failing())
		time.Sleep(10 * time.Second)
		rig.Equal(t, "partitions", len(m.Snapshot().Partitions), 6)
		s.DeleteTopic(s.retryTopic(2))
		time.Sleep(2 * time.Minute)
		rig.Equal(t, "partitions", len(m.Snapshot().Partitions), 4)
		s.Feed(1)
		s.sink.WaitLen(t, 2)
	})
}
