package consumer_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/troupe-go/troupe"
	"github.com/troupe-go/troupe/internal/rig"
	"github.com/troupe-go/troupe/telemetry"
)

func TestHandlerTimeoutCancelsTheCallAndCountsAsACrash(t *testing.T) {
	for _, concurrency := range []int{1, 4} {
		t.Run(fmt.Sprint(concurrency), func(t *testing.T) {
			virtual(t, 1, 10, func(t *testing.T, r *rig.Rig) {
				cfg := r.Config()
				cfg.HandlerTimeout, cfg.Failure.Then, cfg.Concurrency = 2*time.Second, troupe.Skip, concurrency
				var sink rig.Sink
				m := r.Start(cfg, judged(&sink, func(ctx context.Context, rec troupe.Record) error {
					if rec.Offset != 4 {
						return nil
					}
					began := time.Now()
					<-ctx.Done()
					if took := time.Since(began); took < 2*time.Second || took > 2500*time.Millisecond || !errors.Is(context.Cause(ctx), troupe.ErrHandlerTimeout) {
						t.Errorf("cancelled after %v by %v", took, context.Cause(ctx))
					}
					return ctx.Err()
				}))
				m.CatchUp()
				m.Close()
				equal(t, "handled", distinct(sink.Offsets(0)), without(rig.Range(0, 10), 4))
				equal(t, "restarts", len(rig.Events[telemetry.ActorRestarted](m)), 3)
				is(t, rig.Await[telemetry.RecordSkipped](m, 1).Err, troupe.ErrHandlerTimeout)
			})
		})
	}
}

func TestManyShortCallsAreNoTimeout(t *testing.T) {
	virtual(t, 1, 20, func(t *testing.T, r *rig.Rig) {
		cfg := r.Config()
		cfg.HandlerTimeout, cfg.SlowHandlerAfter = time.Second, time.Second
		m := r.Start(cfg, troupe.Each(func(context.Context, troupe.Record) error { time.Sleep(950 * time.Millisecond); return nil }))
		m.CatchUp()
		counts := m.Snapshot().Counts
		equal(t, "failures and reports", counts["handler_failed"]+counts["handler_slow"], 0)
	})
}

// hangOnce blocks the first call for an offset of partition 0 at the gate.
func hangOnce(g *gate, offset int64) func(context.Context, troupe.Record) error {
	var hung atomic.Bool
	return failingAt(func() error {
		if !hung.Swap(true) {
			g.pass()
			return errBoom
		}
		return nil
	}, offset)
}

func TestACallThatIgnoresItsContextIsAbandonedAndThePartitionGoesOn(t *testing.T) {
	virtual(t, 1, 10, func(t *testing.T, r *rig.Rig) {
		cfg := r.Config()
		cfg.HandlerTimeout, cfg.MaxConcurrency = time.Second, 1
		var sink rig.Sink
		var fetchedTo rig.Log[int64]
		cfg.VerboseSubscribers = append(cfg.VerboseSubscribers, func(e telemetry.Event) {
			if fetched, ok := e.(telemetry.Fetched); ok {
				fetchedTo.Add(fetched.Next)
			}
		})
		m := r.Start(cfg, judged(&sink, hangOnce(newGate(t), 4)))
		sink.Exactly(t, 1, 10)
		if e := rig.Await[telemetry.HandlerAbandoned](m, 1); !strings.Contains(e.Stack, "(*gate).pass") {
			t.Fatalf("the stack does not show the hung call:\n%s", e.Stack)
		}
		r.Feed(10)
		sink.Exactly(t, 1, 20)

		// With the abandoned call's feed closed too, nothing is fetched during a pause.
		m.Pause()
		time.Sleep(2 * time.Second)
		r.Feed(10)
		time.Sleep(2 * time.Second)
		equal(t, "the furthest fetch", fetchedTo.All()[len(fetchedTo.All())-1], 20)
		m.Close()
	})
}

func TestACallFromBeforeASeekStillTimesOut(t *testing.T) {
	virtual(t, 1, 10, func(t *testing.T, r *rig.Rig) {
		cfg := r.Config()
		cfg.HandlerTimeout, cfg.Concurrency = time.Second, 4
		g := newGate(t)
		m := r.Start(cfg, troupe.Each(hangOnce(g, 4)))
		g.entered.WaitLen(t, 1)
		is(t, m.Seek(t.Context(), map[troupe.TopicPartition]int64{r.TP(0): 2}), nil)
		m.CatchUp()
		m.Close()
		equal(t, "attempts spent", len(rig.Events[telemetry.HandlerFailed](m)), 0)
	})
}

func TestALongCallIsReportedWithoutATimeout(t *testing.T) {
	virtual(t, 1, 10, func(t *testing.T, r *rig.Rig) {
		g := newGate(t)
		m := r.Start(r.Config(), troupe.Each(failingAt(func() error { g.pass(); return nil }, 4)))
		if e := rig.Await[telemetry.HandlerSlow](m, 1); e.Offset != 4 || e.Running < 30*time.Second || !strings.Contains(e.Stack, "(*gate).pass") {
			t.Fatalf("the report is %+v", e)
		}
		g.open()
		m.CatchUp()
		equal(t, "restarts", stateOf(m, 0).Restarts, 0)
	})
}
