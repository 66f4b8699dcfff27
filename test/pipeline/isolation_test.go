package pipeline_test

import (
	"context"
	"fmt"
	"slices"
	"strings"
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
	"github.com/troupe-go/troupe/internal/envelope"
	"github.com/troupe-go/troupe/internal/rig"
	"github.com/troupe-go/troupe/internal/testcluster"
	"github.com/troupe-go/troupe/telemetry"
)

// The stuck partitions' output is several times the producer's buffer. Partition 0 is the healthy one.
const stuckPartitions, stuckRecords, outputBytes, bufferLimit = 8, 120, 8 << 10, 2 << 20

// jam is a scene in which all partitions but one cannot get rid of their output.
type jam struct {
	*scene
	cfg     troupe.Config
	handler func(func(context.Context, troupe.Record) error) troupe.Handler
	// healthyOut takes the output of partition 0.
	healthyOut string
}

func forEachJam(t *testing.T, exactlyOnce bool, test func(*testing.T, *jam)) {
	t.Parallel()
	for _, concurrency := range []int{1, 4} {
		for name, handler := range map[string]func(func(context.Context, troupe.Record) error) troupe.Handler{"each": troupe.Each, "batches": inBatches} {
			t.Run(fmt.Sprint(name, " ", concurrency), func(t *testing.T) {
				t.Parallel()
				synctest.Test(t, func(t *testing.T) {
					j := &jam{scene: newScene(t, testcluster.Virtual(t), stuckPartitions+1, 0), handler: handler}
					j.exactlyOnce, j.healthyOut = exactlyOnce, j.Cluster.Topic(1)
					// Small batches, since the output of one call is never refused.
					for first := int64(0); first < stuckRecords; first += 10 {
						var records []*kgo.Record
						for partition := int32(1); partition <= stuckPartitions; partition++ {
							for offset := first; offset < first+10; offset++ {
								records = append(records, &kgo.Record{Topic: j.Topic, Partition: partition, Key: []byte{byte(offset)}, Value: padded(partition, offset)})
							}
						}
						j.Produce(records...)
					}
					j.cfg = j.config()
					j.cfg.Concurrency, j.cfg.Logger, j.cfg.MemoryLimit, j.cfg.Producer.BufferLimit = concurrency, zap.NewNop(), bufferLimit, bufferLimit
					j.cfg.Failure.Backoff = troupe.Backoff{Min: 500 * time.Millisecond, Max: 900 * time.Millisecond}
					test(t, j)
				})
			})
		}
	}
}

func padded(partition int32, offset int64) []byte {
	return fmt.Appendf(nil, "%-*s", outputBytes, testcluster.Value(partition, offset))
}

// start runs a consumer whose stuck partitions go to handle, and sees the healthy one move.
func (j *jam) start(handle func(context.Context, troupe.Record) error) *rig.Member {
	m := j.Start(j.cfg, j.handler(func(ctx context.Context, r troupe.Record) error {
		if r.Partition == 0 {
			return troupe.Emit(ctx, r, troupe.To(j.healthyOut), r.Message())
		}
		return handle(ctx, r)
	}))
	for round := range int64(2) {
		time.Sleep(2 * time.Second)
		j.Fill(j.Topic, 1, 10)
		rig.Eventually(j.T, "the healthy partition has moved", func() bool {
			return slices.ContainsFunc(m.Snapshot().Partitions, func(p telemetry.Partition) bool { return p.Partition == 0 && p.Committed == 10*(round+1) })
		})
		if s := m.Snapshot(); s.Memory > 2*bufferLimit || s.PinnedMemory > 2*bufferLimit+stuckPartitions*256<<10 {
			j.T.Fatalf("%d KiB are in use, and %d KiB pinned", s.Memory>>10, s.PinnedMemory>>10)
		}
	}
	return m
}

func (j *jam) stall(topic string) (cure func()) {
	return j.Fake.Fault(kfake.Fault{Keys: []kmsg.Key{kmsg.Produce}, Topic: topic, Err: kerr.NotEnoughReplicas, Count: -1}).Remove
}

// expectEachOnce takes the values that came from the stuck partitions.
func (j *jam) expectEachOnce(values []string) {
	for i := range values {
		values[i] = strings.TrimSpace(values[i])
	}
	rig.Equal(j.T, "written", slices.Sorted(slices.Values(values)), slices.Sorted(slices.Values(j.inputs(stuckRecords)[stuckRecords:])))
	rig.Equal(j.T, "the healthy output", j.values(j.healthyOut), j.inputs(20)[:20])
}

func TestOutputToAStalledTopicStopsNoOtherPartition(t *testing.T) {
	forEachJam(t, false, func(t *testing.T, j *jam) {
		cure := j.stall(j.out)
		m := j.start(j.emit)
		cure()
		m.CatchUp()
		j.finish(m)
		j.expectEachOnce(j.values(j.out))
	})
}

func TestDeadLettersToAStalledTopicStopNoOtherPartition(t *testing.T) {
	forEachJam(t, false, func(t *testing.T, j *jam) {
		topic := envelope.DeadLetterTopic(j.Group)
		j.CreateTopic(topic, 1)
		j.cfg.Failure.Then = troupe.DeadLetter
		cure := j.stall(topic)
		m := j.start(func(context.Context, troupe.Record) error { return troupe.Poison(errBoom) })
		cure()
		m.CatchUp()
		j.finish(m)
		var values []string
		for _, e := range j.deadLetters() {
			values = append(values, string(testcluster.Value(e.Partition, e.Offset)))
		}
		j.expectEachOnce(values)
	})
}

func TestOutputThatIsStagedBehindAHeldRecordStopsNoOtherPartition(t *testing.T) {
	forEachJam(t, true, func(t *testing.T, j *jam) {
		var cured atomic.Bool
		m := j.start(func(ctx context.Context, r troupe.Record) error {
			if r.Offset == 0 && !cured.Load() {
				return errBoom
			}
			return j.emit(ctx, r)
		})
		cured.Store(true)
		m.CatchUp()
		j.finish(m)
		j.expectEachOnce(j.values(j.out))
	})
}

// Batches by key interleave, and none of their output can be committed before all of them are finished.
func TestABatchIsCalledThoughTheOutputOfOneAroundItFillsTheBuffer(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		s := newScene(t, testcluster.Virtual(t), 1, 0)
		var records []*kgo.Record
		for offset := range int64(64) {
			records = append(records, &kgo.Record{Topic: s.Topic, Key: []byte{byte(offset)}, Value: testcluster.Value(0, offset)})
		}
		s.Produce(records...)
		cfg := s.config()
		cfg.Concurrency, cfg.MaxConcurrency, cfg.Producer.BufferLimit = 2, 1, bufferLimit
		m := s.Start(cfg, inBatches(func(ctx context.Context, r troupe.Record) error {
			return troupe.Emit(ctx, r, troupe.To(s.out), troupe.Message{Value: make([]byte, bufferLimit/16)})
		}))
		m.CatchUp()
		s.finish(m)
		rig.Equal(t, "written", len(s.values(s.out)), len(records))
	})
}
