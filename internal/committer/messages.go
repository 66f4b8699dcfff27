package committer

import (
	"time"

	"github.com/troupe-go/troupe/kafka"
)

// RejoinRequired goes to the group manager when the coordinator no longer
// accepts commits of a generation.
type RejoinRequired struct {
	Reason     error
	Generation int32
}

// To the committer.
type (
	// wake says that the ledger has work: a commit was asked for, or may now go out.
	wake struct{}
	// tick is the commit interval passing, or enough records having finished.
	tick struct{}
	// roused says that a partition has stirred, after all were idle.
	roused struct{}
	// saved is the outcome of a round. Partitions with no error were stored.
	saved struct {
		errs map[kafka.TopicPartition]error
		took time.Duration
	}
)
