package events

import (
	"sync/atomic"
	"time"

	"github.com/troupe-go/troupe/telemetry"
)

var bounds = [...]time.Duration{
	100 * time.Microsecond, time.Millisecond, 5 * time.Millisecond, 10 * time.Millisecond, 25 * time.Millisecond,
	50 * time.Millisecond, 100 * time.Millisecond, 250 * time.Millisecond, 500 * time.Millisecond,
	time.Second, 2500 * time.Millisecond, 10 * time.Second, 30 * time.Second,
}

// Histogram counts durations. Any goroutine may call its methods.
type Histogram struct {
	counts [len(bounds) + 1]atomic.Uint64
	micros atomic.Int64
	// nanos holds the sum of what was quick. All in nanoseconds, a thousand busy handlers would overflow it in months.
	nanos atomic.Int64
}

// Observe counts n things that took total between them, each at their mean.
func (h *Histogram) Observe(total time.Duration, n int) {
	bucket := 0
	for bucket < len(bounds) && total > bounds[bucket]*time.Duration(n) {
		bucket++
	}
	h.counts[bucket].Add(uint64(n))
	if total < bounds[0] {
		h.nanos.Add(int64(total))
	} else {
		h.micros.Add(total.Microseconds())
	}
}

func (h *Histogram) read() telemetry.Timing {
	t := telemetry.Timing{Seconds: float64(h.micros.Load())/1e6 + float64(h.nanos.Load())/1e9, Buckets: make(map[float64]uint64, len(bounds))}
	for i := range h.counts {
		t.Count += h.counts[i].Load()
		if i < len(bounds) {
			t.Buckets[bounds[i].Seconds()] = t.Count
		}
	}
	return t
}
