package consumer_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"go.uber.org/zap"

	"github.com/troupe-go/troupe"
	"github.com/troupe-go/troupe/internal/rig"
	"github.com/troupe-go/troupe/internal/testcluster"
	"github.com/troupe-go/troupe/troupetest"
)

// These tests combine features that could keep each other from moving.

var firstPartition = troupe.TopicPartition{Topic: "test"}

// withKeys runs a test on n records that have a key each, and a topic "out".
func withKeys(t *testing.T, n int, test func(*testing.T, *troupetest.Cluster, troupe.Config)) {
	troupetest.Run(t, func(t *testing.T, k *troupetest.Cluster) {
		k.CreateTopic("out", 1)
		var messages []troupe.Message
		for i := range n {
			messages = append(messages, troupe.Message{Key: fmt.Append(nil, i)})
		}
		k.Send(troupe.To("test"), messages...)
		test(t, k, troupe.Config{Logger: zap.NewNop()})
	})
}

func emitLarge(ctx context.Context, from troupe.Record) error {
	return troupe.Emit(ctx, from, troupe.To("out"), troupe.Message{Value: make([]byte, 20<<10)})
}

func TestStagedOutputDoesNotShutOutTheBatchesThatItWaitsFor(t *testing.T) {
	withKeys(t, 200, func(t *testing.T, k *troupetest.Cluster, cfg troupe.Config) {
		cfg.Concurrency, cfg.MaxConcurrency, cfg.Producer.TransactionalID, cfg.Producer.BufferLimit = 4, 1, "once", 4<<20
		k.Start(cfg, troupe.Batches(func(ctx context.Context, b troupe.Batch) (err error) {
			for r := range b.All() {
				err = errors.Join(err, emitLarge(ctx, r))
			}
			return err
		})).WaitHandled()
		rig.Equal(t, "output", len(k.Records("out")), 200)
	})
}

func TestDeferredOutputThatFillsTheBufferAsksForAFlush(t *testing.T) {
	withKeys(t, 400, func(t *testing.T, k *troupetest.Cluster, cfg troupe.Config) {
		cfg.Producer.BufferLimit = 4 << 20
		var acks []*troupe.Ack
		flush := func(context.Context, bool) {
			for _, ack := range acks {
				ack.Done(nil)
			}
			acks = nil
		}
		k.Start(cfg, troupe.Actors(func(troupe.Partition) troupe.Actor {
			return troupe.Actor{Flush: flush, Record: func(ctx context.Context, r troupe.Record) error {
				acks = append(acks, troupe.Defer(ctx))
				err := emitLarge(ctx, r)
				if r.Offset == 399 {
					flush(ctx, false)
				}
				return err
			}}
		})).WaitHandled()
		rig.Equal(t, "output", len(k.Records("out")), 400)
	})
}

func TestCallsThatKeepComingDoNotProlongADrain(t *testing.T) {
	withKeys(t, 1, func(t *testing.T, k *troupetest.Cluster, cfg troupe.Config) {
		c := k.Start(cfg, troupe.Actors(func(troupe.Partition) troupe.Actor {
			return troupe.Actor{
				Record: func(context.Context, troupe.Record) error { return nil },
				Call:   func(context.Context, any) (any, error) { time.Sleep(20 * time.Millisecond); return 0, nil },
			}
		}))
		c.WaitHandled()
		var callers sync.WaitGroup
		for range 2 {
			callers.Go(func() {
				for err := error(nil); err == nil; {
					_, err = c.Call(t.Context(), firstPartition, 0)
				}
			})
		}
		time.Sleep(time.Second)
		c.Stop()
		rig.Is(t, c.WaitStopped(), nil)
		callers.Wait()
	})
}

// On a virtual clock, a partition that spins until the call ends would keep that from ever happening.
func TestABackoffThatEndsDuringACallWaitsForIt(t *testing.T) {
	withKeys(t, 1, func(t *testing.T, k *troupetest.Cluster, cfg troupe.Config) {
		failed := make(chan struct{})
		c := k.Start(cfg, troupe.Actors(func(troupe.Partition) troupe.Actor {
			return troupe.Actor{
				Record: func(ctx context.Context, _ troupe.Record) error {
					if troupe.Retries(ctx) > 0 {
						return nil
					}
					close(failed)
					return troupe.RetryAfter(time.Second, errors.New("busy"))
				},
				Call: func(context.Context, any) (any, error) { time.Sleep(5 * time.Second); return 0, nil },
			}
		}))
		<-failed
		_, err := c.Call(t.Context(), firstPartition, 0)
		rig.Is(t, err, nil)
		c.WaitHandled()
	})
}

func TestReleasePassesNoHealthyCall(t *testing.T) {
	withKeys(t, 1, func(t *testing.T, k *troupetest.Cluster, cfg troupe.Config) {
		called := make(chan struct{})
		c := k.Start(cfg, troupe.Each(func(context.Context, troupe.Record) error {
			close(called)
			time.Sleep(100 * time.Millisecond)
			return nil
		}))
		<-called
		rig.Is(t, c.Release(t.Context(), firstPartition, 0, troupe.Skip), troupe.ErrNotHeld)
	})
}

func TestCommitAfterWaitsForTheOutputOfItsRecord(t *testing.T) {
	withKeys(t, 4, func(t *testing.T, k *troupetest.Cluster, cfg troupe.Config) {
		cfg.Commit.Manual = true
		c := k.Start(cfg, troupe.Each(func(ctx context.Context, r troupe.Record) error {
			if p, _ := troupe.PartitionOf(ctx); r.Offset == 3 {
				p.CommitAfter()
			}
			return emitLarge(ctx, r)
		}))
		time.Sleep(time.Minute)
		c.AssertCommitted("test", 4)
	})
}

func TestAnActorMayEmitForAnEarlierRecordButNotWithItsContext(t *testing.T) {
	withKeys(t, 2, func(t *testing.T, k *troupetest.Cluster, cfg troupe.Config) {
		var late func() error
		var first troupe.Record
		k.Start(cfg, troupe.Actors(func(troupe.Partition) troupe.Actor {
			return troupe.Actor{Record: func(ctx context.Context, r troupe.Record) error {
				if r.Offset == 0 {
					first, late = r, func() error { return emitLarge(ctx, r) }
					return nil
				}
				if late() == nil {
					t.Error("output was accepted for a call that had ended")
				}
				return emitLarge(ctx, first)
			}}
		})).WaitHandled()
		rig.Equal(t, "output", len(k.Records("out")), 1)
	})
}

func TestAKeyFunctionThatPanicsHoldsNoEarlierRecord(t *testing.T) {
	withKeys(t, 100, func(t *testing.T, k *troupetest.Cluster, cfg troupe.Config) {
		cfg.Concurrency = 4
		var calls atomic.Int32
		c := k.Start(cfg, troupe.Each(func(context.Context, troupe.Record) error { calls.Add(1); return nil }).OrderedBy(func(r troupe.Record) []byte {
			if r.Offset == 90 {
				panic("no key")
			}
			return r.Key
		}))
		rig.Equal(t, "held at", c.WaitHeld().Position, 90)
		rig.Equal(t, "calls", calls.Load(), 90)
	})
}

func TestBatchesKeepToMaxBatchRecords(t *testing.T) {
	for _, concurrency := range []int{1, 4} {
		withKeys(t, 1000, func(t *testing.T, k *troupetest.Cluster, cfg troupe.Config) {
			cfg.Concurrency, cfg.MaxBatchRecords, cfg.Failure.Then = concurrency, 30, troupe.Skip
			var sizes rig.Log[int]
			var sink rig.Sink
			k.Start(cfg, troupe.Batches(func(_ context.Context, b troupe.Batch) error {
				sizes.Add(b.Len())
				records := slices.Collect(b.All())
				if slices.ContainsFunc(records, func(r troupe.Record) bool { return r.Offset == 999 }) {
					return errors.New("bad")
				}
				for _, r := range records {
					sink.Add(r)
				}
				return nil
			})).WaitHandled()
			rig.Equal(t, "largest batch", slices.Max(sizes.All()), 30)
			handled := sink.Offsets(0)
			if concurrency > 1 {
				slices.Sort(handled)
			}
			rig.Equal(t, "handled", handled, rig.Range(0, 999))
		})
	}
}

func TestLagTimeGrowsOnAHeldRecordThatHasNoTimestamp(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := rig.New(t, testcluster.Virtual(t), 1)
		r.Produce(&kgo.Record{Topic: r.Topic, Timestamp: time.UnixMilli(-1)})
		m := r.Start(r.Config(), troupe.Each(func(context.Context, troupe.Record) error { return errors.New("bad") }))
		time.Sleep(time.Minute)
		if p := m.Snapshot().Partitions[0]; p.LagTime < 50*time.Second || p.LagTime > time.Minute {
			t.Errorf("after a minute the partition is %s, with a LagTime of %v", p.State, p.LagTime)
		}
	})
}
