package partitionworker

import (
	"github.com/troupe-go/troupe/internal/wire"
)

// settle acts on the outcome of one attempt.
func (r *runner) settle(t *task, err error) {
	r.window.outstanding--
	if r.ctx.Err() != nil {
		return // Troupe's own cancellation is no verdict on the record
	}
	if t.output != nil {
		var awaited bool
		if awaited, err = r.write(t, err); awaited || r.ctx.Err() != nil {
			return
		}
	}
	if err == nil {
		r.finish(t)
		return
	}
	if named := find(err, failedAt|doneBefore); named != nil && t.first < named.offset && named.offset <= t.last {
		r.finishBefore(t, named.offset)
	}
	if find(err, terminal) != nil {
		r.fail(t.first, err)
	}
	if v := find(err, terminal|outOfTurn); v != nil {
		r.await(t, v.delay)
		return
	}

	policy := r.p.policy
	s := r.p.charge(r, span{t.first, t.last}, err, false)
	t.struck, r.troubled = true, true
	delay := policy.Backoff.Delay(s.waits)
	if v := find(err, retryAfter); v != nil && v.delay > 0 {
		delay = v.delay
	} else if s.givenUp(policy) {
		// No further call is made for it, so neither a backoff nor a drain need delay the policy.
		r.giveUp(t, s)
		return
	}
	r.await(t, delay)
	t.stalled = s.held(policy) || delay >= longWait
}

// finish ends a task that succeeded.
func (r *runner) finish(t *task) {
	if t.struck {
		r.p.pardon(r, t.first)
	}
	r.p.meter.handled.Add(int64(t.len()))
	r.retire(t)
}

// retire lets the progress pass a task.
func (r *runner) retire(t *task) {
	r.lanes.remove(t)
	r.window.remove(t)
	r.publish()
	r.p.cfg.Ledger.Finished(t.len())
}

// finishBefore takes the records below offset out of a batch's task, as done.
func (r *runner) finishBefore(t *task, offset int64) {
	if t.struck {
		r.p.pardon(r, t.first)
	}
	rest := wire.From(t.batch, offset)
	done := t.len() - rest.Len()
	r.p.meter.handled.Add(int64(done))
	t.run.users++
	r.window.remove(t)
	t.index = t.indexOf(rest, r.lanes != nil)
	t.setBatch(rest)
	r.window.add(t)
	t.run.drop()
	r.publish()
	r.p.cfg.Ledger.Finished(done)
}

// admit reports whether the handler is to be called for a task that may have a
// strike. If not, a policy has taken the task over, and its slot is given back.
func (r *runner) admit(t *task) (retries int, ok bool) {
	if n := r.p.extent(t); n < t.len() {
		r.divide(t, n)
	}
	switch s := r.p.strikeOf(t); {
	case s.setAside:
		r.seat.give()
		r.retire(t)
	case s.givenUp(r.p.policy):
		r.seat.give()
		r.giveUp(t, s)
	default:
		return s.waits, true
	}
	return 0, false
}

// giveUp applies the policy to a task whose attempts are spent. Only single
// records are set aside, so a batch is narrowed down first.
func (r *runner) giveUp(t *task, s strike) {
	action := s.action(r.p.policy)
	if !action.setsAside() {
		r.fail(t.first, s.err)
		r.await(t, 0)
		return
	}
	// Each step of a search is refunded too, or it would spend the budget and wait ever longer.
	if s.crashes > 0 {
		r.worker(refund{s.crashes})
	}
	if t.len() > 1 && !s.named {
		second := r.divide(t, t.len()/2)
		r.p.editStrikes(r, func(strikes map[int64]strike) {
			for _, half := range []*task{t, second} {
				strikes[half.first] = strike{last: half.last, probe: true, release: s.release, waits: 1}
			}
		})
		r.await(t, 0)
		return
	}
	if t.len() > 1 {
		r.divide(t, 1)
	}
	r.dispose(t, s, action)
}

// setAside passes the record that a policy has dealt with. Until the progress
// has passed it too, a restart brings it back, and must not start it over.
func (r *runner) setAside(t *task) {
	r.p.pardon(r, t.first)
	r.p.editStrikes(r, func(strikes map[int64]strike) { strikes[t.first] = strike{last: t.first, setAside: true} })
	r.retire(t)
}

// divide cuts a batch's task after n records. The rest become a task that comes next.
func (r *runner) divide(t *task, n int) *task {
	head, tail := wire.Split(t.batch, n)
	rest := &task{run: t.run, index: t.indexOf(tail, r.lanes != nil), struck: true}
	rest.setBatch(tail)
	t.setBatch(head)
	r.window.unfinished -= rest.len()
	r.window.add(rest)
	if r.lanes != nil {
		r.lanes.insertAfter(t, rest)
	} else {
		r.await(rest, 0)
	}
	return rest
}
