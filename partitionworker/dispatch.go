package partitionworker

import (
	"github.com/troupe-go/troupe/kafka"
	"github.com/troupe-go/troupe/wire"
)

// hasRoom reports whether more records may be delivered.
func (r *runner) hasRoom() bool {
	if r.lanes != nil {
		return r.lanes.hasRoom(r.window)
	}
	return len(r.window.failed) == 0
}

// dispatch delivers some of the decoded records.
func (r *runner) dispatch() {
	s, struck, anyStrikes := r.p.strikeAt(r.rest.FirstOffset())
	switch {
	case r.lanes != nil:
		r.dispatchToLanes(anyStrikes)
	case r.actor.Batch != nil:
		batch, rest := r.rest, wire.Batch{}
		if struck {
			// What failed is tried again unchanged.
			batch, rest = wire.Split(r.rest, r.rest.Len()-wire.From(r.rest, s.last+1).Len())
		}
		t := r.newTask(0, struck)
		t.setBatch(batch)
		r.begin(t, rest)
	case anyStrikes || r.window.head != nil:
		one, rest := wire.Split(r.rest, 1)
		t := r.newTask(0, struck)
		cursor := wire.NewCursor(one)
		cursor.Next(&t.record)
		t.first, t.last = t.record.Offset, t.record.Offset
		r.begin(t, rest)
	default:
		r.streak()
	}
}

// newTask returns a task for the records of rest from the skipped-th on.
func (r *runner) newTask(skipped int, struck bool) *task {
	return &task{run: r.run, index: r.window.delivered + skipped, struck: struck}
}

func (r *runner) begin(t *task, rest wire.Batch) {
	r.window.add(t)
	r.advance(t.len(), t.last+1, rest)
	r.attempt(t)
}

// streak is the fast path: it calls the handler for record after record, with
// no task and no allocation, until a call returns anything but a plain nil.
func (r *runner) streak() {
	var (
		handle, counter, ctx = r.actor.Record, r.counter, &r.call
		cursor               = wire.NewCursor(r.rest)
		most                 = r.rest.Len()
		record               kafka.Record
		called               int
		err                  error
	)
	if every := r.p.cfg.Ledger.Config().Every; every > 0 {
		most = min(most, every)
	}
	ctx.takesRecords, ctx.retries, ctx.deferred = true, 0, nil
	r.dog.enter(span{first: atCounter})
	for called < most && !r.interrupted.Load() && cursor.Next(&record) {
		// All that precedes the record is finished. The one store also tells the
		// watchdog, and the recovery from a panic, which record is in hand.
		counter.Set(record.Offset)
		called++
		if err = handle(ctx, record); err != nil || ctx.deferred != nil {
			break
		}
	}
	r.dog.leave()
	if called == 0 {
		return
	}

	var rest wire.Batch
	if called < r.rest.Len() {
		_, rest = wire.Split(r.rest, called)
	}
	if err == nil && ctx.deferred == nil {
		r.advance(called, record.Offset+1, rest)
		r.p.cfg.Ledger.Finished(called)
		return
	}
	t := r.newTask(called-1, false)
	t.record, t.first, t.last = record, record.Offset, record.Offset
	r.window.add(t)
	r.advance(called, record.Offset+1, rest)
	r.p.cfg.Ledger.Finished(called - 1)
	r.markCalling(t)
	r.returned(t, err, ctx.deferred)
}

// attempt calls the handler for a task, unless its attempts are spent and a policy takes over.
func (r *runner) attempt(t *task) {
	retries := 0
	if t.struck {
		s, _, _ := r.p.strikeAt(t.first)
		if policy := r.p.cfg.Failure; s.spent(policy) && s.action(policy) != Hold {
			r.giveUp(t, s)
			return
		}
		retries = s.waits
	}
	r.markCalling(t)
	if r.lanes != nil {
		r.lanes.running++
		go r.callConcurrently(t, retries)
		return
	}
	ctx := &r.call
	ctx.takesRecords, ctx.retries, ctx.deferred = true, retries, nil
	r.dog.enter(span{t.first, t.last})
	err := r.handle(ctx, t)
	r.dog.leave()
	r.returned(t, err, ctx.deferred)
}

func (r *runner) handle(ctx *call, t *task) error {
	if r.actor.Batch != nil {
		return r.actor.Batch(ctx, t.batch)
	}
	return r.actor.Record(ctx, t.record)
}

func (r *runner) markCalling(t *task) {
	delete(r.window.failed, t)
	t.state = calling
	r.window.outstanding++
}

// returned acts on a call that the runner made itself.
func (r *runner) returned(t *task, err error, ack *Ack) {
	if err != nil || ack == nil {
		r.settle(t, err)
		return
	}
	tasks := 1
	if r.actor.Record != nil {
		tasks = t.run.Batch.Len()
	}
	t.run.outliveChunk(tasks)
	r.dog.add(&t.watch, span{t.first, t.last})
	ack.bind(t)
}

func (r *runner) takeOutcome(o outcome) {
	t := o.task
	if o.returned {
		r.lanes.running--
	}
	switch {
	case r.halted():
	case o.crash != nil && t.epoch != r.window:
		r.crashed(span{first: noRecord}, o.crash)
	case o.crash != nil:
		r.crashed(span{t.first, t.last}, o.crash)
	case o.final:
		r.dog.forget(&t.watch)
		if t.epoch == r.window {
			r.settle(t, o.err)
		}
	}
}
