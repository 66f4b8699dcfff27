package consumer_test

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"runtime"
	"sync/atomic"
	"testing"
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

// stuckWay is what happens to every record of a stuck partition. over is closed at the end of the run.
type stuckWay struct {
	name   string
	edit   func(*troupe.Config)
	handle func(ctx context.Context, r troupe.Record, over <-chan struct{}) error
}

// stalledTopic takes no writes.
const stalledTopic = "stalled"

var stuckWays = []stuckWay{
	{"held", nil, func(context.Context, troupe.Record, <-chan struct{}) error { return errors.New("bad") }},
	{"held-exactly-once", func(c *troupe.Config) { c.Producer.TransactionalID = c.Group }, func(context.Context, troupe.Record, <-chan struct{}) error {
		return errors.New("bad")
	}},
	{"panicking", nil, func(context.Context, troupe.Record, <-chan struct{}) error { panic("bad") }},
	{"hung", nil, func(_ context.Context, _ troupe.Record, over <-chan struct{}) error { <-over; return nil }},
	{"postponed", nil, func(_ context.Context, r troupe.Record, _ <-chan struct{}) error {
		return troupe.Postpone(r.Offset, 500*time.Millisecond)
	}},
	{"broken-key", func(c *troupe.Config) { c.Concurrency = 8 }, func(_ context.Context, r troupe.Record, _ <-chan struct{}) error {
		if r.Offset%2 == 0 {
			return errors.New("bad")
		}
		return nil
	}},
	{"never-acked", nil, func(ctx context.Context, _ troupe.Record, _ <-chan struct{}) error { troupe.Defer(ctx); return nil }},
	{"stalled-output", nil, func(ctx context.Context, r troupe.Record, _ <-chan struct{}) error {
		return troupe.Emit(ctx, r, troupe.To(stalledTopic), troupe.Message{Value: r.Value})
	}},
	{"stalled-dead-letters", func(c *troupe.Config) { c.Failure.Then, c.Failure.DeadLetterTopic = troupe.DeadLetter, stalledTopic },
		func(context.Context, troupe.Record, <-chan struct{}) error { return troupe.Poison(errors.New("bad")) }},
}

// BenchmarkStuck has all partitions but one stuck, under default settings. It sends records to the healthy one from the
// start until five seconds after all have had a call, and reports the longest that one of those took, and the heap.
func BenchmarkStuck(b *testing.B) {
	for _, shape := range []struct{ partitions, batches, records, size int }{{10_000, 1, 64, 1 << 10}, {60, 2, 1000, 8 << 10}} {
		b.Run(fmt.Sprintf("%dx%dKB", shape.partitions, shape.records*shape.size>>10), func(b *testing.B) {
			c := testcluster.Fake(b, kfake.BrokerConfigs(map[string]string{"message.max.bytes": "16777216"}))
			r := rig.New(b, c, shape.partitions+1)
			c.CreateTopic(stalledTopic, 1)
			c.Fake.Fault(kfake.Fault{Keys: []kmsg.Key{kmsg.Produce}, Topic: stalledTopic, Err: kerr.NotEnoughReplicas, Count: -1})
			fillStuck(b, r, shape.batches, shape.records, shape.size)
			for _, way := range stuckWays {
				b.Run(way.name, func(b *testing.B) { way.run(b, r) })
			}
		})
	}
}

// fillStuck writes to all partitions but the first.
func fillStuck(b *testing.B, r *rig.Rig, batches, records, size int) {
	client := r.Client(kgo.ManualFlushing(), kgo.MaxBufferedRecords(1<<20), kgo.ProducerBatchMaxBytes(8<<20), kgo.ProducerBatchCompression(kgo.NoCompression()))
	defer client.Close()
	value := make([]byte, size)
	_, _ = rand.Read(value)
	for range batches {
		for i := range (r.Partitions - 1) * records {
			client.Produce(b.Context(), &kgo.Record{Topic: r.Topic, Partition: int32(1 + i/records), Key: []byte{byte(i % 2)}, Value: value}, nil)
		}
		rig.Is(b, client.Flush(b.Context()), nil)
	}
}

func liveHeap() float64 {
	runtime.GC()
	var stats runtime.MemStats
	runtime.ReadMemStats(&stats)
	return float64(stats.HeapAlloc) / (1 << 20)
}

func (way stuckWay) run(b *testing.B, r *rig.Rig) {
	client, over, moved := r.Client(kgo.ProducerLinger(0)), make(chan struct{}), make(chan struct{}, 1)
	defer client.Close()
	cfg := troupe.Config{Brokers: r.Brokers(), Group: r.Name("stuck"), Topics: []string{r.Topic}, DrainTimeout: time.Second, Logger: zap.NewNop()}
	if way.edit != nil {
		way.edit(&cfg)
	}
	runtime.GC()
	before, called, stuck := liveHeap(), make([]atomic.Bool, r.Partitions), atomic.Int64{}
	consumer, err := troupe.Start(b.Context(), cfg, troupe.Each(func(ctx context.Context, record troupe.Record) error {
		if record.Partition > 0 {
			if !called[record.Partition].Swap(true) {
				stuck.Add(1)
			}
			return way.handle(ctx, record, over)
		}
		if string(record.Key) == cfg.Group {
			moved <- struct{}{}
		}
		return nil
	}))
	rig.Is(b, err, nil)
	defer func() {
		close(over)
		consumer.Stop()
		_ = consumer.Wait() // its drain cannot finish
	}()

	var heap float64
	var longest, allStuck time.Duration
	for began := time.Now(); allStuck == 0 || time.Since(began) < allStuck+5*time.Second; {
		sent := time.Now()
		rig.Is(b, client.ProduceSync(b.Context(), &kgo.Record{Topic: r.Topic, Key: []byte(cfg.Group)}).FirstErr(), nil)
		select {
		case <-moved:
		case <-time.After(time.Minute):
			b.Fatalf("the healthy partition has stopped, with %d stuck", stuck.Load())
		}
		longest, heap = max(longest, time.Since(sent)), max(heap, liveHeap()-before)
		if allStuck == 0 && stuck.Load() == int64(r.Partitions-1) {
			allStuck = time.Since(began)
		}
		time.Sleep(500 * time.Millisecond)
	}
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(longest.Seconds(), "s-longest-wait")
	b.ReportMetric(allStuck.Seconds(), "s-until-all-stuck")
	b.ReportMetric(heap, "MiB-heap")
}
