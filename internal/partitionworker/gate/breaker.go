package gate

import "time"

// Breaker decides when an outage begins, when a call may probe, and when the outage ends. It has no clock and no lock.
type Breaker struct {
	// Keys is how many different keys failing in a row begin an outage, or zero.
	Keys int
	// Backoff returns the wait after so many failures in a row.
	Backoff func(failures int) time.Duration
	// Patience is how long a probe may run before the next one begins, so that one that hangs does not stop all.
	Patience time.Duration

	// failing has the keys that have failed since the last success, the first at firstFailure.
	failing      map[uint64]struct{}
	firstFailure time.Time
	outage       *Outage
	// latest is the last probe that began. Only those from oldest on can end the outage.
	latest, oldest Probe
}

// Probe numbers the probes. Zero is a call that is none.
type Probe uint64

// Outage is the state of one outage.
type Outage struct {
	// FirstFailure is the start of the run of failures that led to it, and Since its own.
	FirstFailure, Since time.Time
	// Counted is set if the count of keys began it.
	Counted bool
	// Failures counts the probes that have failed.
	Failures int
	// Probing is set while the latest probe is running.
	Probing bool
	// next is the earliest time of the next probe, and nextParked that of one with a parked record.
	next, nextParked time.Time
	// asked is the end of the longest wait that a handler has asked for.
	asked time.Time
}

// NextProbe returns the earliest time of a probe with a live record, or a parked one.
func (o *Outage) NextProbe(parked bool) time.Time {
	if parked {
		return later(o.next, o.nextParked)
	}
	return o.next
}

func later(a, b time.Time) time.Time {
	if a.After(b) {
		return a
	}
	return b
}

// Finding is what a call shows of the downstream.
type Finding int

// The findings.
const (
	// Nothing was learnt: the record is at fault, or was not tried.
	Nothing Finding = iota
	// Passed is a success.
	Passed
	// Failed may be the fault of the record or of the downstream.
	Failed
	// Down is the handler's own word that there is an outage.
	Down
)

// Result is how a call has ended.
type Result struct {
	Finding Finding
	// Wait is how long Down asks to wait, or zero for a backoff.
	Wait  time.Duration
	Probe Probe
	// Counts is set if a failure counts, as one of Key.
	Counts bool
	Key    uint64
	// Parked is set for a parked record, which is expected to fail.
	Parked bool
}

// Outage returns the outage, or nil.
func (b *Breaker) Outage() *Outage { return b.outage }

// BeginProbe notes a call that is admitted during the outage.
func (b *Breaker) BeginProbe(now time.Time) Probe {
	b.latest++
	b.outage.Probing, b.outage.next = true, now.Add(b.Patience)
	return b.latest
}

// Step takes the result of a call.
func (b *Breaker) Step(now time.Time, r Result) {
	switch {
	case b.outage != nil:
		b.stepOutage(now, r)
	case r.Finding == Passed:
		clear(b.failing)
	case r.Finding == Down:
		b.begin(now, r)
	case r.Finding == Failed && r.Counts && !r.Parked && b.Keys > 0:
		if len(b.failing) == 0 {
			b.failing, b.firstFailure = map[uint64]struct{}{}, now
		}
		b.failing[r.Key] = struct{}{}
		if len(b.failing) >= b.Keys {
			b.begin(now, r)
		}
	}
}

func (b *Breaker) begin(now time.Time, r Result) {
	o := &Outage{FirstFailure: now, Since: now, Counted: r.Finding != Down}
	if len(b.failing) > 0 {
		o.FirstFailure = b.firstFailure
	}
	if r.Wait > 0 {
		o.asked = now.Add(r.Wait)
		o.next = o.asked
	} else {
		o.next = now.Add(b.Backoff(1))
	}
	b.outage, b.failing, b.oldest = o, nil, b.latest+1
}

// stepOutage lets only a probe end the outage: a call that began before it may well succeed.
func (b *Breaker) stepOutage(now time.Time, r Result) {
	o := b.outage
	if r.Probe >= b.oldest && r.Finding == Passed {
		b.outage = nil
		return
	}
	if r.Probe == b.latest && o.Probing {
		o.Probing, o.next = false, now
		if r.Finding != Nothing {
			o.Failures++
			b.backOff(now, r)
		}
	}
	if until := now.Add(r.Wait); r.Wait > 0 && until.After(o.asked) {
		if o.Probing {
			o.Probing, o.next = false, now
		}
		o.asked, b.oldest = until, b.latest+1 // this is newer than what a running probe may find
	}
	o.next = later(o.next, o.asked)
}

// backOff follows a probe that has failed.
func (b *Breaker) backOff(now time.Time, r Result) {
	switch o := b.outage; {
	case r.Wait > 0:
	case r.Parked && r.Finding == Failed:
		o.nextParked = now.Add(b.Backoff(o.Failures + 1))
	default:
		o.next = now.Add(b.Backoff(o.Failures + 1))
	}
}
