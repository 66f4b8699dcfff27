// Package gate decides when a call that is next in its partition may begin.
package gate

import (
	"github.com/troupe-go/troupe/internal/output"
	"github.com/troupe-go/troupe/internal/partitionworker/core"
)

// Gate admits the calls of one runner. Any goroutine may call it, and it never blocks: so a pause, a seek or a drain
// holds for every call that has not begun.
type Gate interface {
	// Admit reports whether a call may begin now. If not, the gate wakes the runner when one might. overtaken is set
	// if a later record's call has begun, whose result may be waiting for this one.
	Admit(overtaken bool) bool
	// Done says how a call that was admitted has ended.
	Done(*core.Outcome)
	// Yield says that the runner has no call waiting. What was kept for one goes to others.
	Yield()
	// Close gives up all that the runner has, even for calls that are still running.
	Close()
}

// All admits a call once each of its gates does. Only the last may keep anything for a call that it admits.
type All []Gate

// Admit implements Gate.
func (all All) Admit(overtaken bool) bool {
	for i, g := range all {
		if !g.Admit(overtaken) {
			all[i+1:].Yield()
			return false
		}
	}
	return true
}

// Done implements Gate.
func (all All) Done(o *core.Outcome) {
	for _, g := range all {
		g.Done(o)
	}
}

// Yield implements Gate.
func (all All) Yield() {
	for _, g := range all {
		g.Yield()
	}
}

// Close implements Gate.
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

// Admit implements Gate. Staged output gives its room back only once every earlier record is finished, so a call
// that was overtaken is always admitted.
func (g Output) Admit(overtaken bool) bool { return overtaken || g.Quota.Admit(g.Wake) }

// Done implements Gate.
func (Output) Done(*core.Outcome) {}

// Yield implements Gate.
func (g Output) Yield() { g.Quota.Withdraw() }

// Close implements Gate.
func (g Output) Close() { g.Yield() }
