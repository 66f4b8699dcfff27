package producer

import (
	"cmp"
	"context"
	"fmt"

	"github.com/troupe-go/troupe/internal/apperr"
	"github.com/troupe-go/troupe/kafka"
	"github.com/troupe-go/troupe/supervisor"
)

// Metadata is [kafka.RecordMetadata].
type Metadata = kafka.RecordMetadata

// Future is the outcome of one send, which resolves exactly once. It is a small
// value, to be copied, and its methods are safe on any goroutine. The zero value is not usable.
type Future struct {
	outcome *outcome
	entry
}

// Resolved returns a future that already has its result, for middleware and for steps that send nothing.
func Resolved(meta Metadata, err error) Future {
	o := newOutcome(nil)
	o.resolveAs(meta, apperr.Seal(err))
	return Future{outcome: o}
}

// Done is closed once the future has resolved.
func (f Future) Done() <-chan struct{} { return f.outcome.done }

// Wait returns the result, or the cause of ctx if that ends first. The send then goes on.
func (f Future) Wait(ctx context.Context) (Metadata, error) {
	if err := await(ctx, f.outcome.done); err != nil {
		return Metadata{Partition: -1, Offset: -1}, err
	}
	return f.outcome.result(f.entry)
}

// await returns the cause of ctx if that ends before done is closed.
func await(ctx context.Context, done <-chan struct{}) error {
	if isClosed(done) {
		return nil
	}
	select {
	case <-done:
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

func isClosed(done <-chan struct{}) bool {
	select {
	case <-done:
		return true
	default:
		return false
	}
}

// OnDone has a function called with the result. Each batch runs its callbacks in
// turn on a goroutine of its own, so a slow one delays those and nothing else.
// A panic is recovered and reported.
func (f Future) OnDone(call func(Metadata, error)) { f.outcome.addCallback(callback{call, f.entry}) }

// Then runs step on a goroutine of its own once the send has succeeded, and
// returns the future of what step returns. A failure passes step by, and a panic in it is a failure.
func (f Future) Then(step func(Metadata) Future) Future {
	return f.chain(func(meta Metadata, err error) Future {
		if err != nil {
			return f
		}
		return step(meta)
	})
}

// Recover is Then for a failure. A success passes step by.
func (f Future) Recover(step func(error) Future) Future {
	return f.chain(func(_ Metadata, err error) Future {
		if err == nil {
			return f
		}
		return step(err)
	})
}

// chain returns the future of what step makes of the result.
func (f Future) chain(step func(Metadata, error) Future) Future {
	next := newOutcome(f.outcome.producer)
	meta := Metadata{Partition: -1, Offset: -1}
	go supervisor.Guard(func() {
		var err error
		meta, err = f.Wait(context.Background())
		meta, err = step(meta, err).Wait(context.Background())
		next.resolveAs(meta, err)
	}, func(err error) { next.resolveAs(meta, err) })
	return Future{outcome: next}
}

// Waiter is a [Future], or the public type that wraps one.
type Waiter interface {
	Wait(ctx context.Context) (Metadata, error)
}

// WaitAll waits for every future, and returns their metadata in order. Its
// error counts the failures, and wraps the first; each future still has its own.
func WaitAll[F Waiter](ctx context.Context, futures ...F) ([]Metadata, error) {
	metas := make([]Metadata, len(futures))
	var first error
	failed := 0
	for i, f := range futures {
		meta, err := f.Wait(ctx)
		metas[i] = meta
		if err != nil {
			first = cmp.Or(first, err)
			failed++
		}
	}
	if failed > 0 && len(futures) > 1 {
		first = fmt.Errorf("%d of %d sends failed, the first with: %w", failed, len(futures), first)
	}
	return metas, first
}
