package partitionworker

import "time"

// longWait is the backoff from which a partition gives its buffers up meanwhile.
const longWait = time.Second

// await makes a task wait for its next attempt. Lanes keep their own order, so
// there the first to be due comes first; otherwise the oldest does.
func (r *runner) await(t *task, delay time.Duration) {
	t.due, t.stalled = time.Now().Add(delay), false
	if r.lanes != nil {
		r.window.failed.put(t, int64(t.due.Sub(r.p.began)))
	} else {
		r.window.failed.put(t, t.first)
	}
}

// hurry ends every backoff.
func (r *runner) hurry() {
	failed := r.window.failed
	r.notBefore, r.window.failed = time.Time{}, nil
	for _, t := range failed {
		r.await(t, 0)
	}
}

// retry starts a task that is due, and reports whether there was one.
func (r *runner) retry() bool {
	if r.lanes != nil {
		return r.startLanes()
	}
	t := r.window.failed.first()
	if t == nil || r.drain != "" || time.Now().Before(t.due) || !r.seat.take() {
		return false
	}
	r.attempt(r.window.failed.take())
	return true
}

// nextDue returns when time alone gives the runner something to do, or zero.
func (r *runner) nextDue() (due time.Time) {
	if r.paused || r.drain != "" {
		return due
	}
	if t := r.window.failed.first(); t != nil && (r.lanes != nil || !r.seat.waits()) {
		due = t.due
	}
	if at := r.notBefore; !at.IsZero() && r.hasRoom() && r.displaced == nil && (due.IsZero() || at.Before(due)) {
		due = at
	}
	return due
}

// park frees what memory it can while the partition is paused or in a long
// backoff, so that any number of such partitions starve no other. If no later
// record has finished, that is all of it, and the rest are fetched again.
func (r *runner) park() {
	w := r.window
	next := w.failed.first()
	stalled := next != nil && next.stalled && (r.lanes == nil || len(r.lanes.ready) == 0)
	if w.head == nil || !r.lanes.idle() || !r.paused && !stalled {
		return
	}
	if r.paused || !r.hasRoom() {
		if r.shed(); w.outstanding == 0 && w.ahead() == 0 && r.drain == "" {
			if r.rewind(); next != nil {
				r.notBefore = next.due
			}
			return
		}
	}
	if w.outstanding == 0 {
		w.compact(r.run)
	}
}
