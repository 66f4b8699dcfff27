package partitionworker

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/troupe-go/troupe/internal/committer"
	"github.com/troupe-go/troupe/internal/output"
	"github.com/troupe-go/troupe/internal/partitionworker/core"
	"github.com/troupe-go/troupe/internal/producer"
	"github.com/troupe-go/troupe/kafka"
)

// call is the context of one handler call. The application may keep it, and use it on any goroutine.
//
// The calls of a stream share one until any of them uses Defer or Emit. It is that record's from then on.
type call struct {
	r *runner
	// session is nil for a call that is not about records.
	session *session
	// stream is the stream's progress, if the call is shared.
	stream *committer.Counter
	state  atomic.Uint32
	// retries counts the earlier failures of what is being handled, and earlier those before a queue's record was written there.
	retries int32
	earlier int32
	// first and alone are the task's, and unwatched says that whoever holds the ack applies handler_timeout.
	first            int64
	alone, unwatched bool

	// task and charged are for the runner's turns. task is nil once the core has the result.
	task    *core.Task
	charged int

	// mu guards output. ackOutcome is written before the state says acked.
	mu         sync.Mutex
	output     *emitted
	ackOutcome *core.Outcome
}

// emitted is what Emit has gathered, and the last topic name that it found valid.
type emitted struct {
	*output.Output
	checkedTopic string
}

// The bits of a call's state.
const (
	deferred uint32 = 1 << iota
	hasOutput
	returned
	// acking is set by the first Done, and acked once that has stored its outcome.
	acking
	acked
	// over is set once the call's result is final.
	over
)

type callKey struct{}

func (c *call) Deadline() (time.Time, bool) { return c.r.ctx.Deadline() }
func (c *call) Done() <-chan struct{}       { return c.r.ctx.Done() }
func (c *call) Err() error                  { return c.r.ctx.Err() }

func (c *call) Value(key any) any {
	if key == (callKey{}) {
		return c
	}
	return c.r.ctx.Value(key)
}

// callOf returns the call whose handler was given ctx, or nil.
func callOf(ctx context.Context) *call {
	c, ok := ctx.(*call)
	if !ok {
		c, _ = ctx.Value(callKey{}).(*call)
	}
	return c
}

// set adds bits to the state, unless it has any of unless. It returns the state before and after.
func (c *call) set(bits, unless uint32) (before, after uint32) {
	for {
		before = c.state.Load()
		if before&unless != 0 {
			return before, before
		}
		after = before | bits
		if after&returned != 0 && (after&deferred == 0 || after&acked != 0) {
			after |= over
		}
		if c.state.CompareAndSwap(before, after) {
			return before, after
		}
	}
}

// end notes that the handler has returned, and gives the result.
func (c *call) end(o *core.Outcome, first int64) result {
	bits := returned
	if o != nil {
		bits |= over // an error voids the ack
	}
	_, state := c.set(bits, 0)
	switch {
	case state&over == 0:
		return result{call: c, deferred: true}
	case o == nil && state&deferred != 0:
		o = c.ackOutcome
	case state&deferred != 0 && o.Offset > first:
		o.Offset, o.Named = -1, false // the records before it wait for that ack, so the whole batch has failed
	}
	c.chargeOutput()
	return result{call: c, outcome: o}
}

// chargeOutput has the quota count the output at once, so that the next call is admitted in the knowledge of it.
func (c *call) chargeOutput() {
	if c.state.Load()&hasOutput == 0 {
		return
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.output != nil {
		c.output.Output = c.output.Charge(c.r.p.quota)
	}
}

func (c *call) outputSize() int {
	if c.state.Load()&hasOutput == 0 {
		return 0
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.output == nil {
		return 0
	}
	return c.output.Size()
}

// takeOutput returns the output of the task's records that are done, or nil. The call is over.
func (c *call) takeOutput(t *core.Task, o *core.Outcome) *output.Output {
	if c.state.Load()&hasOutput == 0 {
		return nil
	}
	c.mu.Lock()
	all := c.output
	c.output = nil
	c.mu.Unlock()
	switch {
	case all == nil:
		return nil
	case o == nil:
		return all.Output
	case !o.Cuts(t.First, t.Last):
		all.Release()
		return nil
	}
	done, failed := all.Split(o.Offset)
	failed.Release()
	if done == nil {
		return nil
	}
	return done.Charge(c.r.p.quota)
}

// Retries returns how often what a handler was given with ctx had failed before.
func Retries(ctx context.Context) int {
	if c := callOf(ctx); c != nil {
		return int(c.retries) + int(c.earlier)
	}
	return 0
}

var (
	errEmitOutside   = core.Terminal(errors.New("troupe.Emit must be called with the context and a record of a Record or Batch call, before that call has returned or its ack is done"))
	errEmitWithReuse = core.Terminal(errors.New("reuse_buffers: records would be overwritten before their output is acknowledged; set it to false"))
)

// Emit adds a message to the output of a call, as that of the record at source.
func Emit(ctx context.Context, source int64, to *producer.Target, m *kafka.Message) error {
	c := callOf(ctx)
	if c == nil || c.session == nil {
		return errEmitOutside
	}
	workers := c.r.p.workers
	if workers.fetch.ReuseBuffers && !workers.exactlyOnce() {
		return errEmitWithReuse
	}
	if err := workers.Producer.Check(to, m); err != nil {
		return core.Poison(err)
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	// Whoever ends the call sees hasOutput, and waits for the lock. A stream cannot pass a record that is pinned.
	_, state := c.set(hasOutput, over|hasOutput)
	if state&over != 0 || c.stream != nil && state&returned == 0 && !c.stream.Pin(source) {
		return errEmitOutside
	}
	if c.output == nil || to.Topic() != c.output.checkedTopic {
		if err := kafka.CheckTopic(to.Topic()); err != nil {
			return core.Poison(err)
		}
		if c.output == nil {
			c.output = &emitted{Output: output.New()}
		}
		c.output.checkedTopic = to.Topic()
	}
	c.output.Add(source, to, m)
	return nil
}
