package partitionworker

import (
	"cmp"
	"context"
	"time"

	"github.com/asynkron/protoactor-go/actor"

	"github.com/troupe-go/troupe/supervisor"
	"github.com/troupe-go/troupe/telemetry"
)

// abandonAfter is how long a fenced runner has to return, and its handler to terminate.
const abandonAfter = time.Second

// worker is the actor of one incarnation. It never runs the application's code.
type worker struct {
	p      *Partition
	runner *runner
	timer  supervisor.Timer
	// crash is the reason to exit with, once it is known that there is one.
	crash    *supervisor.Reason
	deadline supervisor.Timer
}

func (w *worker) Receive(ctx actor.Context) {
	switch msg := ctx.Message().(type) {
	case *actor.Started:
		w.start(ctx)
	case busy, watch:
		w.watch(ctx)
	case refund:
		supervisor.Refund(ctx, msg.restarts)
	case crashing:
		w.crash = cmp.Or(w.crash, &msg.reason)
	case fenced:
		w.deadline.Set(ctx, abandonAfter, overdue{})
	case overdue:
		w.abandon(ctx)
	case abandoned:
		w.leaveBehind(ctx, msg.stacks)
	case ended:
		w.exit(ctx, msg.reason)
	case *actor.Stopping:
		w.release()
	}
}

func (w *worker) start(ctx actor.Context) {
	self := supervisor.Self(ctx)
	r := newRunner(w.p, self)
	predecessor, ok := w.p.attach(r)
	if !ok {
		r.cancel(ErrFenced)
		return
	}
	w.runner, r.account = r, r.fetch.Budget.Open()
	go r.main(predecessor)
}

func (w *worker) watch(ctx actor.Context) {
	cfg, r := w.p.cfg, w.runner
	if r == nil || r.ctx.Err() != nil {
		return
	}
	oldest, again := r.dog.look(time.Now(), cfg.SlowAfter)
	w.p.meter.calling.Store(int64(oldest.age))
	if cfg.HandlerTimeout > 0 && oldest.age >= cfg.HandlerTimeout {
		w.timeOut(oldest.span)
		return
	}
	if oldest.slow {
		supervisor.Go(ctx, func(context.Context) struct{} {
			cfg.Bus.Emit(telemetry.HandlerSlow{TopicPartition: r.p.TopicPartition, Offset: oldest.first, Running: oldest.age, Stack: stacksOf(r)})
			return struct{}{}
		})
	}
	if again {
		period := cfg.SlowAfter
		if cfg.HandlerTimeout > 0 {
			period = min(period, cfg.HandlerTimeout)
		}
		w.timer.Set(ctx, max(period/8, time.Millisecond), watch{})
	}
}

func (w *worker) timeOut(s span) {
	w.crash = &supervisor.Reason{Kind: supervisor.Crash, Err: ErrHandlerTimeout}
	if s != noRecords {
		w.p.charge(w.runner, s, ErrHandlerTimeout, true)
	}
	w.p.mu.Lock()
	defer w.p.mu.Unlock()
	w.p.fence(w.runner, ErrHandlerTimeout)
}

func (w *worker) abandon(ctx actor.Context) {
	if r := w.runner; r != nil {
		supervisor.Go(ctx, func(context.Context) abandoned { return abandoned{stacksOf(r)} })
	}
}

// leaveBehind goes on without the runner, unless it has returned meanwhile.
func (w *worker) leaveBehind(ctx actor.Context, stacks string) {
	if w.runner != nil {
		w.p.cfg.Bus.Emit(telemetry.HandlerAbandoned{TopicPartition: w.p.TopicPartition, Stack: stacks})
		w.runner.leave()
		w.exit(ctx, supervisor.Reason{Kind: supervisor.Normal})
	}
}

// exit ends the incarnation after a crash. After a drain the worker stays, idle,
// until it is removed: a permanent one would only be started again.
func (w *worker) exit(ctx actor.Context, reason supervisor.Reason) {
	if w.runner == nil {
		return
	}
	w.deadline.Stop()
	if w.crash != nil {
		reason = *w.crash
	}
	if reason.Kind != supervisor.Normal {
		reason.Err = &RecordError{TopicPartition: w.p.TopicPartition, Offset: w.p.Position(), Err: reason.Err}
		supervisor.Exit(ctx, reason)
	}
	w.release()
}

func (w *worker) release() {
	if r := w.runner; r != nil {
		w.runner = nil
		w.p.detach(r)
		r.disconnect()
	}
}
