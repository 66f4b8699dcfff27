package supervisor_test

import (
	"context"
	"math"
	"math/big"
	"testing"
	"testing/synctest"
	"time"

	"pgregory.net/rapid"

	"github.com/troupe-go/troupe/supervisor"
)

func TestDelayDoublesWithinItsJitterAndNeverPassesMax(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		least := rapid.Int64Min(0).Draw(t, "min")
		most := rapid.Int64Min(0).Draw(t, "max")
		attempt := rapid.IntRange(1, 200).Draw(t, "attempt")
		want := most
		if exact := new(big.Int).Lsh(big.NewInt(least), uint(attempt-1)); exact.IsInt64() {
			want = min(most, exact.Int64())
		}
		got := int64(supervisor.Backoff{Min: time.Duration(least), Max: time.Duration(most)}.Delay(attempt))
		if got < 0 || got > most || math.Abs(float64(got-want)) > 0.201*float64(want)+1 {
			t.Fatalf("Delay = %d, want about %d", got, want)
		}
	})
}

func TestDelayVariesEvenAtMax(t *testing.T) {
	delays := map[time.Duration]bool{}
	for range 200 {
		delays[supervisor.Backoff{Min: time.Second, Max: time.Minute}.Delay(math.MaxInt)] = true
	}
	equal(t, "more than ten different delays", len(delays) > 10, true)
}

func TestWaitSleepsUnlessTheContextEnds(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		backoff := supervisor.Backoff{Min: time.Second, Max: time.Hour}
		ctx, cancel := context.WithTimeoutCause(t.Context(), 5*time.Second, errBoom)
		defer cancel()
		began := time.Now()
		equal(t, "short Wait", backoff.Wait(ctx, 1), nil)
		equal(t, "time slept", time.Since(began).Round(time.Second), time.Second)
		equal(t, "long Wait", backoff.Wait(ctx, 10), errBoom)
		equal(t, "time slept", time.Since(began), 5*time.Second)
	})
}
