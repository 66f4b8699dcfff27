package partitionworker

import (
	"cmp"
	"sync"
	"sync/atomic"
	"time"

	"github.com/troupe-go/troupe/internal/partitionworker/gate"
	"github.com/troupe-go/troupe/telemetry"
)

// Flow is the limits on a consumer's handler calls, which may change while it runs. A change interrupts every runner,
// so no call begins under the old limits.
type Flow struct {
	limit   gate.Limit
	rate    gate.Rate
	outages *gate.Outages
	// concurrent never changes.
	concurrent bool

	// editing lets one change through at a time.
	editing  sync.Mutex
	settings atomic.Pointer[flowSettings]

	// mu comes after the lock of outages.
	mu      sync.Mutex
	runners map[*runner]struct{}
}

type flowSettings struct {
	concurrency, maxConcurrency int
	perSecond                   float64
}

func (f *Flow) init(w *Workers) {
	breaker := gate.Breaker{Keys: w.Breaker, Backoff: w.Failure.Backoff, Patience: w.SlowAfter}
	f.outages = gate.NewOutages(breaker, func(e telemetry.Event) {
		f.interrupt()
		w.Bus.Emit(e)
	}, f.tryParkedSince)
	f.runners, f.concurrent = map[*runner]struct{}{}, w.Concurrency > 1
	f.settings.Store(new(flowSettings))
	f.edit(func(s *flowSettings) { *s = flowSettings{w.Concurrency, w.MaxConcurrency, w.RateLimit} })
}

// tryParkedSince follows an outage: the keys that were parked since its first failure were probably never broken.
func (f *Flow) tryParkedSince(firstFailure time.Time) {
	parked := map[*Parked]struct{}{}
	f.mu.Lock()
	for r := range f.runners {
		// Either of a partition's two runners may be restarting.
		if k := cmp.Or(r.p.Parked, r.p.triesOf); k != nil {
			parked[k] = struct{}{}
		}
	}
	f.mu.Unlock()
	for k := range parked {
		k.lot.TrySince(firstFailure)
	}
}

// Concurrent reports whether the concurrency was above 1 at the start.
func (f *Flow) Concurrent() bool { return f.concurrent }

// SetConcurrency changes the calls for each partition, if the flow is Concurrent.
func (f *Flow) SetConcurrency(calls int) {
	f.edit(func(s *flowSettings) { s.concurrency = calls })
}

// SetRateLimit changes the records a second. Zero is no limit.
func (f *Flow) SetRateLimit(perSecond float64) {
	f.edit(func(s *flowSettings) { s.perSecond = perSecond })
}

// SetMaxConcurrency changes the calls across all partitions. Zero is no limit.
func (f *Flow) SetMaxConcurrency(calls int) {
	f.edit(func(s *flowSettings) { s.maxConcurrency = calls })
}

func (f *Flow) edit(change func(*flowSettings)) {
	f.editing.Lock()
	defer f.editing.Unlock()
	s := *f.settings.Load()
	change(&s)
	f.rate.Set(s.perSecond)
	f.limit.Set(s.maxConcurrency)
	f.settings.Store(&s)
	f.interrupt()
}

// Limits returns max_concurrency and the rate limit. It takes no lock.
func (f *Flow) Limits() (calls int, perSecond float64) {
	s := f.settings.Load()
	return s.maxConcurrency, s.perSecond
}

// Snapshot returns the limits, and the outage if there is one.
func (f *Flow) Snapshot() telemetry.Flow {
	s := f.settings.Load()
	return telemetry.Flow{RateLimit: s.perSecond, Concurrency: s.concurrency, MaxConcurrency: s.maxConcurrency, Outage: f.outages.Snapshot()}
}

func (f *Flow) interrupt() {
	f.mu.Lock()
	defer f.mu.Unlock()
	for r := range f.runners {
		r.interrupt()
	}
}

// watch has changes interrupt a runner, until forget.
func (f *Flow) watch(r *runner) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.runners[r] = struct{}{}
}

func (f *Flow) forget(r *runner) {
	f.mu.Lock()
	defer f.mu.Unlock()
	delete(f.runners, r)
}
