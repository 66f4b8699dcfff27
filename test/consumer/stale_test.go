package consumer_test

import (
	"context"
	"sync/atomic"
	"testing"
	"time"

	"go.uber.org/zap"

	"github.com/troupe-go/troupe"
	"github.com/troupe-go/troupe/internal/rig"
	"github.com/troupe-go/troupe/telemetry"
)

func TestAfterASeekNoCallBeginsBesideOneFromBefore(t *testing.T) {
	forEachKind(t, 1, 10, func(t *testing.T, r *rig.Rig, cfg troupe.Config, kind handlerKind) {
		var sink rig.Sink
		g := newGate(t)
		m := r.Start(cfg, kind.handler(&sink, hangOnce(g, 4)))
		g.entered.WaitLen(t, 1)
		time.Sleep(time.Second)
		before := len(sink.All())
		is(t, m.Seek(t.Context(), map[troupe.TopicPartition]int64{r.TP(0): 0}), nil)
		time.Sleep(time.Second)
		equal(t, "handled while the old call runs", len(sink.All()), before)
		g.open()
		awaitCommit(t, m, 0, 10)
		m.Close()
		equal(t, "handled after the seek", sorted(sink.Offsets(0)[before:]), rig.Range(0, 10))
		equal(t, "failures", len(rig.Events[telemetry.HandlerFailed](m)), 0)
	})
}

// A fence cancels the calls, whose errors then race with the news of it. Many rounds let them win sometimes.
func TestACallThatFailsBecauseItWasFencedSpendsNoAttempt(t *testing.T) {
	const partitions, calls, rounds = 100, 8, 4
	virtual(t, partitions, calls, func(t *testing.T, r *rig.Rig) {
		cfg := r.Config()
		cfg.Concurrency, cfg.Failure.Attempts, cfg.Failure.Then, cfg.Logger = calls, 1, troupe.Skip, zap.NewNop()
		var begun atomic.Int64
		var lastRound atomic.Bool
		m := r.Start(cfg, troupe.Each(func(ctx context.Context, _ troupe.Record) error {
			begun.Add(1)
			if !lastRound.Load() {
				<-ctx.Done()
			}
			return ctx.Err()
		}))
		for round := range rounds {
			time.Sleep(2 * time.Second)
			lastRound.Store(round == rounds-1)
			for partition := range int32(partitions) {
				equal(t, "killed", m.Kill("consumer/member/partitions/"+r.TP(partition).String()), true)
			}
		}
		m.CatchUp()
		m.Close()
		equal(t, "skipped", skipped(m), nil)
		equal(t, "calls", begun.Load(), (rounds+1)*partitions*calls)
	})
}

func TestAContextThatIsKeptAfterDeferSpeaksForItsOwnRecord(t *testing.T) {
	forEachKind(t, 1, 1, func(t *testing.T, r *rig.Rig, cfg troupe.Config, kind handlerKind) {
		var retries rig.Log[func() int]
		var acks rig.Log[*troupe.Ack]
		m := r.Start(cfg, kind.handler(new(rig.Sink), func(ctx context.Context, rec troupe.Record) error {
			if int64(troupe.Retries(ctx)) < rec.Offset {
				return errBoom
			}
			retries.Add(func() int { return troupe.Retries(ctx) })
			acks.Add(troupe.Defer(ctx))
			if kind.concurrency > 1 {
				acks.All()[rec.Offset].Done(nil) // or the next record of its key would wait
			}
			return nil
		}))
		for n := 1; n < 3; n++ {
			acks.WaitLen(t, n)
			r.Feed(1)
		}
		for offset, ack := range acks.WaitLen(t, 3) {
			equal(t, "retries", retries.All()[offset](), offset)
			ack.Done(nil)
		}
		awaitCommit(t, m, 0, 3)
	}, "collect")
}
