package deadletter_test

import (
	"context"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/troupe-go/troupe"
	"github.com/troupe-go/troupe/internal/rig"
	"github.com/troupe-go/troupe/internal/testcluster"
	"github.com/troupe-go/troupe/telemetry"
)

const soon = 20 * time.Millisecond

func TestARecordPassesEachRetryTopicUnchangedAndThenIsDeadLettered(t *testing.T) {
	t.Parallel()
	for _, protocol := range []troupe.Protocol{troupe.ClassicProtocol, troupe.ConsumerProtocol} {
		t.Run(string(protocol), func(t *testing.T) {
			s := newScene(t, 2)
			s.Use(protocol)
			s.cfg.Membership.Protocol, s.cfg.Failure.RetryDelays = protocol, []time.Duration{soon, 2 * soon}
			s.Feed(1)
			s.Produce(&kgo.Record{
				Topic: s.Topic, Partition: 1, Key: []byte{}, Timestamp: time.Now().Add(-time.Hour),
				Headers: []kgo.RecordHeader{{Key: "h", Value: []byte{0, 255}}, {Key: "h"}},
			})
			var calls rig.Sink
			var retries rig.Log[int]
			m := s.Start(s.cfg, troupe.PerTopic(map[string]troupe.Handler{s.Topic: troupe.Each(func(ctx context.Context, r troupe.Record) error {
				if r.Offset == 0 {
					return nil
				}
				calls.Add(r)
				retries.Add(troupe.Retries(ctx))
				return troupe.InStage("charge", errBoom)
			})}))
			event := rig.Await[telemetry.DeadLettered](m, 1)
			m.Close()

			rig.Equal(t, "earlier failures", retries.All(), []int{0, 1, 2, 3, 4, 5})
			original := calls.All()[0]
			for _, r := range calls.All() {
				sameRecord(t, r, original)
			}
			scheduled := rig.Events[telemetry.RetryScheduled](m)
			rig.Equal(t, "retry topics", []string{scheduled[0].To, scheduled[1].To}, []string{s.retryTopic(1), s.retryTopic(2)})
			e, err := s.store().Get(t.Context(), event.ID)
			rig.Is(t, err, nil)
			sameRecord(t, e.Record, original)
			rig.Equal(t, "history", []int{e.Attempts, e.Retries, e.Replays}, []int{6, 2, 0})
			rig.Equal(t, "origin", []string{e.Group, e.Stage, e.Error}, []string{s.Group, "charge", "boom"})
			rig.Equal(t, "committed", s.Offsets(), map[int32]int64{0: 1, 1: 2})
		})
	}
}

func TestWaitingForADelayHoldsNoMemoryAndDelaysNoDrain(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := sceneOn(t, testcluster.Virtual(t), 1)
		s.cfg.Failure.RetryDelays = []time.Duration{time.Minute}
		s.cfg.Fetch.MaxWait, s.cfg.MetadataInterval, s.cfg.Membership.HeartbeatInterval = 0, 0, 0
		s.Feed(3)
		m := s.Start(s.cfg, s.failing(1))
		rig.Await[telemetry.RetryScheduled](m, 1)
		failedAt := time.Now()
		s.sink.WaitLen(t, 2)
		m.Pause(s.TP(0)) // its fetches would reserve memory
		time.Sleep(20 * time.Second)
		rig.Equal(t, "memory", m.Snapshot().Memory, 0)
		stopping := time.Now()
		m.Close()
		rig.Equal(t, "time to stop", time.Since(stopping), 0)
		rig.Equal(t, "failed calls", len(rig.Events[telemetry.HandlerFailed](m)), 2)

		s.fixed.Store(true)
		s.Start(s.cfg, s.failing(1))
		s.sink.WaitLen(t, 3)
		rig.Equal(t, "order", s.sink.Offsets(0), []int64{0, 2, 1})
		if waited := time.Since(failedAt); waited < time.Minute || waited > time.Minute+time.Second {
			t.Fatalf("the retry came after %v", waited)
		}
	})
}

func TestRetryTopicsAreReadFromTheirBeginningAfterTheirDelaysAreRemoved(t *testing.T) {
	s := newScene(t, 1)
	s.cfg.Failure.RetryDelays, s.cfg.Failure.Then = []time.Duration{soon, soon, soon}, troupe.Hold
	s.Feed(1)
	m := s.Start(s.cfg, s.failing(0))
	rig.Equal(t, "held", rig.Await[telemetry.PartitionHeld](m, 1).Topic, s.retryTopic(3))
	m.Close()
	client, err := troupe.Connect(t.Context(), s.cfg)
	rig.Is(t, err, nil)
	rig.Is(t, client.DeleteGroup(t.Context(), s.Group), nil)
	rig.Is(t, client.Close(t.Context()), nil)

	s.fixed.Store(true)
	s.cfg.Failure.RetryDelays, s.cfg.StartAt = nil, troupe.Latest
	s.Start(s.cfg, s.failing()).CatchUp()
	rig.Equal(t, "handled, once from each retry topic", s.sink.Offsets(0), []int64{0, 0, 0})
}

func TestEveryKindOfHandlerHasOnlyItsGuiltyRecordsSetAsideAndGetsThemBack(t *testing.T) {
	t.Parallel()
	guilty := []int64{0, 7, 8, 19}
	for name, build := range map[string]func(*scene) troupe.Handler{
		"each":    func(s *scene) troupe.Handler { return s.failing(guilty...) },
		"batches": func(s *scene) troupe.Handler { return troupe.Batches(s.failingBatches(guilty...)) },
		"lanes": func(s *scene) troupe.Handler {
			s.cfg.Concurrency, s.cfg.MaxConcurrency = 4, 2
			return s.failing(guilty...).OrderedBy(func(r troupe.Record) []byte { return r.Value })
		},
		"reused buffers": func(s *scene) troupe.Handler {
			s.cfg.ReuseBuffers, s.cfg.Concurrency = true, 3
			return troupe.Batches(s.failingBatches(guilty...))
		},
		"collect": func(s *scene) troupe.Handler {
			return troupe.Collect(troupe.Limits{Wait: soon}, func(ctx context.Context, c troupe.Collection) error {
				for r := range c.All() {
					if slices.Contains(guilty, r.Offset) && !s.fixed.Load() {
						return errBoom
					}
				}
				for r := range c.All() {
					s.sink.Add(r)
				}
				return nil
			})
		},
		"an actor that panics and seeks": func(s *scene) troupe.Handler {
			return troupe.Actors(func(p troupe.Partition) troupe.Actor {
				return troupe.Actor{
					Init: func(context.Context) error {
						if p.Topic == s.Topic {
							return nil
						}
						return p.SeekTo(1000)
					},
					Record: func(ctx context.Context, r troupe.Record) error {
						if slices.Contains(guilty, r.Offset) && !s.fixed.Load() {
							panic("boom")
						}
						return s.sink.Handle(ctx, r)
					},
				}
			})
		},
	} {
		t.Run(name, func(t *testing.T) {
			s := newScene(t, 1)
			s.cfg.Failure.RetryDelays = []time.Duration{soon}
			s.Feed(20)
			handler := build(s)
			m, store := s.Start(s.cfg, handler), s.store()
			rig.Await[telemetry.DeadLettered](m, len(guilty))
			rig.Equal(t, "open", open(t, store, all), guilty)
			s.fixed.Store(true)
			replayAll(t, store, len(guilty))
			s.sink.WaitLen(t, 20)
			m.Close()
			rig.Equal(t, "handled", sorted(s.sink.Offsets(0)), rig.Range(0, 20))
			rig.Equal(t, "open", open(t, store, all), nil)
		})
	}
}

func TestManualAssignmentsThatShareAGroupEachGetTheirOwnRetriesAndReplays(t *testing.T) {
	s := newScene(t, 2)
	s.cfg.Group += " with spaces/é"
	s.cfg.Topics, s.cfg.Failure.RetryDelays = nil, []time.Duration{soon}
	s.Feed(1)
	var sinks [2]rig.Sink
	for i := range sinks {
		s.cfg.Assign = map[string]troupe.Partitions{s.Topic: {int32(i)}}
		rig.Await[telemetry.DeadLettered](s.Start(s.cfg, troupe.Each(func(ctx context.Context, r troupe.Record) error {
			if !s.fixed.Load() {
				return errBoom
			}
			return sinks[i].Handle(ctx, r)
		})), 1)
	}
	s.fixed.Store(true)
	replayAll(t, s.store(), 2)
	for i := range sinks {
		rig.Equal(t, "partition", sinks[i].WaitLen(t, 1)[0].Partition, int32(i))
	}
}

func TestAPatternMatchesNoTopicOfEntriesAndRetryTopicsGrowWithTheirSource(t *testing.T) {
	s := newScene(t, 1)
	s.cfg.Topics, s.cfg.TopicPattern, s.cfg.Failure.RetryDelays = nil, s.Topic+"|"+s.Group+".*", []time.Duration{soon}
	m := s.Start(s.cfg, s.failing(0))
	m.CatchUp()
	s.AddPartitions(s.Topic, 2)
	s.Fill(s.Topic, 2, 1)
	rig.Await[telemetry.DeadLettered](m, 2)
	m.CatchUp()
	var owned []string
	for _, p := range m.Snapshot().Partitions {
		owned = append(owned, p.Topic)
	}
	rig.Equal(t, "owned", owned, []string{s.retryTopic(1), s.retryTopic(1), s.Topic, s.Topic})
}

func TestNoPolicyPassesAnEntryThatCannotBeOpened(t *testing.T) {
	s := newScene(t, 1)
	s.cfg.Failure.RetryDelays, s.cfg.Failure.Then = []time.Duration{soon}, troupe.Skip
	s.CreateTopic(s.retryTopic(1), 1)
	s.Produce(&kgo.Record{Topic: s.retryTopic(1), Value: []byte("TRP\x02")})
	m := s.Start(s.cfg, s.failing())
	held := rig.Await[telemetry.PartitionHeld](m, 2)
	_ = rig.ErrorAs[error](t, held.Err, "version 2")
	rig.Is(t, m.Release(t.Context(), held.TopicPartition, 0, troupe.Skip), nil)
	m.CatchUp()
	rig.Equal(t, "handled", len(s.sink.All()), 0)
}
