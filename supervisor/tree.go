package supervisor

import (
	"strings"
	"sync"

	"github.com/asynkron/protoactor-go/actor"

	"github.com/troupe-go/troupe/internal/goroutines"
)

// Tree is a running root supervisor. Its methods are safe on any goroutine and
// in any actor or hook, before and after the end, and none waits on a child.
type Tree struct {
	root         *incarnation
	onEvent      func(Event)
	log          Logger
	releaseStart func()
	started      chan struct{}
	done         chan struct{}
	// pool runs the mailboxes of all its actors.
	pool goroutines.Pool
}

// Logger takes what a tree has to say outside its events, such as a panic in a hook. The arguments are
// alternating keys and values, as for a [log/slog.Logger]. It must not block.
type Logger interface {
	Warn(message string, keysAndValues ...any)
	Error(message string, keysAndValues ...any)
}

// Start runs root in system, and returns once the static children at every
// level have started. It returns sooner if the tree ends, or if a static child
// has restarted more than its MaxRestarts times and so may never start.
//
// onEvent may be nil. Each supervisor calls it in turn with its own work, so it
// must not block, and may run concurrently with itself. A panic in it is logged.
func Start(system *actor.ActorSystem, root *Supervisor, onEvent func(Event)) *Tree {
	return StartWithLogger(system, root, onEvent, system.Logger())
}

// StartWithLogger is [Start] for a tree that does not use its system's logger, as when trees share a system.
func StartWithLogger(system *actor.ActorSystem, root *Supervisor, onEvent func(Event), log Logger) *Tree {
	t := Launch(system, root, onEvent, log)
	<-t.started
	return t
}

// Launch is [StartWithLogger] that returns at once, so that a tree can be watched or stopped while it starts.
func Launch(system *actor.ActorSystem, root *Supervisor, onEvent func(Event), log Logger) *Tree {
	started := make(chan struct{})
	t := &Tree{
		onEvent:      onEvent,
		log:          log,
		releaseStart: sync.OnceFunc(func() { close(started) }),
		started:      started,
		done:         make(chan struct{}),
	}
	spec := root.Child(Policy{})
	t.root = &incarnation{spec: &spec, parent: t, log: log}
	newOverseer(t.root, t, root.name)
	t.root.spawn(system, &t.pool)
	return t
}

// Started is closed when [Start] would return.
func (t *Tree) Started() <-chan struct{} { return t.started }

// send takes the root supervisor's reports.
func (t *Tree) send(msg any) bool {
	switch msg.(type) {
	case childStarted:
		t.releaseStart()
	case childExited:
		t.pool.Close()
		close(t.done)
		t.releaseStart()
	}
	return true
}

// Stop begins to stop the tree, in reverse order and within each child's
// deadline. It does not wait, and may be called more than once.
func (t *Tree) Stop() { t.root.stop() }

// Done is closed when every child has stopped or been abandoned.
func (t *Tree) Done() <-chan struct{} { return t.done }

// Err returns the failure that ended the tree. It is nil until Done is closed,
// and nil after Stop, unless the tree was already failing or a child made a
// terminal exit before its turn to stop.
func (t *Tree) Err() error {
	select {
	case <-t.done:
		return t.root.reason.Err
	default:
		return nil
	}
}

// Kill crashes the child at path, which has the form of [Event.Path], with
// [ErrKilled]. It reports whether that child was running.
func (t *Tree) Kill(path string) bool {
	root := t.root.overseer
	if path == root.path {
		return t.root.kill()
	}
	rest, ok := strings.CutPrefix(path, root.path+"/")
	return ok && root.kill(rest)
}

// kill tries each slash as the end of a child's name, since names may hold
// slashes of their own.
func (o *overseer) kill(path string) bool {
	o.mu.Lock()
	defer o.mu.Unlock()
	if s := o.find(path); s != nil {
		return s.current != nil && s.current.kill()
	}
	for i, r := range path {
		if r != '/' {
			continue
		}
		if s := o.find(path[:i]); s != nil && s.subtree != nil && s.subtree.kill(path[i+1:]) {
			return true
		}
	}
	return false
}
