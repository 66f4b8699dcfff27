package gate

import (
	"sync"
	"sync/atomic"
	"time"

	"github.com/troupe-go/troupe/internal/partitionworker/core"
	"github.com/troupe-go/troupe/kafka"
	"github.com/troupe-go/troupe/telemetry"
)

// Outages runs a consumer's Breaker: it is told how calls end, and during an outage admits only probes.
type Outages struct {
	// changed is told when an outage begins or ends, under the lock.
	changed func(telemetry.Event)
	ended   func(firstFailure time.Time)
	active  atomic.Bool

	mu      sync.Mutex
	breaker Breaker
	cause   error
	// Parked records are likely to fail, so they have a line and a backoff of their own.
	live, parked line[*Prober]
	// next, unless nil, is ready for the next probe, and may yet wait at a later gate. last made the latest.
	next, last *Prober
	// liveFailed is set from when a live record's probe has failed, or was postponed, until the next probe begins.
	liveFailed bool
	alarm      alarm
}

// NewOutages returns the outages of a consumer. changed must wake every runner, and must not block or call a gate.
// ended follows it at an outage's end, with none of the gates' locks held.
func NewOutages(b Breaker, changed func(telemetry.Event), ended func(firstFailure time.Time)) *Outages {
	o := &Outages{breaker: b, changed: changed, ended: ended}
	o.alarm.ring = func() {
		o.mu.Lock()
		defer o.mu.Unlock()
		o.serve()
	}
	return o
}

// Active reports whether there is an outage.
func (o *Outages) Active() bool { return o.active.Load() }

// Snapshot describes the outage, or is nil.
func (o *Outages) Snapshot() *telemetry.Outage {
	o.mu.Lock()
	defer o.mu.Unlock()
	outage := o.breaker.Outage()
	if outage == nil {
		return nil
	}
	s := &telemetry.Outage{Since: outage.Since, Breaker: outage.Counted, Error: o.cause.Error(), Probes: outage.Failures}
	if !outage.Probing {
		s.NextProbe = outage.NextProbe(false)
	}
	switch {
	case outage.Probing && o.live.len() == 0 && !o.last.parked && o.last.only:
		s.OnlyProbe = new(o.last.record(o.last.offset))
	case !outage.Probing && o.live.len() == 1 && o.live.first().only:
		s.OnlyProbe = new(o.live.first().record(o.live.first().offset))
	}
	return s
}

// Locate returns the partition and offset that one of a runner's offsets is shown as. Unless the runner's records are
// parked ones, it must take no lock.
type Locate func(offset int64) (kafka.TopicPartition, int64)

// Gate returns the gate of one partition's runner. wake must not block.
func (o *Outages) Gate(locate Locate, parked bool, wake func()) *Prober {
	p := &Prober{outages: o, locate: locate, parked: parked, wake: wake, line: &o.live}
	if parked {
		p.line = &o.parked
	}
	p.place.owner = p
	return p
}

// whoseTurn returns the runner that is to make the next probe. One must be waiting. Like the methods below, it needs
// the lock.
func (o *Outages) whoseTurn(outage *Outage) *Prober {
	// Every live record that may run could be bad, so a parked one follows each, unless its backoff would delay the next.
	parkedFirst := o.liveFailed && (!outage.nextParked.After(outage.next) || !outage.nextParked.After(time.Now()))
	switch {
	case o.next != nil:
		return o.next
	case o.live.len() > 0 && (o.parked.len() == 0 || !parkedFirst):
		return o.live.first()
	}
	return o.parked.first()
}

// due returns the runner that may probe now. If its time has not come, it sets the alarm and returns nil.
func (o *Outages) due() *Prober {
	outage := o.breaker.Outage()
	if outage == nil || o.next == nil && o.live.len()+o.parked.len() == 0 {
		o.alarm.stop()
		return nil
	}
	p := o.whoseTurn(outage)
	if wait := time.Until(outage.NextProbe(p.parked)); wait > 0 {
		o.alarm.set(wait)
		return nil
	}
	return p
}

func (o *Outages) serve() {
	if p := o.due(); p != nil && p != o.next {
		p.wake()
	}
}

// step gives the breaker a result, and returns the outage that this has ended, or nil.
func (o *Outages) step(r Result, at telemetry.Probe, err error) (ended *Outage) {
	now, before := time.Now(), o.breaker.Outage()
	o.breaker.Step(now, r)
	after := o.breaker.Outage()
	if before == nil && after == nil {
		return nil
	}
	if r.Finding == Failed || r.Finding == Down {
		o.cause, o.liveFailed = err, o.liveFailed || r.Probe != 0 && !r.Parked
	}
	o.active.Store(after != nil)
	o.next = nil
	o.serve()
	switch {
	case before == nil:
		wait := after.NextProbe(false).Sub(now)
		o.changed(telemetry.OutageBegan{TopicPartition: at.TopicPartition, Offset: at.Offset, Breaker: after.Counted, Wait: wait, Err: err})
	case after == nil:
		o.cause, o.last, o.liveFailed = nil, nil, false
		o.changed(telemetry.OutageEnded{Lasted: now.Sub(before.Since), Probes: before.Failures})
		return before
	}
	return nil
}

// Prober is one runner's part in Outages, whose lock guards it.
type Prober struct {
	outages *Outages
	locate  Locate
	parked  bool
	wake    func()
	line    *line[*Prober]
	place   place[*Prober]
	// offset and only are those of the call that waits, or that last did.
	offset int64
	only   bool
	// probe is the runner's latest.
	probe  Probe
	closed bool
}

func (p *Prober) record(offset int64) telemetry.Probe {
	partition, offset := p.locate(offset)
	return telemetry.Probe{TopicPartition: partition, Offset: offset}
}

// Name implements Gate.
func (*Prober) Name() telemetry.Gate { return telemetry.OutageGate }

// Ready implements Gate.
func (p *Prober) Ready(c *Call) bool {
	o := p.outages
	o.mu.Lock()
	defer o.mu.Unlock()
	if p.closed || o.breaker.Outage() == nil {
		p.line.leave(&p.place)
		return !p.closed
	}
	p.offset, p.only = c.Offset, c.Only
	p.line.join(&p.place)
	if o.due() != p {
		return false
	}
	o.next = p
	return true
}

// Begin implements Gate.
func (p *Prober) Begin(c *Call) {
	o := p.outages
	o.mu.Lock()
	defer o.mu.Unlock()
	// Another call's result may have come since Ready, and ended the outage or put the next probe off.
	if o.breaker.Outage() == nil || p.place.element == nil {
		return
	}
	p.probe = o.breaker.BeginProbe(time.Now())
	c.probe, o.next, o.last, o.liveFailed = p.probe, nil, p, false
	p.line.leave(&p.place)
	p.place.served()
	o.serve()
}

// Done implements Gate. If the handler was given no record, another call probes at once.
func (p *Prober) Done(c *Call) {
	if c.Records == 0 && c.Probes() {
		p.Judge(c, nil, 0)
		c.probe = 0
	}
}

// Judge takes the final outcome of a call or its ack, which is nil for a success. last is the offset of the call's last
// record. It returns the outcome, excused if it is a failure during an outage.
func (p *Prober) Judge(c *Call, outcome *core.Outcome, last int64) *core.Outcome {
	r := Result{Finding: findingOf(c, outcome, last), Probe: c.probe, Counts: c.Counts, Key: c.Key, Parked: p.parked}
	var at telemetry.Probe
	var err error
	if outcome != nil {
		err, at = outcome.Err, p.record(max(c.Offset, min(outcome.Offset, last)))
	}
	if r.Finding == Down {
		r.Wait = outcome.Pause
	}
	o := p.outages
	o.mu.Lock()
	// A record that is postponed may be waiting for its key's timer, which is in the other line.
	o.liveFailed = o.liveFailed || outcome != nil && outcome.Postponed && c.Probes() && !p.parked
	ended := o.step(r, at, err)
	during := o.breaker.Outage() != nil
	o.mu.Unlock()
	if ended != nil {
		o.ended(ended.FirstFailure)
	}
	if outcome == nil || c.Records == 0 || !suspect(outcome) {
		return outcome
	}
	judged := *outcome
	judged.Excused, judged.Uncounted = outcome.Excused || during, r.Finding == Passed
	return &judged
}

// suspect reports whether an outcome is a failure that the downstream may have caused.
func suspect(o *core.Outcome) bool { return !o.Terminal && !o.Untried && !o.Postponed && !o.Poison }

func findingOf(c *Call, o *core.Outcome, last int64) Finding {
	switch {
	case o != nil && o.Outage && !o.Terminal:
		return Down
	case c.Records == 0 || o != nil && o.Untried:
		return Nothing
	case o == nil || o.Cuts(c.Offset, last):
		return Passed
	case suspect(o):
		return Failed
	}
	return Nothing
}

// Yield implements Gate.
func (p *Prober) Yield() {
	p.outages.mu.Lock()
	defer p.outages.mu.Unlock()
	p.yield()
}

func (p *Prober) yield() {
	o := p.outages
	if o.next == p {
		o.next = nil
	}
	p.line.leave(&p.place)
	o.serve()
}

// Abandon says that the result of the runner's probe, if it has one, will never come.
func (p *Prober) Abandon() {
	p.outages.mu.Lock()
	defer p.outages.mu.Unlock()
	p.abandon()
}

func (p *Prober) abandon() {
	if p.probe != 0 {
		p.outages.step(Result{Probe: p.probe}, telemetry.Probe{}, nil)
		p.probe = 0
	}
}

// Close implements Gate.
func (p *Prober) Close() {
	p.outages.mu.Lock()
	defer p.outages.mu.Unlock()
	p.closed = true
	p.yield()
	p.abandon()
}
