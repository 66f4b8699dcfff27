package consumer_test

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/troupe-go/troupe"
	"github.com/troupe-go/troupe/internal/rig"
	"github.com/troupe-go/troupe/telemetry"
)

func TestPauseStopsDeliveryAndFreesMemoryUntilResume(t *testing.T) {
	virtual(t, 2, 100, func(t *testing.T, r *rig.Rig) {
		var sink rig.Sink
		m := r.Start(r.Config(), judged(&sink, func(ctx context.Context, rec troupe.Record) error {
			if rec.Partition == 0 && rec.Offset == 9 {
				troupe.ConsumerOf(ctx).Pause(r.TP(0))
			}
			return nil
		}))
		time.Sleep(5 * time.Second)
		equal(t, "committed", r.Offsets(), map[int32]int64{0: 10, 1: 100})
		equal(t, "state", stateOf(m, 0).State, telemetry.Paused)
		m.Pause()
		time.Sleep(5 * time.Second)
		equal(t, "memory", m.Snapshot().Memory, 0)
		m.Resume()
		sink.Exactly(t, 2, 100)
	})
}

func TestAPausedPartitionThatIsRevokedAndComesBackIsStillPaused(t *testing.T) {
	r := fed(t, 2, 5)
	var sink rig.Sink
	m := r.Start(r.Config(), sink.Handler())
	m.CatchUp()
	m.Pause(r.TP(0), r.TP(1))
	second := r.Start(r.Config(), sink.Handler())
	rig.Await[telemetry.Assigned](second, 1)
	second.Close()
	awaitState(t, m, 0, telemetry.Paused)
	awaitState(t, m, 1, telemetry.Paused)
	r.Feed(5)
	m.Resume(r.TP(0))
	awaitCommit(t, m, 0, 10)
	equal(t, "handled while paused", sink.Offsets(1), rig.Range(0, 5))
	m.Resume(r.TP(1))
	sink.Exactly(t, 2, 10)
}

func TestSeekGoesToAnOffsetATimeOrEitherEnd(t *testing.T) {
	r := fed(t, 1, 0)
	first := time.Now().Add(-time.Hour).Truncate(time.Second)
	for i := range 10 {
		r.Produce(&kgo.Record{Topic: r.Topic, Timestamp: first.Add(time.Duration(i) * time.Minute)})
	}
	var sink rig.Sink
	m := r.Start(r.Config(), sink.Handler())
	m.CatchUp()
	for _, c := range []struct {
		seek func() error
		from int64
	}{
		{func() error { return m.Seek(t.Context(), map[troupe.TopicPartition]int64{r.TP(0): 7}) }, 7},
		{func() error { return m.SeekTo(t.Context(), troupe.Earliest) }, 0},
		{func() error { return m.SeekTo(t.Context(), troupe.At(first.Add(150*time.Second)), r.TP(0)) }, 3},
		{func() error { return m.SeekTo(t.Context(), troupe.At(time.Now())) }, 10},
		{func() error {
			return errors.Join(m.SeekTo(t.Context(), troupe.Earliest), m.SeekTo(t.Context(), troupe.Latest))
		}, 10},
	} {
		before := len(sink.All())
		m.Pause()
		is(t, errors.Join(c.seek(), m.Commit(t.Context())), nil)
		equal(t, "committed", r.Offsets()[0], c.from)
		m.Resume()
		m.CatchUp()
		equal(t, "handled", fmt.Sprint(sink.Offsets(0)[before:]), fmt.Sprint(rig.Range(c.from, 10)))
	}
	is(t, m.Seek(t.Context(), map[troupe.TopicPartition]int64{r.TP(0): 0, r.TP(1): 0}), troupe.ErrNotOwned)
	equal(t, "position after a refused seek", stateOf(m, 0).Position, 10)
}

func TestASeekPastAHeldRecordEndsTheBackoff(t *testing.T) {
	for name, f := range failures {
		t.Run(name, func(t *testing.T) {
			r := fed(t, 1, 10)
			cfg := r.Config()
			long := troupe.Backoff{Min: time.Hour}
			cfg.Failure.Attempts, cfg.Failure.Backoff, cfg.Restart.Partition.Backoff = 1, long, long
			var sink rig.Sink
			m := r.Start(cfg, judged(&sink, failingAt(f.fail, 4)))
			rig.Await[telemetry.PartitionHeld](m, 1)
			is(t, m.Seek(t.Context(), map[troupe.TopicPartition]int64{r.TP(0): 6}), nil)
			m.CatchUp()
			equal(t, "handled", sink.Offsets(0), without(rig.Range(0, 10), 4, 5))
			awaitState(t, m, 0, telemetry.Running)
		})
	}
}

func TestAReleaseBeforeTheCrashedWorkerHasExitedEndsTheBackoff(t *testing.T) {
	virtual(t, 1, 10, func(t *testing.T, r *rig.Rig) {
		cfg := r.Config()
		cfg.Failure.Attempts, cfg.Restart.Partition.Backoff = 1, troupe.Backoff{Min: time.Hour}
		g := newGate(t)
		m := r.Start(cfg, troupe.Actors(func(troupe.Partition) troupe.Actor {
			return troupe.Actor{Record: failingAt(panics, 4), Terminate: func(context.Context, troupe.Reason) { g.pass() }}
		}))
		g.entered.WaitLen(t, 1)
		is(t, m.Release(t.Context(), r.TP(0), 4, troupe.Skip), nil)
		g.open()
		m.CatchUp()
	})
}

func TestAHandlerControlsItsOwnConsumerWithoutDeadlock(t *testing.T) {
	for _, concurrency := range []int{1, 4} {
		t.Run(fmt.Sprint(concurrency), func(t *testing.T) {
			r := fed(t, 1, 20)
			cfg := r.Config()
			cfg.Concurrency = concurrency
			var sink rig.Sink
			m := r.Start(cfg, judged(&sink, func(ctx context.Context, rec troupe.Record) error {
				switch c := troupe.ConsumerOf(ctx); rec.Offset {
				case 1:
					c.Pause()
					c.Resume()
				case 2:
					return c.Commit(ctx)
				case 3:
					return c.Seek(ctx, map[troupe.TopicPartition]int64{r.TP(0): 10})
				case 12:
					c.Stop()
					for c.Snapshot().Partitions[0].State != telemetry.Draining {
						runtime.Gosched()
					}
					return c.Commit(ctx)
				}
				return nil
			}))
			is(t, m.Result(), nil)
			equal(t, "handled", sink.Offsets(0), []int64{0, 1, 2, 3, 10, 11, 12})
			equal(t, "committed", r.Offsets()[0], 13)
			equal(t, "failures", len(rig.Events[telemetry.HandlerFailed](m)), 0)
		})
	}
}

func TestACallThatWouldWaitForItsCallerIsRefused(t *testing.T) {
	r := fed(t, 2, 0)
	m := r.Start(r.Config(), troupe.Actors(func(troupe.Partition) troupe.Actor {
		return troupe.Actor{Record: nothing, Call: func(ctx context.Context, msg any) (any, error) {
			if route := msg.([]int32); len(route) > 0 {
				return troupe.ConsumerOf(ctx).Call(ctx, r.TP(route[0]), route[1:])
			}
			return "arrived", nil
		}}
	}))
	m.CatchUp()
	for _, route := range [][]int32{{0}, {1, 0}} {
		_, err := m.Call(t.Context(), r.TP(0), route)
		is(t, err, troupe.ErrCallCycle)
	}
	answer, err := m.Call(t.Context(), r.TP(0), []int32{1})
	is(t, err, nil)
	equal(t, "answer", answer, "arrived")
}

func TestManualCommitsHappenOnlyWhenAsked(t *testing.T) {
	r := fed(t, 1, 10)
	cfg := r.Config()
	cfg.Commit.Manual = true
	m := r.Start(cfg, troupe.Each(nothing))
	m.CatchUp()
	is(t, m.Commit(t.Context()), nil)
	equal(t, "committed", r.Offsets()[0], 10)
	r.Feed(10)
	m.CatchUp()
	m.Close()
	equal(t, "committed", r.Offsets()[0], 10)
	is(t, m.Commit(t.Context()), troupe.ErrStopped)
}

func TestACommitHasEveryCallAndAckThatHasEnded(t *testing.T) {
	for name, finish := range map[string]func(context.Context){
		"calls": func(context.Context) {},
		"acks":  func(ctx context.Context) { troupe.Defer(ctx).Done(nil) },
	} {
		t.Run(name, func(t *testing.T) {
			virtual(t, 1, 100, func(t *testing.T, r *rig.Rig) {
				cfg := r.Config()
				cfg.Commit.Manual, cfg.MaxConcurrency = true, 1 // the limit makes each record a task
				var committed rig.Log[int64]
				r.Start(cfg, troupe.Each(func(ctx context.Context, rec troupe.Record) error {
					if rec.Offset == 50 {
						is(t, troupe.ConsumerOf(ctx).Commit(ctx), nil)
						committed.Add(r.Offsets()[0])
					}
					finish(ctx)
					return nil
				}))
				committed.WaitLen(t, 1)
				equal(t, "committed", committed.All()[0], 50)
			})
		})
	}
}

func TestWaitCaughtUpCopesWithEmptyPartitionsAndTrailingMarkers(t *testing.T) {
	r := fed(t, 3, 0)
	producer := r.Client(kgo.TransactionalID(r.Name("tx")))
	for _, end := range []kgo.TransactionEndTry{kgo.TryCommit, kgo.TryAbort} {
		is(t, producer.BeginTransaction(), nil)
		is(t, producer.ProduceSync(t.Context(), &kgo.Record{Topic: r.Topic, Partition: 1}).FirstErr(), nil)
		is(t, producer.EndTransaction(t.Context(), end), nil)
	}
	rig.Eventually(t, "the markers are written", func() bool { return r.Ends(r.Topic)[1] == 4 })
	var sink rig.Sink
	g := newGate(t)
	m := r.Start(r.Config(), judged(&sink, func(context.Context, troupe.Record) error { g.pass(); return nil }))
	g.entered.WaitLen(t, 1)
	early, cancel := context.WithTimeout(t.Context(), 100*time.Millisecond)
	defer cancel()
	is(t, m.WaitCaughtUp(early), context.DeadlineExceeded)
	g.open()
	m.CatchUp()
	equal(t, "handled", len(sink.All()), 1)
}
