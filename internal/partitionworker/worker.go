package partitionworker

import (
	"context"
	"time"

	"github.com/asynkron/protoactor-go/actor"

	"github.com/troupe-go/troupe/supervisor"
	"github.com/troupe-go/troupe/telemetry"
)

// abandonAfter is how long a fenced runner's calls have to return, and its handler to terminate.
const abandonAfter = time.Second

// worker is the actor of one incarnation. It starts the runner, and exits when that has crashed.
type worker struct {
	p      *Partition
	runner *runner
	// crash is set once it is known that the runner will not end normally.
	crash    *crashed
	deadline supervisor.Timer
}

func (w *worker) Receive(ctx actor.Context) {
	switch msg := ctx.Message().(type) {
	case *actor.Started:
		w.start(ctx)
	case refund:
		supervisor.Refund(ctx, msg.restarts)
	case crashed:
		if msg.runner == w.runner && w.crash == nil {
			w.crash = &msg
		}
	case fenced:
		if w.runner != nil && w.runner.ctx.Err() != nil {
			w.deadline.Set(ctx, abandonAfter, overdue{})
		}
	case overdue:
		w.takeStacks(ctx)
	case abandoned:
		if msg.runner == w.runner {
			w.p.workers.Bus.Emit(telemetry.HandlerAbandoned{TopicPartition: w.p.TopicPartition, Stack: msg.stacks})
			w.runner.markExited()
			w.finish(ctx)
		}
	case ended:
		if msg.runner == w.runner {
			w.finish(ctx)
		}
	case *actor.Stopping:
		w.detach(true)
	}
}

func (w *worker) start(ctx actor.Context) {
	r := newRunner(w.p, supervisor.Self(ctx))
	predecessorExited, ok := w.p.attach(r)
	if ok {
		w.runner, w.crash = r, nil
		go r.start(predecessorExited)
	} else {
		r.memory.account.Close()
		r.cancel(ErrFenced)
	}
}

func (w *worker) takeStacks(ctx actor.Context) {
	if r := w.runner; r != nil {
		stacks := w.p.workers.stacks.request(ownerOf(r))
		supervisor.Go(ctx, func(context.Context) abandoned { return abandoned{r, <-stacks} })
	}
}

// finish ends the incarnation after a crash. After a drain the worker stays, idle,
// until it is removed: a permanent one would only be started again.
func (w *worker) finish(ctx actor.Context) {
	w.deadline.Stop()
	switch crash := w.crash; {
	case crash == nil:
		w.detach(false)
	case crash.replace:
		w.detach(false)
		w.start(ctx)
	default:
		supervisor.Exit(ctx, crash.reason)
		w.detach(true)
	}
}

func (w *worker) detach(restarts bool) {
	if r := w.runner; r != nil {
		w.runner = nil
		w.p.detach(r, restarts)
	}
}
