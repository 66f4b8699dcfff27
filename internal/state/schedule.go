package state

import (
	"container/heap"
	"math"
	"sync/atomic"
)

// alarm stands for the first timer of a key. Times are in milliseconds since 1970.
type alarm struct {
	key string
	// due is zero once the key has no timer. notBefore is the end of a backoff.
	due, notBefore int64
	// rank is its place in a queue. It may be too early: a timer that is renewed again and again is moved only once that comes.
	rank int64
	// queue is nil while the alarm has a ticket.
	queue *alarms
	index int
	// failures counts its calls that failed, and delays the times that it had to wait for its key's records.
	failures, delays int32
}

func (a *alarm) at() int64 { return max(a.due, a.notBefore) }

type alarms []*alarm

func (q alarms) Len() int           { return len(q) }
func (q alarms) Less(i, j int) bool { return q[i].rank < q[j].rank }
func (q alarms) Swap(i, j int)      { q[i], q[j], q[i].index, q[j].index = q[j], q[i], j, i }

func (q *alarms) Push(item any) {
	a := item.(*alarm)
	a.queue, a.index, *q = q, len(*q), append(*q, a)
}

func (q *alarms) Pop() any {
	last := len(*q) - 1
	a := (*q)[last]
	a.queue, (*q)[last], *q = nil, nil, (*q)[:last]
	return a
}

// schedule says which keys have a timer that is due. It has no clock, and the table's lock guards it.
type schedule struct {
	byKey map[string]*alarm
	// Those that have failed are in a queue of their own, since they no longer wait for the inputs.
	waiting, failing alarms
	// failed counts the alarms that have failures.
	failed int
	// blockedAt, unless zero, is the time that an input has to reach for the first alarm. It needs no lock.
	blockedAt atomic.Int64
	// wake is that of the latest Tickets, or nil. It needs no lock, and does not block.
	wake atomic.Pointer[func()]
}

func (s *schedule) signal() {
	if wake := s.wake.Load(); wake != nil {
		(*wake)()
	}
}

// reached says that an input has come to a time.
func (s *schedule) reached(millis int64) {
	if at := s.blockedAt.Load(); at != 0 && millis >= at && s.blockedAt.CompareAndSwap(at, 0) {
		s.signal()
	}
}

// set gives the time of a key's first timer after a call, or zero. fired says that the call was a timer's.
func (s *schedule) set(key string, due int64, fired bool) {
	a := s.byKey[key]
	if a == nil {
		if due != 0 {
			s.add(key, due)
		}
		return
	}
	if a.failures > 0 && (fired || due != a.due) {
		a.failures = 0
		s.failed--
	}
	if a.failures == 0 {
		a.notBefore, a.delays = 0, 0
	}
	a.due = due
	s.review(a)
}

func (s *schedule) add(key string, due int64) {
	if s.byKey == nil {
		s.byKey = map[string]*alarm{}
	}
	a := &alarm{key: key, due: due}
	s.byKey[key] = a
	s.enqueue(a)
}

func (s *schedule) queueOf(a *alarm) *alarms {
	if a.failures > 0 {
		return &s.failing
	}
	return &s.waiting
}

// review moves an alarm that has changed, if it has to. One with a ticket is queued again when that is closed.
func (s *schedule) review(a *alarm) {
	if a.queue != nil && (a.due == 0 || a.at() < a.rank || a.queue != s.queueOf(a)) {
		heap.Remove(a.queue, a.index)
		s.enqueue(a)
	}
}

// enqueue takes an alarm that is in no queue.
func (s *schedule) enqueue(a *alarm) {
	if a.due == 0 {
		delete(s.byKey, a.key)
		return
	}
	a.rank = a.at()
	heap.Push(s.queueOf(a), a)
	if a.index == 0 {
		s.signal()
	}
}

// fail counts a failure, and has the alarm wait.
func (s *schedule) fail(a *alarm, until int64) {
	if a.failures == 0 {
		s.failed++
	}
	a.failures, a.notBefore = min(a.failures+1, 1<<30), until
	s.review(a)
}

// movesPerTake keeps the hold on the table's lock short.
const movesPerTake = 1024

// take returns an alarm that is due, and takes it out of its queue. It may return nil.
func (s *schedule) take(now int64, watermark func() int64) *alarm {
	for range movesPerTake {
		q := &s.failing
		if len(*q) == 0 || (*q)[0].rank > now {
			q = &s.waiting
		}
		if len(*q) == 0 || (*q)[0].rank > now {
			return nil
		}
		a := (*q)[0]
		if a.at() > a.rank {
			a.rank = a.at()
			heap.Fix(q, 0)
			continue
		}
		s.blockedAt.Store(a.due) // before looking, so that no input's progress is missed
		if a.failures == 0 && a.due > watermark() {
			return nil
		}
		s.blockedAt.Store(0)
		heap.Pop(q)
		return a
	}
	s.signal()
	return nil
}

// next returns the first time after now at which take may have something, or zero.
func (s *schedule) next(now int64) int64 {
	next := int64(math.MaxInt64)
	for _, q := range []alarms{s.waiting, s.failing} {
		if len(q) > 0 && q[0].rank > now {
			next = min(next, q[0].rank)
		}
	}
	if next == math.MaxInt64 {
		return 0
	}
	return next
}
