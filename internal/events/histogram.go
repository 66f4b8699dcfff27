package events

import (
	"sync/atomic"
	"time"

	"github.com/troupe-go/troupe/telemetry"
)

// bounds has all those that OpenTelemetry's messaging conventions advise.
var bounds = [...]time.Duration{
	100 * time.Microsecond, time.Millisecond, 5 * time.Millisecond, 10 * time.Millisecond, 25 * time.Millisecond,
	50 * time.Millisecond, 75 * time.Millisecond, 100 * time.Millisecond, 250 * time.Millisecond, 500 * time.Millisecond,
	750 * time.Millisecond, time.Second, 2500 * time.Millisecond, 5 * time.Second, 7500 * time.Millisecond, 10 * time.Second, 30 * time.Second,
}

// Histogram counts durations, and keeps those of failures apart. Any goroutine may call its methods.
type Histogram struct{ succeeded, failed buckets }

// Observe counts n things that took total between them, each at their mean. With lastFailed, one of them failed.
func (h *Histogram) Observe(total time.Duration, n int, lastFailed bool) {
	if lastFailed && n > 0 {
		mean := total / time.Duration(n)
		h.failed.observe(mean, 1)
		total, n = total-mean, n-1
	}
	h.succeeded.observe(total, n)
}

func (h *Histogram) read() telemetry.Timing {
	all, failed := h.succeeded.read(), h.failed.read()
	if failed.Count > 0 {
		all.Count, all.Seconds, all.Failed = all.Count+failed.Count, all.Seconds+failed.Seconds, &failed
		for bound, count := range failed.Buckets {
			all.Buckets[bound] += count
		}
	}
	return all
}

type buckets struct {
	counts [len(bounds) + 1]atomic.Uint64
	micros atomic.Int64
	// nanos holds the sum of what was quick. All in nanoseconds, a thousand busy handlers would overflow it in months.
	nanos atomic.Int64
}

func (h *buckets) observe(total time.Duration, n int) {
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

func (h *buckets) read() telemetry.Timing {
	t := telemetry.Timing{Seconds: float64(h.micros.Load())/1e6 + float64(h.nanos.Load())/1e9, Buckets: make(map[float64]uint64, len(bounds))}
	for i := range h.counts {
		t.Count += h.counts[i].Load()
		if i < len(bounds) {
			t.Buckets[bounds[i].Seconds()] = t.Count
		}
	}
	return t
}
