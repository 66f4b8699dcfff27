package core

import (
	"time"

	"github.com/troupe-go/troupe/internal/ranked"
)

const (
	windowPerCall = 16
	minWindow     = 256
)

// windowFor returns how many records others may go past the oldest unfinished one, if commits have no map. It bounds what a
// crash repeats, and what a drain has to finish. With a map, it is how many may be unfinished while no call is free.
func windowFor(concurrency int) int { return max(minWindow, windowPerCall*concurrency) }

// unordered calls any task beside any other, the oldest first. One that has failed holds back no other.
type unordered struct {
	// window is in records. depth is how many tasks are worth having out at once: more would only leave the cache.
	concurrency, window, depth int
	// A task on offer is in one of these: ready by offset, or waiting by due.
	ready, waiting ranked.Queue[Task]
}

func newUnordered(concurrency int) *unordered {
	s := new(unordered)
	s.Widen(concurrency)
	return s
}

func (s *unordered) Widen(concurrency int) {
	s.concurrency, s.window, s.depth = concurrency, windowFor(concurrency), max(2*recordsOutAtOnce, 2*concurrency)
}

func (*unordered) Add(_, _ *Task) {}
func (*unordered) Remove(*Task)   {}
func (*unordered) Strict() bool   { return false }
func (s *unordered) Take()        { s.ready.Take() }

func (s *unordered) Room(w *window, ahead LookAhead) int {
	out, room := w.in[calling], s.window-w.unfinished
	if ahead.MapChars == 0 {
		room = s.window - w.span()
	} else if out < s.concurrency {
		room = max(room, ahead.Records-w.unfinished)
	}
	return max(0, min(room, s.depth-out))
}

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
	s.waiting = ranked.Queue[Task]{}
	for waiting.Len() > 0 {
		s.Offer(waiting.Take())
	}
}
