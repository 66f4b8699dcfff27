package committer

import (
	"errors"
	"time"

	"github.com/troupe-go/troupe/kafka"
)

const (
	// renewAfter is when an unchanged offset is committed again. A broker expires
	// the offsets of a group with no members, and before Kafka 2.1 of any group.
	renewAfter = time.Hour
	// renewalCheckEvery is how often the committer looks for such offsets.
	renewalCheckEvery = time.Minute
)

// commitState is the state machine of one partition's commits.
type commitState struct {
	stored   mark // its Offset is -1 if nothing is stored
	storedAt time.Time
	// unconfirmed is set from when a commit goes out until one succeeds: the store
	// may then hold something other than stored.
	unconfirmed bool
	// due says that target is to be committed.
	due    bool
	target mark
	// failure is that of the latest commit.
	failure *Error
	// mustReload says that the group may hold a later offset than stored, with its output
	// committed. The partition commits nothing more, since that could repeat the output.
	mustReload bool
}

// request makes the present progress due, unless that is known to be stored.
func (s *commitState) request(present mark) {
	if s.due || s.unconfirmed || present != s.stored {
		s.due, s.target = true, present
	}
}

// requestFailed makes a commit that was given up on due again.
func (s *commitState) requestFailed() { s.due = s.due || s.failure != nil }

// renew makes the stored offset due if it was stored long ago.
func (s *commitState) renew(now time.Time) {
	if !s.due && s.stored.Offset >= 0 && now.Sub(s.storedAt) >= renewAfter {
		s.due, s.target = true, s.stored
	}
}

// retarget brings the target up to date before it is sent. A manual commit stays as it was
// asked for, unless the partition has been moved since: it then commits origin, where it was moved to.
func (s *commitState) retarget(present, origin mark, manual bool) {
	switch {
	case !manual:
		s.target = present
	case s.target.moves != present.moves:
		s.target = origin
	}
}

// rewinds reports whether the target comes from a seek or a reset that is not stored yet.
func (s *commitState) rewinds() bool { return s.target.moves != s.stored.moves }

// sent notes that the target has gone out.
func (s *commitState) sent() { s.unconfirmed = true }

// succeeded notes that a target is stored. The partition stays due if it has a newer one.
func (s *commitState) succeeded(target mark, now time.Time) {
	s.stored, s.storedAt, s.unconfirmed, s.failure = target, now, false, nil
	s.due = s.due && s.target != target
}

// refusedAsUnknown reports whether the coordinator knew no such partition at the latest commit.
func (s *commitState) refusedAsUnknown() bool {
	return s.failure != nil && errors.Is(s.failure, kafka.UnknownTopicOrPartition)
}

// behind reports whether the partition has progress that should have been committed.
func (s *commitState) behind(present mark, manual bool) bool {
	return (present.Offset != s.stored.Offset || present.finished != s.stored.finished) && (s.due || !manual)
}

// pacing decides when the committer looks for work, and when it may try again after a failure.
type pacing struct {
	interval               time.Duration
	lastTick, lastRenewals time.Time
	// failures counts the commits in a row that failed, and failedIn is the scope of the latest.
	failures int
	failedIn *scope
	retryAt  time.Time
}

// tick notes a tick, and reports whether it should also look for offsets to renew.
func (p *pacing) tick(now time.Time) (renewals bool) {
	p.lastTick = now
	if now.Sub(p.lastRenewals) < renewalCheckEvery {
		return false
	}
	p.lastRenewals = now
	return true
}

// untilTick is the wait after a tick. An idle consumer wakes only for renewals.
func (p *pacing) untilTick(idle bool) time.Duration {
	if idle {
		return max(p.interval, renewalCheckEvery)
	}
	return p.interval
}

// untilTickAfterIdling is the wait for the tick that would have come next, had the ticks gone on.
func (p *pacing) untilTickAfterIdling(now time.Time) time.Duration {
	return p.interval - now.Sub(p.lastTick)%p.interval
}

func (p *pacing) succeeded() { p.failures, p.failedIn = 0, nil }

// failed notes a failed commit, and returns how long the next must wait.
func (p *pacing) failed(in *scope, now time.Time, backoff func(failures int) time.Duration) time.Duration {
	p.failures++
	delay := backoff(p.failures)
	p.failedIn, p.retryAt = in, now.Add(delay)
	return delay
}

// allows reports whether a commit may go out. A new identity is worth trying at once.
func (p *pacing) allows(in *scope, now time.Time) bool {
	return in != p.failedIn || !now.Before(p.retryAt)
}
