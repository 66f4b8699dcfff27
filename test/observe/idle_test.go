package observe_test

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/troupe-go/troupe"
	"github.com/troupe-go/troupe/internal/rig"
	"github.com/troupe-go/troupe/internal/testcluster"
)

func TestLagStaysTrueWhileHungCallsHoldAllMemory(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const partitions, burst = 100, 12
		r := rig.New(t, testcluster.Virtual(t), partitions)
		cfg := r.Config()
		cfg.MemoryLimit = 2 * troupe.MiB
		call, free := hang(t)
		defer free()
		m := r.Start(cfg, troupe.Each(func(context.Context, troupe.Record) error { return call() }))
		writer := r.Client(kgo.ProducerBatchCompression(kgo.NoCompression()), kgo.ProducerLinger(time.Second))
		for range 2 {
			time.Sleep(12 * time.Second) // of virtual time: the partitions are idle, and later all behind
			var records []*kgo.Record
			for i := range int32(partitions * burst) {
				records = append(records, &kgo.Record{Topic: r.Topic, Partition: i % partitions, Value: make([]byte, 4000)})
			}
			rig.Is(t, writer.ProduceSync(t.Context(), records...).FirstErr(), nil)
		}
		time.Sleep(11 * time.Second)
		for _, p := range m.Snapshot().Partitions {
			if p.Lag != 2*burst || p.Stalled < 10*time.Second {
				t.Fatalf("%v has a lag of %d, and has been stalled for %v", p.TopicPartition, p.Lag, p.Stalled)
			}
		}
	})
}

func TestWorkAfterALongRestIsCommittedWithinTheInterval(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := rig.New(t, testcluster.Virtual(t), 2)
		cfg := r.Config()
		cfg.Commit.Interval = time.Second
		var sink rig.Sink
		m := r.Start(cfg, sink.Handler())
		afterRest := func(work func(), want map[int32]int64) {
			t.Helper()
			time.Sleep(90 * time.Second)
			work()
			time.Sleep(cfg.Commit.Interval)
			synctest.Wait()
			rig.Equal(t, "committed", r.Offsets(), want)
		}
		afterRest(func() { r.Feed(3); sink.WaitLen(t, 6) }, map[int32]int64{0: 3, 1: 3})
		m.Pause()
		afterRest(func() { rig.Is(t, m.Seek(t.Context(), map[troupe.TopicPartition]int64{r.TP(1): 1}), nil) }, map[int32]int64{0: 3, 1: 1})
		afterRest(func() { m.Resume(); sink.WaitLen(t, 8) }, map[int32]int64{0: 3, 1: 3})
	})
}
