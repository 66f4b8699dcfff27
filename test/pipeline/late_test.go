package pipeline_test

import (
	"context"
	"strconv"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/troupe-go/troupe"
	"github.com/troupe-go/troupe/internal/rig"
	"github.com/troupe-go/troupe/internal/testcluster"
)

// virtually is bothGuarantees on a fake clock, with one partition.
func virtually(t *testing.T, n int, test func(*testing.T, *scene)) {
	t.Parallel()
	for name, exactlyOnce := range map[string]bool{"at-least-once": false, "exactly-once": true} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			synctest.Test(t, func(t *testing.T) {
				s := newScene(t, testcluster.Virtual(t), 1, n)
				s.exactlyOnce = exactlyOnce
				test(t, s)
			})
		})
	}
}

func TestAnEmitAfterItsCallIsWrittenUntilTheAckAndOtherwiseRefused(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		handler     func(func(context.Context, troupe.Record) error) troupe.Handler
		concurrency int
	}{"each": {troupe.Each, 1}, "by key": {troupe.Each, 4}, "batches": {inBatches, 1}} {
		t.Run(name, func(t *testing.T) {
			virtually(t, 1, func(t *testing.T, s *scene) {
				cfg := s.config()
				cfg.Concurrency = c.concurrency
				var emits rig.Log[func() error]
				var acks rig.Log[*troupe.Ack]
				m := s.Start(cfg, c.handler(func(ctx context.Context, r troupe.Record) error {
					emits.Add(func() error { return s.emit(ctx, r) })
					if r.Offset == 1 {
						acks.Add(troupe.Defer(ctx))
					}
					return nil
				}))
				m.CatchUp()
				s.Feed(1)
				ack := acks.WaitLen(t, 1)[0]
				time.Sleep(time.Second)
				finished, deferred := emits.All()[0], emits.All()[1]
				_ = rig.ErrorAs[error](t, finished(), "troupe.Emit must be called")
				rig.Is(t, deferred(), nil)
				ack.Done(nil)
				_ = rig.ErrorAs[error](t, deferred(), "troupe.Emit must be called")
				s.finish(m)
				rig.Equal(t, "output", s.values(s.out), s.inputs(2, 0))
			})
		})
	}
}

func TestInitSeesTheOutputOfItsPredecessor(t *testing.T) {
	virtually(t, 5, func(t *testing.T, s *scene) {
		client, err := troupe.Connect(t.Context(), s.Config())
		rig.Is(t, err, nil)
		defer func() { rig.Is(t, client.Close(t.Context()), nil) }()
		cfg := s.config()
		cfg.Commit.Interval, cfg.Producer.Linger = 5*time.Second, 500*time.Millisecond
		var panicked atomic.Bool
		// The actor numbers its records, and goes on from the last number that was written.
		m := s.Start(cfg, troupe.Actors(func(troupe.Partition) troupe.Actor {
			count := 0
			return troupe.Actor{
				Init: func(ctx context.Context) error {
					for _, err := range client.Stream(ctx, troupe.TopicPartition{Topic: s.out}, troupe.StreamOptions{ToEnd: true}) {
						if err != nil {
							return troupe.Terminal(err)
						}
						count++
					}
					return nil
				},
				Record: func(ctx context.Context, r troupe.Record) error {
					if r.Offset == 3 && !panicked.Swap(true) {
						panic(errBoom)
					}
					count++
					return troupe.Emit(ctx, r, troupe.To(s.out), troupe.Message{Value: []byte(strconv.Itoa(count))})
				},
			}
		}))
		m.CatchUp()
		m.Close()
		// At least once, records whose output was not yet acknowledged come again, and get new numbers.
		numbers := s.values(s.out)
		for i, number := range numbers {
			rig.Equal(t, "the number", number, strconv.Itoa(i+1))
		}
		if len(numbers) < 5 || s.exactlyOnce && len(numbers) > 5 {
			t.Fatalf("the output is %q", numbers)
		}
	})
}
