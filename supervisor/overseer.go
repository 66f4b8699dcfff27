package supervisor

import (
	"slices"
	"sync"
	"time"

	"github.com/asynkron/protoactor-go/actor"

	"github.com/troupe-go/troupe/internal/inbox"
)

// overseer is the actor of one incarnation of a Supervisor. Each message changes
// its children, and advance then takes whichever start or stop is next.
type overseer struct {
	spec *Supervisor
	tree *Tree
	self *incarnation
	path string

	requests inbox.Inbox[request]

	// Only the actor writes what follows. It holds mu while it does, and never
	// while it calls a hook, so that Snapshot and Kill can read at any time.
	// Locks are taken in this order: an overseer's, its parent first; then a
	// Supervisor's or an incarnation's; then an inbox's. None is held while a hook runs.
	mu       sync.Mutex
	static   []*childState
	dynamic  map[string]*childState
	started  bool // all the static children have, once
	stopping bool
	reason   Reason // why it is stopping
}

// newOverseer makes self an incarnation of the supervisor that it describes.
func newOverseer(self *incarnation, tree *Tree, path string) *overseer {
	o := &overseer{spec: self.spec.nested, tree: tree, self: self, path: path, dynamic: map[string]*childState{}}
	for i := range o.spec.children {
		o.static = append(o.static, &childState{spec: &o.spec.children[i], index: i, state: StateWaiting})
	}
	self.overseer = o
	return o
}

// Receive implements actor.Actor.
func (o *overseer) Receive(ctx actor.Context) {
	o.mu.Lock()
	defer o.mu.Unlock()
	switch msg := ctx.Message().(type) {
	case *actor.Started:
		o.spec.attach(o)
	case requestsReady:
		o.serveRequests(ctx)
	case childStarted:
		if s := msg.from.child; s.current == msg.from && s.state == StateStarting {
			s.state = StateRunning
		}
	case childRefunded:
		if s := msg.from.child; s.current == msg.from {
			s.budget.refund(s.spec.Policy, msg.n)
		}
	case childExiting:
		if s := msg.from.child; s.current == msg.from {
			s.awaitExit(ctx)
		}
	case childExited:
		if s := msg.from.child; s.current == msg.from {
			o.exited(ctx, s)
		}
	case stopOverdue:
		o.abandon(ctx, msg.child)
	case backoffOver:
		o.restartDue(ctx, msg.child)
	case stopSupervisor:
		o.beginStop(ctx, msg.reason)
	case *actor.Stopping:
		o.close(ctx)
	}
	if !o.self.ended.Load() {
		o.advance(ctx)
	}
}

func (o *overseer) advance(ctx actor.Context) {
	switch {
	case !o.stopping:
		if !o.stopLast(ctx, func(s *childState) bool { return s.recalled }) {
			o.startNext(ctx)
		}
	case len(o.dynamic) > 0: // they may depend on the static children, so they go first
	case !o.stopLast(ctx, func(*childState) bool { return true }):
		o.self.end(o.reason)
	}
}

// stopLast stops the last live static child that is wanted, if there is one.
func (o *overseer) stopLast(ctx actor.Context, wanted func(*childState) bool) bool {
	for _, s := range slices.Backward(o.static) {
		if s.current != nil && wanted(s) {
			s.stop(ctx)
			return true
		}
	}
	return false
}

// startNext starts each static child whose turn has come.
func (o *overseer) startNext(ctx actor.Context) {
	if o.spec.strategy == OneForAll && slices.ContainsFunc(o.static, (*childState).down) {
		return
	}
	ordered := !o.started || o.spec.strategy != OneForOne
	for _, s := range o.static {
		if s.state == StateWaiting {
			o.start(ctx, s)
		}
		if ordered && s.state != StateRunning && s.state != StateStopped {
			return
		}
	}
	if !o.started {
		o.started = true
		o.self.parent.send(childStarted{o.self})
	}
}

func (o *overseer) start(ctx actor.Context, s *childState) {
	s.state, s.started = StateStarting, time.Now()
	s.current = &incarnation{spec: s.spec, parent: o.self, child: s, log: o.tree.log}
	if s.spec.nested != nil {
		s.subtree = newOverseer(s.current, o.tree, o.pathOf(s))
	}
	s.current.spawn(ctx.ActorSystem(), &o.tree.pool)
}

func (o *overseer) restartDue(ctx actor.Context, s *childState) {
	s.state = StateWaiting
	if s.dynamic() {
		o.start(ctx, s)
	}
}

// beginStop starts the supervisor's own end. The first reason stands, except
// that a terminal one is never lost behind another.
func (o *overseer) beginStop(ctx actor.Context, reason Reason) {
	if o.stopping {
		if reason.Kind == Terminal && o.reason.Kind != Terminal {
			o.reason = reason
		}
		return
	}
	o.stopping, o.reason = true, reason
	for _, s := range o.children() {
		switch {
		case s.current == nil:
			o.retire(ctx, s)
		case s.dynamic():
			s.stop(ctx)
		}
	}
}

// close leaves nothing running and nobody waiting. Children remain at this
// point only if the supervisor was itself abandoned.
func (o *overseer) close(ctx actor.Context) {
	o.stopping = true
	o.spec.detach(o)
	for _, s := range o.children() {
		if s.current != nil {
			s.current.end(Reason{Kind: Shutdown})
			s.current = nil
		}
		o.retire(ctx, s)
	}
	o.serveRequests(ctx)
}

// children lists the static children in order, and then the dynamic ones.
func (o *overseer) children() []*childState {
	all := append(make([]*childState, 0, len(o.static)+len(o.dynamic)), o.static...)
	for _, s := range o.dynamic {
		all = append(all, s)
	}
	return all
}

// find returns the child of that name, or nil.
func (o *overseer) find(name string) *childState {
	for _, s := range o.static {
		if s.spec.Name == name {
			return s
		}
	}
	return o.dynamic[name]
}

func (o *overseer) pathOf(s *childState) string { return o.path + "/" + s.spec.Name }

// call runs one of the application's hooks.
func (o *overseer) call(hook func()) {
	o.mu.Unlock()
	defer o.mu.Lock()
	o.self.contain(hook)
}

func (o *overseer) emit(kind EventKind, s *childState, reason Reason, delay time.Duration) {
	if o.tree.onEvent != nil {
		event := Event{Kind: kind, Path: o.pathOf(s), Reason: reason, Restarts: s.restarts, Delay: delay}
		o.call(func() { o.tree.onEvent(event) })
	}
}
