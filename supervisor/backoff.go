package supervisor

import (
	"context"
	"math"
	"math/rand/v2"
	"time"
)

// jitter is how far a delay may stray either way, as a share of its length.
const jitter = 0.2

// Backoff is a delay that starts at Min and doubles with each attempt, up to
// Max. The zero value does not wait.
type Backoff struct {
	Min time.Duration `yaml:"min,omitempty"`
	Max time.Duration `yaml:"max,omitempty"`
}

// Delay returns how long to wait before the given attempt, counted from 1. It
// varies by up to 20% either way, so that what failed together does not retry
// together, and is never above Max.
func (b Backoff) Delay(attempt int) time.Duration {
	doublings := min(max(attempt, 1)-1, 63)
	delay := min(math.Ldexp(float64(b.Min), doublings), float64(b.Max))
	delay *= 1 - jitter + 2*jitter*rand.Float64() //nolint:gosec // Jitter need not be unpredictable.
	if delay >= float64(b.Max) {
		return max(b.Max, 0)
	}
	return time.Duration(max(delay, 0))
}

// Wait sleeps for Delay(attempt). If ctx ends first, it returns the cause.
func (b Backoff) Wait(ctx context.Context, attempt int) error {
	select {
	case <-time.After(b.Delay(attempt)):
	case <-ctx.Done():
	}
	return context.Cause(ctx)
}
