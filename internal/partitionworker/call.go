package partitionworker

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"

	"github.com/troupe-go/troupe/internal/output"
	"github.com/troupe-go/troupe/internal/partitionworker/core"
	"github.com/troupe-go/troupe/internal/partitionworker/gate"
	"github.com/troupe-go/troupe/internal/producer"
	"github.com/troupe-go/troupe/kafka"
)

// call is the context of one handler call. The application may keep it, and use it on any goroutine. There is one for
// each task, so it is kept small.
//
// The calls of a stream share one until any of them uses Defer or Emit. It is that record's from then on.
type call struct {
	// session has no epoch if the call is not about records.
	session *session
	// task is nil in a stream, and once the core has the result. Only the runner's turns change it.
	task  *core.Task
	state atomic.Uint32
	// retries counts the earlier failures of what is being handled, in all topics.
	retries int32
	// diverted counts the task's records that the handler was not given. It is negative if the task stands for several.
	diverted int32
	extras   atomic.Pointer[extras]
	// began is the call's start, once anyone has looked; see deadline.go.
	began atomic.Int64
}

// newCallback returns the context of a call that is not about records, with these bits of its state set.
func newCallback(r *runner, state uint32) *call {
	c := &call{session: &session{r: r}}
	c.state.Store(state)
	return c
}

// extras is what only some calls need, such as one that emits or whose ack fails.
type extras struct {
	// ackOutcome is written before the call's state says acked.
	ackOutcome *core.Outcome
	// offset is that of the entry that a queue's call is for, of the record that has ended a stream, or of a batch's
	// first record that was not diverted. It is written before the call begins, or before its state says returned.
	offset int64
	// charged is for the runner's turns: the bytes of output that the quota counts while the ack is outstanding.
	charged int
	// admitted is set, before the call's state says returned, if the breaker is to hear of a success too.
	admitted *gate.Call

	mu     sync.Mutex
	output *output.Output
	// checkedTopic is the last name that Emit found valid.
	checkedTopic string
}

func (c *call) needExtras() *extras {
	if c.extras.Load() == nil {
		c.extras.CompareAndSwap(nil, new(extras))
	}
	return c.extras.Load()
}

func (c *call) ackOutcome() *core.Outcome {
	if x := c.extras.Load(); x != nil {
		return x.ackOutcome
	}
	return nil
}

// given returns how many records the handler was given for the call's task.
func (c *call) given(t *core.Task) int { return int(t.Count - c.diverted) }

func (c *call) admitted() *gate.Call {
	if x := c.extras.Load(); x != nil {
		return x.admitted
	}
	return nil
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
	// shared is set for the call of a stream. unwatched is set if whoever holds the ack applies handler_timeout, and
	// for a callback whose context is to have no deadline.
	shared
	unwatched
	// probing is set for a call that was admitted during an outage.
	probing
	// casting is set for a call of the Actor's Cast.
	casting
)

type callKey struct{}

func (c *call) Done() <-chan struct{} { return c.session.r.ctx.Done() }

func (c *call) Value(key any) any {
	if key == (callKey{}) {
		return c
	}
	return c.session.r.ctx.Value(key)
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
		o = c.ackOutcome()
	case state&deferred != 0 && o.Offset > first:
		o.Offset, o.Named = -1, false // the records before it wait for that ack, so the whole batch has failed
	}
	c.chargeOutput()
	return result{call: c, outcome: c.judge(o)}
}

// withOutput lets edit replace the call's output, if there is any.
func (c *call) withOutput(edit func(*output.Output) *output.Output) {
	if c.state.Load()&hasOutput == 0 {
		return
	}
	x := c.extras.Load()
	x.mu.Lock()
	defer x.mu.Unlock()
	if x.output != nil {
		x.output = edit(x.output)
	}
}

// chargeOutput has the quota count the output at once, so that the next call is admitted in the knowledge of it.
func (c *call) chargeOutput() {
	c.withOutput(func(o *output.Output) *output.Output { return o.Charge(c.session.r.p.quota) })
}

// takeAllOutput returns the output, or nil. The call is over.
func (c *call) takeAllOutput() (all *output.Output) {
	c.withOutput(func(out *output.Output) *output.Output {
		all = out
		return nil
	})
	return all
}

// takeOutput is takeAllOutput for those of the task's records that are done.
func (c *call) takeOutput(t *core.Task, o *core.Outcome) *output.Output {
	all := c.takeAllOutput()
	switch {
	case all == nil || o == nil:
		return all
	case !o.Cuts(t.First, t.Last):
		all.Release()
		return nil
	}
	done, failed := all.Split(o.Offset)
	failed.Release()
	if done == nil {
		return nil
	}
	return done.Charge(c.session.r.p.quota)
}

// Retries returns how often what a handler was given with ctx had failed before.
func Retries(ctx context.Context) int {
	if c := callOf(ctx); c != nil {
		return int(c.retries)
	}
	return 0
}

var (
	errEmitOutside   = core.Terminal(errors.New("troupe.Emit must be called with the context and a record of a Record or Batch call, or the context of a Cast, before that call has returned or its ack is done"))
	errEmitWithReuse = core.Terminal(errors.New("reuse_buffers: records would be overwritten before their output is acknowledged; " +
		"set it to false to use Emit or a pipeline, or set producer.transactional_id"))
)

// claim reports whether a stream's call is still about the record that ctx was given for, and keeps it so.
func (c *call) claim(ctx context.Context, offset int64, state uint32) bool {
	if own, ok := ctx.Value(recordKey{}).(*recordContext); ok && own.call == c {
		offset = own.offset
	}
	if state&returned != 0 {
		return offset == c.extras.Load().offset
	}
	return c.session.epoch.counter.Pin(offset)
}

// Requeued returns the entry of a retry or replay topic that a handler was given with ctx.
func Requeued(ctx context.Context) (tp kafka.TopicPartition, offset int64, ok bool) {
	c := callOf(ctx)
	if c == nil || c.session.epoch == nil || !c.session.r.p.aside.isQueue || c.session.r.p.timersOf != nil {
		return tp, 0, false
	}
	return c.session.r.p.TopicPartition, c.extras.Load().offset, true
}

// Emit adds a message to the output of a call, as that of the record at source.
func Emit(ctx context.Context, source int64, to *producer.Target, m *kafka.Message) error {
	c := callOf(ctx)
	if c == nil || c.session.epoch == nil && c.state.Load()&casting == 0 {
		return errEmitOutside
	}
	workers := c.session.r.p.workers
	if workers.fetch.ReuseBuffers && !workers.exactlyOnce() && c.session.epoch != nil {
		return errEmitWithReuse
	}
	if err := workers.Producer.Check(to, m); err != nil {
		return core.Poison(err)
	}
	if workers.Tables != nil {
		return emitWithState(ctx, to, m)
	}
	x := c.needExtras()
	x.mu.Lock()
	defer x.mu.Unlock()
	// Whoever ends the call sees hasOutput, and waits for the lock. A stream cannot pass a record that is pinned.
	_, state := c.set(hasOutput, over|hasOutput)
	if state&over != 0 || state&shared != 0 && !c.claim(ctx, source, state) {
		return errEmitOutside
	}
	if x.checkedTopic == "" || to.Topic() != x.checkedTopic {
		if err := kafka.CheckTopic(to.Topic()); err != nil {
			return core.Poison(err)
		}
		x.checkedTopic = to.Topic()
	}
	if x.output == nil {
		x.output = output.New()
	}
	x.output.Add(source, to, m)
	return nil
}
