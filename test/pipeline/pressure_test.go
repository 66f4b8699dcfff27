package pipeline_test

import (
	"context"
	"flag"
	"fmt"
	"math/rand/v2"
	"strconv"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"go.uber.org/zap"

	"github.com/troupe-go/troupe"
	"github.com/troupe-go/troupe/internal/rig"
	"github.com/troupe-go/troupe/internal/testcluster"
)

var pressureSeeds = flag.Uint64("pressure.seeds", 40, "how many seeds the test of memory pressure runs")

// mendedAfter is when the faults of a pressure end.
const mendedAfter = 8 * time.Second

// pressure is a load of several times the memory limit, and the ways in which its records fail at first.
type pressure struct {
	Partitions, BatchBytes, RecordBytes, Keys, Concurrency, OutputBytes int
	// FailEvery and DeferEvery choose records by their offset. Zero chooses none.
	FailEvery, DeferEvery                                int64
	Wait, AckAfter                                       time.Duration
	Snappy, Batches, AcksFail, OutputStalls, ExactlyOnce bool
}

func oneOf[T any](rng *rand.Rand, choices ...T) T { return choices[rng.IntN(len(choices))] }

func drawPressure(seed uint64) pressure {
	rng := rand.New(rand.NewPCG(seed, 0))
	coin := func() bool { return rng.IntN(2) == 0 }
	rarely := func() bool { return rng.IntN(2) == 0 && coin() }
	return pressure{
		Partitions: oneOf(rng, 1, 1, 3), BatchBytes: (50 + rng.IntN(450)) << 10, RecordBytes: oneOf(rng, 300, 8<<10, 100<<10),
		Keys: oneOf(rng, 4, 1<<20), Concurrency: oneOf(rng, 1, 4, 4), OutputBytes: oneOf(rng, 0, 1<<10, 8<<10),
		FailEvery: oneOf[int64](rng, 0, 1, 7, 1<<20), DeferEvery: oneOf[int64](rng, 0, 0, 1, 2),
		Wait: oneOf(rng, 500*time.Millisecond, 3*time.Second), AckAfter: oneOf(rng, 100*time.Millisecond, 5*time.Second),
		Snappy: coin(), Batches: rarely(), AcksFail: coin(), OutputStalls: rarely(), ExactlyOnce: rarely(),
	}
}

// fill gives each partition three batches, and returns its number of records.
func (p pressure) fill(s *scene) (records int) {
	codec := kgo.NoCompression()
	if p.Snappy {
		codec = kgo.SnappyCompression()
	}
	client := s.Client(kgo.ManualFlushing(), kgo.ProducerBatchCompression(codec))
	defer client.Close()
	for range 3 {
		for range max(1, p.BatchBytes/p.RecordBytes) {
			for partition := range int32(p.Partitions) {
				key := strconv.Itoa(records % p.Keys)
				client.Produce(s.T.Context(), &kgo.Record{Topic: s.Topic, Partition: partition, Key: []byte(key), Value: make([]byte, p.RecordBytes)}, nil)
			}
			records++
		}
		rig.Is(s.T, client.Flush(s.T.Context()), nil)
	}
	return records
}

func (p pressure) handle(ctx context.Context, r troupe.Record, out string, broken bool) error {
	chosen := func(every int64) bool { return broken && every > 0 && r.Offset%every == 0 }
	if chosen(p.FailEvery) {
		return troupe.RetryAfter(p.Wait, errBoom)
	}
	if chosen(p.DeferEvery) && !p.Batches {
		var outcome error
		if p.AcksFail {
			outcome = errBoom
		}
		ack := troupe.Defer(ctx)
		time.AfterFunc(p.AckAfter, func() { ack.Done(outcome) })
	}
	if p.OutputBytes == 0 {
		return nil
	}
	return troupe.Emit(ctx, r, troupe.To(out), troupe.Message{Value: make([]byte, p.OutputBytes)})
}

// refuseLoops fails the test if fetch follows fetch with no call between, while no time passes.
func refuseLoops(s *scene, calls *atomic.Int64) {
	var last time.Time
	var lastCalls, repeats int64
	s.Fake.ControlKey(kmsg.Fetch.Int16(), func(kmsg.Request) (kmsg.Response, error, bool) {
		s.Fake.KeepControl()
		if now, n := time.Now(), calls.Load(); now.After(last) || n > lastCalls {
			last, lastCalls, repeats = now, n, 0
		}
		if repeats++; repeats >= 200 {
			s.T.Error("the same records are fetched again and again")
			s.Fake.SleepControl(func() { time.Sleep(10 * time.Second) })
		}
		return nil, nil, false
	})
}

func TestPartitionsUnderMemoryPressureNeitherStallNorLoop(t *testing.T) {
	t.Parallel()
	for seed := range *pressureSeeds {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			t.Parallel()
			synctest.Test(t, func(t *testing.T) {
				p := drawPressure(seed)
				t.Logf("%+v", p)
				s := newScene(t, testcluster.Virtual(t), p.Partitions, 0)
				s.exactlyOnce = p.ExactlyOnce
				records := p.fill(s)
				cfg := s.config()
				cfg.Concurrency, cfg.Logger, cfg.MemoryLimit, cfg.Producer.BufferLimit = p.Concurrency, zap.NewNop(), troupe.MiB, bufferLimit
				cfg.Failure.Backoff = troupe.Backoff{Min: p.Wait, Max: p.Wait}
				if p.OutputStalls {
					stall := s.Fake.Fault(kfake.Fault{Keys: []kmsg.Key{kmsg.Produce}, Topic: s.out, Err: kerr.NotEnoughReplicas, Count: -1})
					time.AfterFunc(mendedAfter, stall.Remove)
				}
				var calls atomic.Int64
				refuseLoops(s, &calls)
				handler, began := troupe.Each, time.Now()
				if p.Batches {
					handler = inBatches
				}
				m := s.Start(cfg, handler(func(ctx context.Context, r troupe.Record) error {
					calls.Add(1)
					return p.handle(ctx, r, s.out, time.Since(began) < mendedAfter)
				}))
				m.CatchUp()
				s.finish(m)
				for partition := range int32(p.Partitions) {
					rig.Equal(t, "committed", s.Offsets()[partition], int64(records))
				}
			})
		})
	}
}
