package pipeline_test

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/troupe-go/troupe"
	"github.com/troupe-go/troupe/internal/rig"
	"github.com/troupe-go/troupe/internal/testcluster"
	"github.com/troupe-go/troupe/telemetry"
)

func TestTheOutputOfAFailedAttemptIsNeverWritten(t *testing.T) {
	t.Parallel()
	for name, handler := range map[string]func(func(context.Context, troupe.Record) error) troupe.Handler{"each": troupe.Each, "batches": inBatches} {
		t.Run(name, func(t *testing.T) {
			bothGuarantees(t, 2, 20, func(t *testing.T, s *scene) {
				var tried sync.Map
				cfg := s.config()
				cfg.Failure.Then = troupe.Skip
				s.finish(s.Start(cfg, handler(func(ctx context.Context, r troupe.Record) error {
					err := s.emit(ctx, r)
					switch _, again := tried.LoadOrStore(string(r.Value), true); {
					case r.Offset == 0 && !again: // later, a crash would repeat what awaits its acknowledgement
						panic("boom")
					case r.Offset == 7 && !again, r.Offset == 11:
						return errBoom
					}
					return err
				})))
				rig.Equal(t, "output", s.values(s.out), s.inputs(20, 11))
			})
		})
	}
}

func TestASeekKeepsTheOutputOfWhatWasFinishedAndDropsThatOfTheCallInHand(t *testing.T) {
	bothGuarantees(t, 1, 10, func(t *testing.T, s *scene) {
		cfg := s.config()
		cfg.Commit.Interval = time.Hour
		m := s.Start(cfg, troupe.Each(func(ctx context.Context, r troupe.Record) error {
			if err := s.emit(ctx, r); err != nil || r.Offset != 3 {
				return err
			}
			p, _ := troupe.PartitionOf(ctx)
			return p.SeekTo(6)
		}))
		m.CatchUp()
		m.Close()
		rig.Equal(t, "output", s.values(s.out), s.inputs(10, 3, 4, 5))
	})
}

func TestACallThatSucceedsAfterItWasFencedWritesNothing(t *testing.T) {
	bothGuarantees(t, 1, 5, func(t *testing.T, s *scene) {
		var hung atomic.Bool
		cfg := s.config()
		cfg.HandlerTimeout = 300 * time.Millisecond
		s.finish(s.Start(cfg, troupe.Each(func(ctx context.Context, r troupe.Record) error {
			if r.Offset == 0 && !hung.Swap(true) {
				<-ctx.Done()
			}
			return s.emit(ctx, r)
		})))
		rig.Equal(t, "output", s.values(s.out), s.inputs(5))
	})
}

func TestDeferredOutputIsWrittenOnlyIfItsAckSucceeds(t *testing.T) {
	bothGuarantees(t, 1, 6, func(t *testing.T, s *scene) {
		cfg := s.config()
		cfg.Failure.Then = troupe.Skip
		s.finish(s.Start(cfg, troupe.Each(func(ctx context.Context, r troupe.Record) error {
			troupe.Defer(ctx).Done(map[int64]error{2: troupe.Poison(errBoom)}[r.Offset])
			return s.emit(ctx, r)
		})))
		rig.Equal(t, "output", s.values(s.out), s.inputs(6, 2))
	})
}

func TestOutputKeepsNullAndEmptyApartAndItsHeadersAndTimestamp(t *testing.T) {
	bothGuarantees(t, 1, 0, func(t *testing.T, s *scene) {
		s.Produce(
			&kgo.Record{Topic: s.Topic, Key: []byte{}, Timestamp: time.UnixMilli(1234)},
			&kgo.Record{Topic: s.Topic, Value: []byte{}, Headers: []kgo.RecordHeader{{Key: "a", Value: []byte("b")}, {Key: "a"}}},
		)
		s.finish(s.Start(s.config(), troupe.Each(s.emit)))
		content := func(topic string) (all []kgo.Record) {
			for _, r := range s.ReadAll(topic) {
				all = append(all, kgo.Record{Key: r.Key, Value: r.Value, Headers: r.Headers, Timestamp: r.Timestamp})
			}
			return all
		}
		rig.Equal(t, "output", content(s.out), content(s.Topic))
	})
}

func TestAMessageThatCanNeverBeSentPoisonsOnlyItsRecord(t *testing.T) {
	bothGuarantees(t, 1, 6, func(t *testing.T, s *scene) {
		cfg := s.config()
		cfg.Failure.Then, cfg.Producer.MaxRecordBytes = troupe.Skip, troupe.KiB
		m := s.Start(cfg, inBatches(func(ctx context.Context, r troupe.Record) error {
			switch r.Offset {
			case 2:
				r.Value = make([]byte, 2000)
			case 4:
				return troupe.Emit(ctx, r, troupe.To("no spaces"), r.Message())
			}
			return s.emit(ctx, r)
		}))
		s.finish(m)
		rig.Equal(t, "output", s.values(s.out), s.inputs(6, 2, 4))
		_ = rig.ErrorAs[*troupe.TooLargeError](t, rig.Events[telemetry.RecordSkipped](m)[0].Err, "producer.max_record_bytes")
	})
}

func TestOutputThatItsTopicRefusesIsNeverPassed(t *testing.T) {
	bothGuarantees(t, 1, 6, func(t *testing.T, s *scene) {
		s.out = s.Cluster.Topic(1, "max.message.bytes=1000")
		cfg := s.config()
		cfg.Producer.Compression = troupe.Uncompressed
		m := s.Start(cfg, inBatches(func(ctx context.Context, r troupe.Record) error {
			if r.Offset == 2 {
				r.Value = make([]byte, 2000)
			}
			return s.emit(ctx, r)
		}))
		if s.exactlyOnce {
			_ = rig.ErrorAs[*troupe.TooLargeError](t, m.Result(), "max.message.bytes")
			rig.Equal(t, "output", s.values(s.out), nil)
			rig.Equal(t, "offsets", s.Offsets(), map[int32]int64{0: 0})
			return
		}
		rig.Await[telemetry.PartitionHeld](m, 4)
		m.Close()
		rig.Equal(t, "output, which the further attempts do not add to", s.values(s.out), s.inputs(6, 2))
		rig.Equal(t, "offsets", s.Offsets(), map[int32]int64{0: 2})
	})
}

func TestAnOffsetWaitsForTheAcknowledgementOfItsOutput(t *testing.T) {
	t.Parallel()
	s := newScene(t, testcluster.Fake(t), 1, 10)
	s.exactlyOnce = false
	outage := s.Fake.Fault(kfake.Fault{Keys: []kmsg.Key{kmsg.Produce}, Err: kerr.NotEnoughReplicas, Count: -1})
	m := s.Start(s.config(), troupe.Each(s.emit))
	rig.Is(t, outage.Wait(t.Context(), 3), nil)
	rig.Is(t, m.Commit(t.Context()), nil)
	rig.Equal(t, "offsets", s.Offsets(), map[int32]int64{0: 0})
	outage.Remove()
	s.finish(m)
	rig.Equal(t, "output", s.values(s.out), s.inputs(10))
}

func TestASummaryWhoseSendFailsIsMadeAgainFromItsWholeBatch(t *testing.T) {
	t.Parallel()
	s := newScene(t, testcluster.Fake(t), 1, 10)
	s.exactlyOnce = false
	s.Fake.Fault(kfake.Fault{Keys: []kmsg.Key{kmsg.Produce}, Err: kerr.InvalidRequest})
	m := s.Start(s.config(), troupe.Batches(func(ctx context.Context, b troupe.Batch) error {
		return troupe.Emit(ctx, slices.Collect(b.All())[0], troupe.To(s.out), troupe.Message{Value: []byte{byte(b.Len())}})
	}))
	s.finish(m)
	rig.Equal(t, "output", s.values(s.out), []string{"\x0a"})
	rig.Equal(t, "attempts spent", rig.Await[telemetry.HandlerFailed](m, 1).Attempts, 0)
}

func TestAConsumerEmitsThroughASharedClient(t *testing.T) {
	bothGuarantees(t, 2, 10, func(t *testing.T, s *scene) {
		client, err := troupe.Connect(t.Context(), s.Config())
		rig.Is(t, err, nil)
		defer func() { rig.Is(t, client.Close(t.Context()), nil) }()
		cfg := s.config()
		cfg.Client = client
		s.finish(s.Start(cfg, troupe.Each(s.emit)))
		rig.Equal(t, "output", s.values(s.out), s.inputs(10))
	})
}

func TestEmitOutsideAHandlerCallIsRefused(t *testing.T) {
	if troupe.Emit(t.Context(), troupe.Record{}, troupe.To("out"), troupe.Message{}) == nil {
		t.Fatal("the message was taken")
	}
}

func TestConcurrentCallsThatFailAndCrashGiveEachOutputOnceAndInOrderPerKey(t *testing.T) {
	t.Parallel()
	const n, keys = 600, 7
	for name, handler := range map[string]func(func(context.Context, troupe.Record) error) troupe.Handler{"each": troupe.Each, "batches": inBatches} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := newScene(t, testcluster.New(t), 1, n)
			var tried sync.Map
			cfg := s.config()
			cfg.Concurrency, cfg.Commit.Interval, cfg.Failure.Then, cfg.Failure.Attempts = 4, time.Millisecond, troupe.DeadLetter, 20
			poison := []int64{40, 41, 333}
			s.finish(s.Start(cfg, handler(func(ctx context.Context, r troupe.Record) error {
				err := troupe.Emit(ctx, r, troupe.To(s.out), troupe.Message{Key: []byte{byte(r.Offset % keys)}, Value: r.Value})
				switch _, again := tried.LoadOrStore(r.Offset, true); {
				case slices.Contains(poison, r.Offset):
					return troupe.Poison(errBoom)
				case r.Offset%100 == 50 && !again:
					panic("boom")
				case r.Offset%37 == 0 && !again:
					return troupe.RetryAfter(20*time.Millisecond, errBoom)
				}
				return err
			}).OrderedBy(func(r troupe.Record) []byte { return []byte{byte(r.Offset % keys)} })))

			got, want := map[byte][]string{}, map[byte][]string{}
			for _, r := range s.ReadAll(s.out) {
				got[r.Key[0]] = append(got[r.Key[0]], string(r.Value))
			}
			for offset := range int64(n) {
				if key := byte(offset % keys); !slices.Contains(poison, offset) {
					want[key] = append(want[key], string(testcluster.Value(0, offset)))
				}
			}
			rig.Equal(t, "output by key", got, want)
			rig.Equal(t, "dead letters", len(s.deadLetters()), len(poison))
		})
	}
}
