package consumer_test

import (
	"context"
	"encoding/binary"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"go.uber.org/zap"

	"github.com/troupe-go/troupe"
	"github.com/troupe-go/troupe/internal/rig"
	"github.com/troupe-go/troupe/telemetry"
)

const keysPerPartition = 8

// feedBatch writes n records of a size to a partition, in one uncompressed batch.
func feedBatch(r *rig.Rig, partition int32, n, size int) {
	feedBatchOfKeys(r, partition, keysPerPartition, n, size)
}

func feedBatchOfKeys(r *rig.Rig, partition int32, keys, n, size int) {
	client := r.Client(kgo.ManualFlushing(), kgo.MaxBufferedRecords(n), kgo.ProducerBatchCompression(kgo.NoCompression()))
	defer client.Close()
	value := make([]byte, size)
	for i := range n {
		client.Produce(r.T.Context(), &kgo.Record{Topic: r.Topic, Partition: partition, Key: binary.AppendUvarint(nil, uint64(i%keys)), Value: value}, nil)
	}
	rig.Is(r.T, client.Flush(r.T.Context()), nil)
}

// The stuck partitions hold three times the memory limit. Partition 0 is the healthy one.
func TestStuckPartitionsKeepNothingFromAHealthyOneAndLoseNothing(t *testing.T) {
	const stuck, records, size, limit = 16, 96, 4 << 10, 2 << 20
	// A way's judge applies to the stuck partitions until cured ends.
	type judge func(ctx, cured context.Context, r troupe.Record) error
	hang := func(ctx, cured context.Context, _ troupe.Record) error {
		select {
		case <-cured.Done():
		case <-ctx.Done():
		}
		return ctx.Err()
	}
	t.Parallel()
	for name, way := range map[string]struct {
		judge   judge
		timeout time.Duration
		pause   bool
		// ownCall is set for a way that needs a call for each partition, which Collect does not make.
		ownCall bool
	}{
		"hung":                {judge: hang, ownCall: true},
		"hung with a timeout": {judge: hang, ownCall: true, timeout: 10 * time.Second},
		"failing":             {judge: func(_, _ context.Context, _ troupe.Record) error { return errBoom }},
		"a broken key": {judge: func(_, _ context.Context, r troupe.Record) error {
			if r.Key[0] == 1 {
				return errBoom
			}
			return nil
		}},
		"RetryAfter": {judge: func(_, _ context.Context, _ troupe.Record) error {
			return troupe.RetryAfter(900*time.Millisecond, errBoom)
		}},
		"Postpone": {judge: func(_, _ context.Context, r troupe.Record) error { return troupe.Postpone(r.Offset, 20*time.Second) }},
		"paused": {pause: true, judge: func(_, _ context.Context, r troupe.Record) error {
			return troupe.Postpone(r.Offset, 900*time.Millisecond)
		}},
		"acks that never come": {ownCall: true, judge: func(ctx, cured context.Context, _ troupe.Record) error {
			ack := troupe.Defer(ctx)
			context.AfterFunc(cured, func() { ack.Done(nil) })
			return nil
		}},
	} {
		t.Run(name, func(t *testing.T) {
			var except []string
			if way.ownCall {
				except = []string{"collect"}
			}
			forEachKind(t, stuck+1, 0, func(t *testing.T, r *rig.Rig, cfg troupe.Config, kind handlerKind) {
				var others []troupe.TopicPartition
				for partition := int32(1); partition <= stuck; partition++ {
					feedBatch(r, partition, records, size)
					others = append(others, r.TP(partition))
				}
				cfg.MemoryLimit, cfg.HandlerTimeout, cfg.Logger = limit, way.timeout, zap.NewNop()
				cfg.Failure.Backoff = troupe.Backoff{Min: 500 * time.Millisecond, Max: 900 * time.Millisecond}
				cfg.Commit.Interval, cfg.MetadataInterval, cfg.Membership.HeartbeatInterval = 0, 0, 0
				cured, cure := context.WithCancel(t.Context())
				defer cure()
				var sink rig.Sink
				m := r.Start(cfg, kind.handler(&sink, func(ctx context.Context, rec troupe.Record) error {
					if rec.Partition == 0 || cured.Err() != nil {
						return nil
					}
					return way.judge(ctx, cured, rec)
				}))
				time.Sleep(2 * time.Second)
				if way.pause {
					m.Pause(others...)
				}
				for round := range int64(2) {
					feedBatch(r, 0, records, size)
					awaitCommit(t, m, 0, (round+1)*records)
					// A batch may overdraw each half of the limit.
					// Each stuck partition may keep a piece of 64 KiB, and its tasks.
					if s := m.Snapshot(); s.Memory > limit+2*records*(size+100) || s.PinnedMemory > limit+stuck*96<<10 {
						t.Fatalf("%d KiB are in use, and %d KiB pinned", s.Memory>>10, s.PinnedMemory>>10)
					}
				}

				cure()
				m.Resume(others...)
				m.CatchUp()
				rig.Eventually(t, "nothing is pinned", func() bool { return m.Snapshot().PinnedMemory == 0 })
				m.Close()
				for _, tp := range others {
					offsets := sink.Offsets(tp.Partition)
					equal(t, "handled", sorted(offsets), rig.Range(0, records))
					for key := range int64(keysPerPartition) {
						ofKey := slices.DeleteFunc(slices.Clone(offsets), func(o int64) bool { return kind.concurrency > 1 && o%keysPerPartition != key })
						equal(t, "the order", ofKey, sorted(ofKey))
					}
				}
			}, except...)
		})
	}
}

func TestALargeBatchGetsItsTurnDuringABacklog(t *testing.T) {
	const busy, each = 12, 500
	virtual(t, busy+1, 0, func(t *testing.T, r *rig.Rig) {
		for partition := int32(1); partition <= busy; partition++ {
			for range each / 25 {
				feedBatch(r, partition, 25, 4<<10)
			}
		}
		cfg := r.Config()
		cfg.MemoryLimit = troupe.MiB
		var sink rig.Sink
		m := r.Start(cfg, judged(&sink, func(_ context.Context, rec troupe.Record) error {
			time.Sleep(time.Duration(5+rec.Partition) * time.Millisecond)
			return nil
		}))
		sink.WaitLen(t, 100)
		feedBatch(r, 0, 1, 900<<10)
		m.CatchUp()
		if at := slices.IndexFunc(sink.All(), func(rec troupe.Record) bool { return rec.Partition == 0 }); at < 0 || at > busy*each/2 {
			t.Fatalf("the large record came as number %d of %d", at, busy*each)
		}
	})
}

// Record 0 is too large to be kept, and is due while the acks of the others have all the memory. Then those fail too.
func TestRecordsWhoseAcksFailGiveWayToAnOlderOne(t *testing.T) {
	const records = 20
	virtual(t, 1, 0, func(t *testing.T, r *rig.Rig) {
		for i := range records {
			r.Produce(&kgo.Record{Topic: r.Topic, Key: []byte{byte(i)}, Value: make([]byte, 100<<10)})
		}
		cfg := r.Config()
		cfg.MemoryLimit, cfg.Concurrency, cfg.Logger = troupe.MiB, 4, zap.NewNop()
		m := r.Start(cfg, troupe.Each(func(ctx context.Context, rec troupe.Record) error {
			switch {
			case troupe.Retries(ctx) > 0:
			case rec.Offset == 0:
				return troupe.RetryAfter(2*time.Second, errBoom)
			default:
				ack := troupe.Defer(ctx)
				time.AfterFunc(5*time.Second, func() { ack.Done(errBoom) })
			}
			return nil
		}))
		m.CatchUp()
		m.Close()
		equal(t, "committed", r.Offsets()[0], records)
	})
}

// The batch leaves the budget no room for more tasks than are free.
func TestKeysThatWaitMakeRoomForOthersWithNoFetch(t *testing.T) {
	virtual(t, 1, 0, func(t *testing.T, r *rig.Rig) {
		for range 3 {
			feedBatchOfKeys(r, 0, 16_000, 16_000, 16)
		}
		cfg := r.Config()
		cfg.MemoryLimit, cfg.Concurrency, cfg.Logger = troupe.MiB, 4, zap.NewNop()
		var fetches, calls atomic.Int64
		r.Fake.ControlKey(kmsg.Fetch.Int16(), func(kmsg.Request) (kmsg.Response, error, bool) {
			r.Fake.KeepControl()
			if fetches.Add(1) > 100 {
				r.Fake.SleepControl(func() { time.Sleep(time.Second) }) // or a loop would stop the clock
			}
			return nil, nil, false
		})
		r.Start(cfg, troupe.Each(func(context.Context, troupe.Record) error {
			calls.Add(1)
			return troupe.RetryAfter(time.Hour, errBoom)
		}))
		rig.Eventually(t, "500 keys have had a call", func() bool { return calls.Load() >= 500 })
		if n := fetches.Load(); n > 20 {
			t.Fatalf("that took %d fetches", n)
		}
	})
}

func TestEachOfManySlowCallsIsReportedWithItsStack(t *testing.T) {
	const partitions = 100
	virtual(t, partitions, 1, func(t *testing.T, r *rig.Rig) {
		cfg := r.Config()
		cfg.SlowHandlerAfter, cfg.Logger = time.Second, zap.NewNop()
		g := newGate(t)
		m := r.Start(cfg, troupe.Each(func(context.Context, troupe.Record) error { g.pass(); return nil }))
		rig.Await[telemetry.HandlerSlow](m, partitions)
		reported := map[int32]bool{}
		for _, e := range rig.Events[telemetry.HandlerSlow](m) {
			reported[e.Partition] = true
			equal(t, "calls in a report", strings.Count(e.Stack, "(*gate).pass"), 1)
		}
		equal(t, "partitions reported", len(reported), partitions)
		g.open()
	})
}
