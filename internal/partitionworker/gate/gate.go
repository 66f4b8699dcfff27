// Package gate decides when a call that is next in its partition may begin.
//
// A Limit, a Rate and an Outages each belong to a consumer, and give each of its runners a Gate. Runners that wait at
// one take turns, so a busy partition starves no other.
package gate

import (
	"github.com/troupe-go/troupe/internal/output"
	"github.com/troupe-go/troupe/telemetry"
)

// Call is what the gates know of a handler call.
type Call struct {
	// Offset is that of its first record.
	Offset int64
	// Records counts the records of its task. For Done, it counts those that the handler was really given.
	Records int
	// Awaited is set if a later record's call has begun, and its staged output or a drain waits for this one.
	Awaited bool
	// Only is set if order lets the runner make no other call in its place.
	Only bool
	// Counts is set if its failure would count towards the breaker, as one of Key.
	Counts bool
	Key    uint64

	// charged is the records that a Rate has counted for it.
	charged int
	probe   Probe
}

// Probes reports whether the call was admitted during an outage, and may end it.
func (c *Call) Probes() bool { return c.probe != 0 }

// Gate admits the calls of one runner. Any goroutine may call it, and it never blocks: so a pause, a seek or a drain
// holds for every call that has not begun.
type Gate interface {
	Name() telemetry.Gate
	// Ready reports whether the call may begin now, and if so keeps what it needs until Begin or Yield. If not, the gate
	// wakes the runner when it might.
	Ready(*Call) bool
	// Begin says that every gate was ready for the call.
	Begin(*Call)
	// Done says that the handler has returned.
	Done(*Call)
	// Yield says that the runner has no call waiting. What was kept for one goes to others.
	Yield()
	// Close gives up all that the runner has, even for calls that are still running.
	Close()
}

// All is the gates that a call has to pass, in order.
type All []Gate

// Admit begins the call if every gate is ready, and otherwise returns the name of the first that is not. The gates
// before that one keep what they have for the call.
func (all All) Admit(c *Call) (waitsAt telemetry.Gate) {
	for i, g := range all {
		if !g.Ready(c) {
			all[i+1:].Yield()
			return g.Name()
		}
	}
	for _, g := range all {
		g.Begin(c)
	}
	return ""
}

// Done tells every gate.
func (all All) Done(c *Call) {
	for _, g := range all {
		g.Done(c)
	}
}

// Yield tells every gate.
func (all All) Yield() {
	for _, g := range all {
		g.Yield()
	}
}

// Close tells every gate.
func (all All) Close() {
	for _, g := range all {
		g.Close()
	}
}

// Output admits calls while there is room for their output.
type Output struct {
	Quota *output.Quota
	Wake  func()
}

// Name implements Gate.
func (Output) Name() telemetry.Gate { return telemetry.OutputGate }

// Ready implements Gate. Staged output gives its room back only once every earlier record is finished, so a call
// that is awaited is always admitted. Other retries wait like new calls, or they could keep the room full for good.
func (g Output) Ready(c *Call) bool { return c.Awaited || g.Quota.Admit(g.Wake) }

// Begin implements Gate.
func (Output) Begin(*Call) {}

// Done implements Gate.
func (Output) Done(*Call) {}

// Yield implements Gate.
func (g Output) Yield() { g.Quota.Withdraw() }

// Close implements Gate.
func (g Output) Close() { g.Yield() }
