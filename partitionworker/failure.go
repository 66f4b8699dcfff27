package partitionworker

import (
	"cmp"
	"time"

	"github.com/troupe-go/troupe/telemetry"
	"github.com/troupe-go/troupe/wire"
)

// longWait is the backoff from which a partition gives its buffers up meanwhile.
const longWait = time.Second

// settle acts on the outcome of one attempt.
func (r *runner) settle(t *task, err error) {
	r.window.outstanding--
	if r.ctx.Err() != nil {
		return // Troupe's own cancellation is no verdict on the record
	}
	if err == nil {
		r.finish(t)
		return
	}
	if named := cmp.Or(find(err, failedAt), find(err, doneBefore)); named != nil && t.first < named.offset && named.offset <= t.last {
		if done := t.len() - wire.From(t.batch, named.offset).Len(); done < t.len() {
			rest := r.divide(t, done)
			r.finish(t)
			t = rest
		}
	}
	if find(err, terminal) != nil {
		r.fail(t.first, err)
		r.await(t, 0)
		return
	}

	policy := r.p.cfg.Failure
	s := r.p.charge(r, t.first, t.last, err, false)
	t.struck, r.troubled = true, true
	delay := policy.Backoff.Delay(max(1, s.waits))
	if v := find(err, retryAfter); v != nil && v.delay > 0 {
		delay = v.delay
	} else if v == nil && s.spent(policy) && s.action(policy) != Hold {
		// No further call is made for it, so neither a backoff nor a drain need delay the policy.
		r.await(t, 0)
		r.giveUp(t, s)
		return
	}
	r.await(t, delay)
	if s.held(policy) || delay >= longWait {
		r.park(t.due)
	}
}

func (r *runner) finish(t *task) {
	if t.struck {
		r.p.editStrikes(r, func(strikes map[int64]strike) { delete(strikes, t.first) })
	}
	r.lanes.remove(t)
	r.window.remove(t)
	r.publish()
	r.p.cfg.Ledger.Finished(t.len())
}

// await makes a task wait for its next attempt.
func (r *runner) await(t *task, delay time.Duration) {
	t.state, t.due = waiting, time.Now().Add(delay)
	if r.window.failed == nil {
		r.window.failed = map[*task]struct{}{}
	}
	r.window.failed[t] = struct{}{}
}

// park frees what memory it can during a long backoff. If no later record has
// finished, that is all of it, and the failed one is fetched again when it is due.
func (r *runner) park(until time.Time) {
	switch w := r.window; {
	case r.lanes != nil:
		// Other keys go on, until the window is full.
	case w.outstanding == 0 && w.ahead() == 0:
		r.rewind()
		r.notBefore = until
	default:
		r.shed()
	}
}

// hurry ends every backoff.
func (r *runner) hurry() {
	r.notBefore = time.Time{}
	for t := range r.window.failed {
		t.due = time.Now()
	}
}

// oldestFailed returns the failed task that must be tried before any other, when calls are made in order.
func (w *window) oldestFailed() *task {
	if len(w.failed) == 0 {
		return nil
	}
	t := w.head
	for t.state != waiting {
		t = t.next
	}
	return t
}

// retry starts a task that is due, and reports whether there was one.
func (r *runner) retry() bool {
	if r.lanes != nil {
		return r.startLanes()
	}
	t := r.window.oldestFailed()
	if t == nil || r.drain != "" || time.Now().Before(t.due) {
		return false
	}
	r.attempt(t)
	return true
}

// nextDue returns when time alone gives the runner something to do, or zero.
func (r *runner) nextDue() (due time.Time) {
	if r.paused || r.drain != "" {
		return due
	}
	consider := func(at time.Time) {
		if due.IsZero() || at.Before(due) {
			due = at
		}
	}
	if r.lanes != nil {
		for t := range r.window.failed {
			consider(t.due)
		}
	} else if t := r.window.oldestFailed(); t != nil {
		consider(t.due)
	}
	if !r.notBefore.IsZero() && r.hasRoom() && r.displaced == nil {
		consider(r.notBefore)
	}
	return due
}

// giveUp applies the policy to a task whose attempts are spent. Only single
// records are set aside, so a batch is narrowed down first.
func (r *runner) giveUp(t *task, s strike) {
	action := s.action(r.p.cfg.Failure)
	switch {
	case !action.setsAside():
		r.fail(t.first, s.err)
		r.await(t, 0)
	case t.len() > 1 && !s.named:
		second := r.divide(t, t.len()/2)
		r.await(t, 0)
		r.p.editStrikes(r, func(strikes map[int64]strike) {
			strikes[t.first] = strike{last: t.last, probe: true, crashes: s.crashes, release: s.release, waits: 1}
			strikes[second.first] = strike{last: second.last, probe: true, release: s.release, waits: 1}
		})
		second.struck = true
	default:
		if t.len() > 1 {
			r.divide(t, 1)
		}
		r.p.cfg.Bus.Emit(telemetry.RecordSkipped{TopicPartition: r.p.TopicPartition, Offset: t.first, Attempts: s.attempts, Err: s.err})
		r.finish(t)
		if s.crashes > 0 {
			r.worker(refund{s.crashes})
		}
	}
}

// divide cuts a batch's task after n records. The rest become a task that is due at once.
func (r *runner) divide(t *task, n int) *task {
	head, tail := wire.Split(t.batch, n)
	rest := &task{run: t.run, index: t.index + n, lane: t.lane}
	rest.setBatch(tail)
	t.setBatch(head)
	r.window.unfinished -= rest.len()
	r.window.add(rest)
	r.lanes.insertAfter(t, rest)
	r.await(rest, 0)
	return rest
}
