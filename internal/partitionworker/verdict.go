package partitionworker

import (
	"cmp"
	"errors"
	"time"

	"github.com/troupe-go/troupe/internal/apperr"
	"github.com/troupe-go/troupe/kafka"
)

// verdict is a handler's error, with what the handler wants done about it.
type verdict struct {
	kind   verdictKind
	err    error
	delay  time.Duration
	offset int64
	stage  string
}

// verdictKind is a bit, so that find can take several.
type verdictKind int

const (
	retryAfter verdictKind = 1 << iota
	poison
	undecodable
	terminal
	// failedAt says that the records before offset are done, and blames that one.
	failedAt
	// doneBefore is failedAt without the blame.
	doneBefore
	// outOfTurn hands a task back untried, to follow an earlier one that failed.
	outOfTurn
	// staged names the step that failed, for the record's entry.
	staged
	// unopened holds a queue at an entry that cannot be read, whatever the policy.
	unopened
)

var errOutOfTurn = &verdict{kind: outOfTurn, err: errors.New("an earlier batch of the partition has to be flushed first")}

var errNoCause = errors.New("the handler gave no cause")

func (v *verdict) Error() string { return cmp.Or(v.err, errNoCause).Error() }

func (v *verdict) Unwrap() error { return v.err }

// opaque hides the verdicts in an error, whose offsets may be another partition's.
type opaque struct{ error }

func (o opaque) Unwrap() error { return o.error }

// find returns the outermost verdict in err's tree that is of one of the kinds, or nil.
func find(err error, kinds verdictKind) (found *verdict) {
	apperr.Walk(err, func(e error) bool {
		if v, ok := e.(*verdict); ok && found == nil && v.kind&kinds != 0 { //nolint:errorlint // errors.As would stop at the first verdict, of whatever kind.
			found = v
		}
		_, hides := e.(opaque) //nolint:errorlint // likewise
		return found == nil && !hides
	})
	return found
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

// InStage names the step at which a record failed.
func InStage(stage string, err error) error { return &verdict{kind: staged, err: err, stage: stage} }

// ErrHandlerTimeout is the failure of a call that outlasted handler_timeout.
var ErrHandlerTimeout = errors.New("the handler outlasted handler_timeout")

// RecordError is [kafka.RecordError].
type RecordError = kafka.RecordError
