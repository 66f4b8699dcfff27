package consumer_test

import (
	"context"
	"testing"
	"time"

	"github.com/troupe-go/troupe"
	"github.com/troupe-go/troupe/internal/rig"
)

func TestReleaseGetsPastARecordHoweverItIsStuck(t *testing.T) {
	t.Parallel()
	for name, stuck := range map[string]func(context.Context) error{
		"held":      func(context.Context) error { return errBoom },
		"waiting":   func(context.Context) error { return troupe.RetryAfter(time.Hour, errBoom) },
		"postponed": func(context.Context) error { return troupe.Postpone(0, time.Hour) },
		"hung":      func(ctx context.Context) error { <-ctx.Done(); return ctx.Err() },
	} {
		t.Run(name, func(t *testing.T) {
			forEachKind(t, 1, 8, func(t *testing.T, r *rig.Rig, cfg troupe.Config, kind handlerKind) {
				cfg.SlowHandlerAfter = 3 * time.Second // a part of a released batch that hangs again is given up after this
				var sink rig.Sink
				m := r.Start(cfg, kind.handler(&sink, func(ctx context.Context, rec troupe.Record) error {
					if rec.Offset == 0 {
						return stuck(ctx)
					}
					return nil
				}))
				time.Sleep(2 * time.Second)
				is(t, m.Release(t.Context(), r.TP(0), 99, troupe.Skip), troupe.ErrNotHeld)
				is(t, m.Release(t.Context(), r.TP(0), 0, troupe.Skip), nil)
				awaitCommit(t, m, 0, 8)
				equal(t, "restarts", stateOf(m, 0).Restarts, 0)
				m.Close()
				equal(t, "skipped", skipped(m), []int64{0})
				equal(t, "handled", distinct(sink.Offsets(0)), rig.Range(1, 8))
			})
		})
	}
}
