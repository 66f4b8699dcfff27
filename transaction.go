package troupe

import (
	"context"

	"github.com/troupe-go/troupe/internal/producer"
	"github.com/troupe-go/troupe/kafka"
)

type (
	// GroupOffsets is a group's Offsets for a transaction, and if need be the member that they come from.
	GroupOffsets = kafka.GroupOffsets
	// Offset is what a group stores for a partition: the next Offset to read, a LeaderEpoch and Metadata.
	Offset = kafka.Offset
)

// Next returns the offset that resumes after a record.
func Next(r Record) Offset { return producer.Next(r) }

// Begin starts a transaction, once the last has ended. The first one takes
// producer.transactional_id, which fences whoever had it.
func (c *Client) Begin(ctx context.Context) (*Transaction, error) {
	txn, err := c.producer.Begin(ctx)
	return (*Transaction)(txn), err
}

// Transact runs work inside a transaction. It commits if work returns nil, and aborts if it fails or panics.
func (c *Client) Transact(ctx context.Context, work func(*Transaction) error) error {
	return c.producer.Transact(ctx, func(txn *producer.Transaction) error { return work((*Transaction)(txn)) })
}

// Transaction is records and offsets that take effect together or not at all.
// Its methods are safe on any goroutine. It must be ended, by Commit or Abort.
type Transaction producer.Transaction

// Send adds a record. If it fails, for whatever reason, the transaction cannot commit.
func (t *Transaction) Send(ctx context.Context, to Target, m Message) Future {
	return Future{producer.SendIn(ctx, (*producer.Transaction)(t), &to.target, &m)}
}

// AddOffsets makes a group's offsets part of the transaction. A failure is an
// [*AbortableError], around an [*OffsetsError] if it concerns certain partitions.
func (t *Transaction) AddOffsets(ctx context.Context, offsets GroupOffsets) error {
	return (*producer.Transaction)(t).AddOffsets(ctx, offsets)
}

// Commit flushes, then commits. If that cannot be done it aborts, and returns an
// [*AbortableError]; after any other error the client can send no more.
//
// If ctx ends first, the error is an [ErrOutcomeUnknown], and the commit goes on
// until the coordinator has answered. Call Commit again to learn how it ended.
func (t *Transaction) Commit(ctx context.Context) error {
	return (*producer.Transaction)(t).Commit(ctx)
}

// Abort undoes the transaction, and fails its unsent records. As with Commit, the abort goes on if ctx ends first.
// After a Commit that failed, Abort returns nil. After one that did not, it returns [ErrTransactionEnded].
func (t *Transaction) Abort(ctx context.Context) error { return (*producer.Transaction)(t).Abort(ctx) }
