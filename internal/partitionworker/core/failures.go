package core

import (
	"cmp"
	"time"

	"github.com/troupe-go/troupe/telemetry"
)

// Failures holds the histories of one partition. It outlives a restart, so that attempts are not forgotten, and a
// batch that failed is not cut anew.
type Failures struct {
	policy Policy
	// histories is by first offset, and nil while there are none.
	histories map[int64]History
	latest    failure
	// pruned is the position of the last prune.
	pruned int64
}

type failure struct {
	offset   int64
	attempts int
	err      error
	at       time.Time
}

func (f failure) report() *telemetry.Failure {
	if f.err == nil {
		return nil
	}
	return &telemetry.Failure{Offset: f.offset, Attempts: f.attempts, Error: f.err.Error(), At: f.at}
}

// NewFailures returns the failures of a partition that has had none.
func NewFailures(policy Policy) *Failures { return &Failures{policy: policy} }

// Clear forgets all attempts.
func (f *Failures) Clear() { f.histories = nil }

func (f *Failures) set(h History) {
	if f.histories == nil {
		f.histories = map[int64]History{}
	}
	f.histories[h.First] = h
}

// prune drops histories that the position has passed. Stopping at a live one keeps it cheap, and a map's random
// order keeps the stale ones few.
func (f *Failures) prune(position int64) {
	if position == f.pruned && len(f.histories) > 0 {
		return
	}
	f.pruned = position
	for first := range f.histories {
		if first >= position {
			return
		}
		delete(f.histories, first)
	}
	f.histories = nil
}

// Stored notes that a record with this history has been set aside. The core that asked for it may have been closed
// meanwhile, and the next must not store it again.
func (f *Failures) Stored(stored *History) {
	if h, found := f.histories[stored.First]; found && h.Cause == stored.Cause && h.action(f.policy) != DeadLetterAndStop {
		h.Passed = true
		f.set(h)
	}
}

// Release has action apply to the records that failed, or were postponed, at offset. It reports whether there are any.
func (f *Failures) Release(offset int64, action Action) bool {
	h, found := f.histories[offset]
	if !found || h.Passed || h.Cause == nil {
		return false
	}
	f.set(h.released(action))
	return true
}

// GivenUp lists the single records that the handler will not be called for again.
func (f *Failures) GivenUp() map[int64]bool {
	var offsets map[int64]bool
	for first, h := range f.histories {
		if h.First == h.Last && (h.Passed || h.spent(f.policy) && h.action(f.policy) != Hold) {
			if offsets == nil {
				offsets = map[int64]bool{}
			}
			offsets[first] = true
		}
	}
	return offsets
}

// Status returns the state that the failures from position on put the partition in, and the failure to show: the
// oldest that is held, or else the latest.
func (f *Failures) Status(position int64) (telemetry.PartitionState, *telemetry.Failure) {
	state, shown := telemetry.Running, f.latest
	for first, h := range f.histories {
		switch {
		case first < position || h.Passed || h.Failures == 0 && !h.Exhausted:
		case h.held(f.policy) && (state != telemetry.Held || first < shown.offset):
			state, shown = telemetry.Held, failure{first, h.Attempts, cmp.Or(h.WriteErr, h.Cause.Err), h.At}
		case state == telemetry.Running:
			state = telemetry.Retrying
		}
	}
	return state, shown.report()
}
