package core

import "time"

// The window is how far past the oldest unfinished record others may go. It bounds what a crash repeats, and what a
// drain has to finish.
const (
	windowPerCall = 16
	minWindow     = 256
)

// unordered calls any task beside any other, the oldest first. One that has failed holds back no other.
type unordered struct {
	// window is in records. depth is how many tasks are worth having out at once: more would only leave the cache.
	window, depth int
	// A task on offer is in one of these: ready by offset, or waiting by due.
	ready, waiting Queue
}

func newUnordered(concurrency int) *unordered {
	return &unordered{window: max(minWindow, windowPerCall*concurrency), depth: max(2*recordsOutAtOnce, 2*concurrency)}
}

func (*unordered) Add(_, _ *Task) {}
func (*unordered) Remove(*Task)   {}
func (*unordered) Strict() bool   { return false }
func (s *unordered) Take()        { s.ready.Take() }

func (s *unordered) Room(span, out int) int { return max(0, min(s.window-span, s.depth-out)) }

func (s *unordered) Offer(t *Task) {
	if t.due > 0 {
		s.waiting.Put(t, int64(t.due))
	} else {
		s.ready.Put(t, t.First)
	}
}

func (s *unordered) Next(now time.Duration, _ int) *Task {
	for s.waiting.Len() > 0 && s.waiting.First().due <= now {
		t := s.waiting.Take()
		s.ready.Put(t, t.First)
	}
	return s.ready.First()
}

func (s *unordered) Waiting(now time.Duration) *Task {
	s.Next(now, 0)
	return s.waiting.First()
}

func (s *unordered) Reconsider() {
	waiting := s.waiting
	s.waiting = Queue{}
	for waiting.Len() > 0 {
		s.Offer(waiting.Take())
	}
}
