package partitionworker

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/troupe-go/troupe/internal/inbox"
	"github.com/troupe-go/troupe/internal/partitionworker/core"
	"github.com/troupe-go/troupe/supervisor"
	"github.com/troupe-go/troupe/telemetry"
)

// runner is the work of one incarnation: in each turn it takes what has happened, steps the core, and starts calls.
type runner struct {
	// Any goroutine may use these.
	p      *Partition
	worker func(any)
	// ctx is the handler's. Only a fence ends it.
	ctx    context.Context
	cancel context.CancelCauseFunc
	// exited is closed by markExited, once the runner has ended or been abandoned.
	exited     chan struct{}
	markExited func()
	turns      turns
	interrupts interrupts
	inbox      inbox.Inbox[message]
	// results has those of acks and of streams. The pool keeps its own.
	results inbox.Inbox[result]
	pool    pool
	relay   relay
	// idle is set while the runner has no record and no call.
	idle atomic.Bool

	// The rest is for its turns alone.
	host       host
	watchdog   watchdog
	memory     memory
	companions companions
	commands   commands
	session    *session // nil before Init has returned, and once the runner is ending
	seen       interruptsSeen
	now        time.Time
	messages   []message
	acks       []result
	// job is what the turn's own goroutine runs next.
	job job
	// staleCalls is set from a seek until the calls from before it have returned.
	staleCalls bool
	// drainingSince is zero until a drain begins.
	drainingSince time.Time
	crashed       bool
}

func newRunner(p *Partition, worker func(any)) *runner {
	cfg := &p.workers.Config
	r := &runner{p: p, worker: worker, exited: make(chan struct{})}
	r.markExited = sync.OnceFunc(func() { close(r.exited) })
	r.ctx, r.cancel = context.WithCancelCause(labelled(cfg.Base, p.TopicPartition, ownerOf(r)))
	r.turns.init(r.ctx, r.turn, cfg.Goroutines)
	r.host.init(r, cfg.Handler(p.aside.sourceTopic()))
	r.pool.init(r)
	r.memory.init(r)
	r.companions.r = r
	r.watchdog.r, r.watchdog.origin = r, time.Now().Add(-1)
	return r
}

// start waits until the handler may be built.
func (r *runner) start(predecessorExited <-chan struct{}) {
	waiting := r.host.waiting
	if predecessorExited != nil {
		// A worker that was killed did not stay to see its handler terminate.
		select {
		case <-predecessorExited:
		case <-time.After(abandonAfter):
		}
		if !r.p.workers.exactlyOnce() {
			r.p.aside.sink.Flush(waiting) // so that no entry is written twice
		}
		if !r.host.handler.Stateless {
			r.p.output.Flush(waiting) // Init may restore its state from that output
		}
	}
	awaited := []<-chan struct{}{r.p.ready}
	if k := r.p.Parked; k != nil {
		awaited = append(awaited, k.lot.Restored())
	}
	for _, ready := range awaited {
		select {
		case <-ready:
		case <-waiting.Done():
		}
	}
	r.post(r.host.mayStart)
}

// interrupt stops calls from beginning until a turn has looked at the commands. There may be no runner.
func (r *runner) interrupt() {
	if r != nil {
		r.interrupts.urgent()
		r.turns.signal()
	}
}

// endMoved says that the log's end has. A keyed actor's timers may be waiting to hear of that. There may be no runner.
func (r *runner) endMoved() {
	if r == nil {
		return
	}
	r.p.markActive()
	if r.p.keyed != nil {
		r.turns.signal()
	}
}

// post has a turn run f, once it has dealt with the calls that have returned.
func (r *runner) post(f func()) {
	r.inbox.Put(message{run: f})
	r.turns.signal()
}

// wake follows the Put of a result, which may be the first of its inbox. A failure stops further calls until the next turn.
func (r *runner) wake(first, failed bool) {
	switch {
	case failed:
		r.interrupt()
	case !first:
	case r.pool.backlog.Load():
		r.turns.signalSoon()
	default:
		r.turns.signal()
	}
}

// background runs work, which may block, and then what it returns in a turn.
func (r *runner) background(work func() (then func())) {
	go func() {
		var then func()
		if err := <-supervisor.Contain(func() error { then = work(); return nil }); err != nil {
			then = func() { r.crash(core.Crash(err), ErrFenced, false) }
		}
		r.post(then)
	}()
}

// launch has a job run after the turn.
func (r *runner) launch(j job) {
	r.idle.Store(false)
	if r.job == nil {
		r.job = j
	} else {
		go r.turns.run(j)
	}
}

func (r *runner) turn() (next job) {
	defer func() {
		if v := recover(); v != nil { // a fault of Troupe's own restarts the partition, like any other
			r.abort(supervisor.Recovered(v))
		}
		next, r.job = r.job, nil
	}()
	r.seen, r.now = r.interrupts.read(), time.Now()
	r.takeMessages()
	if s := r.session; s != nil {
		s.sharing.shortenStream()
		s.sharing.cancelIfLost()
	}
	r.obey()
	if s := r.session; s != nil {
		r.watchdog.look()
		r.work(s)
	} else if r.host.live() {
		r.watchdog.look()
	}
	if r.session == nil {
		r.host.advance()
	}
	r.rest()
	return nil
}

// abort follows a panic in a turn. The core cannot be trusted, but whoever waits for a message still hears.
func (r *runner) abort(err error) {
	if s := r.session; s != nil {
		r.session = nil
		s.reader.source.Drop()
		s.sharing.close()
		s.ahead.count(0)
	}
	r.crash(core.Crash(err), ErrFenced, false)
	for _, m := range r.messages {
		if m.run != nil {
			r.post(m.run)
		}
	}
	clear(r.messages)
}

// takeMessages deals with results first, and then with everything else.
func (r *runner) takeMessages() {
	// In this order, no result is taken without the message that gave the core its task.
	returned := r.pool.takeResults()
	r.acks = r.host.casts.holdBack(r.results.Take(r.acks))
	r.messages = r.inbox.Take(r.messages)
	for i := range r.messages {
		if m := &r.messages[i]; m.session != nil {
			m.session.add(m.event)
		}
	}
	// The core need not hear that a call was deferred, if its ack is here too.
	for _, results := range [][]result{r.acks, returned} {
		for _, res := range results {
			res.call.session.takeResult(res)
		}
		clear(results)
	}
	r.session.flush()
	for i := range r.messages {
		if run := r.messages[i].run; run != nil {
			r.messages[i].run = nil
			run()
		}
	}
	clear(r.messages)
}

// obey brings the session in line with the partition's commands.
func (r *runner) obey() {
	was := r.commands
	r.commands = r.p.commandsFor(r, r.host.running())
	c := &r.commands
	if c.drain != "" && r.drainingSince.IsZero() {
		r.drainingSince = r.now
		r.host.beginDrain()
	}
	if r.session != nil && r.session.epoch != c.epoch {
		r.session.close(c.epoch == nil)
		r.session, r.staleCalls = nil, true
	}
	switch {
	case c.epoch == nil:
		r.host.stop()
		return
	case !r.host.running():
		return
	case r.session == nil:
		r.session, was = newSession(r, c.epoch), commands{}
	}
	s := r.session
	if c.releases != was.releases {
		s.recall() // the record may be waiting at a gate
		s.add(core.Event{Kind: core.Released})
	}
	draining := c.drain != "" && !s.sharing.delaysDrain()
	graceOver := draining && r.now.Sub(r.drainingSince) >= r.p.workers.DrainGrace
	s.setMode(mode{paused: c.paused, draining: draining, graceOver: graceOver, committing: r.host.committing()})
}

// work starts the calls that may start: for records, and the handler's other functions.
func (r *runner) work(s *session) {
	r.staleCalls = r.staleCalls && r.calling()
	if s.tickets != nil {
		s.tickets.poll()
	}
	if r.host.wantsTurn() {
		r.host.advance()
	}
	if !r.staleCalls && r.host.allowsRecords() && r.session == s && !s.epoch.Stale() {
		s.advance()
		r.pool.resume(s)
		r.host.recordsHadTurn()
	} else {
		r.pool.suspend()
	}
	r.memory.review(s)
	r.host.advance()
	if s.status.Drained && !r.staleCalls && r.host.quiet() && !s.epoch.Stale() {
		s.close(true)
		r.session = nil
		r.host.stop()
	}
}

// calling reports whether a call for records is running, of whatever epoch.
func (r *runner) calling() bool { return len(r.watchdog.walks) > 0 || r.pool.running() }

// rest says when the next turn is due, if nothing happens before.
func (r *runner) rest() {
	s := r.session
	idle := s != nil && s.status.Empty && !s.reader.source.Holding() && !r.host.calling() && !r.staleCalls && r.host.casts.sending == 0
	r.host.casts.rest()
	r.idle.Store(idle)
	r.p.markActive()
	if r.host.live() {
		r.turns.signalAt(r.watchdog.nextLook(), r.now)
	}
	if s == nil {
		return
	}
	s.rest(idle)
	if s.status.Due.After(r.now) { // or else it waits for a call, whose end brings a turn
		r.turns.signalAt(s.status.Due, r.now)
	}
	r.turns.signalAt(s.reader.due(), r.now)
	if s.mode.draining && !s.mode.graceOver {
		r.turns.signalAt(r.drainingSince.Add(r.p.workers.DrainGrace), r.now)
	}
}

// crash ends the incarnation, with cause as that of the handler's context. With replace, the worker starts another runner, and no restart is spent.
func (r *runner) crash(o *core.Outcome, cause error, replace bool) {
	r.crashAt(r.p.Position(), o, cause, replace)
}

// crashAt is crash for the fault of one call, which need not be the oldest.
func (r *runner) crashAt(offset int64, o *core.Outcome, cause error, replace bool) {
	if r.crashed {
		return
	}
	r.crashed = true
	r.worker(crashed{r, supervisor.Reason{Kind: supervisor.Crash, Err: r.p.errorAt(offset, o.Err)}, replace})
	r.p.fence(r, cause)
}

// callCrashed is crash for a call that panicked. The restart reports only the first such call.
func (r *runner) callCrashed(o *core.Outcome, first, last int64, reported bool) {
	if r.crashed && !reported {
		tp, offset := r.p.locate(first)
		r.p.workers.Bus.Emit(telemetry.HandlerFailed{TopicPartition: tp, Offset: offset, LastOffset: offset + last - first, Err: o.Err})
	}
	r.crashAt(first, o, ErrFenced, false)
}

// outstanding finds the call, ack or write for the records from offset on. There may be no runner.
func (r *runner) outstanding(offset int64) (outstanding, bool) {
	if r == nil || r.session == nil || r.ctx.Err() != nil {
		return outstanding{}, false
	}
	return r.watchdog.find(offset)
}

// releaseCall ends the incarnation if a call, ack or write for the record at offset is outstanding. Its successor
// applies action. A call can be cancelled only with all others, and an Actor that hangs takes no further call.
func (r *runner) releaseCall(offset int64, action core.Action) bool {
	call, found := r.outstanding(offset)
	if found {
		o := core.Crash(errReleased)
		call.session.charge(call.first, call.last, o, action)
		r.crash(o, ErrFenced, true)
	}
	return found
}

// fail stops the consumer.
func (r *runner) fail(offset int64, err error) {
	if r.ctx.Err() == nil {
		r.p.Drain(Shutdown)
		r.p.workers.Fail(r.p.errorAt(offset, err))
	}
}
