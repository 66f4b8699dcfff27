package committer

// RejoinRequired goes to the group manager when the coordinator no longer
// accepts commits of a generation.
type RejoinRequired struct {
	Reason     error
	Generation int32
}

// To the committer.
type (
	// wake says that the ledger has work: a commit was asked for, may now go out, or has ended.
	wake struct{}
	// tick is the commit interval passing, or enough records having finished.
	tick struct{}
	// activated says that a partition has become active, after all were idle.
	activated struct{}
)
