package committer

import (
	"errors"
	"iter"
	"slices"
	"strings"

	"github.com/troupe-go/troupe/internal/actors"
	"github.com/troupe-go/troupe/kafka"
	"github.com/troupe-go/troupe/telemetry"
)

// ErrNotOwned is the error of an operation on a partition that this consumer does not own, or no longer does.
var ErrNotOwned = errors.New("the partition is not assigned to this consumer")

// Error is [telemetry.CommitError].
type Error = telemetry.CommitError

// byCause yields the lowest partition's failure for each cause, and how many others share it.
// One refusal for thousands of partitions is thus one line in the log.
func byCause(failed []*Error) iter.Seq2[*Error, int] {
	slices.SortFunc(failed, func(a, b *Error) int { return a.Compare(b.TopicPartition) })
	var firsts []*Error
	counts := map[string]int{}
	for _, f := range failed {
		cause := f.Err.Error()
		if counts[cause]++; counts[cause] == 1 {
			firsts = append(firsts, f)
		}
	}
	return func(yield func(*Error, int) bool) {
		for _, f := range firsts {
			if !yield(f, counts[f.Err.Error()]-1) {
				return
			}
		}
	}
}

// newError describes a failed commit, by a member of the group or by a consumer with a manual assignment.
func newError(group string, tp kafka.TopicPartition, offset int64, member bool, err error) *Error {
	e := &Error{Group: group, TopicPartition: tp, Offset: offset, Class: classify(err, member), Err: err}
	e.Fix = strings.TrimPrefix(actors.GroupAdvice(err), "; ")
	if !member && classify(err, true) == telemetry.Stale {
		e.Fix = "a group that has live members takes no commits from a manual assignment"
	}
	return e
}

// classify says what follows a failed commit. A consumer that is not a member
// has nothing to rejoin.
func classify(err error, member bool) telemetry.CommitClass {
	var code kafka.Code
	errors.As(err, &code)
	switch code {
	case kafka.RebalanceInProgress, kafka.StaleMemberEpoch:
		return telemetry.Retryable
	case kafka.IllegalGeneration, kafka.UnknownMemberID, kafka.GroupIDNotFound, kafka.FencedMemberEpoch:
		if member {
			return telemetry.Stale
		}
	}
	if actors.Retriable(err) {
		return telemetry.Retryable
	}
	return telemetry.Terminal
}
