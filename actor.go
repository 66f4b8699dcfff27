package troupe

import (
	"context"
	"time"

	"github.com/troupe-go/troupe/internal/partitionworker"
	"github.com/troupe-go/troupe/internal/wire"
)

// Actor is the handler of one partition. Its functions are called one at a
// time, so the state that they share needs no lock. Set exactly one of Record
// and Batch; the rest are optional.
type Actor struct {
	// Init runs before any record. It may choose the start with [Partition.SeekTo].
	// An error counts as a crash, unless it is [Terminal].
	Init func(ctx context.Context) error
	// Record handles one record.
	Record func(ctx context.Context, r Record) error
	// Batch handles consecutive records.
	Batch func(ctx context.Context, b Batch) error
	// Call answers [Consumer.Call]. Its error goes to the caller.
	Call func(ctx context.Context, msg any) (any, error)
	// Cast takes the messages of [Consumer.Cast] and [Partition.After], and may [Emit]. An error
	// counts as a crash, unless it is [Terminal].
	Cast func(ctx context.Context, msg any) error
	// Flush asks the handler to finish the work whose acks it has deferred: a
	// drain has begun, the memory budget is full, or under park a key's next record waits for one.
	Flush func(ctx context.Context, draining bool)
	// Terminate is the last call, unless Init failed. After Revoked and Shutdown it
	// comes before the last commit; after Lost and Crashed it has one second.
	Terminate func(ctx context.Context, reason Reason)
}

// forWorker converts the Actor, once for each incarnation. Record is not wrapped, so a record pays nothing for this.
func (a Actor) forWorker() partitionworker.Actor {
	w := partitionworker.Actor{Init: a.Init, Record: a.Record, Call: a.Call, Cast: a.Cast, Flush: a.Flush}
	if a.Batch != nil {
		w.Batch = func(ctx context.Context, b wire.Batch) error { return a.Batch(ctx, Batch{b}) }
	}
	if a.Terminate != nil {
		w.Terminate = func(ctx context.Context, reason partitionworker.Reason) { a.Terminate(ctx, Reason(reason)) }
	}
	return w
}

// actorOf is the inverse of forWorker. It lets middleware wrap an actor of Troupe's own.
func actorOf(w partitionworker.Actor) Actor {
	a := Actor{Init: w.Init, Record: w.Record, Call: w.Call, Cast: w.Cast, Flush: w.Flush}
	if w.Batch != nil {
		a.Batch = func(ctx context.Context, b Batch) error { return w.Batch(ctx, b.batch) }
	}
	if w.Terminate != nil {
		a.Terminate = func(ctx context.Context, reason Reason) { w.Terminate(ctx, partitionworker.Reason(reason)) }
	}
	return a
}

// Reason is why an [Actor] terminates.
type Reason string

const (
	// Revoked means that the partition was drained, and goes to another member.
	Revoked Reason = "revoked"
	// Lost means that the partition may already have another owner. Nothing more is committed.
	Lost Reason = "lost"
	// Shutdown means that the consumer is stopping.
	Shutdown Reason = "shutdown"
	// Crashed means that a call panicked or timed out. A new Actor follows.
	Crashed Reason = "crashed"
)

// Partition lets a handler control its own partition. It is tied to one [Actor]:
// once that has terminated or been fenced, it does nothing.
type Partition struct {
	TopicPartition
	control partitionworker.Control
}

func partitionOf(c partitionworker.Control) Partition { return Partition{c.TopicPartition, c} }

// PartitionOf returns the partition whose handler was given ctx. For a retried or replayed record, that is the one
// in the retry or replay topic; an Actor's own Partition is always the source.
func PartitionOf(ctx context.Context) (Partition, bool) {
	c, ok := partitionworker.ControlOf(ctx)
	return partitionOf(c), ok
}

// Position returns the oldest unfinished offset. In Init, that is where reading will start.
func (p Partition) Position() int64 { return p.control.Position() }

// SeekTo makes offset the next record to be delivered. The call in progress does not count as finished.
// In a retry or replay topic it does nothing, since the offsets that a handler sees there are the source's.
func (p Partition) SeekTo(offset int64) error { return p.control.SeekTo(offset) }

// CommitAfter asks for a synchronous commit. Once the current call has returned, nothing more is delivered until the
// progress is committed.
//
// With concurrency, Troupe first finishes every record below the highest one that has begun. It does not if there are
// many, and the commit can list the records that are finished past them.
func (p Partition) CommitAfter() { p.control.CommitAfter() }

// After sends msg to the Actor's Cast after d. Once stop has been called, it is not delivered.
func (p Partition) After(d time.Duration, msg any) (stop func()) { return p.control.After(d, msg) }
