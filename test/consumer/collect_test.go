package consumer_test

import (
	"context"
	"errors"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/troupe-go/troupe"
	"github.com/troupe-go/troupe/internal/rig"
	"github.com/troupe-go/troupe/telemetry"
)

// warehouse stores each collection whole, unless judge fails one of its records.
type warehouse struct {
	rig.Sink
	sizes    rig.Log[int]
	flushing atomic.Bool
}

func (w *warehouse) handler(limits troupe.Limits, judge func(context.Context, troupe.Record) error) troupe.Handler {
	return troupe.Collect(limits, func(ctx context.Context, c troupe.Collection) error {
		if w.flushing.Swap(true) {
			return troupe.Terminal(errors.New("two flushes at once"))
		}
		defer w.flushing.Store(false)
		w.sizes.Add(c.Len())
		return store(ctx, &w.Sink, c.All(), judge)
	})
}

func TestCollectFlushesAtACountAcrossPartitionsAndOnShutdown(t *testing.T) {
	virtual(t, 3, 70, func(t *testing.T, r *rig.Rig) {
		cfg := r.Config()
		cfg.HandlerTimeout = time.Second
		var w warehouse
		m := r.Start(cfg, w.handler(troupe.Limits{Records: 100, Wait: time.Hour}, nothing))
		time.Sleep(time.Minute)
		equal(t, "flushes", w.sizes.All(), []int{100, 100})
		m.Close()
		equal(t, "flushes", w.sizes.All(), []int{100, 100, 10})
		w.Exactly(t, 3, 70)
		equal(t, "committed", r.Offsets(), r.Ends(r.Topic))
		equal(t, "reports of records that only waited", len(rig.Events[telemetry.HandlerSlow](m))+len(rig.Events[telemetry.HandlerFailed](m)), 0)
	})
}

func TestCollectCommitsNothingBeforeItsWaitIsOver(t *testing.T) {
	virtual(t, 2, 10, func(t *testing.T, r *rig.Rig) {
		var w warehouse
		m := r.Start(r.Config(), w.handler(troupe.Limits{Wait: 10 * time.Second}, nothing))
		time.Sleep(9 * time.Second)
		equal(t, "committed", r.Offsets(), map[int32]int64{0: 0, 1: 0})
		m.CatchUp()
		equal(t, "flushes", w.sizes.All(), []int{20})
	})
}

func TestCollectFlushesEarlyAtASizeAndWhenTheBudgetIsFull(t *testing.T) {
	for name, c := range map[string]struct{ bytes, most int }{"size": {100_000, 120}, "budget": {0, 1100}} {
		t.Run(name, func(t *testing.T) {
			r := fed(t, 2, 0)
			for range 40 {
				var records []*kgo.Record
				for i := range int32(100) {
					records = append(records, &kgo.Record{Topic: r.Topic, Partition: i % 2, Value: make([]byte, 1000)})
				}
				r.Produce(records...)
			}
			cfg := r.Config()
			cfg.MemoryLimit = troupe.MiB
			var w warehouse
			r.Start(cfg, w.handler(troupe.Limits{Bytes: c.bytes, Wait: time.Hour}, nothing))
			w.WaitLen(t, 3000)
			if most := slices.Max(w.sizes.All()); most > c.most {
				t.Fatalf("a flush had %d records of 1,000 bytes", most)
			}
		})
	}
}

func TestCollectFlushesBeforeAPartitionIsRevoked(t *testing.T) {
	virtual(t, 2, 10, func(t *testing.T, r *rig.Rig) {
		var w warehouse
		m := r.Start(r.Config(), w.handler(troupe.Limits{Wait: time.Hour}, nothing))
		time.Sleep(5 * time.Second)
		r.Start(r.Config(), w.Handler()).CatchUp()
		is(t, rig.Await[telemetry.Revoked](m, 1).Err, nil)
		m.Close()
		w.Exactly(t, 2, 10)
	})
}

func TestAFailingFlushSetsAsideOnlyTheGuiltyRecord(t *testing.T) {
	faults := map[string]func(context.Context) error{
		"error": func(context.Context) error { return errBoom },
		"panic": func(context.Context) error { panic(errBoom) },
		"hang":  func(ctx context.Context) error { <-ctx.Done(); return ctx.Err() },
	}
	for name, fail := range faults {
		t.Run(name, func(t *testing.T) {
			virtual(t, 3, 40, func(t *testing.T, r *rig.Rig) {
				cfg := r.Config()
				cfg.Failure.Attempts, cfg.Failure.Then, cfg.HandlerTimeout = 1, troupe.Skip, time.Second
				var w warehouse
				m := r.Start(cfg, w.handler(troupe.Limits{Records: 50, Wait: 100 * time.Millisecond}, func(ctx context.Context, rec troupe.Record) error {
					return failingAt(func() error { return fail(ctx) }, 25)(ctx, rec)
				}))
				m.CatchUp()
				m.Close()
				equal(t, "skipped", skipped(m), []int64{25})
				equal(t, "stored", [][]int64{w.Offsets(0), w.Offsets(1), w.Offsets(2)}, [][]int64{without(rig.Range(0, 40), 25), rig.Range(0, 40), rig.Range(0, 40)})
			})
		})
	}
}

func TestAnOffsetNamedByASharedFlushMovesNoCommit(t *testing.T) {
	r := fed(t, 2, 10)
	m := r.Start(r.Config(), troupe.Collect(troupe.Limits{Records: 20, Wait: time.Hour}, func(context.Context, troupe.Collection) error {
		return troupe.FailedAt(5, troupe.Terminal(errBoom))
	}))
	stoppedAt(t, m, 0, errBoom)
	equal(t, "committed", r.Offsets(), map[int32]int64{0: 0, 1: 0})
}

func TestASeekDropsWhatWasCollected(t *testing.T) {
	virtual(t, 1, 10, func(t *testing.T, r *rig.Rig) {
		var w warehouse
		m := r.Start(r.Config(), w.handler(troupe.Limits{Wait: 10 * time.Second}, nothing))
		time.Sleep(5 * time.Second)
		is(t, m.Seek(t.Context(), map[troupe.TopicPartition]int64{r.TP(0): 7}), nil)
		m.CatchUp()
		equal(t, "stored", w.Offsets(0), rig.Range(7, 10))
	})
}

func TestTopicsWithTheSameCollectingHandlerShareItsFlushes(t *testing.T) {
	r := fed(t, 1, 5)
	other := r.Cluster.Topic(1)
	r.Fill(other, 1, 5)
	cfg := r.Config()
	cfg.Topics = append(cfg.Topics, other)
	var w warehouse
	handler := w.handler(troupe.Limits{Records: 10, Wait: time.Hour}, nothing)
	r.Start(cfg, troupe.PerTopic(map[string]troupe.Handler{r.Topic: handler, other: handler}))
	equal(t, "flushes", w.sizes.WaitLen(t, 1), []int{10})
}
