package consumer_test

import (
	"context"
	"fmt"
	"sync/atomic"
	"testing"
	"time"

	"github.com/troupe-go/troupe"
	"github.com/troupe-go/troupe/internal/rig"
	"github.com/troupe-go/troupe/telemetry"
)

func TestACallIsCancelledAtTheDeadlineThatItWasTold(t *testing.T) {
	const timeout = 8 * time.Second
	type work = func(context.Context) error
	each := func(w work) troupe.Handler {
		return troupe.Each(func(ctx context.Context, _ troupe.Record) error { return w(ctx) })
	}
	for name, c := range map[string]struct {
		concurrency int
		handler     func(work) troupe.Handler
	}{
		"each":   {1, each},
		"by key": {4, each},
		"batches": {1, func(w work) troupe.Handler {
			return troupe.Batches(func(ctx context.Context, _ troupe.Batch) error { return w(ctx) })
		}},
		"deferred": {1, func(w work) troupe.Handler {
			return each(func(ctx context.Context) error {
				ack := troupe.Defer(ctx)
				told, _ := ctx.Deadline()
				go func() {
					if again, _ := ctx.Deadline(); !again.Equal(told) {
						ack.Done(troupe.Terminal(fmt.Errorf("the deadline moved from %v to %v", told, again)))
					}
					ack.Done(w(ctx))
				}()
				return nil
			})
		}},
		"a timer": {1, func(w work) troupe.Handler {
			return troupe.Actors(func(p troupe.Partition) troupe.Actor {
				p.After(time.Second, nil)
				return troupe.Actor{
					Record: func(context.Context, troupe.Record) error { return nil },
					Cast:   func(ctx context.Context, _ any) error { return w(ctx) },
				}
			})
		}},
		"collect": {1, func(w work) troupe.Handler {
			return troupe.Collect(troupe.Limits{Wait: time.Second}, func(ctx context.Context, _ troupe.Collection) error { return w(ctx) })
		}},
	} {
		// The first ask comes before the watchdog has seen the call, or long after.
		for _, delay := range []time.Duration{time.Millisecond, 5 * time.Second} {
			t.Run(fmt.Sprint(name, " ", delay), func(t *testing.T) {
				virtual(t, 1, 1, func(t *testing.T, r *rig.Rig) {
					cfg := r.Config()
					cfg.HandlerTimeout, cfg.Concurrency = timeout, c.concurrency
					var called atomic.Bool
					var cancelled rig.Log[bool]
					r.Start(cfg, c.handler(func(ctx context.Context) error {
						if called.Swap(true) {
							return nil
						}
						defer cancelled.Add(true)
						began := time.Now()
						time.Sleep(delay)
						deadline, ok := ctx.Deadline()
						if given := deadline.Sub(began); !ok || given < timeout || given > timeout+min(delay, timeout/8) {
							t.Errorf("the call was given %v", given)
						}
						<-ctx.Done()
						if late := time.Since(deadline); late != 0 || ctx.Err() != context.DeadlineExceeded || context.Cause(ctx) != troupe.ErrHandlerTimeout { //nolint:errorlint // a context returns these very values
							t.Errorf("cancelled %v after the deadline, with %v, by %v", late, ctx.Err(), context.Cause(ctx))
						}
						return ctx.Err()
					}))
					cancelled.WaitLen(t, 1)
				})
			})
		}
	}
}

func TestEachRecordHasItsOwnDeadlineAndAContextThatIsKeptHasNone(t *testing.T) {
	for _, timeout := range []time.Duration{0, time.Second} {
		t.Run(timeout.String(), func(t *testing.T) {
			virtual(t, 1, 20, func(t *testing.T, r *rig.Rig) {
				cfg := r.Config()
				cfg.HandlerTimeout = timeout
				var kept rig.Log[context.Context]
				m := r.Start(cfg, troupe.Actors(func(troupe.Partition) troupe.Actor {
					return troupe.Actor{
						Init: func(ctx context.Context) error {
							if _, ok := ctx.Deadline(); ok {
								t.Error("Init's context has a deadline")
							}
							return nil
						},
						Record: func(ctx context.Context, rec troupe.Record) error {
							if deadline, ok := ctx.Deadline(); ok != (timeout > 0) || ok && time.Until(deadline) != timeout {
								t.Errorf("offset %d has %v", rec.Offset, time.Until(deadline))
							}
							kept.Add(ctx)
							time.Sleep(999 * time.Millisecond)
							return nil
						},
					}
				}))
				m.CatchUp()
				time.Sleep(time.Second)
				for _, ctx := range kept.All() {
					_, ok := ctx.Deadline()
					equal(t, "a deadline, or an end, after the call", ok || ctx.Err() != nil, false)
				}
				m.Close()
				equal(t, "failures", len(rig.Events[telemetry.HandlerFailed](m)), 0)
			})
		})
	}
}
