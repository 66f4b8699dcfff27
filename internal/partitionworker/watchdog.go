package partitionworker

import (
	"slices"
	"sync/atomic"
	"time"

	"github.com/troupe-go/troupe/internal/partitionworker/core"
	"github.com/troupe-go/troupe/telemetry"
)

// looksPerLimit is how often calls are sampled within the time that they may take.
const looksPerLimit = 8

// watchdog reports a runner's slow calls, and ends the incarnation at one that times out. Reading the clock for each
// record would cost more than decoding it, so it samples: a call is as old as the first look that found it.
type watchdog struct {
	r      *runner
	origin time.Time
	// next is the time of the next look, and zero while nothing needs one.
	next time.Time
	// walks are the streams and the key functions that are running.
	walks []*walk
	// flushing, unless zero, follows the offset of the oldest task that a Collector is flushing. Any goroutine may set it.
	flushing atomic.Int64
}

// walk is a job that calls the application's code for record after record, and publishes the offset in hand.
type walk struct {
	watchdog *watchdog
	session  *session
	start    walkStart
	// watch is about the call for offset.
	offset int64
	watch  core.Watch
}

// outstanding is a call or an ack. Its offsets are -1, and its session nil, if it is about no records.
type outstanding struct {
	session     *session
	first, last int64
	watch       *core.Watch
	released    bool
	ack         bool
	// task is nil in a stream.
	task *core.Task
	// began is the start that handler_timeout counts from. It is at or before the first look that found the call.
	began time.Duration
}

// blamedBefore reports whether o has been outstanding longer than other, which was found first. Acks that wait behind a
// call that hangs are not to blame, so of those that one look found, a call comes before an ack.
func (o outstanding) blamedBefore(other outstanding) bool {
	switch {
	case o.watch.Since != other.watch.Since:
		return o.watch.Since < other.watch.Since
	case o.released != other.released:
		return o.released
	}
	return !o.ack && o.began < other.began
}

func (d *watchdog) beginWalk(s *session, inHand func() int64) *walk {
	w := &walk{watchdog: d, session: s, start: walkStart{inHand: inHand}}
	d.walks = append(d.walks, w)
	d.arm()
	return w
}

func (w *walk) end() {
	w.watchdog.walks = slices.DeleteFunc(w.watchdog.walks, func(other *walk) bool { return other == w })
}

// arm makes sure that a look will come.
func (d *watchdog) arm() {
	if d.next.IsZero() {
		cfg := &d.r.p.workers.Config
		limit := cfg.SlowAfter
		if cfg.HandlerTimeout > 0 {
			limit = min(limit, cfg.HandlerTimeout)
		}
		d.next = d.r.now.Add(max(limit/looksPerLimit, time.Millisecond))
	}
}

// nextLook returns when a turn has to call look, or zero.
func (d *watchdog) nextLook() time.Time {
	if s := d.r.session; s != nil && s.status.Calling+s.status.Awaiting > 0 || d.r.host.calling() {
		d.arm()
	}
	return d.next
}

// all yields the calls, and then the acks.
func (d *watchdog) all(yield func(outstanding) bool) {
	r, now := d.r, d.r.now.Sub(d.origin)
	// A relayed call is its companion's to watch, and only from when the Actor has it.
	queued := r.relay.active && !r.relay.running.Load()
	if watch := r.host.callback; watch != nil && !queued && r.companions.running == nil {
		if !yield(outstanding{first: -1, last: -1, watch: watch, began: startOf(watch.Began, now)}) {
			return
		}
	}
	for _, w := range d.walks {
		offset, began := w.start.get(now)
		if offset != w.offset {
			w.offset, w.watch = offset, core.Watch{}
		}
		if !yield(outstanding{session: w.session, first: w.offset, last: w.offset, watch: &w.watch, began: began}) {
			return
		}
	}
	for c, t := range r.pool.calls {
		// A call that has ended, but is still listed, may have had its task reused.
		if c.task != nil && !queued && !yield(outstanding{c.session, t.First, t.Last, &t.Watch, t.Released, false, t, startOf(&c.began, now)}) {
			return
		}
	}
	if s := r.session; s != nil {
		for t := range s.core.AwaitingAcks {
			if !t.Watch.Exempt && !yield(outstanding{s, t.First, t.Last, &t.Watch, t.Released, true, t, startOf(t.Watch.Began, now)}) {
				return
			}
		}
	}
}

// find returns the call, ack or write that is outstanding for the records from offset on.
func (d *watchdog) find(offset int64) (outstanding, bool) {
	for o := range d.all {
		if o.first == offset && o.session == d.r.session {
			return o, true
		}
	}
	// A batch that only waits for its collection to fill stops nothing.
	if t := d.r.session.core.Awaiting(offset); t != nil && (!t.Watch.Exempt || d.flushing.Load() == offset+1) {
		return outstanding{session: d.r.session, first: t.First, last: t.Last}, true
	}
	return outstanding{}, false
}

// look samples the calls, if it is time to, and acts on the oldest.
func (d *watchdog) look() {
	r, cfg := d.r, &d.r.p.workers.Config
	if d.next.IsZero() || r.now.Before(d.next) {
		return
	}
	now := r.now.Sub(d.origin)
	var oldest outstanding
	earliest := now
	for o := range d.all {
		if o.watch.Since == 0 {
			o.watch.Since = now
		}
		earliest = min(earliest, o.began)
		if oldest.watch == nil || o.blamedBefore(oldest) {
			oldest = o
		}
	}
	d.next = time.Time{}
	if oldest.watch == nil {
		r.p.meter.calling.Store(0)
		return
	}
	d.arm()
	age := now - oldest.watch.Since
	r.p.meter.calling.Store(int64(age))
	deadline := d.origin.Add(earliest + cfg.HandlerTimeout)
	if cfg.HandlerTimeout > 0 && deadline.After(r.now) && deadline.Before(d.next) {
		d.next = deadline
	}
	// Part of a batch that an operator has released must not hang again for ever.
	if cfg.HandlerTimeout > 0 && !deadline.After(r.now) || oldest.released && age >= cfg.SlowAfter {
		o := r.pool.admission.judgeTimeout(oldest, core.Crash(ErrHandlerTimeout))
		oldest.session.charge(oldest.first, oldest.last, o, "")
		r.crashAt(oldest.first, o, ErrHandlerTimeout, cfg.HandlerTimeout == 0)
	} else if age >= cfg.SlowAfter<<oldest.watch.Reports {
		oldest.watch.Reports++
		tp, offset := r.p.locate(oldest.first)
		r.p.workers.reportSlow(ownerOf(r.withActor()), telemetry.HandlerSlow{TopicPartition: tp, Offset: offset, Running: age})
	}
}
