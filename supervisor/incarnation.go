package supervisor

import (
	"context"
	"sync"
	"sync/atomic"

	"github.com/asynkron/protoactor-go/actor"

	"github.com/troupe-go/troupe/internal/goroutines"
)

// parent is what an incarnation reports to: a supervisor, or the Tree.
type parent interface{ send(msg any) bool }

// incarnation is one run of a child. It is the actor that protoactor sees, and
// wraps the child's own so that no failure gets past it.
type incarnation struct {
	spec     *Child
	parent   parent
	child    *childState // the parent's record of this child; nil for the root
	overseer *overseer   // nil unless the child is a supervisor
	mailbox  actor.Mailbox
	log      Logger

	// Owned by the actor.
	inner  actor.Actor
	alarms map[*alarm]struct{}

	// ended is the fence. It is set once, under mu, and reason is fixed by then.
	ended  atomic.Bool
	mu     sync.Mutex
	reason Reason
	life   context.Context // made on first use
	cancel context.CancelFunc
}

// spawn starts the incarnation. It has no parent in protoactor's eyes, which
// would stop its children all at once, and wait for a hung one for ever.
func (in *incarnation) spawn(system *actor.ActorSystem, pool *goroutines.Pool) {
	in.mailbox = actor.Unbounded()()
	system.Root.SpawnPrefix(actor.PropsFromProducer(
		func() actor.Actor { return in },
		actor.WithMailbox(func() actor.Mailbox { return in.mailbox }),
		actor.WithDispatcher(newDispatcher(pool)),
	), in.spec.Name)
}

// send posts straight to the mailbox. By way of the PID, a late message would
// be printed in the dead-letter log. A nil one would make the mailbox spin.
func (in *incarnation) send(msg any) bool {
	if msg == nil || in.ended.Load() {
		return false
	}
	in.mailbox.PostUserMessage(msg)
	return true
}

// Receive implements actor.Actor.
func (in *incarnation) Receive(ctx actor.Context) {
	switch msg := ctx.Message().(type) {
	case *actor.Started:
		in.start(ctx)
	case *actor.Stopping:
		in.end(Reason{Kind: Normal}) // counts only if it was stopped through its PID
		in.deliverLast(ctx)
	case *actor.Stopped:
		in.deliverLast(ctx)
		in.release()
		in.parent.send(childExited{in})
	case stopActor:
		in.end(Reason{Kind: Shutdown})
	case *alarm:
		msg.ring(ctx)
	default:
		if !in.ended.Load() {
			Guard(func() { in.inner.Receive(ctx) }, in.crash)
		}
	}
}

func (in *incarnation) start(ctx actor.Context) {
	if !in.bind() {
		return
	}
	Guard(func() {
		if in.overseer != nil {
			in.inner = in.overseer
		} else {
			in.inner = in.spec.New()
		}
		in.inner.Receive(ctx)
	}, in.crash)
	if in.overseer == nil && !in.ended.Load() {
		in.parent.send(childStarted{in})
	}
}

// bind points the child's handle here, unless the incarnation has ended and
// the handle may be its successor's.
func (in *incarnation) bind() bool {
	in.mu.Lock()
	defer in.mu.Unlock()
	if in.ended.Load() {
		return false
	}
	if h := in.spec.Handle; h != nil {
		h.current.Store(in)
	}
	return true
}

func (in *incarnation) unbind() {
	if h := in.spec.Handle; h != nil {
		h.current.CompareAndSwap(in, nil)
	}
}

// deliverLast passes on Stopping or Stopped. protoactor never completes a stop
// that either of them interrupts.
func (in *incarnation) deliverLast(ctx actor.Context) {
	if in.inner != nil {
		in.contain(func() { in.inner.Receive(ctx) })
	}
}

// release lets go of the actor's state, which a Self or a Go may outlive.
func (in *incarnation) release() {
	for a := range in.alarms {
		a.cancel()
	}
	in.inner = nil
}

// stop asks for an orderly end.
func (in *incarnation) stop() {
	in.unbind()
	if in.overseer != nil {
		in.send(stopSupervisor{Reason{Kind: Shutdown}})
	} else {
		in.send(stopActor{})
	}
}

// kill crashes the incarnation. A supervisor still stops its children first, so
// that they never run beside their successors.
func (in *incarnation) kill() bool {
	reason := Reason{Kind: Crash, Err: ErrKilled}
	if in.overseer != nil {
		return in.send(stopSupervisor{reason})
	}
	return in.end(reason)
}

func (in *incarnation) crash(err error) {
	if !in.end(Reason{Kind: Crash, Err: err}) {
		in.logPanic(err)
	}
}

// end fences the incarnation and has protoactor stop it. It is safe on any
// goroutine. The first reason stands, and only that call returns true.
func (in *incarnation) end(reason Reason) bool {
	reason = reason.completed()
	in.mu.Lock()
	defer in.mu.Unlock()
	if in.ended.Load() {
		return false
	}
	in.reason = reason
	in.ended.Store(true)
	in.unbind()
	if in.cancel != nil {
		in.cancel()
	}
	in.parent.send(childExiting{in})
	in.mailbox.PostSystemMessage(&actor.Stop{})
	return true
}

// lifetime returns a context that ends with the incarnation.
func (in *incarnation) lifetime() context.Context {
	in.mu.Lock()
	defer in.mu.Unlock()
	if in.life == nil {
		in.life, in.cancel = context.WithCancel(context.Background())
		if in.ended.Load() {
			in.cancel()
		}
	}
	return in.life
}

// contain calls f, and logs a panic in it. It lends f a goroutine, because
// nothing else survives a runtime.Goexit.
func (in *incarnation) contain(f func()) {
	var wg sync.WaitGroup
	wg.Go(func() { Guard(f, in.logPanic) })
	wg.Wait()
}

// logPanic reports a panic that no Event will carry.
func (in *incarnation) logPanic(err error) {
	in.log.Error("contained a panic", "actor", in.spec.Name, "error", err.Error(), "stack", string(stackOf(err)))
}
