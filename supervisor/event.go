package supervisor

import "time"

// EventKind says what a supervisor did about a child.
type EventKind int

const (
	// ChildRestarting means that the child starts again after Event.Delay.
	ChildRestarting EventKind = iota
	// ChildHeld is ChildRestarting for a child whose budget is spent.
	ChildHeld
	// ChildEscalated means that the child's failure ends its supervisor.
	ChildEscalated
	// ChildEnded means that the child is not restarted, and its siblings go on.
	ChildEnded
	// ChildAbandoned means that the child missed its stop deadline, Event.Delay,
	// and was fenced.
	ChildAbandoned
)

// String returns the kind's name in lower case, such as "restarting".
func (k EventKind) String() string {
	return nameOf(int(k), "restarting", "held", "escalated", "ended", "abandoned")
}

// Event reports one decision of a supervisor. A stop that was asked for and
// went well is not an event.
type Event struct {
	Kind EventKind
	// Path is the names from the root down to the child, joined by slashes.
	Path   string
	Reason Reason
	// Restarts counts the child's restarts, with the one being announced.
	Restarts int
	Delay    time.Duration
}
