package producer

import (
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/troupe-go/troupe/internal/actors"
	"github.com/troupe-go/troupe/kafka"
)

var (
	// ErrDeliveryTimeout fails a record that was not acknowledged in time.
	ErrDeliveryTimeout = errors.New("not acknowledged within producer.delivery_timeout")
	// ErrOutcomeUnknown is part of a failure after which the record may be in the log, or the transaction committed.
	ErrOutcomeUnknown = errors.New("it may still have taken effect")
	// ErrFenced means that the transactional id is no longer this producer's.
	ErrFenced = errors.New("fenced: another producer took the transactional id, or a transaction outlasted producer.transaction_timeout")
	// ErrAborted is the cause of a transaction's failure when Abort was called.
	ErrAborted = errors.New("the transaction was aborted")
	// ErrTransactionEnded refuses work for a transaction after its Commit or Abort.
	ErrTransactionEnded = errors.New("the transaction has ended")

	errNotTransactional = errors.New("transactions need producer.transactional_id")
	errTransactional    = errors.New("with producer.transactional_id set, records are sent through a transaction: call Begin or Transact")
)

func inDoubt(err error) error { return fmt.Errorf("%w; %w", err, ErrOutcomeUnknown) }

// TooLargeError fails a record that is above a limit. It is a kafka.MessageTooLarge.
type TooLargeError struct {
	// Size is that of a batch of this record alone. Limit is 0 if the broker would not tell it.
	Size, Limit int
	// Setting names the limit.
	Setting string
}

func (e *TooLargeError) Error() string {
	if e.Limit == 0 {
		return fmt.Sprintf("the record takes %d bytes, which is above %s", e.Size, e.Setting)
	}
	return fmt.Sprintf("the record takes %d bytes, and %s is %d", e.Size, e.Setting, e.Limit)
}

// Unwrap returns kafka.MessageTooLarge.
func (*TooLargeError) Unwrap() error { return kafka.MessageTooLarge }

// AbortableError means that a transaction cannot commit. Once it is aborted, the producer can begin another.
type AbortableError struct{ Err error }

func (e *AbortableError) Error() string { return "the transaction cannot commit: " + e.Err.Error() }

// Unwrap returns the cause.
func (e *AbortableError) Unwrap() error { return e.Err }

// OffsetsError holds the error of each partition whose offset a group did not take.
type OffsetsError struct {
	Group      string
	Partitions map[kafka.TopicPartition]error
}

// Refusals returns an [*OffsetsError] unless errs is empty. It is retriable only if they all are.
func Refusals(group string, errs map[kafka.TopicPartition]error) error {
	if len(errs) == 0 {
		return nil
	}
	all := &OffsetsError{group, errs}
	for _, err := range errs {
		if !actors.Retriable(err) {
			return actors.Final(all)
		}
	}
	return all
}

func (e *OffsetsError) Error() string {
	first := slices.MinFunc(slices.Collect(maps.Keys(e.Partitions)), kafka.TopicPartition.Compare)
	return fmt.Sprintf("group %q refused %d offsets; %v: %v", e.Group, len(e.Partitions), first, e.Partitions[first])
}

// Unwrap returns every partition's error.
func (e *OffsetsError) Unwrap() []error { return slices.Collect(maps.Values(e.Partitions)) }
