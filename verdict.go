package troupe

import (
	"context"
	"time"

	"github.com/troupe-go/troupe/internal/partitionworker"
)

// RetryAfter says that the downstream is at fault, not the record. The record is
// tried again after d, or with zero after a growing backoff. Order is kept, and
// no attempt is spent.
func RetryAfter(d time.Duration, err error) error { return partitionworker.RetryAfter(d, err) }

// Poison says that trying again is useless: failure.then applies now.
func Poison(err error) error { return partitionworker.Poison(err) }

// Undecodable is Poison for a value that cannot be decoded: failure.on_decode applies now.
func Undecodable(err error) error { return partitionworker.Undecodable(err) }

// Terminal stops the consumer. The record stays uncommitted, the other partitions
// drain and commit, and Run returns a [RecordError] that wraps err.
func Terminal(err error) error { return partitionworker.Terminal(err) }

// FailedAt names the record of a batch that failed, so that those before it
// count as done. err may be any other error that a handler can return.
func FailedAt(offset int64, err error) error { return partitionworker.FailedAt(offset, err) }

// Postpone ends a handler's call with no failure. The records before offset are
// done, and the rest are delivered again after d. Nothing is logged or counted.
func Postpone(offset int64, d time.Duration) error { return partitionworker.Postpone(offset, d) }

// InStage names the step at which a record failed, for its dead letter's Stage.
// err may be any other error that a handler can return, and keeps its meaning.
func InStage(stage string, err error) error { return partitionworker.InStage(stage, err) }

// Ack finishes a deferred record or batch. [Defer] returns one.
type Ack partitionworker.Ack

// Done reports the outcome: nil, or any error that a handler may return. Any
// goroutine may call it, and it never blocks. Only the first call counts, and
// none does once the partition has been lost, restarted or moved.
func (a *Ack) Done(err error) { (*partitionworker.Ack)(a).Done(err) }

// Defer leaves the record or batch unfinished when its handler returns nil. Call
// it during the handler's call, with that call's context. Delivery goes on
// meanwhile, but commits stop at the oldest one whose Ack is outstanding, and its
// memory counts against memory_limit. It cannot be used with reuse_buffers.
func Defer(ctx context.Context) *Ack { return (*Ack)(partitionworker.Defer(ctx)) }

// Retries returns how often the record or batch that a handler has been given with ctx has failed before.
func Retries(ctx context.Context) int { return partitionworker.Retries(ctx) }
