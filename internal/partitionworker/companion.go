package partitionworker

import (
	"context"
	"errors"
	"sync/atomic"

	"github.com/troupe-go/troupe/internal/partitionworker/core"
	"github.com/troupe-go/troupe/kafka"
)

// A retry or replay partition is a companion of its source. It has a position, failures and a runner of its own, but
// no Actor: it relays its calls to the source's, through the mailbox. The first such call links the two runners. From
// then on they restart together, since the Actor may hold the companion's acks, and the source is the last to drain.

var errLinkedRestart = errors.New("a partition that shares the actor has restarted")

// relay is the companion's side.
type relay struct {
	r *runner
	// active is set if the runner is a companion's, and the handler has state.
	active bool
	// source is the linked runner, or nil.
	source atomic.Pointer[runner]
	// running is set while the Actor is in one of this runner's calls. Until then, a call only waits for its turn.
	running atomic.Bool
	// drained is set if the runner has ended with no call or ack outstanding.
	drained atomic.Bool
}

// relayed is one call.
type relayed struct {
	from *runner
	// session is nil, and offset -1, if the call is not for a record.
	session *session
	offset  int64
	call    func(*Actor) error
	// seen is the last reading of the interrupts that let the call begin.
	seen interruptsSeen
	// claimed is set by whichever comes first: the call, or the end of the wait for it.
	claimed atomic.Bool
	// reply gets the call's result. After a panic it may get a second answer, from passOnTerminal.
	reply chan answer
}

// init reports whether the runner relays its calls.
func (y *relay) init(r *runner, handler Handler) bool {
	y.r, y.active = r, r.p.aside.isQueue && !handler.Stateless
	return y.active
}

// actor stands in for the application's. Records go through call.
func (y *relay) actor(Control) Actor {
	return Actor{
		Record: func(context.Context, kafka.Record) error { return nil },
		Flush: func(ctx context.Context, draining bool) {
			if y.source.Load() != nil {
				y.flush(ctx, draining)
			}
		},
	}
}

func (y *relay) flush(ctx context.Context, draining bool) {
	_ = y.call(&relayed{offset: -1, call: func(actor *Actor) error { // it fails only if the actor is gone
		if actor.Flush != nil {
			actor.Flush(ctx, draining)
		}
		return nil
	}})
}

// record relays the call for a task.
func (y *relay) record(s *session, t *core.Task, call func(*Actor) error) error {
	c := &relayed{session: s, offset: t.First, call: call, seen: y.r.pool.lastSeen()}
	if t.Retries > 0 && y.source.Load() == nil {
		// It may crash the Actor again, and would take the source's deferred work with it each time.
		y.flush(newCallback(y.r, unwatched), false)
	}
	return y.call(c)
}

// call has the source's runner call its Actor, and waits for that. If the source has crashed or gone, this runner
// is about to be stopped too, and no attempt is spent here.
func (y *relay) call(c *relayed) error {
	ctx, offset := y.r.ctx, c.offset
	c.from, c.reply = y.r, make(chan answer, 2)
	source, err := y.r.p.Source(ctx)
	if err != nil || source.post(letter{relayed: c, reply: c.reply}) != nil {
		return core.Postpone(offset, abandonAfter)
	}
	var a answer
	select {
	case a = <-c.reply:
	case <-ctx.Done():
		if !c.claimed.Swap(true) {
			return ctx.Err()
		}
		a = <-c.reply // the record's memory is in use until then
	}
	if !c.claimed.Load() {
		return core.Postpone(offset, abandonAfter) // the mailbox was closed
	}
	if errors.Is(a.err, errLinkedRestart) {
		select {
		case <-ctx.Done():
		case a = <-c.reply:
		}
	}
	return a.err
}

// Source returns the partition that has the Actor: p itself, unless it is a companion.
func (p *Partition) Source(ctx context.Context) (*Partition, error) {
	if !p.aside.isQueue {
		return p, nil
	}
	return p.workers.Owned(ctx, kafka.TopicPartition{Topic: p.aside.sourceTopic(), Partition: p.Partition})
}

// withActor returns the runner whose Actor r's calls go to.
func (r *runner) withActor() *runner {
	if source := r.relay.source.Load(); source != nil {
		return source
	}
	return r
}

// companions is the source's side. Only the runner's turns use it.
type companions struct {
	r       *runner
	runners map[*runner]struct{}
	// running is the relayed call that the Actor is in, or nil.
	running *relayed
	// culprit is the relayed call that crashed the runner, with cause.
	culprit *relayed
	cause   *core.Outcome
}

func (cs *companions) linked() bool { return len(cs.runners) > 0 }

// serve begins a relayed call, unless its runner has ended or is about to.
func (cs *companions) serve(c *relayed) {
	r := cs.r
	var refusal error
	switch {
	case c.claimed.Swap(true), !cs.link(c.from):
		refusal = errLinkedRestart
	case c.session != nil && c.from.interrupts.urgentSince(c.seen):
		refusal = core.ErrUntried // a pause, a seek or a drain has come while it waited
	}
	if refusal != nil {
		c.reply <- answer{err: refusal}
		r.turns.signal()
		return
	}
	cs.running = c
	c.from.relay.running.Store(true)
	r.host.call(0, func(context.Context) error {
		err := errLinkedRestart
		defer func() {
			c.from.relay.running.Store(false)
			c.reply <- answer{err: err}
		}()
		err = c.call(&r.host.actor)
		return nil
	}, func() {
		cs.running = nil
		if c.from.ctx.Err() != nil {
			cs.ended(c.from) // before the Actor, whose call was cancelled, gets another
		}
	})
}

// ended replaces the source's runner, unless the companion's has drained.
func (cs *companions) ended(companion *runner) {
	delete(cs.runners, companion)
	if r := cs.r; !companion.relay.drained.Load() && r.ctx.Err() == nil {
		r.crash(core.Crash(errLinkedRestart), ErrFenced, true)
	}
}

// link reports false if the companion is linked to an earlier runner of the source.
func (cs *companions) link(companion *runner) bool {
	r := cs.r
	if !companion.relay.source.CompareAndSwap(nil, r) {
		return companion.relay.source.Load() == r
	}
	if cs.runners == nil {
		cs.runners = map[*runner]struct{}{}
	}
	cs.runners[companion] = struct{}{}
	unlink := context.AfterFunc(r.ctx, func() { r.post(func() { cs.restart(companion) }) })
	context.AfterFunc(companion.ctx, func() {
		unlink()
		r.post(func() { cs.ended(companion) })
	})
	return true
}

// blame reports whether a callback that has crashed was a relayed call. Its companion then spends the attempt and the restart.
func (cs *companions) blame(o *core.Outcome) bool {
	cs.culprit, cs.cause = cs.running, o
	return cs.culprit != nil
}

// passOnTerminal ends a relayed call that has panicked with a Terminal error, since no restart follows that. It reports
// whether the call was for a record, whose own partition then stops the consumer.
func (cs *companions) passOnTerminal(o *core.Outcome) bool {
	if cs.running == nil {
		return false
	}
	cs.running.reply <- answer{err: core.Terminal(o.Err)}
	return cs.running.session != nil
}

// restart passes the end of the source's runner on.
func (cs *companions) restart(companion *runner) {
	culprit, o := cs.culprit, cs.cause
	companion.post(func() {
		switch {
		case companion.ctx.Err() != nil:
		case culprit != nil && culprit.from == companion:
			culprit.session.charge(culprit.offset, culprit.offset, o, "")
			companion.crashAt(culprit.offset, o, ErrFenced, false)
		default:
			companion.crash(core.Crash(errLinkedRestart), ErrFenced, true)
		}
	})
}

// commitAfter passes on a commit that the Actor has asked for.
func (cs *companions) commitAfter() {
	for companion := range cs.runners {
		Control{r: companion}.CommitAfter()
	}
}
