package committer

import (
	"errors"
	"fmt"
	"iter"
	"slices"

	"github.com/troupe-go/troupe/internal/actors"
	"github.com/troupe-go/troupe/kafka"
	"github.com/troupe-go/troupe/telemetry"
)

// ErrNotOwned is the error of an operation on a partition that this consumer does not own, or no longer does.
var ErrNotOwned = errors.New("the partition is not assigned to this consumer")

// Error is a commit that did not succeed.
type Error struct {
	Group string
	kafka.TopicPartition
	Offset int64
	Class  telemetry.CommitClass
	Err    error
}

func (e *Error) Error() string {
	return fmt.Sprintf("committing offset %d of %v for group %q: %v%s", e.Offset, e.TopicPartition, e.Group, e.Err, advice(e))
}

// Unwrap returns the cause, which is a kafka.Code if the broker refused.
func (e *Error) Unwrap() error { return e.Err }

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

func advice(e *Error) string {
	if e.Class == telemetry.Terminal && classify(e.Err, true) == telemetry.Stale {
		return "; a group that has live members takes no commits from a manual assignment"
	}
	return actors.GroupAdvice(e.Err)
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
