package troupe

import (
	"context"

	"github.com/troupe-go/troupe/internal/partitionworker"
)

// Emit sends m from inside a handler, as output of the record from. That is the record that the handler was given
// with ctx, or one of its batch. For a summary of a whole batch, name its first record. Emit copies m.
//
// Call it from one goroutine at a time, during the handler's call or, after [Defer], until the Ack is done. A later
// call returns a [Terminal] error.
//
// An [Actor]'s Cast may emit too, for a timer or a message. It has no record, so pass Record{}, or any other.
// That output is written only if the Cast returns nil, and the acks that are done during the Cast count only with it.
//
// The output is written only if its record succeeds, and the record's offset is
// committed only once it has been. With producer.transactional_id the two commit
// in one transaction, which is exactly-once.
//
// The handler can return Emit's error as it is. It is [Poison] for a message that can never be sent.
func Emit(ctx context.Context, from Record, to Target, m Message) error {
	return partitionworker.Emit(ctx, from.Offset, &to.target, &m)
}

// Defer leaves the record or batch unfinished when its handler returns nil. Call
// it during the handler's call, with that call's context. Delivery goes on
// meanwhile, but commits stop at the oldest one whose Ack is outstanding, and its
// memory counts against memory_limit. It cannot be used with reuse_buffers.
func Defer(ctx context.Context) *Ack { return (*Ack)(partitionworker.Defer(ctx)) }

// Ack finishes a deferred record or batch. [Defer] returns one.
type Ack partitionworker.Ack

// Done reports the outcome: nil, or any error that a handler may return. Any
// goroutine may call it, and it never blocks. Only the first call counts, and
// none does once the partition has been lost, restarted or moved.
func (a *Ack) Done(err error) { (*partitionworker.Ack)(a).Done(err) }

// Retries returns how often the record or batch that a handler has been given with ctx has failed before.
func Retries(ctx context.Context) int { return partitionworker.Retries(ctx) }

// Requeued reports whether the record that a handler was given with ctx is a retried or replayed one. Such a record
// keeps its original topic and offset. at and offset say where it was read this time, in a retry or replay topic. An
// [OffsetStore] has a position for each of the two partitions.
func Requeued(ctx context.Context) (at TopicPartition, offset int64, ok bool) {
	return partitionworker.Requeued(ctx)
}
