package partitionworker

import (
	"context"

	"github.com/troupe-go/troupe/internal/wire"
	"github.com/troupe-go/troupe/kafka"
)

// Actor is the handler of one partition. Its functions are called one at a
// time, so the state that they share needs no lock. Set Record or Batch; the
// rest are optional.
type Actor struct {
	// Init runs before any record. It may choose the start with Partition.SeekTo.
	// An error counts as a crash, unless it is Terminal.
	Init func(ctx context.Context) error
	// Record handles one record.
	Record func(ctx context.Context, r kafka.Record) error
	// Batch handles consecutive records.
	Batch func(ctx context.Context, b wire.Batch) error
	// Call answers Consumer.Call. Its error goes to the caller.
	Call func(ctx context.Context, msg any) (any, error)
	// Cast takes Consumer.Cast and Partition.After messages. An error counts as
	// a crash, unless it is Terminal.
	Cast func(ctx context.Context, msg any) error
	// Flush asks the handler to finish the work whose acks it has deferred: a
	// drain has begun, the memory budget is full, or under park a key's next record waits for one.
	Flush func(ctx context.Context, draining bool)
	// Terminate is the last call, unless Init failed. After Revoked and Shutdown it
	// comes before the last commit; after Lost and Crashed it has one second.
	Terminate func(ctx context.Context, reason Reason)
}

// Reason is why a handler ends.
type Reason string

// The reasons for Actor.Terminate.
const (
	// Revoked: the partition was drained, and goes to another member.
	Revoked Reason = "revoked"
	// Lost: the partition may already have another owner. Nothing more is committed.
	Lost Reason = "lost"
	// Shutdown: the consumer is stopping.
	Shutdown Reason = "shutdown"
	// Crashed: a call panicked or timed out. A new handler follows.
	Crashed Reason = "crashed"
)

// Handler is how a topic's records are handled.
type Handler struct {
	// New builds the actor of one incarnation.
	New func(Control) Actor
	// Stateless says that the actor's Record or Batch may be called concurrently.
	Stateless bool
	// Key, if set, replaces the record's key as what orders concurrent calls.
	Key func(kafka.Record) []byte
}
