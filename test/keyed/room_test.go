package keyed_test

import (
	"context"
	"sync/atomic"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kmsg"
	"go.uber.org/zap"

	"github.com/troupe-go/troupe"
	"github.com/troupe-go/troupe/internal/rig"
)

func TestCallsBelowOneThatHasBegunWaitForRoomToo(t *testing.T) {
	const calls, size, limit = 1000, 16 << 10, troupe.MiB
	for _, kind := range []string{"overdue timers", "a key that was held"} {
		t.Run(kind, func(t *testing.T) {
			virtual(t, 1, func(t *testing.T, s *scene) {
				s.cfg.Producer.BufferLimit, s.cfg.Concurrency, s.cfg.Logger = limit, 4, zap.NewNop()
				var emitted atomic.Int64
				emit := func(k *key) error {
					emitted.Add(1)
					return k.Emit(troupe.To(s.out), troupe.Message{Value: make([]byte, size)})
				}
				a := actor{
					Record: func(_ context.Context, k *key, r troupe.Record) error {
						switch {
						case s.isBroken(k.Key):
							return errBroken
						case kind == "overdue timers" && r.Offset == 0:
							for n := range calls {
								k.SetTimer(name(n), r.Timestamp.Add(time.Second))
							}
						case kind == "a key that was held" && r.Offset < calls:
							return emit(k)
						}
						return nil
					},
					Timer: func(_ context.Context, k *key, _ string) error { return emit(k) },
				}
				if kind == "overdue timers" {
					s.feed(1, 1)
				} else {
					s.feed(1, calls)
				}
				passTime(time.Minute)
				s.feed(2, 1)
				s.setBroken(0, kind == "a key that was held")
				stall := s.Fake.Fault(kfake.Fault{Keys: []kmsg.Key{kmsg.Produce}, Topic: s.out, Err: kerr.NotEnoughReplicas, Count: -1})
				s.start(a)
				passTime(5 * time.Second)
				s.setBroken(0, false)
				passTime(time.Minute)
				if held := emitted.Load() * size; held > 3*int64(limit) {
					t.Errorf("%d bytes of output wait for a commit, and producer.buffer_limit is %d", held, limit)
				}
				stall.Remove()
				passTime(time.Minute)
				rig.Equal(t, "the outputs", len(s.ReadAll(s.out)), calls)
			})
		})
	}
}
