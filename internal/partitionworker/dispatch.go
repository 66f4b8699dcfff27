package partitionworker

import (
	"github.com/troupe-go/troupe/internal/wire"
	"github.com/troupe-go/troupe/kafka"
)

// hasRoom reports whether more records may be delivered.
func (r *runner) hasRoom() bool {
	if r.lanes != nil {
		return r.lanes.hasRoom(r.window)
	}
	return len(r.window.failed) == 0
}

// dispatch delivers some of the decoded records, and reports whether it could.
func (r *runner) dispatch() bool {
	switch {
	case r.p.queued:
		return r.dispatchEntry()
	case r.lanes != nil && r.actor.Batch != nil:
		r.queueBatches()
	case r.lanes != nil:
		r.queueRecords()
	case r.actor.Record != nil && !r.affordsAck(), !r.seat.take():
		return false
	case r.actor.Batch != nil:
		t := r.newTask(0)
		t.setBatch(r.rest)
		r.begin(t, wire.Batch{})
	case r.struck || r.window.head != nil:
		t, cursor := r.newTask(0), wire.NewCursor(r.rest)
		cursor.Next(&t.record)
		t.first, t.last = t.record.Offset, t.record.Offset
		_, rest := wire.Split(r.rest, 1)
		r.begin(t, rest)
	default:
		r.streak()
	}
	return true
}

// newTask returns a task for the records of rest from the skipped-th on.
func (r *runner) newTask(skipped int) *task {
	return &task{run: r.run, index: r.window.delivered + skipped, struck: r.struck}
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
		ahead                wire.Ahead
		decoded              []kafka.Record
		record               = &ahead[0]
		called               int
		err                  error
	)
	if r.seat != nil {
		most = 1
	} else if every := r.p.cfg.Ledger.Config().Every; every > 0 {
		most = min(most, every)
	}
	ctx.takesRecords, ctx.retries, ctx.deferred = true, 0, nil
	first := r.rest.FirstOffset()
	watch := r.p.startWatch(first, true)
	r.p.meter.lend(r)
	r.dog.enter(span{first: atCounter})
	for called < most && !r.interrupted.Load() {
		if len(decoded) == 0 {
			decoded = cursor.Fill(ahead[:min(len(ahead), most-called)])
		}
		record, decoded = &decoded[0], decoded[1:]
		// All that precedes the record is finished. The one store also tells the
		// watchdog, and the recovery from a panic, which record is in hand.
		counter.Set(record.Offset)
		called++
		if err = handle(ctx, *record); err != nil || ctx.deferred != nil || ctx.output != nil {
			break
		}
	}
	r.dog.leave()
	r.seat.give()
	done := int64(called)
	if err != nil || ctx.deferred != nil || ctx.output != nil {
		done--
	}
	r.p.meter.reclaim(r, done, record.Timestamp)
	r.p.stopWatch(watch, first, called, called, err)
	if called == 0 {
		return
	}

	var rest wire.Batch
	if called < r.rest.Len() {
		_, rest = wire.Split(r.rest, called)
	}
	if err == nil && ctx.deferred == nil && ctx.output == nil {
		r.advance(called, record.Offset+1, rest)
		r.p.cfg.Ledger.Finished(called)
		return
	}
	t := r.newTask(called - 1)
	t.setRecord(*record)
	t.output, ctx.output = ctx.output, nil
	r.window.add(t)
	r.advance(called, record.Offset+1, rest)
	r.p.cfg.Ledger.Finished(called - 1)
	r.window.outstanding++
	r.returned(t, err, ctx.deferred)
}

// attempt calls the handler for a task, unless a policy takes over. The caller has taken a slot for it.
func (r *runner) attempt(t *task) {
	retries, admitted := 0, true
	if t.struck {
		retries, admitted = r.admit(t)
	}
	if !admitted {
		return
	}
	r.window.outstanding++
	if r.lanes != nil {
		r.launch(t, retries)
		return
	}
	ctx := &r.call
	ctx.takesRecords, ctx.retries, ctx.deferred = true, retries, nil
	r.dog.enter(span{t.first, t.last})
	err := r.handle(ctx, t)
	r.dog.leave()
	r.seat.give()
	r.returned(t, err, ctx.deferred)
}

func (r *runner) handle(ctx *call, t *task) error {
	// A call made behind deferred acks only hands its record on, in less time than timing it would take.
	watch := r.p.startWatch(t.first, r.lanes != nil || r.actor.Batch != nil || r.window.head == t)
	err := r.invoke(ctx, t)
	r.p.stopWatch(watch, t.first, 1, t.len(), err)
	return err
}

func (r *runner) invoke(ctx *call, t *task) error {
	defer func() { t.output, ctx.output, ctx.takesRecords = ctx.output, nil, false }()
	if ctx.first = t.first; r.p.queued {
		return r.handleEntry(ctx, t)
	}
	if r.actor.Batch != nil {
		err := r.actor.Batch(ctx, t.batch)
		if named := find(err, failedAt); named != nil && named.offset > t.first && ctx.deferred != nil {
			// The records before it wait for an ack that an error voids, so the whole batch has failed.
			return FailedAt(-1, err)
		}
		return err
	}
	return r.actor.Record(ctx, t.record)
}

// returned acts on a call that the runner made itself.
func (r *runner) returned(t *task, err error, ack *Ack) {
	if err != nil || ack == nil {
		r.settle(t, err)
		return
	}
	t.run.outliveChunk(1)
	if !ack.unwatched {
		r.dog.add(&t.watch, span{t.first, t.last})
	}
	ack.bind(t)
}
