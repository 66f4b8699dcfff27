package consumer_test

import (
	"context"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/troupe-go/troupe"
	"github.com/troupe-go/troupe/internal/rig"
)

// deferring keeps the ack of every record.
type deferring struct{ rig.Log[*troupe.Ack] }

func (d *deferring) handle(ctx context.Context, _ troupe.Record) error {
	d.Add(troupe.Defer(ctx))
	return nil
}

func done(acks ...*troupe.Ack) {
	for _, ack := range acks {
		ack.Done(nil)
	}
}

func TestTheCommitStopsAtTheFirstOutstandingAck(t *testing.T) {
	r := fed(t, 1, 10)
	var d deferring
	m := r.Start(r.Config(), troupe.Each(d.handle))
	acks := d.WaitLen(t, 10)
	done(acks[4:]...)
	done(acks[:3]...)
	awaitCommit(t, m, 0, 3)
	is(t, m.Commit(t.Context()), nil)
	equal(t, "committed", r.Offsets()[0], 3)
	done(acks[3])
	acks[3].Done(troupe.Terminal(errBoom)) // only the first counts
	m.Close()
	equal(t, "committed", r.Offsets()[0], 10)
}

func TestAnAckCarriesAnyHandlerError(t *testing.T) {
	r := fed(t, 1, 4)
	cfg := r.Config()
	cfg.Failure.Then = troupe.Skip
	var d deferring
	m := r.Start(cfg, troupe.Each(d.handle))
	acks := d.WaitLen(t, 4)
	acks[0].Done(errBoom)
	done(d.WaitLen(t, 5)[4], acks[2])
	acks[1].Done(troupe.Poison(errBoom))
	acks[3].Done(troupe.Terminal(errBoom))
	stoppedAt(t, m, 3, errBoom)
	equal(t, "skipped", skipped(m), []int64{1})
	equal(t, "committed", r.Offsets()[0], 3)
}

func TestAnAckFromBeforeASeekOrARestartCountsForNothing(t *testing.T) {
	for _, how := range []string{"seek", "restart"} {
		t.Run(how, func(t *testing.T) {
			r := fed(t, 1, 5)
			var d deferring
			m := r.Start(r.Config(), troupe.Each(d.handle))
			late := d.WaitLen(t, 5)
			if how == "seek" {
				is(t, m.SeekTo(t.Context(), troupe.Earliest), nil)
			} else {
				m.Kill("consumer/member/partitions/" + r.TP(0).String())
			}
			acks := d.WaitLen(t, 10)[5:]
			done(late[:4]...)
			late[4].Done(troupe.Terminal(errBoom))
			done(acks[0])
			for _, ack := range acks[1:] {
				ack.Done(troupe.RetryAfter(time.Hour, errBoom))
			}
			m.Close()
			equal(t, "committed", r.Offsets()[0], 1)
		})
	}
}

func TestFlushIsCalledWhenTheBudgetIsFullAndWhenADrainBegins(t *testing.T) {
	const n = 20_000 // their acks alone take ten times the budget
	r := fed(t, 1, n)
	cfg := r.Config()
	cfg.MemoryLimit = troupe.MiB
	var sink rig.Sink
	var flushes rig.Log[bool]
	m := r.Start(cfg, troupe.Actors(func(troupe.Partition) troupe.Actor {
		var pending []*troupe.Ack
		return troupe.Actor{
			Record: func(ctx context.Context, rec troupe.Record) error {
				if pending = append(pending, troupe.Defer(ctx)); len(pending) == n/10 {
					t.Error("more acks are outstanding than the budget has room for")
				}
				return sink.Handle(ctx, rec)
			},
			Flush: func(_ context.Context, draining bool) {
				flushes.Add(draining)
				done(pending...)
				pending = nil
			},
		}
	}))
	sink.Exactly(t, 1, n)
	m.Close()
	equal(t, "draining, at each run of flushes", slices.Compact(slices.Clone(flushes.All())), []bool{false, true})
	equal(t, "committed", r.Offsets()[0], n)
}

func TestAnAckThatNeverComesTimesOut(t *testing.T) {
	virtual(t, 1, 3, func(t *testing.T, r *rig.Rig) {
		cfg := r.Config()
		cfg.HandlerTimeout, cfg.Failure.Then = time.Second, troupe.Skip
		m := r.Start(cfg, troupe.Each(func(ctx context.Context, rec troupe.Record) error {
			if ack := troupe.Defer(ctx); rec.Offset != 1 {
				ack.Done(nil)
			}
			return nil
		}))
		m.CatchUp()
		m.Close()
		equal(t, "skipped", skipped(m), []int64{1})
	})
}

func TestAnAckThatComesDuringAnotherCallDoesNotTimeOut(t *testing.T) {
	virtual(t, 1, 3, func(t *testing.T, r *rig.Rig) {
		cfg := r.Config()
		cfg.HandlerTimeout, cfg.Failure.Then, cfg.Failure.Attempts = time.Second, troupe.Stop, 1
		m := r.Start(cfg, troupe.Each(func(ctx context.Context, rec troupe.Record) error {
			if rec.Offset == 0 {
				ack := troupe.Defer(ctx)
				time.AfterFunc(900*time.Millisecond, func() { ack.Done(nil) })
			} else {
				time.Sleep(800 * time.Millisecond)
			}
			return nil
		}))
		m.CatchUp()
		m.Close()
	})
}

func TestAnErrorAfterDeferFinishesNoRecordOfTheBatch(t *testing.T) {
	r := fed(t, 1, 10)
	m := r.Start(r.Config(), troupe.Batches(func(ctx context.Context, _ troupe.Batch) error {
		troupe.Defer(ctx)
		return troupe.FailedAt(5, troupe.Terminal(errBoom))
	}))
	stoppedAt(t, m, 0, errBoom)
	equal(t, "committed", r.Offsets()[0], 0)
}

func TestReuseBuffersIsRefusedWithWhateverKeepsRecords(t *testing.T) {
	r := fed(t, 1, 1)
	cfg := r.Config()
	cfg.ReuseBuffers = true
	_, collecting := troupe.Start(t.Context(), cfg, troupe.Collect(troupe.Limits{Wait: time.Second}, func(context.Context, troupe.Collection) error { return nil }))
	for _, err := range []error{collecting, r.Start(cfg, troupe.Each(new(deferring).handle)).Result()} {
		if err == nil || !strings.Contains(err.Error(), "reuse_buffers") {
			t.Errorf("got the error %v", err)
		}
	}
}
