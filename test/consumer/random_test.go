package consumer_test

import (
	"context"
	"flag"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"
	"testing"
	"time"

	"go.uber.org/zap"

	"github.com/troupe-go/troupe"
	"github.com/troupe-go/troupe/internal/rig"
)

var (
	firstSeed = flag.Uint64("seed", 1, "the first seed of the random test")
	seeds     = flag.Uint64("seeds", 24, "how many seeds the random test tries")
)

const (
	randomPartitions = 3
	randomRecords    = 400
	randomKeys       = 16
)

// trial is one random run: a handler that misbehaves, and the record of what it finished.
type trial struct {
	t *testing.T
	// lanes is how many orders a partition has: records that are equal modulo it must stay in order.
	lanes int64
	// pipelined says that a record is delivered while the one before it awaits its ack, so a retry may come after it.
	pipelined bool
	// With calm, the only faults are errors, so nothing may succeed twice.
	calm, deferring bool
	// guilty records always fail. They exist only under skip.
	guilty func(offset int64) bool
	acks   sync.WaitGroup

	mu       sync.Mutex
	random   *rand.Rand
	failures [randomPartitions][randomRecords]int
	finished [randomPartitions][randomRecords]int
}

func (x *trial) roll(n int) int {
	x.mu.Lock()
	defer x.mu.Unlock()
	return x.random.IntN(n)
}

// handle does the records' work all or not at all, now or by an ack.
func (x *trial) handle(ctx context.Context, records ...troupe.Record) error {
	x.checkOrder(ctx, records[0])
	delay := time.Duration(x.roll(3000)) * time.Microsecond
	if x.deferring && x.roll(2) == 0 {
		ack := troupe.Defer(ctx)
		x.acks.Go(func() { time.Sleep(delay); ack.Done(x.work(ctx, records, true)) })
		return nil
	}
	time.Sleep(delay)
	return x.work(ctx, records, false)
}

func (x *trial) work(ctx context.Context, records []troupe.Record, deferred bool) error {
	if ctx.Err() != nil {
		return ctx.Err()
	}
	at := x.culprit(records)
	switch how := x.roll(6); {
	case at < 0:
		x.finish(records)
		return nil
	case how == 0 && !x.calm && !deferred:
		panic(errBoom)
	case how == 1 && !x.calm:
		<-ctx.Done()
		return ctx.Err()
	case how == 2:
		return troupe.RetryAfter(time.Duration(x.roll(1500))*time.Millisecond, errBoom)
	case how == 3:
		x.finish(records[:at])
		return troupe.FailedAt(records[at].Offset, errBoom)
	}
	return errBoom
}

// culprit returns the index of a record that fails this time, or -1. An innocent one fails at most once.
func (x *trial) culprit(records []troupe.Record) int {
	x.mu.Lock()
	defer x.mu.Unlock()
	for i, rec := range records {
		if failures := &x.failures[rec.Partition][rec.Offset]; x.guilty(rec.Offset) || *failures == 0 && x.random.IntN(100) == 0 {
			*failures++
			return i
		}
	}
	return -1
}

func (x *trial) finish(records []troupe.Record) {
	x.mu.Lock()
	defer x.mu.Unlock()
	for _, rec := range records {
		if x.finished[rec.Partition][rec.Offset]++; x.calm && x.finished[rec.Partition][rec.Offset] > 1 {
			x.t.Errorf("%d/%d was repeated without a fault", rec.Partition, rec.Offset)
		}
	}
}

// firstUnfinished looks at the offsets below end that are equal to it modulo step, and returns -1 if all are finished.
func (x *trial) firstUnfinished(partition int32, end, step int64) int64 {
	x.mu.Lock()
	defer x.mu.Unlock()
	for offset := end % step; offset < end; offset += step {
		if x.finished[partition][offset] == 0 && !x.guilty(offset) {
			return offset
		}
	}
	return -1
}

func (x *trial) checkOrder(ctx context.Context, rec troupe.Record) {
	if missed := x.firstUnfinished(rec.Partition, rec.Offset, x.lanes); missed >= 0 && !x.pipelined && ctx.Err() == nil {
		x.t.Errorf("%d/%d was delivered before %d had finished", rec.Partition, rec.Offset, missed)
	}
}

// Load implements troupe.OffsetStore.
func (x *trial) Load(context.Context, []troupe.TopicPartition) (map[troupe.TopicPartition]troupe.StoredOffset, error) {
	return nil, nil
}

// Save implements troupe.OffsetStore, to check each commit at the moment that it is made.
func (x *trial) Save(_ context.Context, offsets map[troupe.TopicPartition]troupe.StoredOffset) error {
	for tp, offset := range offsets {
		if missed := x.firstUnfinished(tp.Partition, offset.Next, 1); missed >= 0 {
			x.t.Errorf("%d/%d was committed before %d had finished", tp.Partition, offset.Next, missed)
		}
	}
	return nil
}

func TestRandomFaultsBreakNeitherOrderNorCommitSafetyNorCompleteness(t *testing.T) {
	for seed := *firstSeed; seed < *firstSeed+*seeds; seed++ {
		t.Run(fmt.Sprint("seed=", seed), func(t *testing.T) {
			virtual(t, randomPartitions, 0, func(t *testing.T, r *rig.Rig) { runTrial(t, r, rand.New(rand.NewPCG(seed, 0))) })
		})
	}
}

func runTrial(t *testing.T, r *rig.Rig, random *rand.Rand) {
	coin := func() bool { return random.IntN(2) == 0 }
	cfg := r.Config()
	skipping, kind := coin(), []string{"each", "each", "batches", "batches", "collect"}[random.IntN(5)]
	x := &trial{t: t, random: random, lanes: 1, calm: random.IntN(3) == 0, deferring: coin() && kind != "collect"}
	x.guilty = func(offset int64) bool { return skipping && offset%97 == 13 }
	if skipping {
		cfg.Failure.Then = troupe.Skip
	}
	if coin() && kind != "collect" {
		cfg.Concurrency, x.lanes = 2+random.IntN(10), randomKeys
	}
	if coin() {
		cfg.MaxConcurrency = 1 + random.IntN(6)
	}
	cfg.ReuseBuffers = !x.deferring && kind != "collect" && coin()
	cfg.HandlerTimeout, cfg.MemoryLimit, cfg.Commit.Store, cfg.Logger = 200*time.Millisecond, troupe.MiB, x, zap.NewNop()
	cfg.Commit.Interval, x.pipelined = 10*time.Millisecond, x.deferring && x.lanes == 1
	t.Logf("%s; skip %v, calm %v, deferring %v, reuse %v, concurrency %d of %d", kind, skipping, x.calm, x.deferring, cfg.ReuseBuffers, cfg.Concurrency, cfg.MaxConcurrency)

	m := r.Start(cfg, map[string]troupe.Handler{
		"each":    troupe.Each(func(ctx context.Context, rec troupe.Record) error { return x.handle(ctx, rec) }),
		"batches": troupe.Batches(func(ctx context.Context, b troupe.Batch) error { return x.handle(ctx, slices.Collect(b.All())...) }),
		"collect": troupe.Collect(troupe.Limits{Records: 70, Wait: 20 * time.Millisecond}, func(ctx context.Context, c troupe.Collection) error {
			records := slices.Collect(c.All())
			if x.checkOrder(ctx, records[0]); x.culprit(records) >= 0 {
				return errBoom
			}
			x.finish(records)
			return nil
		}),
	}[kind])
	for range randomRecords / 80 {
		feedKeyed(r, 80, randomKeys)
		for range 10 {
			time.Sleep(time.Duration(x.roll(60)) * time.Millisecond)
			switch tp, what := r.TP(int32(x.roll(randomPartitions))), x.roll(6); {
			case what == 0:
				m.Pause(tp)
			case what == 1 && !x.calm:
				m.Kill("consumer/member/partitions/" + tp.String())
			case what == 2 && !x.calm:
				_ = m.Seek(t.Context(), map[troupe.TopicPartition]int64{tp: max(0, stateOf(m, tp.Partition).Position-int64(x.roll(20)))})
			default:
				m.Resume(tp)
			}
		}
	}
	m.Resume()
	patient, cancel := context.WithTimeout(t.Context(), 5*time.Minute)
	defer cancel()
	if err := m.WaitCaughtUp(patient); err != nil {
		t.Fatalf("%v: %+v", err, m.Snapshot().Partitions)
	}
	m.Pause()
	rig.Eventually(t, "the budget is whole again", func() bool { return m.Snapshot().Memory == 0 })
	m.Close()
	x.acks.Wait()
	for partition := range int32(randomPartitions) {
		equal(t, "the first unfinished offset", x.firstUnfinished(partition, randomRecords, 1), -1)
	}
	for _, offset := range skipped(m) {
		equal(t, fmt.Sprint("offset ", offset, " was skipped, and is guilty"), x.guilty(offset), true)
	}
}
