package consumer_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"testing"
	"time"

	"go.uber.org/zap"

	"github.com/troupe-go/troupe"
	"github.com/troupe-go/troupe/internal/rig"
	"github.com/troupe-go/troupe/internal/testcluster"
	"github.com/troupe-go/troupe/telemetry"
)

// gauge measures how many calls run at once, and fails the test if two of one lane do, or come out of order.
type gauge struct {
	t             *testing.T
	mu            sync.Mutex
	running, most int
	busy          map[string]bool
	last          map[string]int64
}

func newGauge(t *testing.T) *gauge {
	return &gauge{t: t, busy: map[string]bool{}, last: map[string]int64{}}
}

// call takes a few milliseconds, which differ from record to record.
func (g *gauge) call(key []byte, rec troupe.Record) {
	lane := fmt.Sprint(rec.Partition, "/", string(key))
	g.mu.Lock()
	if last, seen := g.last[lane]; g.busy[lane] || seen && last >= rec.Offset {
		g.t.Errorf("lane %s got offset %d after, or during, %d", lane, rec.Offset, last)
	}
	g.running++
	g.most, g.busy[lane], g.last[lane] = max(g.most, g.running), true, rec.Offset
	g.mu.Unlock()
	time.Sleep(time.Duration(1+rec.Offset*7%5) * time.Millisecond)
	g.mu.Lock()
	defer g.mu.Unlock()
	g.running, g.busy[lane] = g.running-1, false
}

func TestCallsRunConcurrentlyUpToTheLimitsAndInOrderPerKey(t *testing.T) {
	own := func(rec troupe.Record) []byte { return rec.Key }
	parity := func(rec troupe.Record) []byte { return []byte{byte(rec.Offset % 2)} }
	for name, c := range map[string]struct {
		concurrency, overall, want int
		key                        func(troupe.Record) []byte
		batches                    bool
	}{
		"concurrency":              {8, 0, 24, own, false},
		"max_concurrency":          {8, 5, 5, own, false},
		"max_concurrency alone":    {1, 2, 2, own, false},
		"a key function":           {8, 0, 6, parity, false},
		"null keys share one lane": {8, 0, 3, func(troupe.Record) []byte { return nil }, false},
		"batches":                  {2, 0, 6, own, true},
		"batches, capped":          {1, 2, 2, own, true},
	} {
		t.Run(name, func(t *testing.T) {
			virtual(t, 3, 0, func(t *testing.T, r *rig.Rig) {
				feedKeyed(r, 600, 40)
				cfg := r.Config()
				cfg.Concurrency, cfg.MaxConcurrency = c.concurrency, c.overall
				var sink rig.Sink
				g, handler := newGauge(t), judged
				if c.batches {
					handler = allOrNothing
				}
				m := r.Start(cfg, handler(&sink, func(_ context.Context, rec troupe.Record) error { g.call(c.key(rec), rec); return nil }).OrderedBy(c.key))
				m.CatchUp()
				m.Close()
				equal(t, "most calls at once", g.most, c.want)
				equal(t, "handled", len(sink.All()), 1800)
			})
		})
	}
}

// withoutMap makes a consumer exactly-once, so that its commits have no finished offsets.
func withoutMap(r *rig.Rig) troupe.Config {
	cfg := r.Config()
	cfg.Producer.TransactionalID = r.Group
	return cfg
}

func TestWithNoMapASlowOrFailingKeyHoldsBackOnlyItselfWithinTheWindow(t *testing.T) {
	for _, how := range []string{"slow", "failing"} {
		t.Run(how, func(t *testing.T) {
			virtual(t, 1, 0, func(t *testing.T, r *rig.Rig) {
				feedKeyed(r, 1000, 10)
				cfg := withoutMap(r)
				cfg.Concurrency = 4
				var sink rig.Sink
				g := newGate(t)
				m := r.Start(cfg, judged(&sink, failingAt(func() error {
					select {
					case <-g.opened:
					default:
						if how == "failing" {
							return errBoom
						}
						g.pass()
					}
					return nil
				}, 13)))
				time.Sleep(5 * time.Second)
				others := slices.DeleteFunc(rig.Range(0, 13+256), func(offset int64) bool { return offset >= 13 && offset%10 == 3 })
				equal(t, "handled", slices.Sorted(slices.Values(sink.Offsets(0))), others)
				equal(t, "committed", r.Offsets()[0], 13)
				g.open()
				m.CatchUp()
				equal(t, "handled", slices.Sorted(slices.Values(sink.Offsets(0))), rig.Range(0, 1000))
				for _, rec := range sink.All() {
					equal(t, "value", rec.Value, testcluster.Value(0, rec.Offset))
				}
			})
		})
	}
}

func TestWithNoMapADrainClosesEveryGapSoThatNothingRepeats(t *testing.T) {
	for _, overall := range []int{0, 3} {
		t.Run(fmt.Sprint("max_concurrency ", overall), func(t *testing.T) {
			virtual(t, 2, 0, func(t *testing.T, r *rig.Rig) {
				feedKeyed(r, 2000, 5)
				cfg := withoutMap(r)
				cfg.Concurrency, cfg.MaxConcurrency = 8, overall
				var sink rig.Sink
				m := r.Start(cfg, judged(&sink, func(_ context.Context, rec troupe.Record) error {
					time.Sleep(time.Duration(1+rec.Offset%5*10) * time.Millisecond)
					return nil
				}))
				sink.WaitLen(t, 300)
				m.Close()
				for partition, committed := range r.Offsets() {
					equal(t, "handled", slices.Sorted(slices.Values(sink.Offsets(partition))), rig.Range(0, committed))
					equal(t, "the drain stopped short of the end", committed < 2000, true)
				}
			})
		})
	}
}

func TestWithNoMapADrainCountsWhatAFailingKeyMakesRepeat(t *testing.T) {
	r := keyed(t, 1, 50, 10)
	cfg := withoutMap(r)
	cfg.Concurrency = 4
	var sink rig.Sink
	m := r.Start(cfg, judged(&sink, failingAt(boom, 13)))
	sink.WaitLen(t, 46)
	m.Close()
	equal(t, "event", rig.Await[telemetry.RecordsWillRepeat](m, 1), telemetry.RecordsWillRepeat{TopicPartition: r.TP(0), Offset: 13, Count: 33})
	equal(t, "committed", r.Offsets()[0], 13)
}

func TestTheSnapshotNamesTheOldestHeldKey(t *testing.T) {
	r := keyed(t, 1, 50, 10)
	cfg := r.Config()
	cfg.Concurrency = 4
	m := r.Start(cfg, troupe.Each(failingAt(boom, 13, 27)))
	for _, offset := range []int64{13, 27} {
		rig.Eventually(t, "the record is released", func() bool {
			p := stateOf(m, 0)
			return p.State == telemetry.Held && p.Failure.Offset == offset && m.Release(t.Context(), r.TP(0), offset, troupe.Skip) == nil
		})
	}
	m.CatchUp()
	awaitState(t, m, 0, telemetry.Running)
}

func TestARecordIsSetAsideOnceThoughRestartsBringItBack(t *testing.T) {
	virtual(t, 1, 10, func(t *testing.T, r *rig.Rig) {
		cfg := r.Config()
		cfg.Concurrency, cfg.Failure.Then = 10, troupe.Skip
		m := r.Start(cfg, troupe.Each(func(ctx context.Context, rec troupe.Record) error {
			select {
			case <-time.After(time.Duration(10-rec.Offset) * 10 * time.Millisecond):
			case <-ctx.Done():
				return ctx.Err()
			}
			return failingAt(panics, 3, 5, 7)(ctx, rec)
		}))
		m.CatchUp()
		m.Close()
		equal(t, "skipped", skipped(m), []int64{3, 5, 7})
		equal(t, "restarts", len(rig.Events[telemetry.ActorRestarted](m)), 9)
	})
}

func TestAKeyFunctionThatPanicsSpendsItsRecordsAttempts(t *testing.T) {
	for kind, handler := range statelessKinds {
		t.Run(kind, func(t *testing.T) {
			r := keyed(t, 1, 20, 5)
			cfg := r.Config()
			cfg.Concurrency, cfg.Failure.Then = 4, troupe.Skip
			var sink rig.Sink
			m := r.Start(cfg, handler(&sink, nothing).OrderedBy(func(rec troupe.Record) []byte {
				if rec.Offset == 7 {
					panic(errBoom)
				}
				return rec.Key
			}))
			m.CatchUp()
			m.Close()
			equal(t, "handled", distinct(sink.Offsets(0)), without(rig.Range(0, 20), 7))
			equal(t, "skipped", skipped(m), []int64{7})
		})
	}
}

func TestNoCallThatWaitsForASlotBeginsAfterAPause(t *testing.T) {
	virtual(t, 2, 50, func(t *testing.T, r *rig.Rig) {
		cfg := r.Config()
		cfg.Concurrency, cfg.MaxConcurrency = 8, 2
		var sink rig.Sink
		g := newGate(t)
		m := r.Start(cfg, judged(&sink, func(context.Context, troupe.Record) error { g.pass(); return nil }))
		time.Sleep(5 * time.Second)
		m.Pause()
		g.open()
		time.Sleep(5 * time.Second)
		equal(t, "handled", len(sink.All()), 2)
		m.Resume()
		m.CatchUp()
		equal(t, "handled", len(sink.All()), 100)
	})
}

func TestHeldPartitionsLeaveTheBudgetToTheOthers(t *testing.T) {
	for _, concurrency := range []int{1, 8} {
		t.Run(fmt.Sprint(concurrency), func(t *testing.T) {
			r := keyed(t, 12, 2000, 10)
			cfg := r.Config()
			cfg.Concurrency, cfg.MemoryLimit, cfg.Logger = concurrency, troupe.MiB, zap.NewNop()
			cfg.Failure.Attempts, cfg.Failure.Backoff = 1, troupe.Backoff{Min: time.Hour}
			m := r.Start(cfg, troupe.Each(func(_ context.Context, rec troupe.Record) error {
				if rec.Partition > 0 && rec.Offset >= 3 { // of every key, or the others would go on fetching
					return errBoom
				}
				return nil
			}))
			rig.Await[telemetry.PartitionHeld](m, 11)
			r.Fill(r.Topic, 1, 2000)
			awaitCommit(t, m, 0, 4000)
			m.Pause(r.TP(0))
			rig.Eventually(t, "the held partitions have given their buffers up", func() bool { return m.Snapshot().Memory < 64<<10 })
		})
	}
}

func TestASeekDoesNotReuseTheBufferOfACallUnderWay(t *testing.T) {
	r := keyed(t, 2, 500, 500)
	cfg := r.Config()
	cfg.Concurrency, cfg.ReuseBuffers = 4, true
	g := newGate(t)
	m := r.Start(cfg, troupe.Each(func(_ context.Context, rec troupe.Record) error {
		if rec.Partition == 0 && rec.Offset == 499 {
			g.pass()
		}
		if !bytes.Equal(rec.Value, testcluster.Value(rec.Partition, rec.Offset)) {
			return troupe.Terminal(errors.New("the record changed"))
		}
		return nil
	}))
	g.entered.WaitLen(t, 1)
	is(t, m.SeekTo(t.Context(), troupe.Latest, r.TP(0)), nil)
	for round := range int64(4) {
		r.Feed(500)
		awaitCommit(t, m, 1, 1000+500*round)
	}
	g.open()
	m.CatchUp()
	m.Close()
}
