package partitionworker

import (
	"runtime/pprof"
	"sync"
	"sync/atomic"

	"github.com/troupe-go/troupe/internal/partitionworker/core"
	"github.com/troupe-go/troupe/internal/partitionworker/gate"
	"github.com/troupe-go/troupe/internal/ranked"
	"github.com/troupe-go/troupe/telemetry"
)

// pool calls the handler for tasks, oldest first, on as many goroutines as the limits allow calls.
//
// A goroutine takes task after task. Whenever it leaves some behind, it makes sure that one more goroutine is
// starting. So calls that block soon have the full concurrency, and calls that do not cost no goroutine each.
type pool struct {
	r *runner
	// limit is the concurrency that the consumer started with, which decides the order of calls.
	limit     int
	admission admission
	// backlog is set while tasks are queued and goroutines are taking them. Results may then gather.
	backlog atomic.Bool

	mu      sync.Mutex
	session *session // of the queued tasks
	queue   ranked.Queue[core.Task]
	// Calls may begin while the pool is not suspended, and nothing has interrupted the runner since seen.
	suspended bool
	seen      interruptsSeen
	callers   map[*caller]struct{}
	// starting is set while a goroutine has been started and has not yet looked for a task.
	starting bool
	// strict is set if only the first of the queued tasks may begin, and draining while the session drains.
	strict, draining bool
	// overlapsStores is set while a record that is being stored holds back no call.
	overlapsStores bool
	// evicted is set from an eviction while a call waited for time, until the queued tasks have begun or one probes.
	evicted bool
	// highest is the highest offset whose call has begun. Batches by key interleave, so it may lie past a later one.
	highest int64
	results []result
	spare   []result
}

// caller is a goroutine of the pool. The pool's lock guards it.
type caller struct {
	call *call
	task *core.Task
	// gates have admitted the call, and know it as admitted.
	gates    gate.All
	admitted gate.Call
}

func (p *pool) init(r *runner) {
	p.r, p.limit = r, 1
	p.admission.init(r)
	if r.host.handler.Stateless {
		p.limit = r.p.workers.Concurrency
	}
}

// resume queues the session's new calls, and lets calls begin. Only a turn may call it.
func (p *pool) resume(s *session) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.session != s {
		p.session, p.highest, p.strict = s, -1, s.core.Strict()
	}
	p.admission.apply(s.mode.limits)
	p.draining, p.overlapsStores = s.mode.draining, s.core.OverlapsStores()
	for _, t := range s.calls {
		p.queue.Put(t, t.First)
	}
	clear(s.calls)
	s.calls = s.calls[:0]
	p.suspended, p.seen = false, p.r.seen
	if p.queue.Len() == 0 || p.free() <= 0 || p.r.interrupts.urgentSince(p.seen) {
		p.admission.yield()
	} else if c := new(caller); p.begin(c) {
		p.r.launch(func() { p.serve(c) })
	}
}

// suspend lets no call begin before the next resume.
func (p *pool) suspend() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.suspended = true
	p.backlog.Store(false)
	p.admission.yield()
}

// recall appends the tasks whose call has not begun.
func (p *pool) recall(tasks []*core.Task) []*core.Task {
	p.mu.Lock()
	defer p.mu.Unlock()
	for p.queue.Len() > 0 {
		tasks = append(tasks, p.queue.Take())
	}
	p.queue = ranked.Queue[core.Task]{}
	p.backlog.Store(false)
	return tasks
}

// takeResults returns the results that have gathered. They are valid until the next call.
func (p *pool) takeResults() []result {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.results, p.spare = p.spare[:0], p.results
	return p.spare
}

// running reports whether a call is, or has a result that no turn has taken.
func (p *pool) running() bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	return len(p.callers) > 0 || len(p.results) > 0
}

// waitsForOutputPast reports whether no call is running, and tasks past an offset are first in line for room for their output.
func (p *pool) waitsForOutputPast(offset int64) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	first := p.queue.First()
	return p.admission.waiting() == telemetry.OutputGate && len(p.callers)+len(p.results) == 0 && first != nil && first.First > offset
}

func (p *pool) lastSeen() interruptsSeen {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.seen
}

// noteEviction comes before the runner gives its memory up.
func (p *pool) noteEviction() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.evicted = p.evicted || p.admission.waitsForTime()
}

// hasEnough reports whether reading would only fetch again what an eviction has dropped, to wait at a gate and be
// dropped again. A probe's failure lets the runner look further, for a better record to probe with. So does a wait
// for room for output, which only an older record may be able to free.
func (p *pool) hasEnough(s *session) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.evicted = p.evicted && p.queue.Len()+len(s.calls) > 0 && p.admission.waiting() != telemetry.OutputGate
	return p.evicted
}

// calls yields the calls that are running, under the lock.
func (p *pool) calls(yield func(*call, *core.Task) bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for c := range p.callers {
		if !yield(c.call, c.task) {
			return
		}
	}
}

// begin gives a new goroutine its first task, if one may begin. It needs the lock.
func (p *pool) begin(c *caller) bool {
	if p.callers == nil {
		p.callers = map[*caller]struct{}{}
	}
	p.callers[c] = struct{}{}
	return p.next(c)
}

// next gives a goroutine the next task, or else takes it out of the pool. It needs the lock.
func (p *pool) next(c *caller) bool {
	// Tickets take turns as they are: one that has failed comes back as the newest.
	if p.admission.limits.outage && !p.strict && !p.r.p.isSide && p.queue.Len() > 1 {
		probeFirst(&p.queue)
	}
	t := p.queue.First()
	if t == nil || !p.admit(c, t) {
		p.leave(c)
		return false
	}
	p.queue.Take()
	p.highest = max(p.highest, t.Last)
	c.task, c.call = t, &call{session: p.session, task: t, retries: t.Retries}
	if c.admitted.Probes() {
		c.call.state.Store(probing)
	}
	more := p.queue.Len() > 0
	if more != p.backlog.Load() {
		p.backlog.Store(more)
	}
	if more && !p.starting && p.free() > 0 {
		p.starting = true
		go p.join()
	}
	return true
}

// admit asks the gates about the first task. It needs the lock.
func (p *pool) admit(c *caller, t *core.Task) bool {
	a := &p.admission
	c.gates, c.admitted = a.gates, a.describe(t)
	// A keyed actor's output is committed as soon as its call is applied, and waits for no earlier record.
	stagesInOrder := p.r.p.workers.exactlyOnce() && p.r.p.keyed == nil && p.r.p.timersOf == nil
	c.admitted.Awaited = t.First <= p.highest && (p.draining || stagesInOrder)
	c.admitted.Only = p.strict || p.queue.Len() == 1
	if k := p.r.p.triesOf; k != nil && a.limits.rate {
		c.admitted.Records = k.lot.Tries.Size(t.First)
	}
	if !a.admit(&c.admitted) {
		if p.draining && a.waitsForTime() {
			p.r.turns.signal() // the drain gives the task up
		}
		return false
	}
	p.evicted = p.evicted && !c.admitted.Probes()
	return true
}

func (p *pool) leave(c *caller) {
	delete(p.callers, c)
	p.backlog.Store(false)
}

// join is a further goroutine.
func (p *pool) join() {
	pprof.SetGoroutineLabels(p.r.ctx)
	c := new(caller)
	p.mu.Lock()
	p.starting = false
	joined := p.free() > 0 && p.open() && p.begin(c)
	p.mu.Unlock()
	if joined {
		p.r.turns.run(func() { p.serve(c) })
	}
}

// free returns how many more goroutines may make calls. It is negative once the limit has been lowered. It needs the lock.
func (p *pool) free() int { return p.admission.limits.calls - len(p.callers) }

// open needs the lock.
func (p *pool) open() bool { return !p.suspended && !p.r.interrupts.since(p.seen) }

// serve makes a goroutine's calls, until it has to leave the pool.
func (p *pool) serve(c *caller) {
	meter := &p.r.p.meter
	for more := true; more; {
		call, t := c.call, c.task
		first, count := t.First, int(t.Count)
		watch := meter.startWatch(first)
		protect(func() error { return call.invoke(t) }, func(o *core.Outcome) {
			meter.stopWatch(watch, first, 1, count, o)
			p.done(c, o)
			more = p.finish(c, call.end(o, first))
		})
	}
}

// done tells the gates that the handler has returned. The call keeps what the breaker will need to know, once its
// outcome is final.
func (p *pool) done(c *caller, o *core.Outcome) {
	c.admitted.Records = c.call.given(c.task)
	if o != nil && o.Untried {
		c.admitted.Records = 0
	}
	c.gates.Done(&c.admitted)
	if c.admitted.Probes() || p.r.p.workers.Breaker > 0 {
		x := c.call.needExtras()
		if c.call.diverted > 0 && c.admitted.Records > 0 {
			p.admission.skipDiverted(&c.admitted, c.task, x.offset)
		}
		x.admitted = new(c.admitted)
	}
}

// finish keeps a result, and reports whether the goroutine has another task.
func (p *pool) finish(c *caller, res result) (more bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.results = append(p.results, res)
	if res.outcome != nil && !p.goesOnAfter(c.task, res.outcome) {
		p.r.interrupts.urgent()
	}
	if !p.open() || p.free() < 0 {
		p.leave(c)
		return false
	}
	more = p.next(c)
	if more && len(p.results) == 1 {
		p.r.turns.signalSoon() // the next call may be a long one
	}
	return more
}

// goesOnAfter reports whether a failure is sure to hold back no queued call, so that those need not wait for a turn
// to say so. A run of bad records then shares its turns, as a run of good ones does. It needs the lock.
func (p *pool) goesOnAfter(t *core.Task, o *core.Outcome) bool {
	partition := p.r.p
	if !p.overlapsStores || t.Count > 1 || t.Released || partition.isSide || partition.keyed != nil {
		return false
	}
	return partition.aside.policy().StoresAtOnce(o)
}
