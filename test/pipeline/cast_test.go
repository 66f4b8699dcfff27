package pipeline_test

import (
	"context"
	"fmt"
	"net"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/troupe-go/troupe"
	"github.com/troupe-go/troupe/internal/rig"
	"github.com/troupe-go/troupe/internal/testcluster"
	"github.com/troupe-go/troupe/telemetry"
)

// virtualGuarantees is bothGuarantees on one partition, in virtual time.
func virtualGuarantees(t *testing.T, n int, test func(*testing.T, *scene)) {
	t.Parallel()
	for name, exactlyOnce := range map[string]bool{"at-least-once": false, "exactly-once": true} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				s := newScene(t, testcluster.Virtual(t), 1, n)
				s.exactlyOnce = exactlyOnce
				test(t, s)
			})
		})
	}
}

// say emits from a Cast.
func (s *scene) say(ctx context.Context, text string) error {
	return troupe.Emit(ctx, troupe.Record{}, troupe.To(s.out), troupe.Message{Value: []byte(text)})
}

// obeying is an Actor whose casts are functions for it to call.
func obeying(record func(context.Context, troupe.Record) error) troupe.Handler {
	return troupe.Actors(func(troupe.Partition) troupe.Actor {
		return troupe.Actor{Record: record, Cast: func(ctx context.Context, msg any) error { return msg.(func(context.Context) error)(ctx) }}
	})
}

func (s *scene) cast(m *rig.Member, f func(context.Context) error) {
	s.T.Helper()
	rig.Is(s.T, m.Cast(s.T.Context(), s.TP(0), f), nil)
}

func TestACastsOutputIsWrittenOnlyIfItSucceedsAndNeedsNoRecord(t *testing.T) {
	virtualGuarantees(t, 0, func(t *testing.T, s *scene) {
		m := s.Start(s.config(), obeying(s.emit))
		m.CatchUp()
		time.Sleep(10 * time.Second) // the partition and the committer are idle
		var kept rig.Log[context.Context]
		s.cast(m, func(ctx context.Context) error { kept.Add(ctx); return s.say(ctx, "first") })
		time.Sleep(time.Second)
		rig.Equal(t, "output, with no stop", s.values(s.out), []string{"first"})
		if s.say(kept.All()[0], "late") == nil {
			t.Error("an Emit after the Cast was accepted")
		}
		s.cast(m, func(ctx context.Context) error { _ = s.say(ctx, "failed"); return errBoom })
		s.cast(m, func(ctx context.Context) error { _ = s.say(ctx, "panicked"); panic(errBoom) })
		s.cast(m, func(ctx context.Context) error {
			_ = s.say(ctx, "fenced")
			troupe.ConsumerOf(ctx).Kill("consumer/member/partitions/" + s.TP(0).String())
			<-ctx.Done()
			return nil
		})
		rig.Await[telemetry.ActorRestarted](m, 3)
		s.cast(m, func(ctx context.Context) error {
			troupe.ConsumerOf(ctx).Stop()
			time.Sleep(time.Second)
			return s.say(ctx, "last")
		})
		rig.Is(t, m.Result(), nil)
		rig.Equal(t, "output", s.values(s.out), []string{"first", "last"})
	})
}

func TestTheOutputOfTimersAndRecordsKeepsItsOrder(t *testing.T) {
	virtualGuarantees(t, 300, func(t *testing.T, s *scene) {
		var said rig.Log[string]
		say := func(ctx context.Context, r troupe.Record, text string) error {
			said.Add(text)
			return troupe.Emit(ctx, r, troupe.To(s.out), troupe.Message{Value: []byte(text)})
		}
		m := s.Start(s.config(), troupe.Actors(func(p troupe.Partition) troupe.Actor {
			return troupe.Actor{
				Record: func(ctx context.Context, r troupe.Record) error {
					if r.Offset%3 == 0 {
						p.After(time.Duration(1+r.Offset%7)*time.Millisecond, r.Offset)
					}
					time.Sleep(time.Millisecond)
					return say(ctx, r, fmt.Sprint("record ", r.Offset))
				},
				Cast: func(ctx context.Context, msg any) error { return say(ctx, troupe.Record{}, fmt.Sprint("timer ", msg)) },
			}
		}))
		said.WaitLen(t, 400)
		s.finish(m)
		rig.Equal(t, "output", s.values(s.out), said.All())
	})
}

// window defers every record, and gives a Cast that acks those so far, and then emits their count.
type window struct {
	*scene
	acks rig.Log[*troupe.Ack]
}

func (w *window) record(ctx context.Context, r troupe.Record) error {
	defer w.acks.Add(troupe.Defer(ctx))
	return w.emit(ctx, r)
}

func (w *window) close(from int, text string, result error) func(context.Context) error {
	return func(ctx context.Context) error {
		for _, ack := range w.acks.All()[from:] {
			ack.Done(nil)
		}
		time.Sleep(time.Second) // many commits go by
		_ = w.say(ctx, text)
		return result
	}
}

func TestTheAcksOfACastCountOnlyWithItsOutput(t *testing.T) {
	virtualGuarantees(t, 3, func(t *testing.T, s *scene) {
		w := &window{scene: s}
		m := s.Start(s.config(), obeying(w.record))
		w.acks.WaitLen(t, 3)
		s.cast(m, w.close(0, "crashed", errBoom))
		w.acks.WaitLen(t, 6)
		s.cast(m, w.close(3, "terminal", troupe.Terminal(errBoom)))
		rig.Is(t, m.Result(), errBoom)
		rig.Equal(t, "committed", s.Offsets()[0], 0)

		m = s.Start(s.config(), obeying(w.record))
		w.acks.WaitLen(t, 9)
		s.cast(m, w.close(6, "sum", nil))
		s.finish(m)
		rig.Equal(t, "output", s.values(s.out), append(s.inputs(3), "sum"))
	})
}

func TestUnderExactlyOnceACastsOutputWaitsForAllThatItAcked(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newScene(t, testcluster.Virtual(t), 1, 3)
		w := &window{scene: s}
		m := s.Start(s.config(), obeying(w.record))
		acks := w.acks.WaitLen(t, 3)
		s.cast(m, func(ctx context.Context) error { acks[0].Done(nil); acks[2].Done(nil); return s.say(ctx, "sum") })
		time.Sleep(time.Second)
		rig.Equal(t, "committed offset and output", []int{int(s.Offsets()[0]), len(s.values(s.out))}, []int{0, 0})
		acks[1].Done(nil)
		s.finish(m)
		rig.Equal(t, "output", s.values(s.out), append(s.inputs(3), "sum"))
	})
}

// cuttable is a connection that fails while the brokers are cut off.
type cuttable struct {
	net.Conn
	cut *atomic.Bool
}

func (c cuttable) Write(p []byte) (int, error) {
	if c.cut.Load() {
		return 0, errBoom
	}
	return c.Conn.Write(p)
}

func TestCastsWaitForRoomAndTheirOutputOutlastsAnOutage(t *testing.T) {
	virtualGuarantees(t, 0, func(t *testing.T, s *scene) {
		var cut atomic.Bool
		cfg := s.config()
		cfg.Producer.BufferLimit, cfg.Producer.DeliveryTimeout = 64*troupe.KiB, 2*time.Second
		cfg.Dialer = func(ctx context.Context, network, addr string) (net.Conn, error) {
			conn, err := s.Dial(ctx, network, addr)
			return cuttable{conn, &cut}, err
		}
		m := s.Start(cfg, obeying(s.emit))
		m.CatchUp()
		s.cast(m, func(ctx context.Context) error { return s.say(ctx, "warm") })
		time.Sleep(time.Second)
		cut.Store(true)
		var casts atomic.Int64
		want := map[string]bool{"warm": true}
		for i := range 100 {
			text := fmt.Sprint(i, strings.Repeat("x", 4096))
			want[text] = true
			s.cast(m, func(ctx context.Context) error { casts.Add(1); return s.say(ctx, text) })
		}
		time.Sleep(10 * time.Second)
		if n := casts.Load(); n == 0 || n > 16 {
			t.Errorf("%d casts of 4 KiB ran, with room for 64 KiB", n)
		}
		cut.Store(false)
		rig.Eventually(t, "all have run", func() bool { return casts.Load() == 100 })
		m.Close()
		got := map[string]bool{}
		for _, value := range s.values(s.out) {
			got[value] = true
		}
		rig.Equal(t, "distinct output", len(got), len(want))
		rig.Equal(t, "repeats under exactly-once", s.exactlyOnce && len(s.values(s.out)) > len(want), false)
	})
}

func TestATimersOutputAppearsThoughNoOffsetHasMoved(t *testing.T) {
	bothGuarantees(t, 1, 0, func(t *testing.T, s *scene) {
		m := s.Start(s.config(), troupe.Actors(func(p troupe.Partition) troupe.Actor {
			p.After(100*time.Millisecond, nil)
			return troupe.Actor{Record: s.emit, Cast: func(ctx context.Context, _ any) error { return s.say(ctx, "tick") }}
		}))
		rig.Eventually(t, "the output is committed", func() bool { return len(s.values(s.out)) > 0 })
		m.Close()
		rig.Equal(t, "output", s.values(s.out), []string{"tick"})
	})
}

func TestAWindowThatFlushClosesIsWrittenAndCommittedByTheStop(t *testing.T) {
	bothGuarantees(t, 1, 3, func(t *testing.T, s *scene) {
		w := &window{scene: s}
		m := s.Start(s.config(), troupe.Actors(func(p troupe.Partition) troupe.Actor {
			return troupe.Actor{
				Record: w.record,
				Flush:  func(context.Context, bool) { p.After(0, nil) },
				Cast:   func(ctx context.Context, _ any) error { return w.close(0, "sum", nil)(ctx) },
			}
		}))
		w.acks.WaitLen(t, 3)
		m.Close()
		rig.Equal(t, "committed", s.Offsets()[0], 3)
		rig.Equal(t, "output", s.values(s.out), append(s.inputs(3), "sum"))
	})
}
