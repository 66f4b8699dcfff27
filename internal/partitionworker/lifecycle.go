package partitionworker

import (
	"context"
	"errors"
	"runtime/debug"
	"time"

	"github.com/troupe-go/troupe/supervisor"
	"github.com/troupe-go/troupe/telemetry"
)

var errOneKind = errors.New("the handler's Actor must set exactly one of Record and Batch")

// build makes the handler's Actor, and calls its Init.
func (r *runner) build() {
	r.callback(func(ctx context.Context) (err error) {
		actor := r.handler.New(Control{r.p.TopicPartition, r})
		r.p.mu.Lock()
		r.actor, r.built = actor, true
		r.p.mu.Unlock()
		if (actor.Record == nil) == (actor.Batch == nil) {
			return Terminal(errOneKind)
		}
		if actor.Init != nil {
			err = actor.Init(ctx)
		}
		r.initialized = err == nil
		return err
	})
}

// callback calls into the handler for something other than records.
func (r *runner) callback(fn func(context.Context) error) {
	r.call.takesRecords, r.call.retries, r.call.earlier = false, 0, 0
	r.dog.enter(noRecords)
	err := fn(&r.call)
	r.dog.leave()
	if err != nil && r.ctx.Err() == nil {
		r.crashed(noRecords, &supervisor.Reason{Kind: supervisor.Crash, Err: err})
	}
}

func (r *runner) flush(draining bool) {
	if r.actor.Flush != nil {
		r.callback(func(ctx context.Context) error { r.actor.Flush(ctx, draining); return nil })
	}
}

// contain runs step, and turns a panic or a Goexit in it into the runner's crash.
func (r *runner) contain(step func()) {
	returned := false
	defer func() {
		if !returned {
			r.p.meter.reclaim(r, interrupted, time.Time{})
			r.crashed(r.dog.own(), crashOf(recover()))
		}
	}()
	step()
	returned = true
}

func crashOf(recovered any) *supervisor.Reason {
	return &supervisor.Reason{Kind: supervisor.Crash, Err: supervisor.Recovered(recovered), Stack: debug.Stack()}
}

// crashed spends an attempt of the records whose call crashed, if it was about any.
func (r *runner) crashed(s span, reason *supervisor.Reason) {
	switch {
	case r.crash != nil:
		// The restart reports only the first.
		r.p.cfg.Bus.Emit(telemetry.HandlerFailed{TopicPartition: r.p.TopicPartition, Offset: s.first, LastOffset: s.last, Err: reason.Err})
	case find(reason.Err, terminal) != nil:
		r.fail(max(s.first, r.p.Position()), reason.Err)
	default:
		r.crash = reason
		if s != noRecords {
			r.p.charge(r, s, reason.Err, true)
		}
	}
}

// fail stops the consumer.
func (r *runner) fail(offset int64, err error) {
	if !r.failed && r.ctx.Err() == nil {
		r.failed = true
		r.p.Drain(Shutdown)
		r.p.cfg.Fail(&RecordError{TopicPartition: r.p.TopicPartition, Offset: offset, Err: err})
	}
}

// terminate makes the handler's last call, once its others have returned.
func (r *runner) terminate() {
	r.shed()
	p := r.p
	p.mu.Lock()
	reason, moved := p.orders.drain, p.orders.moved
	if r.crash != nil {
		p.fence(r, ErrFenced)
	}
	if r.ctx.Err() != nil && reason != Lost {
		reason = Crashed
	}
	p.mu.Unlock()
	if ahead := r.window.ahead(); ahead > 0 && !moved {
		p.cfg.Bus.Emit(telemetry.RecordsWillRepeat{TopicPartition: p.TopicPartition, Offset: r.window.head.first, Count: ahead})
	}
	if r.crash != nil {
		r.worker(crashing{*r.crash})
	}
	for r.takeInbox(); !r.lanes.idle(); r.takeInbox() {
		<-r.wake
	}
	if r.initialized && r.actor.Terminate != nil {
		r.callback(func(ctx context.Context) error {
			if ctx.Err() != nil {
				ctx = context.WithoutCancel(ctx) // cleaning up needs a context that works
			}
			r.actor.Terminate(ctx, reason)
			return nil
		})
	}
	r.commitIfAsked()
}
