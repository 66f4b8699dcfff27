package troupe

import (
	"context"

	"github.com/troupe-go/troupe/internal/producer"
)

type (
	// Transaction is records and offsets that take effect together: Send and AddOffsets, then Commit or Abort.
	Transaction = producer.Transaction
	// GroupOffsets is a group's Offsets for a transaction, and if need be the member that they come from.
	GroupOffsets = producer.GroupOffsets
	// Offset is what a group stores for a partition: the next Offset to read, a LeaderEpoch and Metadata.
	Offset = producer.Offset
	// AbortableError means that a transaction cannot commit. Once it is aborted, the client can begin another.
	AbortableError = producer.AbortableError
	// OffsetsError holds the error of each partition whose offset a group did not take.
	OffsetsError = producer.OffsetsError
)

var (
	// ErrProducerFenced means that the transactional id is no longer this client's. Close it.
	ErrProducerFenced = producer.ErrFenced
	// ErrAborted is why a transaction's records failed, when Abort was called.
	ErrAborted = producer.ErrAborted
	// ErrTransactionEnded refuses work for a transaction after its Commit.
	ErrTransactionEnded = producer.ErrTransactionEnded
)

// Next returns the offset that resumes after a record.
func Next(r Record) Offset { return producer.Next(r) }

// Begin starts a transaction, once the last has ended. The first one takes
// producer.transactional_id, which fences whoever had it.
func (c *Client) Begin(ctx context.Context) (*Transaction, error) { return c.producer.Begin(ctx) }

// Transact runs work inside a transaction. It commits if work returns nil, and aborts if it fails or panics.
func (c *Client) Transact(ctx context.Context, work func(*Transaction) error) error {
	return c.producer.Transact(ctx, work)
}
