package producer

import (
	"cmp"
	"context"
	"fmt"
	"runtime/debug"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/asynkron/protoactor-go/actor"

	"github.com/troupe-go/troupe/kafka"
	"github.com/troupe-go/troupe/supervisor"
	"github.com/troupe-go/troupe/telemetry"
)

// Metadata is where a record was written. Offset is -1 under `acks: none`, and
// after a failure; so is Partition, if the record failed before it had one.
type Metadata struct {
	Topic     string
	Partition int32
	Offset    int64
}

// Sent is the message that [Future.PipeTo] delivers.
type Sent struct {
	Metadata
	Err error
}

// Future is the outcome of one send, which resolves exactly once. It is a small
// value, to be copied, and its methods are safe on any goroutine. The zero value is not usable.
type Future struct {
	outcome *outcome
	index   int32
}

// Resolved returns a future that already has its result, for middleware and for steps that send nothing.
func Resolved(meta Metadata, err error) Future {
	o := newOutcome(nil)
	o.resolveAs(meta, err)
	return Future{outcome: o}
}

// Done is closed once the future has resolved.
func (f Future) Done() <-chan struct{} { return f.outcome.done }

// Wait returns the result, or the cause of ctx if that ends first. The send then goes on.
func (f Future) Wait(ctx context.Context) (Metadata, error) {
	if !f.outcome.resolved.Load() {
		select {
		case <-f.outcome.done:
		case <-ctx.Done():
			return Metadata{Partition: -1, Offset: -1}, context.Cause(ctx)
		}
	}
	return f.outcome.result(f.index)
}

// OnDone has callback called with the result. Each batch runs its callbacks in
// turn on a goroutine of its own, so a slow one delays those and nothing else.
// A panic is recovered and reported.
func (f Future) OnDone(callback func(Metadata, error)) {
	o := f.outcome
	o.mu.Lock()
	defer o.mu.Unlock()
	o.callbacks = append(o.callbacks, listener{callback, f.index})
	o.startCallbacks()
}

// Then runs step on a goroutine of its own once the send has succeeded, and
// returns the future of what step returns. A failure passes step by, and a panic in it is a failure.
func (f Future) Then(step func(Metadata) Future) Future {
	next := newOutcome(f.outcome.producer)
	go func() {
		meta, err := f.Wait(context.Background())
		if err == nil {
			err = <-supervisor.Contain(func() (err error) {
				meta, err = step(meta).Wait(context.Background())
				return err
			})
		}
		next.resolveAs(meta, err)
	}()
	return Future{outcome: next}
}

// PipeTo sends the result to an actor, as a [Sent].
func (f Future) PipeTo(system *actor.ActorSystem, pid *actor.PID) {
	f.OnDone(func(meta Metadata, err error) { system.Root.Send(pid, Sent{meta, err}) })
}

// WaitAll waits for every future, and returns their metadata in order. Its
// error counts the failures, and wraps the first; each future still has its own.
func WaitAll(ctx context.Context, futures ...Future) ([]Metadata, error) {
	metas := make([]Metadata, len(futures))
	var first error
	failed := 0
	for i, f := range futures {
		var err error
		if metas[i], err = f.Wait(ctx); err != nil {
			first = cmp.Or(first, err)
			failed++
		}
	}
	if failed > 0 && len(futures) > 1 {
		first = fmt.Errorf("%d of %d sends failed, the first with: %w", failed, len(futures), first)
	}
	return metas, first
}

// outcome is what the futures of one batch share. It holds none of the batch's bytes.
type outcome struct {
	producer *Producer // nil for a future that no producer made
	done     chan struct{}
	resolved atomic.Bool
	// urgent ends the batch's linger.
	urgent atomic.Bool

	// These belong to whoever holds the batch, and never change once it has resolved.
	kafka.TopicPartition
	unsettled int32
	spans     []span // one, unless the batch was split
	oneSpan   [1]span
	followers []follower

	mu        sync.Mutex
	callbacks []listener
	calling   bool
}

// span is the result of the records from first up to the next span.
type span struct {
	first  int32
	offset int64
	err    error
}

// follower is the outcome that a record was given before it had a batch.
type follower struct {
	outcome *outcome
	index   int32
}

type listener struct {
	call  func(Metadata, error)
	index int32
}

func newOutcome(p *Producer) *outcome {
	o := &outcome{producer: p, done: make(chan struct{})}
	o.spans = o.oneSpan[:0]
	return o
}

func (o *outcome) result(index int32) (Metadata, error) {
	s := &o.spans[0]
	if len(o.spans) > 1 {
		i, _ := slices.BinarySearchFunc(o.spans, index+1, func(s span, first int32) int { return cmp.Compare(s.first, first) })
		s = &o.spans[i-1]
	}
	meta := Metadata{o.Topic, o.Partition, s.offset}
	if s.offset >= 0 {
		meta.Offset += int64(index - s.first)
	}
	return meta, s.err
}

func (o *outcome) resolveAs(meta Metadata, err error) {
	o.Topic, o.Partition, o.unsettled = meta.Topic, meta.Partition, 1
	o.settle(span{offset: meta.Offset, err: err}, 1)
}

// settle records the result of count records, and resolves the futures once all have one.
func (o *outcome) settle(s span, count int32) {
	o.spans = append(o.spans, s)
	if o.unsettled -= count; o.unsettled > 0 {
		return
	}
	slices.SortFunc(o.spans, func(a, b span) int { return cmp.Compare(a.first, b.first) })
	for _, f := range o.followers {
		f.outcome.resolveAs(o.result(f.index))
	}
	o.followers = nil
	o.mu.Lock()
	defer o.mu.Unlock()
	o.resolved.Store(true)
	o.startCallbacks()
	close(o.done)
}

// startCallbacks needs the lock.
func (o *outcome) startCallbacks() {
	if o.resolved.Load() && !o.calling && len(o.callbacks) > 0 {
		o.calling = true
		go o.runCallbacks(nil, o.producer != nil && o.producer.callbacks.TryAcquire(1))
	}
}

// runCallbacks goes on in a new goroutine when a callback takes this one down.
func (o *outcome) runCallbacks(due []listener, counted bool) {
	finished := false
	defer func() {
		if finished {
			if counted {
				o.producer.callbacks.Release(1)
			}
			return
		}
		if recover() != nil && o.producer != nil {
			o.producer.cfg.Bus.Emit(telemetry.CallbackPanicked{Stack: string(debug.Stack())})
		}
		go o.runCallbacks(due, counted)
	}()
	for !finished {
		for len(due) > 0 {
			l := due[0]
			due = due[1:]
			l.call(o.result(l.index))
		}
		o.mu.Lock()
		due, o.callbacks = o.callbacks, nil
		finished = len(due) == 0
		o.calling = !finished
		o.mu.Unlock()
	}
}
