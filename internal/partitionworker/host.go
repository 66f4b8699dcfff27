package partitionworker

import (
	"context"
	"errors"
	"sync/atomic"

	"github.com/troupe-go/troupe/internal/partitionworker/core"
)

// host takes a runner's handler through its life, and makes the calls that are not for records, one at a time.
// Unless the handler's concurrency is above 1, they also wait for the calls that are.
type host struct {
	r       *runner
	handler Handler
	// actor is written by the call that builds it, before any other call.
	actor Actor
	// waiting ends when the handler no longer needs to be built.
	waiting     context.Context
	stopWaiting context.CancelFunc
	// commitWanted is set by CommitAfter, on any goroutine.
	commitWanted atomic.Bool

	phase       phase
	initialized bool
	// stopping is set once the handler is to get no more calls but Terminate.
	stopping bool
	// callback is the call that is running, or nil.
	callback *core.Watch
	casts    casts
	// commitRunning is set while a commit that the handler asked for is.
	commitRunning bool
	// flushDue and drainFlushDue ask for a call of Flush, and unflushed says that an ack was deferred since the last.
	flushDue, drainFlushDue, unflushed bool
	// letters is how many messages the handler gets before records have their turn again. recordsDue is set once it has had them.
	letters    int
	recordsDue bool
	// lastLetters counts down the messages that were waiting when a drain began.
	lastLetters int
}

type phase int

const (
	waiting phase = iota
	mayStart
	initializing
	running
	terminating
	terminated
	exited
)

var errOneKind = core.Terminal(errors.New("the handler's Actor must set exactly one of Record and Batch"))

func (h *host) init(r *runner, handler Handler) {
	h.r, h.handler, h.casts.r = r, handler, r
	if r.relay.init(r, handler) {
		h.handler.New = r.relay.actor
	}
	h.waiting, h.stopWaiting = context.WithCancel(r.ctx)
}

func (h *host) running() bool    { return h.phase == running && !h.stopping }
func (h *host) calling() bool    { return h.callback != nil }
func (h *host) committing() bool { return h.commitRunning || h.commitWanted.Load() }

// live reports whether the handler's calls still count.
func (h *host) live() bool { return h.phase != exited && h.r.ctx.Err() == nil }

// quiet reports whether nothing but Terminate is left for the handler.
func (h *host) quiet() bool {
	return !h.calling() && !h.commitRunning && !h.drainFlushDue && !h.hasMail() && !h.r.companions.linked() && h.casts.sending == 0
}

func (h *host) mayStart() { h.phase = mayStart }
func (h *host) stop()     { h.stopping = true }

// deferred notes an ack that is to come. All partitions wait for that of a probe, so the handler is asked for it.
func (h *host) deferred(probe bool) {
	h.unflushed = true
	if probe {
		h.askForAcks()
	}
}

func (h *host) beginDrain() {
	h.stopWaiting()
	h.drainFlushDue, h.lastLetters = true, h.r.p.mail.waiting()
}

// askForAcks has the handler's Flush called, unless it has deferred nothing since the last time.
func (h *host) askForAcks() { h.flushDue = h.flushDue || h.unflushed }

// exclusive reports whether the handler takes only one call at a time.
func (h *host) exclusive() bool { return h.r.pool.limit == 1 }

// wantsTurn reports whether a callback is to come before any more records.
func (h *host) wantsTurn() bool {
	return h.flushDue || h.drainFlushDue || !h.recordsDue && h.hasMail()
}

// hasMail reports whether a message is to be delivered. Those that come during a drain do not prolong it.
func (h *host) hasMail() bool {
	s := h.r.session
	drained := s != nil && s.status.Drained && h.lastLetters <= 0 && !h.r.companions.linked()
	return !drained && h.r.p.mail.waiting() > 0 && !h.casts.waitsForRoom()
}

func (h *host) allowsRecords() bool { return !h.exclusive() || !h.calling() && !h.wantsTurn() }

// recordsHadTurn lets the messages that are waiting come after the next call for records.
func (h *host) recordsHadTurn() {
	h.recordsDue = false
	if h.exclusive() && h.hasMail() {
		h.r.interrupts.mail()
	}
}

// advance begins the handler's next callback, if one is due and may begin.
func (h *host) advance() {
	r := h.r
	if h.stopping {
		r.memory.close()
		r.pool.admission.close()
	}
	if h.calling() {
		return
	}
	switch {
	case h.phase == mayStart && h.waiting.Err() == nil:
		h.build()
	case h.running():
		h.commitIfAsked()
		if h.exclusive() && (h.wantsTurn() || h.drainFlushDue) {
			r.pool.suspend()
		}
		if !h.exclusive() || h.wantsTurn() && !r.calling() {
			h.serve()
		}
	case h.phase != waiting && !r.calling() && !h.commitRunning:
		h.terminate()
	}
}

// call launches a callback, whose context starts with state. then runs in a later turn, unless the callback has crashed.
func (h *host) call(state uint32, callback func(context.Context) error, then func()) {
	r, c := h.r, newCallback(h.r, state)
	h.callback, h.casts.running = &core.Watch{Began: &c.began}, state&casting != 0
	r.watchdog.arm()
	r.launch(func() {
		protect(func() error { return callback(c) }, func(o *core.Outcome) {
			c.set(returned, 0)
			r.inbox.Put(message{run: func() { h.ended(c, o, then) }})
		})
	})
}

// ended acts on a callback's outcome. An error is a crash, unless it is Terminal or follows Troupe's own cancellation.
func (h *host) ended(c *call, o *core.Outcome, then func()) {
	r, crashedBefore := h.r, h.r.crashed
	h.callback = nil
	if h.casts.running {
		h.casts.ended(c, o)
	}
	switch {
	case o == nil, r.crashed && !crashedBefore:
	case o.Terminal:
		if !r.companions.passOnTerminal(o) {
			r.fail(r.p.Position(), o.Err)
		}
	case !r.crashed && r.companions.blame(o):
		r.crash(o, ErrFenced, true)
	case o.Crashed || r.ctx.Err() == nil:
		r.callCrashed(o, -1, -1, false)
	}
	if then != nil {
		then()
	}
}

func (h *host) build() {
	r, succeeded := h.r, false
	h.phase = initializing
	// Init's context has no deadline, since an Actor may give it to what lives as long as itself.
	h.call(unwatched, func(ctx context.Context) (err error) {
		h.actor = h.handler.New(Control{r.p.TopicPartition, r})
		if (h.actor.Record == nil) == (h.actor.Batch == nil) {
			return errOneKind
		}
		h.actor.Record = r.p.keyed.around(h.actor.Record)
		r.p.mail.accept(h.actor.Call != nil, h.actor.Cast != nil)
		if h.actor.Init != nil {
			err = h.actor.Init(ctx)
		}
		succeeded = err == nil
		return err
	}, func() { h.phase, h.initialized, h.stopping = running, succeeded, h.stopping || !succeeded })
}

// serve calls Flush, or delivers a message.
func (h *host) serve() {
	if h.flushDue || h.drainFlushDue {
		draining := h.drainFlushDue
		h.flushDue, h.drainFlushDue, h.unflushed = false, false, false
		if h.actor.Flush != nil {
			h.call(0, func(ctx context.Context) error { h.actor.Flush(ctx, draining); return nil }, nil)
		} else {
			h.r.turns.signal() // records have waited for this
		}
		return
	}
	if !h.hasMail() {
		return
	}
	if h.letters == 0 {
		h.letters = h.r.p.mail.waiting()
	}
	if l, ok := h.r.p.mail.take(); ok {
		h.letters--
		h.lastLetters--
		h.recordsDue = h.letters <= 0
		deliver := func(ctx context.Context) error { return l.deliver(ctx, h.r, &h.actor) }
		switch {
		case l.relayed != nil:
			h.r.companions.serve(l.relayed)
		case l.reply != nil:
			h.call(0, deliver, nil)
		default:
			h.call(casting, deliver, nil)
		}
	}
}

// commitIfAsked commits once no call is running, and none is to begin that would close a gap.
func (h *host) commitIfAsked() {
	s := h.r.session
	if s != nil && s.mode.committing && s.status.Quiet && s.status.Writing+h.casts.sending == 0 && !h.r.calling() && !h.commitRunning {
		h.commit()
	}
}

// commit also runs during a drain: under commit.manual, the handler's request is the only commit there is.
func (h *host) commit() {
	r := h.r
	if !h.commitWanted.Swap(false) || r.ctx.Err() != nil {
		return
	}
	h.commitRunning = true
	r.companions.commitAfter()
	r.background(func() func() {
		tp, _ := r.p.locate(-1)
		_ = r.p.workers.Ledger.Commit(r.ctx, tp) // the committer reports a failure
		return func() { h.commitRunning = false }
	})
}

// terminate makes the handler's last call, and then ends the runner.
func (h *host) terminate() {
	r := h.r
	if h.phase < terminating && h.initialized && h.actor.Terminate != nil {
		reason := r.commands.drain
		if r.ctx.Err() != nil && reason != Lost {
			reason = Crashed
		}
		h.phase = terminating
		h.call(0, func(ctx context.Context) error {
			if ctx.Err() != nil {
				ctx = context.WithoutCancel(ctx) // cleaning up needs a context that works
			}
			h.actor.Terminate(ctx, reason)
			return nil
		}, nil)
		return
	}
	if h.phase == exited {
		return
	}
	h.phase = terminated
	h.commit()
	if !h.commitRunning {
		h.phase = exited
		h.stopWaiting()
		r.memory.close()
		r.memory.account.Forget()
		r.turns.stopAlarm()
		r.relay.drained.Store(r.ctx.Err() == nil)
		r.markExited()
		r.worker(ended{r})
	}
}
