package supervisor

import (
	"time"

	"github.com/asynkron/protoactor-go/actor"
)

// The values of [Node.State].
const (
	StateWaiting    = "waiting"    // for its turn to start
	StateStarting   = "starting"   // has not finished with actor.Started
	StateRunning    = "running"    // takes messages
	StateStopping   = "stopping"   // within its stop deadline
	StateRestarting = "restarting" // waits out its backoff
	StateHeld       = "held"       // waits out its backoff, with its budget spent
	StateStopped    = "stopped"    // will not start again
)

// childState is a supervisor's record of one child, across the child's incarnations.
type childState struct {
	spec    *Child
	index   int // among the static children, or dynamicIndex
	state   string
	current *incarnation // nil unless starting, running or stopping
	subtree *overseer    // of the latest incarnation, if the child is a supervisor
	timer   Timer        // the backoff or the stop deadline

	budget      budget
	started     time.Time
	restarts    int
	lastErr     error
	restartedAt time.Time

	hurried  bool     // its next restart has no backoff
	recalled bool     // must stop, because a sibling restarts
	removal  *removal // set while a Remove waits for the stop
}

const dynamicIndex = -1

func (s *childState) dynamic() bool { return s.index == dynamicIndex }

// down reports whether the child is on its way to a restart that is not yet due.
func (s *childState) down() bool {
	return s.state == StateStopping || s.state == StateRestarting || s.state == StateHeld
}

// stop asks the current incarnation to end, once.
func (s *childState) stop(ctx actor.Context) {
	if s.state != StateStopping {
		s.current.stop()
		s.awaitExit(ctx)
	}
}

// awaitExit starts the stop deadline, unless it already runs.
func (s *childState) awaitExit(ctx actor.Context) {
	if s.state == StateStopping {
		return
	}
	s.state = StateStopping
	if d := s.stopTimeout(); d > 0 {
		s.timer.Set(ctx, d, stopOverdue{s})
	}
}

// stopTimeout is zero when there is no deadline.
func (s *childState) stopTimeout() time.Duration {
	switch {
	case s.spec.StopTimeout > 0:
		return s.spec.StopTimeout
	case s.spec.nested != nil:
		return 0
	default:
		return defaultStopTimeout
	}
}
