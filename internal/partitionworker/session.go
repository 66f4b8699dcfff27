package partitionworker

import (
	"math"
	"sync"
	"sync/atomic"
	"time"

	"github.com/troupe-go/troupe/internal/output"
	"github.com/troupe-go/troupe/internal/partitionworker/core"
	"github.com/troupe-go/troupe/internal/source"
	"github.com/troupe-go/troupe/telemetry"
)

// session is a runner's work in one epoch. It steps that epoch's core, and carries out the effects. Only the runner's
// turns use it, but for the fields r, epoch and streamStart.
type session struct {
	r     *runner
	epoch *Epoch
	// streamStart is that of the latest stream.
	streamStart atomic.Pointer[walkStart]

	core   *core.Core
	status core.Status
	mode   mode
	reader reader
	acker  acker
	// tickets is nil unless the partition is a side.
	tickets tickets
	// sharing is nil unless the partition is of a share group.
	sharing *sharing
	ahead   lookAhead
	// inTimers has the offsets of a keyed actor's records whose calls are running an overdue timer.
	inTimers sync.Map
	// events are for the next step, and spare is the slice that they alternate with.
	events, spare []core.Event
	// crashes are the calls among events that have panicked.
	crashes []crashedCall
	// calls are the tasks that are yet to be given to the pool.
	calls []*core.Task
	// deferredOutput is the bytes that the quota counts for the output of calls whose ack is outstanding.
	deferredOutput int
	closed         bool
}

// mode is what the core has been told to hold back for.
type mode struct {
	paused, draining, graceOver, committing bool
	// gaveUp is set once a drain has found a call waiting for a rate limit or an outage.
	gaveUp bool
	limits limits
}

type crashedCall struct {
	outcome     *core.Outcome
	first, last int64
}

func newSession(r *runner, epoch *Epoch) *session {
	p, cfg := r.p, &r.p.workers.Config
	s := &session{r: r, epoch: epoch, acker: &offsetAcker{progress: p.progress, ledger: cfg.Ledger, counter: epoch.counter}}
	shape := core.Config{
		Partition: p.TopicPartition, Concurrency: r.pool.limit, OverlapStores: p.aside.overlaps(),
		Batches: r.host.actor.Batch != nil && !p.aside.isQueue, MaxBatch: cfg.MaxBatch,
		Unordered: cfg.Unordered && r.host.handler.Stateless || p.isSide,
	}
	keyed, parks := p.keyed != nil && !p.isSide, cfg.Failure.Then == core.Park || cfg.Failure.OnDecode == core.Park
	// A record that was parked before an earlier one of its key had finished would be overtaken by that one's repeat.
	shape.KeyOrder = keyed || parks && p.Parked != nil && !shape.Unordered
	if r.host.actor.Record != nil && !p.aside.isQueue && r.pool.limit == 1 {
		shape.StreamLimit = math.MaxInt
		if every := cfg.Ledger.Config().Every; every > 0 {
			shape.StreamLimit = every
		}
	}
	if cfg.ShowKeys {
		shape.ShownKey = p.aside.shownKey
	}
	if p.Parked != nil {
		p.Parked.batches.Store(shape.Batches)
	}
	if p.Shared != nil {
		s.sharing = newSharing(s, &shape)
		s.acker = s.sharing
	}
	s.ahead.init(s, &shape)
	p.withFailures(epoch, func(failures *core.Failures, _ bool) {
		s.core = core.New(shape, failures, epoch.counter.Next(), r.now)
	})
	if keyed {
		p.keyed.begin(s)
	}
	s.reader.init(s)
	r.pool.admission.beginSession()
	s.add(core.Event{Kind: core.Allowed, N: r.memory.allowed()})
	return s
}

// add queues an event for the next flush. A closed session has no such thing coming, and takes it at once.
func (s *session) add(e core.Event) {
	s.events = append(s.events, e)
	if s.closed {
		s.flush()
	}
}

// flush steps the core until no event is left. It does nothing to a nil session.
func (s *session) flush() {
	if s == nil {
		return
	}
	defer s.reportCrashes()
	for len(s.events) > 0 {
		events := s.events
		s.events, s.spare = s.spare, nil
		s.step(func() []core.Effect { return s.core.Step(s.r.now, events...) })
		clear(events)
		s.spare = events[:0]
	}
}

// step runs the core under the partition's lock. So the position moves only in an epoch that counts, and together
// with the failures.
func (s *session) step(step func() []core.Effect) {
	var effects []core.Effect
	s.r.p.withFailures(s.epoch, func(_ *core.Failures, stale bool) {
		if stale && !s.core.Closed() {
			effects = append(effects, s.core.Step(s.r.now, core.Event{Kind: core.Closed})...)
			effects = append(effects, step()...)
			return
		}
		effects = step()
		if !s.core.Closed() {
			s.publish()
		}
	})
	s.carryOut(effects)
}

// reportCrashes comes after the core has all the results, since it ends the epoch.
func (s *session) reportCrashes() {
	charged := !s.core.Closed()
	for _, c := range s.crashes {
		s.r.callCrashed(c.outcome, c.first, c.last, charged)
	}
	s.crashes = nil
}

func (s *session) publish() {
	was := s.status
	s.status = s.core.Status()
	s.r.p.meter.handled.Add(int64(s.status.Handled - was.Handled))
	if s.status.Finished != was.Finished {
		s.r.memory.moves.Add(1)
	}
	if position, known := s.core.Position(); known {
		s.acker.reached(position, s.status.Finished-was.Finished)
	}
	s.acker.finished(s.core.TakeFinished())
}

// carryOut must not step the core, which would overwrite the effects.
func (s *session) carryOut(effects []core.Effect) {
	r := s.r
	for i := range effects {
		switch e := &effects[i]; e.Kind {
		case core.Call:
			s.calls = append(s.calls, e.Task)
		case core.Stream:
			s.acker.idle(false)
			r.launch(newStream(s, *e.Batch).run)
		case core.Recall:
			s.recall()
		case core.Write:
			s.write(e.Task, e.Memory.(*output.Output))
		case core.Store:
			r.p.aside.store(s, e.Task, e.Detail)
		case core.Free:
			e.Memory.Release()
		case core.StopReading:
			s.reader.source.Drop()
		case core.Report:
			if s.tickets == nil { // the lot or the table reports those, and not by a ticket's number
				r.p.workers.Bus.Emit(e.Event)
			}
		case core.Refund:
			r.worker(refund{e.Detail.N})
		case core.Fail:
			r.fail(e.Detail.Offset, e.Detail.Err)
		}
	}
}

// recall gives the core back the tasks whose call has not begun.
func (s *session) recall() {
	for _, t := range s.r.pool.recall(s.calls) {
		s.events = append(s.events, core.Event{Kind: core.Recalled, Task: t})
	}
	s.calls = nil
}

func (s *session) setMode(m mode) {
	was := s.mode
	m.limits = s.r.pool.admission.wanted()
	m.gaveUp = was.gaveUp || m.draining && s.r.pool.admission.waitsForTime()
	s.mode = m
	if m != was {
		s.recall()
	}
	if m.limits != was.limits {
		s.add(core.Event{Kind: core.Limited, N: m.limits.maxBatch, Flag: m.limits.everyCall})
	}
	if m.limits.calls > max(was.limits.calls, s.r.pool.limit) {
		s.add(core.Event{Kind: core.Widened, N: m.limits.calls})
	}
	if m.gaveUp != was.gaveUp {
		s.add(core.Event{Kind: core.GaveUp})
	}
	if m.paused != was.paused {
		s.add(core.Event{Kind: core.Paused, Flag: m.paused})
	}
	if m.committing != was.committing {
		s.add(core.Event{Kind: core.Committing, Flag: m.committing})
	}
	if m.draining != was.draining || m.graceOver != was.graceOver {
		s.add(core.Event{Kind: core.Draining, Flag: m.graceOver})
	}
	s.flush()
}

// advance starts what may start, and reads for as long as the core wants more.
func (s *session) advance() {
	for {
		s.add(core.Event{Kind: core.Tick})
		s.step(func() []core.Effect {
			defer func() { s.events = s.events[:0] }()
			return s.core.Step(s.r.now, s.events...)
		})
		switch {
		case s.epoch.Stale():
			return
		case len(s.events) > 0:
			s.flush()
		case s.ahead.update(), s.r.memory.allowMore(s), s.reader.read():
		default:
			if s.status.HeldByAcks {
				s.r.host.askForAcks() // nothing would come to fill the handler's batch
			}
			return
		}
	}
}

// takeResult turns the result of a call or an ack into the core's event.
func (s *session) takeResult(res result) {
	c, t := res.call, res.call.task
	if res.walk != nil {
		res.walk.end()
	}
	if t == nil {
		return // its ack has overtaken the news that it was deferred
	}
	if res.deferred {
		c.withOutput(func(o *output.Output) *output.Output {
			c.extras.Load().charged = o.Size()
			s.chargeDeferred(o.Size())
			return o
		})
		t.Watch.Began = &c.began
		s.r.host.deferred(c.state.Load()&probing != 0)
		s.add(core.Event{Kind: core.Deferred, Task: t, Flag: c.state.Load()&unwatched != 0})
		return
	}
	c.task = nil
	if x := c.extras.Load(); x != nil {
		s.chargeDeferred(-x.charged)
	}
	e := core.Event{Kind: core.Returned, Task: t, Outcome: s.excuseTimer(t.First, res.outcome)}
	if s.tickets != nil {
		e = s.tickets.returned(c, t, res.outcome)
	} else if out := c.takeOutput(t, res.outcome); out != nil {
		e.Output = out
	}
	if res.outcome != nil && res.outcome.Crashed {
		s.crashes = append(s.crashes, crashedCall{res.outcome, t.First, t.Last})
	}
	s.add(e)
}

func (s *session) chargeDeferred(bytes int) {
	if !s.closed {
		s.deferredOutput += bytes
		s.r.p.quota.Add(bytes)
	}
}

// charge spends an attempt of records whose call has not returned. With an action, it also releases them.
func (s *session) charge(first, last int64, o *core.Outcome, release core.Action) {
	if s != nil && first >= 0 {
		s.step(func() []core.Effect { return s.core.Crash(s.r.now, first, last, s.excuseTimer(first, o), release) })
	}
}

// rest ends a turn.
func (s *session) rest(idle bool) {
	m := &s.r.p.meter
	if timestamp, known := s.core.OldestTimestamp(); known {
		m.noteOldest(timestamp)
	} else if s.status.Empty && s.status.Next >= m.end.Load() {
		m.noteOldest(time.Time{}) // the next record may come a day later
	}
	if idle && s.status.Next >= m.end.Load() && s.status.Spares > 0 && !s.sharing.expectsMore() {
		s.add(core.Event{Kind: core.Idle})
		s.flush()
		s.events, s.spare, s.calls = nil, nil, nil
	}
	if p := s.r.p; p.keyed != nil && !p.isSide {
		log, isLog := s.reader.source.(*source.Log)
		end := m.end.Load()
		p.keyed.input.SetCaughtUp(isLog && log.KnowsEnd() && end >= 0 && s.status.Next >= end)
	}
	s.acker.idle(s.status.Empty)
	if s.sharing != nil {
		s.sharing.rest()
	}
}

// close ends the session. Its calls that are still running keep their memory until they return. last is false for a seek.
func (s *session) close(last bool) {
	r := s.r
	if repeats := s.ahead.repeats(); last && repeats > 0 && s.tickets == nil && r.p.keyed == nil && s.sharing == nil {
		r.p.workers.Bus.Emit(telemetry.RecordsWillRepeat{TopicPartition: r.p.TopicPartition, Offset: r.p.Position(), Count: repeats})
	}
	s.ahead.count(0)
	s.events = append(s.events, core.Event{Kind: core.Closed})
	s.recall()
	s.flush()
	s.sharing.close()
	s.chargeDeferred(-s.deferredOutput)
	s.closed, s.status, s.spare = true, core.Status{}, nil
	r.memory.review(s)
}
