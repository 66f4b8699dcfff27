package consumer_test

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"testing"
	"time"

	"github.com/troupe-go/troupe"
	"github.com/troupe-go/troupe/internal/rig"
	"github.com/troupe-go/troupe/telemetry"
)

func TestAnErrorIsRetriedInOrderAfterAGrowingBackoff(t *testing.T) {
	virtual(t, 1, 10, func(t *testing.T, r *rig.Rig) {
		cfg := r.Config()
		cfg.Failure = troupe.FailureConfig{Attempts: 4, Then: troupe.Stop, Backoff: troupe.Backoff{Min: 400 * time.Millisecond, Max: time.Minute}}
		var sink rig.Sink
		var calls []time.Time
		m := r.Start(cfg, judged(&sink, func(ctx context.Context, rec troupe.Record) error {
			if rec.Offset == 4 {
				if calls = append(calls, time.Now()); troupe.Retries(ctx) < 3 {
					return errBoom
				}
			}
			return nil
		}))
		sink.Exactly(t, 1, 10)
		awaitState(t, m, 0, telemetry.Running)
		m.Close()
		equal(t, "calls", len(calls), 4)
		for i, want := range []float64{0.4, 0.8, 1.6} {
			if got := calls[i+1].Sub(calls[i]).Seconds(); got < 0.8*want || got > 1.2*want {
				t.Errorf("backoff %d was %v s, want about %v", i+1, got, want)
			}
		}
		equal(t, "restarts", len(rig.Events[telemetry.ActorRestarted](m)), 0)
	})
}

func TestRetryAfterWaitsAndSpendsNoAttempt(t *testing.T) {
	virtual(t, 1, 10, func(t *testing.T, r *rig.Rig) {
		cfg := r.Config()
		cfg.Failure.Attempts, cfg.Failure.Then = 1, troupe.Skip
		var sink rig.Sink
		began := time.Now()
		m := r.Start(cfg, judged(&sink, func(ctx context.Context, rec troupe.Record) error {
			if rec.Offset == 4 && troupe.Retries(ctx) < 6 {
				return fmt.Errorf("wrapped: %w", troupe.RetryAfter(time.Duration(troupe.Retries(ctx)%2)*5*time.Second, errBoom))
			}
			return nil
		}))
		sink.Exactly(t, 1, 10)
		if took := time.Since(began); took < 15*time.Second {
			t.Fatalf("three waits of 5s took %v", took)
		}
		m.Close()
		equal(t, "attempts", rig.Await[telemetry.HandlerFailed](m, 6).Attempts, 0)
	})
}

// failures are the ways to fail, with how many calls a record gets before the policy applies.
var failures = map[string]struct {
	fail  func() error
	calls int
}{
	"error":  {boom, 3},
	"panic":  {panics, 3},
	"poison": {func() error { return troupe.Poison(errBoom) }, 1},
}

func TestSkipPassesOnlyTheRecordThatKeepsFailing(t *testing.T) {
	for name, f := range failures {
		t.Run(name, func(t *testing.T) {
			r := fed(t, 1, 20)
			cfg := r.Config()
			cfg.Failure.Then = troupe.Skip
			var sink rig.Sink
			calls := 0
			m := r.Start(cfg, judged(&sink, failingAt(func() error { calls++; return f.fail() }, 7)))
			m.CatchUp()
			m.Close()
			equal(t, "handled", sink.Offsets(0), without(rig.Range(0, 20), 7))
			equal(t, "calls", calls, f.calls)
			equal(t, "skipped", skipped(m), []int64{7})
			equal(t, "committed", r.Offsets()[0], 20)
		})
	}
}

func TestStopLeavesTheRecordUncommitted(t *testing.T) {
	for name, f := range failures {
		t.Run(name, func(t *testing.T) {
			r := fed(t, 1, 20)
			cfg := r.Config()
			cfg.Failure.Then = troupe.Stop
			var sink rig.Sink
			calls := 0
			m := r.Start(cfg, judged(&sink, failingAt(func() error { calls++; return f.fail() }, 7)))
			stoppedAt(t, m, 7, errBoom)
			sink.Exactly(t, 1, 7)
			equal(t, "calls", calls, f.calls)
			equal(t, "committed", r.Offsets()[0], 7)
		})
	}
}

func TestHoldStopsOnePartitionUntilItsRecordSucceeds(t *testing.T) {
	for name, f := range failures {
		t.Run(name, func(t *testing.T) {
			r := fed(t, 2, 20)
			var sink rig.Sink
			var mended atomic.Bool
			m := r.Start(r.Config(), judged(&sink, failingAt(func() error {
				if mended.Load() {
					return nil
				}
				return f.fail()
			}, 7)))
			equal(t, "held at", rig.Await[telemetry.PartitionHeld](m, 3).Offset, 7)
			awaitCommit(t, m, 1, 20)
			awaitCommit(t, m, 0, 7)
			equal(t, "state", stateOf(m, 0).State, telemetry.Held)
			equal(t, "failure", stateOf(m, 0).Failure.Offset, 7)
			mended.Store(true)
			sink.Exactly(t, 2, 20)
			awaitState(t, m, 0, telemetry.Running)
		})
	}
}

func TestTerminalStopsTheConsumerWhateverThePolicy(t *testing.T) {
	for name, fail := range map[string]func() error{
		"returned": func() error { return troupe.Terminal(errBoom) },
		"joined":   func() error { return errors.Join(troupe.Poison(errors.New("other")), troupe.Terminal(errBoom)) },
		"panicked": func() error { panic(troupe.Terminal(errBoom)) },
	} {
		for _, concurrency := range []int{1, 4} {
			t.Run(fmt.Sprint(name, concurrency), func(t *testing.T) {
				r := fed(t, 2, 20)
				cfg := r.Config()
				cfg.Failure.Then, cfg.Concurrency = troupe.Skip, concurrency
				var sink rig.Sink
				m := r.Start(cfg, judged(&sink, failingAt(fail, 7)))
				stoppedAt(t, m, 7, errBoom)
				equal(t, "committed", r.Offsets()[0], 7)
				equal(t, "committed by the other", r.Offsets()[1], int64(len(sink.Offsets(1))))
				is(t, rig.Await[telemetry.Revoked](m, 1).Err, nil)
			})
		}
	}
}

func TestOnDecodeReplacesThePolicyForUndecodableRecordsAlone(t *testing.T) {
	r := fed(t, 1, 10)
	cfg := r.Config()
	cfg.Failure.OnDecode, cfg.Failure.Then = troupe.Skip, troupe.Stop
	m := r.Start(cfg, troupe.Each(func(_ context.Context, rec troupe.Record) error {
		return map[int64]error{2: troupe.Undecodable(errBoom), 5: troupe.Poison(errBoom)}[rec.Offset]
	}))
	stoppedAt(t, m, 5, errBoom)
	equal(t, "skipped", skipped(m), []int64{2})
}

func TestAnOutageDoesNotChangeThePolicyOfAHeldRecord(t *testing.T) {
	r := fed(t, 1, 1)
	cfg := r.Config()
	cfg.Failure.OnDecode, cfg.Failure.Then = troupe.Hold, troupe.Skip
	m := r.Start(cfg, troupe.Each(func(ctx context.Context, _ troupe.Record) error {
		if troupe.Retries(ctx) == 0 {
			return troupe.Undecodable(errBoom)
		}
		return troupe.RetryAfter(0, errBoom)
	}))
	rig.Await[telemetry.PartitionHeld](m, 4)
	m.Close()
	equal(t, "skipped", skipped(m), nil)
}

func TestReleaseSkipsTheHeldRecordAtOnce(t *testing.T) {
	for name, f := range failures {
		for kind, handler := range map[string]func(*rig.Sink, func(context.Context, troupe.Record) error) troupe.Handler{"each": judged, "batches": allOrNothing} {
			t.Run(name+"/"+kind, func(t *testing.T) {
				r := fed(t, 1, 20)
				var sink rig.Sink
				m := r.Start(r.Config(), handler(&sink, failingAt(f.fail, 7)))
				held := rig.Await[telemetry.PartitionHeld](m, 1)
				is(t, m.Release(t.Context(), r.TP(0), 15, troupe.Skip), troupe.ErrNotHeld)
				is(t, m.Release(t.Context(), r.TP(0), held.Offset, troupe.Skip), nil)
				m.CatchUp()
				m.Close()
				equal(t, "handled", sink.Offsets(0), without(rig.Range(0, 20), 7))
				equal(t, "skipped", skipped(m), []int64{7})
			})
		}
	}
}
