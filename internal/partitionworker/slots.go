package partitionworker

import (
	"container/list"
	"sync"
)

// slots caps the calls that run at once across a consumer's partitions. Those
// that wait for one take turns, so a busy partition starves no other.
type slots struct {
	mu      sync.Mutex
	used    int
	waiting list.List // of *seat
}

// seat is one runner's part in slots. A runner never blocks for a slot, so that
// a pause, a seek or a drain holds for every call that has not begun. On nil,
// which stands for no cap, there is always one.
type seat struct {
	*slots
	limit int
	wake  func()
	// held counts its slots, and spare those among them that were granted and are not in use.
	held, spare int
	turn        *list.Element
	closed      bool
}

// take claims a slot for one call. If there is none, wake is called when there is.
func (s *seat) take() bool {
	if s == nil {
		return true
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	switch {
	case s.closed:
		return false
	case s.spare > 0:
		s.spare--
		return true
	case s.used < s.limit:
		s.used++
		s.held++
		return true
	case s.turn == nil:
		s.turn = s.waiting.PushBack(s)
	}
	return false
}

// waits reports whether the runner is in line for a slot.
func (s *seat) waits() bool {
	if s == nil {
		return false
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.turn != nil
}

// give returns the slot of a call.
func (s *seat) give() { s.release(func() int { return min(1, s.held) }) }

// yield returns the slots that came when they were no longer needed.
func (s *seat) yield() {
	s.release(func() (n int) {
		n, s.spare = s.spare, 0
		return n
	})
}

// close returns every slot, or abandoned calls would use them all up.
func (s *seat) close() {
	s.release(func() int {
		if s.closed, s.spare = true, 0; s.turn != nil {
			s.waiting.Remove(s.turn)
		}
		return s.held
	})
}

// release passes on as many slots as count, which runs under the lock, says.
func (s *seat) release(count func() int) {
	if s == nil {
		return
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	for range count() {
		s.held--
		if s.waiting.Len() == 0 {
			s.used--
			continue
		}
		next := s.waiting.Remove(s.waiting.Front()).(*seat)
		next.turn, next.held, next.spare = nil, next.held+1, next.spare+1
		next.wake()
	}
}
