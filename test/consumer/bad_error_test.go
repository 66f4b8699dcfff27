package consumer_test

import (
	"context"
	"net/url"
	"sync/atomic"
	"testing"

	"go.uber.org/zap"

	"github.com/troupe-go/troupe"
	"github.com/troupe-go/troupe/internal/rig"
	"github.com/troupe-go/troupe/telemetry"
)

// nilPointer returns an error whose Error and Unwrap both panic.
func nilPointer() error { return (*url.Error)(nil) }

func TestAnErrorWhoseMethodsPanicStillGetsItsPolicy(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		fail   func(context.Context) error
		except []string
	}{
		"returned": {fail: func(context.Context) error { return nilPointer() }},
		"wrapped":  {fail: func(context.Context) error { return troupe.Poison(nilPointer()) }},
		"panicked": {fail: func(context.Context) error { panic(nilPointer()) }},
		"acked": {except: []string{"collect"}, fail: func(ctx context.Context) error {
			go troupe.Defer(ctx).Done(nilPointer())
			return nil
		}},
	} {
		t.Run(name, func(t *testing.T) {
			forEachKind(t, 1, 5, func(t *testing.T, r *rig.Rig, cfg troupe.Config, kind handlerKind) {
				var letters rig.Log[int64]
				cfg.Failure.Then = troupe.DeadLetter
				cfg.Failure.DeadLetterSink = func(_ context.Context, e troupe.DeadLetterEntry) error {
					letters.Add(e.Offset)
					return nil
				}
				m := r.Start(cfg, kind.handler(new(rig.Sink), func(ctx context.Context, rec troupe.Record) error {
					if rec.Offset == 2 {
						return c.fail(ctx)
					}
					return nil
				}))
				awaitCommit(t, m, 0, 5)
				m.Close()
				equal(t, "dead letters", letters.All(), []int64{2})
			}, c.except...)
		})
	}
}

func TestAKeyFunctionThatPanicsWithSuchAnErrorLosesOnlyItsRecord(t *testing.T) {
	virtual(t, 1, 5, func(t *testing.T, r *rig.Rig) {
		cfg := r.Config()
		cfg.Concurrency, cfg.Failure.Then = 4, troupe.Skip
		var sink rig.Sink
		m := r.Start(cfg, sink.Handler().OrderedBy(func(rec troupe.Record) []byte {
			if rec.Offset == 2 {
				panic(nilPointer())
			}
			return rec.Key
		}))
		awaitCommit(t, m, 0, 5)
		m.Close()
		equal(t, "skipped", skipped(m), []int64{2})
		equal(t, "handled", sorted(sink.Offsets(0)), []int64{0, 1, 3, 4})
	})
}

func TestADeadLetterSinkThatFailsWithSuchAnErrorIsTriedAgain(t *testing.T) {
	virtual(t, 1, 5, func(t *testing.T, r *rig.Rig) {
		cfg := r.Config()
		var calls atomic.Int32
		cfg.Failure.Then = troupe.DeadLetter
		cfg.Failure.DeadLetterSink = func(context.Context, troupe.DeadLetterEntry) error {
			switch calls.Add(1) {
			case 1:
				return nilPointer()
			case 2:
				panic(nilPointer())
			}
			return nil
		}
		m := r.Start(cfg, troupe.Each(failingAt(boom, 2)))
		awaitCommit(t, m, 0, 5)
		m.Close()
		equal(t, "calls of the sink", calls.Load(), 3)
		equal(t, "failed writes", len(rig.Events[telemetry.SetAsideFailed](m)), 2)
	})
}

func TestABatchOfBadRecordsCostsInStepWithItsSize(t *testing.T) {
	const n = 1000
	t.Parallel()
	for name, fail := range map[string]func(troupe.Batch) error{
		"named":   func(b troupe.Batch) error { return troupe.FailedAt(b.FirstOffset(), troupe.Poison(errBoom)) },
		"unnamed": func(troupe.Batch) error { return troupe.Poison(errBoom) },
	} {
		t.Run(name, func(t *testing.T) {
			virtual(t, 1, n, func(t *testing.T, r *rig.Rig) {
				cfg := r.Config()
				cfg.Failure.Then, cfg.Logger = troupe.Skip, zap.NewNop()
				var calls, records atomic.Int64
				m := r.Start(cfg, troupe.Batches(func(_ context.Context, b troupe.Batch) error {
					calls.Add(1)
					records.Add(int64(b.Len()))
					return fail(b)
				}))
				awaitCommit(t, m, 0, n)
				if calls.Load() < n || calls.Load() > 2*n || records.Load() > 20*n {
					t.Fatalf("%d bad records took %d calls, with %d records", n, calls.Load(), records.Load())
				}
			})
		})
	}
}
