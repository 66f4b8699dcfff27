package troupetest_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"testing"
	"time"

	"go.uber.org/goleak"
	"go.uber.org/zap"

	"github.com/troupe-go/troupe"
	"github.com/troupe-go/troupe/internal/rig"
	"github.com/troupe-go/troupe/troupetest"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

var errBad = errors.New("bad record")

// failing answers the value "bad" with err.
func failing(err error) troupe.Handler {
	return troupe.Each(func(_ context.Context, r troupe.Record) error {
		if string(r.Value) == "bad" {
			return err
		}
		return nil
	})
}

var oneBad = troupetest.Values("a", "bad", "c")

func TestDriveReportsEachVerdict(t *testing.T) {
	for name, want := range map[string]struct {
		verdict            error
		finished, failures int
		held               bool
		err                error
	}{
		"nil":      {nil, 3, 0, false, nil},
		"an error": {errBad, 1, 3, true, nil},
		"poison":   {troupe.Poison(errBad), 1, 1, true, nil},
		"terminal": {troupe.Terminal(errBad), 1, 0, false, errBad},
	} {
		t.Run(name, func(t *testing.T) {
			got := troupetest.Drive(t, failing(want.verdict), oneBad...)
			rig.Equal(t, "finished", got.Finished, want.finished)
			rig.Equal(t, "failures", len(got.Failures), want.failures)
			rig.Equal(t, "held at 1", got.Held != nil && got.Held.Offset == 1, want.held)
			rig.Equal(t, "waiting", got.Waiting, false)
			rig.Is(t, got.Err, want.err)
		})
	}
}

func TestDriveAppliesTheConfigsPolicy(t *testing.T) {
	sink := func(context.Context, troupe.DeadLetterEntry) error { return nil }
	for name, failure := range map[string]troupe.FailureConfig{
		"skip":    {Then: troupe.Skip},
		"topic":   {Then: troupe.DeadLetter},
		"sink":    {Then: troupe.DeadLetter, DeadLetterSink: sink},
		"retries": {Then: troupe.DeadLetter, RetryDelays: []time.Duration{10 * time.Second, time.Minute}},
	} {
		t.Run(name, func(t *testing.T) {
			troupetest.Run(t, func(t *testing.T, k *troupetest.Cluster) {
				got := k.Drive(troupe.Config{Failure: failure}, failing(errBad), oneBad...)
				aside := got.Skipped
				for _, e := range got.DeadLetters {
					aside = append(aside, e.Offset)
				}
				rig.Equal(t, "set aside", aside, []int64{1})
				rig.Equal(t, "finished", got.Finished, 3)
				rig.Equal(t, "failures", len(got.Failures), 3*(1+len(failure.RetryDelays)))
			})
		})
	}
}

func TestASecondDriveReportsOnlyItsOwnDeadLetters(t *testing.T) {
	troupetest.Run(t, func(t *testing.T, k *troupetest.Cluster) {
		for _, topic := range []string{"first", "second"} {
			cfg := troupe.Config{Topics: []string{topic}, Failure: troupe.FailureConfig{Then: troupe.DeadLetter}}
			got := k.Drive(cfg, failing(errBad), oneBad...).DeadLetters
			rig.Equal(t, "dead letters", len(got), 1)
			rig.Equal(t, "their topic", got[0].Topic, topic)
		}
	})
}

func TestADrivenHandlerHasDeferredAcksTimersAndItsPartition(t *testing.T) {
	var calls []string
	var waited time.Duration
	got := troupetest.Drive(t, troupe.Actors(func(p troupe.Partition) troupe.Actor {
		began := time.Now()
		return troupe.Actor{
			Record: func(ctx context.Context, _ troupe.Record) error {
				own, _ := troupe.PartitionOf(ctx)
				calls = append(calls, own.String())
				p.After(time.Minute, troupe.Defer(ctx))
				return nil
			},
			Cast: func(_ context.Context, ack any) error {
				waited = time.Since(began)
				ack.(*troupe.Ack).Done(nil)
				return nil
			},
			Terminate: func(_ context.Context, why troupe.Reason) { calls = append(calls, string(why)) },
		}
	}), troupetest.Values("a", "b")...)
	rig.Equal(t, "finished", got.Finished, 2)
	rig.Equal(t, "calls", calls, []string{"test-0", "test-0", "shutdown"})
	rig.Equal(t, "the timer's wait", waited.Round(time.Second), time.Minute)
}

func TestDriveSurvivesAPanicAndWaitsOutRetryAfter(t *testing.T) {
	var retries []int
	got := troupetest.Drive(t, troupe.Each(func(ctx context.Context, _ troupe.Record) error {
		retries = append(retries, troupe.Retries(ctx))
		switch len(retries) {
		case 1:
			panic("once")
		case 2:
			return troupe.RetryAfter(time.Minute, errBad)
		}
		return nil
	}), troupetest.Values("a")...)
	rig.Equal(t, "finished", got.Finished, 1)
	rig.Equal(t, "retries", retries, []int{0, 1, 2})
	rig.Equal(t, "a panic among the failures", errors.As(got.Failures[0].Err, new(*troupe.PanicError)), true)
}

func TestDriveReturnsOnAHandlerThatKeepsWaiting(t *testing.T) {
	for name, want := range map[string]struct {
		verdict error
		kind    troupetest.VerdictKind
	}{
		"RetryAfter":       {troupe.RetryAfter(0, errBad), troupetest.RetryAfter},
		"a short wait":     {troupe.RetryAfter(time.Millisecond, errBad), troupetest.RetryAfter},
		"Outage":           {troupe.Outage(time.Second, errBad), troupetest.Outage},
		"Postpone":         {troupe.Postpone(1, time.Minute), ""},
		"Postpone, always": {troupe.Postpone(1, 0), ""},
	} {
		t.Run(name, func(t *testing.T) {
			troupetest.Run(t, func(t *testing.T, k *troupetest.Cluster) {
				k.Patience = 2 * time.Minute
				got := k.Drive(troupe.Config{Logger: zap.NewNop()}, failing(want.verdict), oneBad...)
				rig.Equal(t, "waiting", got.Waiting, true)
				rig.Equal(t, "finished", got.Finished, 1)
				rig.Is(t, got.Err, nil)
				var kind troupetest.VerdictKind
				for _, failure := range got.Failures {
					kind = troupetest.VerdictOf(failure.Err).Kind
				}
				rig.Equal(t, "the last failure's verdict", kind, want.kind)
			})
		})
	}
}

func TestDriveListsParkedKeys(t *testing.T) {
	troupetest.Run(t, func(t *testing.T, k *troupetest.Cluster) {
		got := k.Drive(troupe.Config{Failure: troupe.FailureConfig{Then: troupe.Park}}, failing(errBad), oneBad...)
		rig.Equal(t, "finished", got.Finished, 3)
		rig.Equal(t, "parked keys", len(got.Parked), 1)
		rig.Equal(t, "its offset", got.Parked[0].Offset, 1)
	})
}

func TestVerdictOfReadsAnErrorAsTheConsumerDoes(t *testing.T) {
	type verdict = troupetest.Verdict
	for err, want := range map[error]verdict{
		nil:                                    {Kind: troupetest.Done, Offset: -1},
		errBad:                                 {Kind: troupetest.Retry, Offset: -1},
		troupe.RetryAfter(time.Second, errBad): {Kind: troupetest.RetryAfter, Wait: time.Second, Offset: -1},
		troupe.Postpone(7, time.Minute):        {Kind: troupetest.Postpone, Wait: time.Minute, Offset: 7},
		troupe.Poison(nil):                     {Kind: troupetest.Poison, Offset: -1},

		fmt.Errorf("posting: %w", troupe.Outage(time.Hour, errBad)):            {Kind: troupetest.Outage, Wait: time.Hour, Offset: -1},
		troupe.FailedAt(3, troupe.InStage("read", troupe.Undecodable(errBad))): {Kind: troupetest.Undecodable, Offset: 3, Stage: "read"},
		errors.Join(troupe.Outage(time.Hour, errBad), troupe.Terminal(errBad)): {Kind: troupetest.Terminal, Offset: -1},
		troupe.Poison(troupe.RetryAfter(0, errBad)):                            {Kind: troupetest.RetryAfter, Offset: -1},
	} {
		rig.Equal(t, fmt.Sprint(err), troupetest.VerdictOf(err), want)
	}
}

func TestDriveWorksOnRealTimeAndWithNoMessages(t *testing.T) {
	var sizes []int
	batches := troupe.Batches(func(_ context.Context, b troupe.Batch) error { sizes = append(sizes, b.Len()); return nil })
	got := troupetest.NewCluster(t).Drive(troupe.Config{}, batches, slices.Repeat(oneBad, 2)...)
	rig.Equal(t, "finished", got.Finished, 6)
	rig.Equal(t, "batches", sizes, []int{6})
	rig.Equal(t, "finished of none", troupetest.Drive(t, batches).Finished, 0)
}
