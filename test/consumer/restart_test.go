package consumer_test

import (
	"context"
	"fmt"
	"runtime"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/troupe-go/troupe"
	"github.com/troupe-go/troupe/internal/rig"
	"github.com/troupe-go/troupe/telemetry"
)

func TestAPanicOrGoexitRestartsOnlyItsPartitionAtTheSameRecord(t *testing.T) {
	for name, crash := range map[string]func() error{"panic": panics, "goexit": func() error { runtime.Goexit(); return nil }} {
		for _, concurrency := range []int{1, 4} {
			t.Run(fmt.Sprint(name, concurrency), func(t *testing.T) {
				r := fed(t, 2, 20)
				cfg := r.Config()
				cfg.Concurrency = concurrency
				var sink rig.Sink
				var crashed atomic.Bool
				m := r.Start(cfg, judged(&sink, failingAt(func() error {
					if crashed.Swap(true) {
						return nil
					}
					return crash()
				}, 7)))
				sink.Exactly(t, 2, 20)
				equal(t, "restarts", []int{stateOf(m, 0).Restarts, stateOf(m, 1).Restarts}, []int{1, 0})
				if e := rig.Await[telemetry.ActorRestarted](m, 1); !strings.Contains(e.Stack, "restart_test.go") {
					t.Fatalf("the stack does not show the handler:\n%s", e.Stack)
				}
				m.Close()
			})
		}
	}
}

func TestARestartNamesTheRecordThatPanickedAndNotAnOlderOneInFlight(t *testing.T) {
	r := fed(t, 1, 3)
	cfg := r.Config()
	cfg.Concurrency, cfg.Ordering = 4, troupe.Unordered
	var crashed atomic.Bool
	m := r.Start(cfg, troupe.Each(func(ctx context.Context, r troupe.Record) error {
		if r.Offset == 2 && !crashed.Swap(true) {
			return panics()
		}
		if !crashed.Load() {
			<-ctx.Done()
		}
		return ctx.Err()
	}))
	equal(t, "offset", rig.ErrorAs[*troupe.RecordError](t, rig.Await[telemetry.ActorRestarted](m, 1).Err).Offset, 2)
	m.Close()
}

func TestAWorkerThatIsNotRestartedStopsTheConsumer(t *testing.T) {
	for name, c := range map[string]struct {
		policy troupe.RestartPolicy
		calls  int
		cause  error
	}{
		"temporary":   {troupe.RestartPolicy{Type: troupe.Temporary}, 1, errBoom},
		"escalate":    {troupe.RestartPolicy{MaxRestarts: 5, Window: time.Hour, OnExhausted: troupe.Escalate}, 6, troupe.ErrRestartsExhausted},
		"no restarts": {troupe.RestartPolicy{Type: troupe.Permanent, MaxRestarts: troupe.Zero, OnExhausted: troupe.Escalate}, 1, troupe.ErrRestartsExhausted},
	} {
		t.Run(name, func(t *testing.T) {
			r := fed(t, 2, 20)
			cfg := r.Config()
			c.policy.Backoff = cfg.Restart.Partition.Backoff
			cfg.Restart.Partition = c.policy
			var sink rig.Sink
			calls := 0
			m := r.Start(cfg, judged(&sink, failingAt(func() error { calls++; panic(errBoom) }, 7)))
			stoppedAt(t, m, 7, c.cause)
			equal(t, "calls", calls, c.calls)
			equal(t, "committed", r.Offsets()[0], 7)
		})
	}
}

func TestHoldKeepsRestartingAsTheBackoffGrows(t *testing.T) {
	virtual(t, 1, 1, func(t *testing.T, r *rig.Rig) {
		cfg := r.Config()
		cfg.Restart.Partition = troupe.RestartPolicy{MaxRestarts: 2, Window: time.Minute, Backoff: troupe.Backoff{Min: time.Second, Max: time.Minute}}
		m := r.Start(cfg, troupe.Each(failingAt(panics, 0)))
		for i := range 4 {
			e, want := rig.Await[telemetry.ActorRestarted](m, i+1), time.Second<<i
			if e.Exhausted != (i >= 2) || e.Delay < want*8/10 || e.Delay > want*12/10 {
				t.Fatalf("restart %d: exhausted %v, after %v", i+1, e.Exhausted, e.Delay)
			}
		}
		began := time.Now()
		m.Close()
		if took := time.Since(began); took > time.Second {
			t.Fatalf("the stop waited %v for the backoff", took)
		}
	})
}

func TestSkippingARecordRefundsItsRestarts(t *testing.T) {
	r := fed(t, 1, 20)
	cfg := r.Config()
	cfg.Failure.Then, cfg.Restart.Partition.OnExhausted, cfg.Restart.Partition.Window = troupe.Skip, troupe.Escalate, time.Hour
	m := r.Start(cfg, troupe.Each(failingAt(panics, 3, 4, 11, 19)))
	m.CatchUp()
	m.Close()
	equal(t, "skipped", skipped(m), []int64{3, 4, 11, 19})
	equal(t, "restarts", len(rig.Events[telemetry.ActorRestarted](m)), 12)
}

func TestAKilledWorkersSuccessorWaitsForItsCall(t *testing.T) {
	virtual(t, 1, 3, func(t *testing.T, r *rig.Rig) {
		var steps rig.Log[string]
		m := r.Start(r.Config(), troupe.Each(func(_ context.Context, rec troupe.Record) error {
			if rec.Offset == 0 {
				steps.Add("begin")
				time.Sleep(300 * time.Millisecond)
				steps.Add("end")
			}
			return nil
		}))
		steps.WaitLen(t, 1)
		equal(t, "killed", m.Kill("consumer/member/partitions/"+r.TP(0).String()), true)
		m.CatchUp()
		equal(t, "steps", steps.All(), []string{"begin", "end", "begin", "end"})
		equal(t, "attempts spent", len(rig.Events[telemetry.HandlerFailed](m)), 0)
	})
}
