package supervisor

import (
	"context"

	"github.com/asynkron/protoactor-go/actor"
)

func incarnationOf(ctx actor.Context) *incarnation {
	in, ok := ctx.Actor().(*incarnation)
	if !ok {
		panic("supervisor: this actor is not supervised; start it as a supervisor.Child")
	}
	return in
}

// Exit ends the calling actor. It gets actor.Stopping and actor.Stopped once
// Receive has returned, and no other message. If it is already ending, the
// earlier reason stands.
func Exit(ctx actor.Context, r Reason) { incarnationOf(ctx).end(r) }

// Refund gives the calling actor's latest n restarts back to its budget, and
// winds its backoff back as far. It is for an actor that has removed their cause.
func Refund(ctx actor.Context, n int) {
	in := incarnationOf(ctx)
	in.parent.send(childRefunded{in, n})
}

// Go runs work on a goroutine and sends its result, unless that is a nil
// interface, to the calling incarnation. When the incarnation ends, so does
// work's context, and the result is dropped. A panic in work crashes the actor.
func Go[M any](ctx actor.Context, work func(context.Context) M) {
	in := incarnationOf(ctx)
	life := in.lifetime()
	go Guard(func() { in.send(work(life)) }, in.crash)
}

// Self returns a function that sends to the calling incarnation, and never to a
// later one. It is safe on any goroutine, and does nothing once the incarnation
// has ended.
func Self(ctx actor.Context) func(msg any) {
	in := incarnationOf(ctx)
	return func(msg any) { in.send(msg) }
}
