package partitionworker

import (
	"context"
	"runtime/pprof"
	"time"

	"github.com/troupe-go/troupe/internal/partitionworker/core"
	"github.com/troupe-go/troupe/internal/wire"
	"github.com/troupe-go/troupe/kafka"
	"github.com/troupe-go/troupe/supervisor"
	"github.com/troupe-go/troupe/telemetry"
)

// protect is the one way into the application's code. It calls ended with the outcome, also after a panic, and
// before a runtime.Goexit ends the goroutine. The methods of the error run here too, and count as part of the call.
func protect(call func() error, ended func(*core.Outcome)) {
	returned := false
	defer func() {
		if !returned {
			ended(core.Crash(supervisor.Recovered(recover())))
		}
	}()
	outcome := core.Classify(call())
	returned = true
	ended(outcome)
}

// invoke calls the handler for a task.
func (c *call) invoke(t *core.Task) error {
	r := c.session.r
	switch actor := &r.host.actor; {
	case c.session.tickets != nil:
		return c.session.tickets.invoke(c, t)
	case r.p.Parked.diverts():
		return r.p.Parked.invoke(c, t)
	case r.p.aside.isQueue:
		return c.invokeEntry(t)
	case actor.Batch != nil:
		return actor.Batch(c, t.Batch)
	default:
		return actor.Record(c, t.Record)
	}
}

// invokeEntry calls the handler for the record that a queue's entry holds.
func (c *call) invokeEntry(t *core.Task) error {
	r := c.session.r
	if err := r.p.aside.Refusal; err != nil {
		return core.Unreadable(err)
	}
	e, err := r.p.aside.open(t.Record)
	if err != nil {
		return err
	}
	c.retries += int32(e.Attempts) // the format keeps it below 2³¹
	c.needExtras().offset = t.First
	return c.relayed(t, func(actor *Actor) error {
		if actor.Batch != nil {
			return actor.Batch(c, wire.BatchOf(e.Record))
		}
		return actor.Record(c, e.Record)
	})
}

// relayed has handle called with the handler of a companion: its own, or else its source's Actor.
func (c *call) relayed(t *core.Task, handle func(*Actor) error) error {
	r := c.session.r
	if r.relay.active {
		return r.relay.record(c.session, t, handle)
	}
	return handle(&r.host.actor)
}

// supervise makes a call that belongs to no runner, and waits for it. It reports the call if it is slow, and abandons
// it if it outlasts ctx. If the call fails after ctx has ended, the outcome is the cause of that.
func (w *Workers) supervise(ctx context.Context, tp kafka.TopicPartition, offset int64, call func(context.Context) error) *core.Outcome {
	outcome := make(chan *core.Outcome, 1)
	owner := ownerOf(&outcome)
	ctx = labelled(ctx, tp, owner)
	go func() {
		pprof.SetGoroutineLabels(ctx)
		protect(func() error { return call(ctx) }, func(o *core.Outcome) { outcome <- o })
	}()

	began, slow, cancelled := time.Now(), time.After(w.SlowAfter), ctx.Done()
	var overdue <-chan time.Time
	for {
		select {
		case o := <-outcome:
			if o != nil && ctx.Err() != nil {
				return core.Classify(context.Cause(ctx))
			}
			return o
		case <-slow:
			running := time.Since(began)
			slow = time.After(running)
			w.reportSlow(owner, telemetry.HandlerSlow{TopicPartition: tp, Offset: offset, Running: running})
		case <-cancelled:
			cancelled, overdue = nil, time.After(abandonAfter)
		case <-overdue:
			w.Bus.Emit(telemetry.HandlerAbandoned{TopicPartition: tp, Stack: <-w.stacks.request(owner)})
			return core.Classify(context.Cause(ctx))
		}
	}
}

// reportSlow publishes the event once it has its stack.
func (w *Workers) reportSlow(owner string, e telemetry.HandlerSlow) {
	w.stacks.whenTaken(owner, func(stack string) {
		e.Stack = stack
		w.Bus.Emit(e)
	})
}
