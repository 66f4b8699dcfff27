package consumer_test

import (
	"context"
	"fmt"
	"slices"
	"sync/atomic"
	"testing"

	"github.com/troupe-go/troupe"
	"github.com/troupe-go/troupe/internal/rig"
)

func TestAFailedBatchIsRetriedUnchanged(t *testing.T) {
	for name, f := range failures {
		t.Run(name, func(t *testing.T) {
			r := fed(t, 1, 20)
			var calls rig.Log[[2]int64]
			var mended atomic.Bool
			m := r.Start(r.Config(), troupe.Batches(func(_ context.Context, b troupe.Batch) error {
				if b.FirstOffset() == 0 {
					if calls.Add([2]int64{b.FirstOffset(), b.LastOffset()}); !mended.Load() {
						return f.fail()
					}
				}
				return nil
			}))
			calls.WaitLen(t, 1)
			r.Feed(20)
			calls.WaitLen(t, len(calls.All())+4)
			mended.Store(true)
			m.CatchUp()
			equal(t, "different batches", len(slices.Compact(slices.Clone(calls.All()))), 1)
		})
	}
}

func TestABatchIsSplitUntilOnlyTheGuiltyAreSkipped(t *testing.T) {
	guilty := []int64{0, 77, 78, 199}
	for name, f := range failures {
		for _, concurrency := range []int{1, 4} {
			t.Run(fmt.Sprint(name, concurrency), func(t *testing.T) {
				r := keyed(t, 1, 200, 10)
				cfg := r.Config()
				cfg.Failure.Then, cfg.Concurrency = troupe.Skip, concurrency
				if concurrency == 1 {
					// The search takes dozens of crashes, and a budget of three must last.
					cfg.Restart.Partition.OnExhausted = troupe.Escalate
				}
				var sink rig.Sink
				m := r.Start(cfg, allOrNothing(&sink, failingAt(f.fail, guilty...)))
				m.CatchUp()
				m.Close()
				handled := sink.Offsets(0)
				if concurrency > 1 {
					handled = distinct(handled)
				}
				equal(t, "handled", handled, without(rig.Range(0, 200), guilty...))
				equal(t, "skipped", skipped(m), guilty)
			})
		}
	}
}

func TestFailedAtFinishesTheRecordsBeforeIt(t *testing.T) {
	for then, want := range map[troupe.Action][]int64{troupe.Skip: without(rig.Range(0, 50), 20), troupe.Stop: rig.Range(0, 20)} {
		t.Run(string(then), func(t *testing.T) {
			r := fed(t, 1, 50)
			cfg := r.Config()
			cfg.Failure.Then = then
			var sink rig.Sink
			calls := 0
			m := r.Start(cfg, troupe.Batches(func(_ context.Context, b troupe.Batch) error {
				for rec := range b.All() {
					if rec.Offset == 20 {
						calls++
						return troupe.FailedAt(rec.Offset, errBoom)
					}
					sink.Add(rec)
				}
				return nil
			}))
			if then == troupe.Stop {
				stoppedAt(t, m, 20, errBoom)
			} else {
				m.CatchUp()
				m.Close()
			}
			equal(t, "handled", sink.Offsets(0), want)
			equal(t, "calls", calls, 3)
			equal(t, "committed", r.Offsets()[0], want[len(want)-1]+1)
		})
	}
}

func TestFailedAtAnOffsetOutsideTheBatchFinishesNothing(t *testing.T) {
	r := fed(t, 1, 50)
	cfg := r.Config()
	cfg.Failure.Then = troupe.Stop
	m := r.Start(cfg, troupe.Batches(func(context.Context, troupe.Batch) error { return troupe.FailedAt(50, errBoom) }))
	stoppedAt(t, m, 0, errBoom)
	equal(t, "committed", r.Offsets()[0], 0)
}

func TestANamedRecordIsNotSkippedForAttemptsThatAnotherSpent(t *testing.T) {
	r := fed(t, 1, 10)
	cfg := r.Config()
	cfg.Failure.Then = troupe.Skip
	var sink rig.Sink
	calls := 0
	m := r.Start(cfg, troupe.Batches(func(ctx context.Context, b troupe.Batch) error {
		if calls++; calls == 3 {
			return troupe.FailedAt(0, errBoom)
		}
		return store(ctx, &sink, b.All(), failingAt(boom, 7))
	}))
	m.CatchUp()
	equal(t, "handled", sink.Offsets(0), without(rig.Range(0, 10), 7))
}
