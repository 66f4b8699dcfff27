package partitionworker

import (
	"bytes"
	"fmt"
	"runtime/pprof"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/troupe-go/troupe/committer"
)

// span is the offsets that a call is about.
type span struct{ first, last int64 }

// Values of span.first that are not offsets.
const (
	noRecord  = -1
	atCounter = -2 // the record that the progress counter points at
)

// watched is a call that is outstanding. Reading the clock for each record would
// cost more than decoding it, so the watchdog samples: a call is as old as the
// first look that found it.
type watched struct {
	span
	seen     span
	since    time.Time // zero until it is seen
	reported int
}

// watchdog is the list of outstanding calls, which the runner writes and the worker reads.
type watchdog struct {
	worker func(any)

	mu      sync.Mutex
	counter *committer.Counter
	inCall  bool
	runner  watched // the call that the runner is in
	others  map[*watched]struct{}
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
	if d.others == nil {
		d.others = map[*watched]struct{}{}
	}
	*w, d.others[w] = watched{span: s}, struct{}{}
	d.arm()
}

func (d *watchdog) forget(w *watched) {
	d.mu.Lock()
	defer d.mu.Unlock()
	delete(d.others, w)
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
		return span{first: noRecord}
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
	sample := func(w *watched) {
		if s := d.resolve(w.span); w.since.IsZero() || s != w.seen {
			w.seen, w.since, w.reported = s, now, 0
		}
		if found == nil || w.since.Before(found.since) || w.since.Equal(found.since) && w.seen.first < found.seen.first {
			found = w
		}
	}
	if d.inCall {
		sample(&d.runner)
	}
	for w := range d.others {
		sample(w)
	}
	if found != nil {
		oldest = sighting{span: found.seen, age: now.Sub(found.since)}
		if oldest.slow = oldest.age >= slowAfter<<found.reported; oldest.slow {
			found.reported++
		}
	}
	d.armed, d.active = found != nil || d.active, false
	return oldest, d.armed
}

// labels mark the runner's goroutine and those that it starts: in the
// application's profiles, and for stacks.
func (r *runner) labels() pprof.LabelSet {
	return pprof.Labels("topic", r.p.Topic, "partition", strconv.Itoa(int(r.p.Partition)), workerLabel, fmt.Sprintf("%p", r))
}

const workerLabel = "troupe_worker"

// stacks returns the stacks of the runner's goroutines. They show no arguments.
func (r *runner) stacks() string {
	var profile bytes.Buffer
	_ = pprof.Lookup("goroutine").WriteTo(&profile, 1) // a bytes.Buffer takes everything
	label := fmt.Sprintf("%q:\"%p\"", workerLabel, r)
	var own []string
	for stack := range strings.SplitSeq(profile.String(), "\n\n") {
		if _, frames, found := strings.Cut(stack, label); found {
			own = append(own, strings.TrimLeft(frames, "}\n"))
		}
	}
	return strings.Join(own, "\n\n")
}
