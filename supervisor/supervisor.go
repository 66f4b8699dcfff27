package supervisor

import (
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/asynkron/protoactor-go/actor"
)

// defaultStopTimeout is the stop deadline of an actor whose Child names none.
const defaultStopTimeout = 5 * time.Second

// Strategy says which static siblings restart along with a static child.
// Dynamic children have no order, and each restarts alone.
type Strategy int

const (
	// OneForOne restarts only the child that exited.
	OneForOne Strategy = iota
	// OneForAll restarts all the children.
	OneForAll
	// RestForOne restarts the child and those listed after it.
	RestForOne
)

// Child describes an actor to supervise.
type Child struct {
	// Name is unique among its siblings.
	Name string
	// New makes the actor of each incarnation. A panic here is a crash.
	New    func() actor.Actor
	Policy Policy
	// StopTimeout is how long a stop may take before the child is fenced and
	// abandoned. Zero means five seconds, or for a nested supervisor, as long as
	// its own children take.
	StopTimeout time.Duration
	// Handle, if set, addresses the current incarnation.
	Handle *Handle
	// GaveUp, if set, is called when the child ends for good with an error: a
	// terminal exit, a crash of a temporary child, or a budget spent under
	// Escalate. The siblings then go on; without it, each of these escalates.
	// It must not block.
	GaveUp func(error)

	nested *Supervisor
}

// Supervisor describes a supervisor, and addresses it across its restarts. Its
// methods are safe on any goroutine, and none of them waits.
type Supervisor struct {
	name     string
	strategy Strategy
	children []Child

	mu      sync.Mutex
	current *overseer // nil while no incarnation runs
	hasRun  bool
	early   []request // additions that wait for the first incarnation
}

// New describes a supervisor whose static children start in the order given,
// and stop in reverse. It panics if two of them share a name.
func New(name string, strategy Strategy, children ...Child) *Supervisor {
	seen := make(map[string]bool, len(children))
	for _, c := range children {
		if seen[c.Name] {
			panic(fmt.Sprintf("supervisor: %q has two children named %q", name, c.Name))
		}
		seen[c.Name] = true
	}
	return &Supervisor{name: name, strategy: strategy, children: slices.Clone(children)}
}

// Child describes s as the child of another supervisor. It counts as started
// once all its static children have.
func (s *Supervisor) Child(policy Policy) Child {
	return Child{Name: s.name, Policy: policy, nested: s}
}

// Add starts a dynamic child. Calls of Add and Remove take effect in order: if
// the name is being removed, the new child starts when the old one has stopped.
// If the name is otherwise taken, the call is logged and ignored.
//
// Dynamic children are forgotten when s stops or restarts, and so are those
// added while it is down. Those added before its first start are kept for it.
func (s *Supervisor) Add(c Child) {
	s.mu.Lock()
	defer s.mu.Unlock()
	switch r := (request{name: c.Name, add: &c}); {
	case s.current != nil:
		s.current.enqueue(r)
	case !s.hasRun:
		s.early = append(s.early, r)
	}
}

// Remove stops a dynamic child, or cancels its pending restart. Then it calls
// done, on another goroutine, even if there was no such child or s is down.
// done may be nil, and must not block.
func (s *Supervisor) Remove(name string, done func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.current != nil {
		s.current.enqueue(request{name: name, done: done})
		return
	}
	s.early = slices.DeleteFunc(s.early, func(r request) bool { return r.name == name })
	if done != nil {
		// A supervisor that is down has no log to report a panic to.
		go Guard(done, func(error) {})
	}
}

// Hurry restarts a dynamic child that has crashed without its backoff, for when
// the cause has been dealt with. It does nothing to a child that is running.
func (s *Supervisor) Hurry(name string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.current != nil {
		s.current.enqueue(request{name: name, hurry: true})
	}
}

// attach directs requests to o from now on.
func (s *Supervisor) attach(o *overseer) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, r := range s.early {
		o.enqueue(r)
	}
	s.current, s.hasRun, s.early = o, true, nil
}

// detach ends the flow of requests to o, unless a successor already has them.
func (s *Supervisor) detach(o *overseer) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.current == o {
		s.current = nil
	}
}
