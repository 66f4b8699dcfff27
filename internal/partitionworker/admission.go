package partitionworker

import (
	"hash/maphash"
	"sync/atomic"

	"github.com/troupe-go/troupe/internal/partitionworker/core"
	"github.com/troupe-go/troupe/internal/partitionworker/gate"
	"github.com/troupe-go/troupe/internal/ranked"
	"github.com/troupe-go/troupe/internal/wire"
	"github.com/troupe-go/troupe/kafka"
	"github.com/troupe-go/troupe/telemetry"
)

// limits is what the consumer's Flow asks of one runner.
type limits struct {
	// These say which gates apply.
	outage, permits, rate bool
	// calls is how many may run at once.
	calls int
	// maxBatch, unless zero, is the most records in a call.
	maxBatch int
	// everyCall is set if calls have to be admitted or judged one by one, which rules out streams.
	everyCall bool
}

// admission is a runner's gates. Only those that apply are asked, so a limit that is not set costs nothing.
type admission struct {
	r                     *runner
	flow                  *Flow
	output, permits, rate gate.Gate
	prober                *gate.Prober
	// waitsAt is the gate that has a call waiting, or nil. It is written under the pool's lock, which guards the rest.
	waitsAt atomic.Pointer[telemetry.Gate]

	limits limits
	// gates is never changed, only replaced: a call is done with the gates that admitted it.
	gates gate.All
}

func (a *admission) init(r *runner) {
	p, wake := r.p, r.turns.signal
	a.r, a.flow = r, &p.workers.Flow
	a.output, a.permits, a.rate = gate.Output{Quota: p.quota, Wake: wake}, a.flow.limit.Gate(wake), a.flow.rate.Gate(wake)
	a.prober = a.flow.outages.Gate(p.locate, p.isSide, wake)
	a.gates = gate.All{a.output}
}

// beginSession comes before a session's first look at the limits. The acks of earlier sessions no longer count.
func (a *admission) beginSession() {
	a.flow.watch(a.r)
	a.prober.Abandon()
}

func (a *admission) close() {
	a.flow.forget(a.r)
	gate.All{a.output, a.prober, a.permits, a.rate}.Close()
}

// wanted returns the limits as they are now.
func (a *admission) wanted() limits {
	s, cfg := a.flow.settings.Load(), &a.r.p.workers.Config
	l := limits{
		outage: a.flow.outages.Active(), permits: s.maxConcurrency > 0 && a.r.host.handler.Stateless, rate: s.perSecond > 0,
		calls: 1, maxBatch: cfg.MaxBatch,
	}
	if !a.r.host.exclusive() {
		l.calls = s.concurrency
	}
	if burst := gate.Burst(s.perSecond); l.rate && (l.maxBatch == 0 || burst < l.maxBatch) {
		l.maxBatch = burst
	}
	l.everyCall = l.outage || l.permits || l.rate || cfg.Breaker > 0
	return l
}

// apply chooses the gates. The rate comes last, so that records are given when their tokens are.
func (a *admission) apply(l limits) {
	if l == a.limits {
		return
	}
	a.yield()
	a.limits, a.gates = l, gate.All{a.output}
	if l.outage {
		a.gates = append(a.gates, a.prober)
	}
	if l.permits {
		a.gates = append(a.gates, a.permits)
	}
	if l.rate {
		a.gates = append(a.gates, a.rate)
	}
}

// admit reports whether the call may begin.
func (a *admission) admit(c *gate.Call) bool {
	switch refuser := a.gates.Admit(c); refuser {
	case a.waiting():
	case "":
		a.waitsAt.Store(nil)
	default:
		a.waitsAt.Store(new(refuser))
	}
	return a.waiting() == ""
}

// yield says that no call is waiting. The rate may have kept tokens even so, from a call that was given no record.
func (a *admission) yield() {
	if a.waiting() != "" || a.limits.rate {
		a.waitsAt.Store(nil)
		a.gates.Yield()
	}
}

// waiting returns the gate that has a call waiting, if any. Any goroutine may call it.
func (a *admission) waiting() telemetry.Gate {
	if g := a.waitsAt.Load(); g != nil {
		return *g
	}
	return ""
}

// waitsForTime reports whether a call waits for something that the end of other calls does not bring nearer.
func (a *admission) waitsForTime() bool {
	g := a.waiting()
	return g == telemetry.OutageGate || g == telemetry.RateGate
}

var ownKeySeed = maphash.MakeSeed()

// describe tells the gates of a task's call. The task's records must be in memory.
func (a *admission) describe(t *core.Task) gate.Call {
	p := a.r.p
	c := gate.Call{Offset: t.First, Records: int(t.Count)}
	// The records of a retry, replay or parked topic have all failed before.
	c.Counts = p.workers.Breaker > 0 && !t.Counted && !p.aside.isQueue
	if !c.Counts {
		return c
	}
	if hash, known := t.KeyHash(); known && a.r.host.handler.Key != nil {
		c.Key = hash
	} else {
		c.Key = a.breakerKey(t.FirstRecord())
	}
	return c
}

func (a *admission) breakerKey(r kafka.Record) uint64 {
	if len(r.Key) > 0 {
		return core.HashKey(r.Key)
	}
	return maphash.Comparable(ownKeySeed, telemetry.Probe{TopicPartition: a.r.p.TopicPartition, Offset: r.Offset})
}

// skipDiverted makes c about the first record that the handler was given, of a batch that had parked keys taken out.
// Otherwise a failure at that record would look like the success of those before it.
func (a *admission) skipDiverted(c *gate.Call, t *core.Task, firstGiven int64) {
	_, given := wire.Split(t.Batch, wire.CountBelow(t.Batch, firstGiven))
	c.Offset, c.Key = firstGiven, a.breakerKey(wire.First(given))
}

// judge tells the breaker of the final outcome of a call or its ack, and returns the outcome that the core is to get.
func (c *call) judge(o *core.Outcome) *core.Outcome {
	r, admitted := c.session.r, c.admitted()
	if o == nil && admitted == nil || r.ctx.Err() != nil { // a failure may then follow from the cancellation
		return o
	}
	if admitted == nil {
		admitted = &gate.Call{Offset: c.task.First, Records: c.given(c.task)}
	}
	return r.pool.admission.prober.Judge(admitted, o, c.task.Last)
}

// judgeTimeout is judge for a call or an ack that has not ended.
func (a *admission) judgeTimeout(late outstanding, o *core.Outcome) *core.Outcome {
	switch {
	case late.session == nil:
		return o
	case late.task == nil || late.task.Payload == nil:
		return a.prober.Judge(&gate.Call{Offset: late.first, Records: 1}, o, late.last)
	}
	return a.prober.Judge(new(a.describe(late.task)), o, late.last)
}

// probeFirst moves the task that is to probe to the front of a queue: the one that has failed least, so that keys take
// turns, and of those the newest, which is the furthest from a run of bad records.
func probeFirst(q *ranked.Queue[core.Task]) {
	var tasks []*core.Task
	best := q.First()
	for q.Len() > 0 {
		t := q.Take()
		if t.Retries < best.Retries || t.Retries == best.Retries && t.First > best.First {
			best = t
		}
		tasks = append(tasks, t)
	}
	q.Put(best, -1)
	for _, t := range tasks {
		if t != best {
			q.Put(t, t.First)
		}
	}
}
