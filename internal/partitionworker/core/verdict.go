package core

import (
	"errors"
	"time"

	"github.com/troupe-go/troupe/internal/apperr"
)

// verdict is a handler's error, with what the handler wants done about it.
type verdict struct {
	kind   verdictKind
	err    error
	delay  time.Duration
	offset int64
	stage  string
}

type verdictKind int

const (
	retryAfter verdictKind = iota
	outage
	poison
	undecodable
	terminal
	failedAt
	postponed
	inStage
	unreadable
	untried
)

var (
	errNoCause   = errors.New("the handler gave no cause")
	errPostponed = errors.New("the handler postponed the record")
)

// ErrUntried hands records back that were not tried, such as to follow earlier ones that have failed. It counts for nothing.
var ErrUntried error = &verdict{kind: untried, err: errors.New("earlier records of the partition have to be handled first")}

func (v *verdict) Error() string {
	if v.err == nil {
		return errNoCause.Error()
	}
	return apperr.Seal(v.err).Error()
}

func (v *verdict) Unwrap() error { return v.err }

// RetryAfter blames the downstream, not the record.
func RetryAfter(d time.Duration, err error) error {
	return &verdict{kind: retryAfter, err: err, delay: d}
}

// Outage says that the downstream fails or throttles every call.
func Outage(d time.Duration, err error) error { return &verdict{kind: outage, err: err, delay: d} }

// Poison says that trying the record again is useless.
func Poison(err error) error { return &verdict{kind: poison, err: err} }

// Undecodable is Poison for a value that cannot be decoded, which has a policy of its own.
func Undecodable(err error) error { return &verdict{kind: undecodable, err: err} }

// Unreadable is Poison for an entry of a retry topic that cannot be opened. No policy passes it.
func Unreadable(err error) error { return &verdict{kind: unreadable, err: err} }

// Terminal stops the consumer.
func Terminal(err error) error { return &verdict{kind: terminal, err: err} }

// FailedAt names the record of a batch that failed. Those before it are done.
func FailedAt(offset int64, err error) error {
	return &verdict{kind: failedAt, err: err, offset: offset}
}

// Postpone ends a call with no failure. The records before offset are done, and the rest come again after d.
func Postpone(offset int64, d time.Duration) error {
	return &verdict{kind: postponed, err: errPostponed, offset: offset, delay: d}
}

// InStage names the step at which a record failed.
func InStage(stage string, err error) error { return &verdict{kind: inStage, err: err, stage: stage} }
