package producer

import (
	"errors"
	"fmt"

	"github.com/troupe-go/troupe/internal/actors"
	"github.com/troupe-go/troupe/kafka"
)

var (
	// ErrDeliveryTimeout fails a record that was not acknowledged in time.
	ErrDeliveryTimeout = errors.New("not acknowledged in time")
	// ErrOutcomeUnknown is part of a failure after which the record may be in the log, or the transaction committed.
	ErrOutcomeUnknown = errors.New("it may still have taken effect")
	// ErrFenced means that the transactional id is no longer this producer's.
	ErrFenced = errors.New("fenced: another producer took the transactional id, or a transaction outlasted producer.transaction_timeout")
	// ErrAborted is the cause of a transaction's failure when Abort was called.
	ErrAborted = errors.New("the transaction was aborted")
	// ErrTransactionEnded refuses work for a transaction after its Commit or Abort.
	ErrTransactionEnded = errors.New("the transaction has ended")

	errZeroFuture       = errors.New("the send middleware returned the zero Future; return that of next, or of Resolved")
	errNotTransactional = errors.New("transactions need producer.transactional_id")
	errTransactional    = errors.New("with producer.transactional_id set, records are sent through a transaction: call Begin or Transact")
)

func inDoubt(err error) error { return fmt.Errorf("%w; %w", err, ErrOutcomeUnknown) }

// advised adds to a broker's refusal what the user can do about it.
func advised(err error) error {
	if code, _ := errors.AsType[kafka.Code](err); advice[code] != "" {
		return actors.Advise(err, advice[code])
	}
	return err
}

var advice = map[kafka.Code]string{
	kafka.TopicAuthorizationFailed:           "grant this principal Write on the topic",
	kafka.TransactionalIDAuthorizationFailed: "grant this principal Write on producer.transactional_id",
	kafka.InvalidTransactionTimeout:          "producer.transaction_timeout is above the broker's transaction.max.timeout.ms",
	kafka.InvalidTimestamp:                   "the topic limits how far a record's timestamp may be from the broker's clock",
}

// timedOut is the error of a record whose time is up. last is the latest obstacle, if there was one.
func (c *Config) timedOut(last error) error {
	err := fmt.Errorf("%w: %s is %v", ErrDeliveryTimeout, c.TimeoutSetting, c.DeliveryTimeout)
	if last == nil {
		return err
	}
	return fmt.Errorf("%w (the last attempt failed with: %w)", err, last)
}

// TooLargeError is [kafka.TooLargeError].
type TooLargeError = kafka.TooLargeError

// AbortableError is [kafka.AbortableError].
type AbortableError = kafka.AbortableError

// OffsetsError is [kafka.OffsetsError].
type OffsetsError = kafka.OffsetsError

// Refusals returns an [*OffsetsError] unless errs is empty. It is retriable only if they all are.
func Refusals(group string, errs map[kafka.TopicPartition]error) error {
	if len(errs) == 0 {
		return nil
	}
	all := &OffsetsError{Group: group, Partitions: errs}
	for _, err := range errs {
		if !actors.Retriable(err) {
			return actors.Final(all)
		}
	}
	return all
}
