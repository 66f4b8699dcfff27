package telemetry

import (
	"fmt"

	"github.com/troupe-go/troupe/kafka"
)

// CommitError is a commit that did not succeed.
type CommitError struct {
	Group string
	kafka.TopicPartition
	Offset int64
	Class  CommitClass
	Err    error
	// Fix says what to change, if that is known.
	Fix string
}

func (e *CommitError) Error() string {
	text := fmt.Sprintf("committing offset %d of %v for group %q: %v", e.Offset, e.TopicPartition, e.Group, e.Err)
	if e.Fix != "" {
		text += "; " + e.Fix
	}
	return text
}

// Unwrap returns the cause, which is a kafka.Code if the broker refused.
func (e *CommitError) Unwrap() error { return e.Err }
