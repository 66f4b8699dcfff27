package partitionworker

import "github.com/troupe-go/troupe/internal/actors"

// inbox is what other goroutines have left for the runner.
type inbox struct {
	deliveries []actors.Delivery
	outcomes   []outcome
	lease      actors.Lease
}

// interrupt makes the runner look at its orders before its next record. There may be no runner.
func (r *runner) interrupt() {
	if r != nil {
		r.interrupted.Store(true)
		r.signal()
	}
}

func (r *runner) deliver(d actors.Delivery) {
	r.inboxMu.Lock()
	r.inbox.deliveries = append(r.inbox.deliveries, d)
	r.inboxMu.Unlock()
	r.signal()
}

func (r *runner) grant(lease actors.Lease) {
	r.inboxMu.Lock()
	r.inbox.lease = lease
	r.inboxMu.Unlock()
	r.signal()
}

func (r *runner) report(o outcome) {
	if r.ctx.Err() != nil && !o.returned {
		return
	}
	if o.final {
		r.dog.forget(&o.task.watch) // now, since the runner may be in a long call or commit
	}
	r.inboxMu.Lock()
	r.inbox.outcomes = append(r.inbox.outcomes, o)
	r.inboxMu.Unlock()
	if o.err != nil || o.crash != nil {
		r.interrupted.Store(true)
	}
	r.signal()
}

func (r *runner) takeInbox() {
	r.inboxMu.Lock()
	in := r.inbox
	r.inbox = inbox{outcomes: r.spare}
	r.inboxMu.Unlock()
	r.spare = nil
	if in.lease.Size() > 0 {
		if r.lease, r.awaited = in.lease, false; r.decoder == nil {
			r.lease.Release()
		}
	}
	for i := range in.deliveries {
		if d := &in.deliveries[i]; d.Feed == r.feed {
			r.queue = append(r.queue, *d)
		} else {
			discard(d)
		}
	}
	for _, o := range in.outcomes {
		r.takeOutcome(o)
	}
	clear(in.outcomes)
	r.spare = in.outcomes[:0]
}

func (r *runner) takeOutcome(o outcome) {
	t := o.task
	// A task from before a seek counts for nothing, but its crash is still a crash.
	current := t.epoch == r.window
	if o.returned {
		r.lanes.running--
		t.running = false
		t.run.drop()
	}
	if !current {
		r.dog.forget(&t.watch)
	}
	switch {
	case o.crash != nil && current:
		r.crashed(span{t.first, t.last}, o.crash)
	case o.crash != nil:
		r.crashed(noRecords, o.crash)
	case o.final && current:
		r.settle(t, o.err)
	}
}
