package partitionworker

import (
	"errors"
	"fmt"
	"time"

	"github.com/troupe-go/troupe/kafka"
)

// verdict is a handler's error, with what the handler wants done about it.
type verdict struct {
	kind   verdictKind
	err    error
	delay  time.Duration
	offset int64
}

type verdictKind int

const (
	retryAfter verdictKind = iota
	poison
	undecodable
	terminal
	// failedAt says that the records before offset are done, and blames that one.
	failedAt
	// doneBefore is failedAt without the blame.
	doneBefore
)

func (v *verdict) Error() string {
	if v.err == nil {
		return [...]string{"retry requested", "poison record", "undecodable record", "stop requested", "record failed", "batch failed"}[v.kind]
	}
	return v.err.Error()
}

func (v *verdict) Unwrap() error { return v.err }

// find returns the outermost verdict of a kind in err, or nil.
func find(err error, kind verdictKind) *verdict {
	var v *verdict
	for errors.As(err, &v) {
		if v.kind == kind {
			return v
		}
		err = v.err
	}
	return nil
}

// RetryAfter blames the downstream, not the record.
func RetryAfter(d time.Duration, err error) error {
	return &verdict{kind: retryAfter, err: err, delay: d}
}

// Poison says that trying the record again is useless.
func Poison(err error) error { return &verdict{kind: poison, err: err} }

// Undecodable is Poison for a value that cannot be decoded, which has a policy of its own.
func Undecodable(err error) error { return &verdict{kind: undecodable, err: Poison(err)} }

// Terminal stops the consumer.
func Terminal(err error) error { return &verdict{kind: terminal, err: err} }

// FailedAt names the record of a batch that failed.
func FailedAt(offset int64, err error) error {
	return &verdict{kind: failedAt, err: err, offset: offset}
}

// ErrHandlerTimeout is the failure of a call that outlasted handler_timeout.
var ErrHandlerTimeout = errors.New("the handler outlasted handler_timeout")

// RecordError is the record that stopped a consumer.
type RecordError struct {
	kafka.TopicPartition
	Offset int64
	Err    error
}

func (e *RecordError) Error() string {
	return fmt.Sprintf("%v at offset %d: %v", e.TopicPartition, e.Offset, e.Err)
}

// Unwrap returns the cause.
func (e *RecordError) Unwrap() error { return e.Err }
