package troupe

import (
	"context"

	"github.com/asynkron/protoactor-go/actor"

	"github.com/troupe-go/troupe/internal/producer"
	"github.com/troupe-go/troupe/kafka"
)

// Future is the outcome of one send, which resolves exactly once. It is a small
// value, to be copied, and its methods are safe on any goroutine. The zero value is not usable.
type Future struct{ future producer.Future }

// Metadata is what was written, and where: Topic, Partition, Offset, Timestamp, KeySize and ValueSize.
type Metadata = kafka.RecordMetadata

// Sent is the message that [Future.PipeTo] delivers.
type Sent struct {
	Metadata
	Err error
}

// Resolved returns a future that already has its result, for middleware and for steps that send nothing.
func Resolved(meta Metadata, err error) Future { return Future{producer.Resolved(meta, err)} }

// Done is closed once the future has resolved.
func (f Future) Done() <-chan struct{} { return f.future.Done() }

// Wait returns the result, or the cause of ctx if that ends first. The send then goes on.
func (f Future) Wait(ctx context.Context) (Metadata, error) { return f.future.Wait(ctx) }

// OnDone has callback called with the result. Each batch runs its callbacks in
// turn on a goroutine of its own, so a slow one delays those and nothing else.
// A panic is recovered and reported.
func (f Future) OnDone(callback func(Metadata, error)) { f.future.OnDone(callback) }

// Then runs step on a goroutine of its own once the send has succeeded, and returns the
// future of what step returns. After a failure step is not run, and a panic in it is a failure.
func (f Future) Then(step func(Metadata) Future) Future {
	return Future{f.future.Then(func(meta Metadata) producer.Future { return step(meta).future })}
}

// Recover runs step on a goroutine of its own if the send has failed, and returns the future
// of what step returns. After a success step is not run, and a panic in it is a failure.
// Before it sends again, step should look for [ErrOutcomeUnknown].
func (f Future) Recover(step func(error) Future) Future {
	return Future{f.future.Recover(func(err error) producer.Future { return step(err).future })}
}

// PipeTo sends the result to an actor, as a [Sent].
func (f Future) PipeTo(system *actor.ActorSystem, pid *actor.PID) {
	f.OnDone(func(meta Metadata, err error) { system.Root.Send(pid, Sent{meta, err}) })
}

// WaitAll waits for every future, and returns their metadata in order. Its
// error counts the failures, and wraps the first.
func WaitAll(ctx context.Context, futures ...Future) ([]Metadata, error) {
	return producer.WaitAll(ctx, futures...)
}
