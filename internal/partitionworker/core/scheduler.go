package core

import (
	"time"

	"github.com/troupe-go/troupe/internal/ranked"
)

// Scheduler says which task may be called next. Several may be out at once: they begin oldest first, and no more of
// them than the concurrency allows.
type Scheduler interface {
	// Add puts a new task into the order: right after the one that it was cut from, or if that is nil at the end.
	Add(t, cutFrom *Task)
	// Offer says that a task, which has just become pending, needs a call from t.due on.
	Offer(t *Task)
	// Next returns the task whose turn it is, or nil. out counts the tasks that are in a call or queued for one.
	Next(now time.Duration, out int) *Task
	// Take removes the task that Next returned from those on offer.
	Take()
	// Waiting returns the task that only time keeps from its call, the first to be due, or nil.
	Waiting(now time.Duration) *Task
	// Reconsider says that tasks on offer have had their due changed.
	Reconsider()
	// Remove takes a finished task out of the order. It is not on offer.
	Remove(t *Task)
	// Room returns how many more records may become tasks.
	Room(w *window, ahead LookAhead) int
	// Widen raises the concurrency.
	Widen(concurrency int)
	// Strict reports whether a task that has failed holds back all later ones.
	Strict() bool
}

func newScheduler(cfg *Config) Scheduler {
	switch {
	case cfg.Shared:
		return &shared{*newUnordered(cfg.Concurrency)}
	case cfg.Unordered:
		return newUnordered(cfg.Concurrency)
	case cfg.ByKey():
		return &byKey{unordered: *newUnordered(cfg.Concurrency)}
	case cfg.Batches:
		return &inOrder{depth: 1}
	}
	return &inOrder{depth: recordsOutAtOnce}
}

// inOrder calls tasks one at a time, oldest first. A task that awaits an ack or a write holds back no other.
type inOrder struct {
	// depth is how many tasks may be out at once.
	depth   int
	offered ranked.Queue[Task]
}

// recordsOutAtOnce spreads the cost of a step over many records, and is still little to take back after a failure.
const recordsOutAtOnce = 128

func (*inOrder) Add(_, _ *Task)  {}
func (*inOrder) Remove(*Task)    {}
func (*inOrder) Reconsider()     {}
func (*inOrder) Widen(int)       {}
func (*inOrder) Strict() bool    { return true }
func (s *inOrder) Offer(t *Task) { s.offered.Put(t, t.First) }
func (s *inOrder) Take()         { s.offered.Take() }

func (s *inOrder) Next(now time.Duration, out int) *Task {
	if t := s.offered.First(); t != nil && t.due <= now && out < s.depth {
		return t
	}
	return nil
}

func (s *inOrder) Waiting(now time.Duration) *Task {
	if t := s.offered.First(); t != nil && t.due > now {
		return t
	}
	return nil
}

// Room refills in bulk, once half of what was out has come back.
func (s *inOrder) Room(w *window, _ LookAhead) int {
	out := w.in[calling]
	if s.offered.Len() > 0 || out > s.depth/2 {
		return 0
	}
	return s.depth - out
}
