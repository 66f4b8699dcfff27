package partitionworker

import (
	"context"
	"errors"
	"sync/atomic"

	"github.com/troupe-go/troupe/internal/actors"
)

// Ack finishes a record, or a batch, after its handler call has returned.
type Ack struct {
	runner *runner
	// parts counts down the call's return and Done. Whichever is last reports.
	parts atomic.Int32
	done  atomic.Bool
	task  *task
	err   error
	// unwatched says that whoever holds it applies handler_timeout.
	unwatched bool
}

// Defer makes the handler call in progress finish by the Ack, not by returning nil.
func Defer(ctx context.Context) *Ack {
	c, ok := ctx.Value(callKey{}).(*call)
	if !ok || !c.takesRecords {
		panic("troupe: Defer must be called during a Record or Batch call, with that call's context")
	}
	if c.runner.fetch.ReuseBuffers {
		panic(errDeferWithReuse)
	}
	if c.deferred == nil {
		c.deferred = &Ack{runner: c.runner}
		c.deferred.parts.Store(2)
	}
	return c.deferred
}

var errDeferWithReuse = Terminal(errors.New("reuse_buffers: records would be overwritten before a deferred ack; set it to false"))

// Done reports the outcome: nil, or any error that a handler may return. Any
// goroutine may call it, and it never blocks. Only the first call counts, and
// none does once the partition has been lost, restarted or moved.
func (a *Ack) Done(err error) {
	if !a.done.Swap(true) {
		a.err = err
		a.arrive()
	}
}

// bind tells the ack its task, once the call has returned nil.
func (a *Ack) bind(t *task) {
	a.task = t
	a.arrive()
}

func (a *Ack) arrive() {
	if a.parts.Add(-1) == 0 {
		a.runner.report(outcome{task: a.task, err: a.err, final: true})
	}
}

// ackStep is how many records' tasks are leased at a time. The first so many are free.
const ackStep = 32

// affordsAck reports whether the budget has room for one more record to await its
// ack. The task of a small record takes far more memory than the record does.
func (r *runner) affordsAck() bool {
	if r.window.unfinished >= r.acks.Size()/taskBytes+ackStep {
		grown, granted := r.account.Take(actors.Decoded, ackStep*taskBytes, nil)
		if !granted {
			if !r.crowded {
				r.crowded = true
				r.flush(false)
			}
			return false
		}
		grown.Resize(grown.Size() + r.acks.Size())
		r.acks.Release()
		r.acks = grown
	}
	r.crowded = false
	return true
}

// trimAcks gives back what acks that have come were charged.
func (r *runner) trimAcks() {
	r.acks.Resize(min(r.acks.Size(), r.window.unfinished/ackStep*ackStep*taskBytes))
}
