package supervisor

import (
	"context"

	"github.com/asynkron/protoactor-go/actor"
)

// Func makes a [Child]'s New of a plain function, which runs once for each incarnation. Its result is the exit
// reason, and a panic is a crash. To stop the child, the supervisor ends ctx and waits for run to return, for
// StopTimeout at most. The child counts as started at once, and takes no messages.
func Func(run func(ctx context.Context) Reason) func() actor.Actor {
	return func() actor.Actor {
		returned := make(chan struct{})
		return actor.ReceiveFunc(func(ctx actor.Context) {
			switch in := incarnationOf(ctx); ctx.Message().(type) {
			case *actor.Started:
				go func() {
					defer close(returned)
					Guard(func() { in.end(run(in.lifetime())) }, in.crash)
				}()
			case *actor.Stopping:
				<-returned // this holds up no other message: only Stopped follows
			}
		})
	}
}
