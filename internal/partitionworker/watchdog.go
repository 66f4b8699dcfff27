package partitionworker

import (
	"sync"
	"time"

	"github.com/troupe-go/troupe/internal/committer"
)

// span is the offsets that a call is about.
type span struct{ first, last int64 }

// noRecords is the span of a call that is about none.
var noRecords = span{-1, -1}

// atCounter, as a span's first, stands for the record that the progress counter points at.
const atCounter = -2

// watched is a call that is outstanding. Reading the clock for each record would
// cost more than decoding it, so the watchdog samples: a call is as old as the
// first look that found it.
type watched struct {
	span
	prev, next *watched
	since      time.Time // zero until it is seen
	reported   int
}

// watchdog is the list of outstanding calls, which the runner writes and the worker reads.
type watchdog struct {
	worker func(any)

	mu      sync.Mutex
	counter *committer.Counter
	inCall  bool
	runner  watched // the call that the runner is in
	seen    span    // what that was about at the last look
	others  watched // heads a ring of the rest, oldest first
	// active says that a call has begun since the last look, and armed that another look will come.
	active, armed bool
}

func (d *watchdog) follow(counter *committer.Counter) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.counter = counter
}

func (d *watchdog) enter(s span) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.runner, d.inCall = watched{span: s}, true
	d.arm()
}

func (d *watchdog) leave() {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.inCall = false
}

func (d *watchdog) add(w *watched, s span) {
	d.mu.Lock()
	defer d.mu.Unlock()
	ring := &d.others
	if ring.next == nil {
		ring.prev, ring.next = ring, ring
	}
	*w = watched{span: s, prev: ring.prev, next: ring}
	w.prev.next, ring.prev = w, w
	d.arm()
}

// forget does nothing to a call that is not being watched.
func (d *watchdog) forget(w *watched) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if w.next != nil {
		w.prev.next, w.next.prev = w.next, w.prev
		w.prev, w.next = nil, nil
	}
}

// disown goes on watching a call, as one that is about no record.
func (d *watchdog) disown(w *watched) {
	d.mu.Lock()
	defer d.mu.Unlock()
	w.span = noRecords
}

func (d *watchdog) arm() {
	if d.active = true; !d.armed {
		d.armed = true
		d.worker(busy{})
	}
}

func (d *watchdog) resolve(s span) span {
	if s.first == atCounter {
		offset := d.counter.Next()
		return span{offset, offset}
	}
	return s
}

// own ends the call that the runner is in, and returns what it was about.
func (d *watchdog) own() span {
	d.mu.Lock()
	defer d.mu.Unlock()
	if !d.inCall {
		return noRecords
	}
	d.inCall = false
	return d.resolve(d.runner.span)
}

// sighting is the oldest outstanding call.
type sighting struct {
	span
	age time.Duration
	// slow says that its age has passed another doubling of the reporting threshold.
	slow bool
}

// look samples the calls, and reports whether to look again.
func (d *watchdog) look(now time.Time, slowAfter time.Duration) (oldest sighting, again bool) {
	d.mu.Lock()
	defer d.mu.Unlock()
	var found *watched
	if ring := &d.others; ring.next != nil && ring.next != ring {
		for w := ring.prev; w != ring && w.since.IsZero(); w = w.prev {
			w.since = now
		}
		found = ring.next
	}
	if w := &d.runner; d.inCall {
		if s := d.resolve(w.span); w.since.IsZero() || s != d.seen {
			d.seen, w.since, w.reported = s, now, 0
		}
		// Acks that wait behind a call that hangs are not to blame, so the call wins a tie.
		if found == nil || !found.since.Before(w.since) {
			found = w
		}
	}
	if found != nil {
		oldest = sighting{span: found.span, age: now.Sub(found.since)}
		if found == &d.runner {
			oldest.span = d.seen
		}
		if oldest.slow = oldest.age >= slowAfter<<found.reported; oldest.slow {
			found.reported++
		}
	}
	d.armed, d.active = found != nil || d.active, false
	return oldest, d.armed
}
