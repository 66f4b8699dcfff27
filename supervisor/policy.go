package supervisor

import "time"

// RestartType says which exits a child is restarted after.
type RestartType string

const (
	// Permanent children restart after any exit but a terminal one. An empty
	// RestartType means the same.
	Permanent RestartType = "permanent"
	// Transient children restart only after a crash.
	Transient RestartType = "transient"
	// Temporary children never restart.
	Temporary RestartType = "temporary"
)

// Exhaustion says what happens when a child has spent its restart budget.
type Exhaustion string

const (
	// Escalate ends the child's supervisor with a crash, for its own supervisor
	// to deal with. An empty Exhaustion means the same.
	Escalate Exhaustion = "escalate"
	// Hold goes on restarting the child, as the backoff grows.
	Hold Exhaustion = "hold"
)

// Policy says whether and when a child restarts. Its numbers are literal, with
// no defaults: when MaxRestarts is 0, the first crash spends the budget.
type Policy struct {
	Type RestartType `yaml:"type,omitempty"`
	// MaxRestarts is the child's budget: how many restarts any Window may hold.
	MaxRestarts int           `yaml:"max_restarts,omitempty"`
	Window      time.Duration `yaml:"window,omitempty"`
	// Backoff grows with each restart, and starts over once the child has
	// stayed up for a Window.
	Backoff     Backoff    `yaml:"backoff,omitempty"`
	OnExhausted Exhaustion `yaml:"on_exhausted,omitempty"`
}

func (p Policy) restartsAfter(kind ReasonKind) bool {
	if kind == Terminal || p.Type == Temporary {
		return false
	}
	return kind == Crash || p.Type != Transient
}

// budget is one child's record of restarts. It reads no clock.
type budget struct {
	recent  []time.Time // the restarts inside the window, oldest first
	attempt int         // restarts since the child last stayed up for a window
	spent   bool        // stays set when long delays alone empty the window
}

// charge records a restart of a child that was up from started until now.
func (b *budget) charge(p Policy, started, now time.Time) {
	if now.Sub(started) >= p.Window {
		*b = budget{}
	}
	for len(b.recent) > 0 && now.Sub(b.recent[0]) >= p.Window {
		b.recent = b.recent[1:]
	}
	b.recent = append(b.recent, now)
	b.attempt++
	b.spent = b.spent || len(b.recent) > p.MaxRestarts
}

// refund forgets the latest n restarts.
func (b *budget) refund(p Policy, n int) {
	n = max(n, 0)
	b.recent = b.recent[:max(len(b.recent)-n, 0)]
	b.attempt = max(b.attempt-n, 0)
	b.spent = b.spent && b.attempt > p.MaxRestarts
}
