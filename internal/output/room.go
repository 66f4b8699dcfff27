package output

import (
	"sync"
	"sync/atomic"
)

// smallQuota is the output that any partition may have, however many there are.
const smallQuota = 64 << 10

// Room bounds the output of all of a consumer's partitions that is not yet acknowledged or committed. The size of a
// call's output is known only afterwards, so the room admits calls, and does not refuse bytes.
//
// From three quarters of the limit, partitions that have some output wait, which leaves the rest to those that have
// none. Output that is stuck can be written off. While more than a little is, each partition gets only its part, so
// that what is written off stays bounded. The room's lock comes after any other.
type Room struct {
	// OnFull is called when a partition begins to wait, and OnWait when that is for the output of others. Set them
	// before the first use. They must not block.
	OnFull, OnWait func()

	limit int
	// tight is false while every call is admitted.
	tight atomic.Bool

	mu               sync.Mutex
	used, writtenOff int
	// quotas counts those that are open, and overdue those that have more than smallQuota written off.
	quotas, overdue int
	// waiting holds the quotas that were refused, with true if that was for the output of others.
	waiting map[*Quota]bool
}

// NewRoom returns a room of limit bytes.
func NewRoom(limit int) *Room {
	return &Room{limit: limit, OnFull: func() {}, OnWait: func() {}, waiting: map[*Quota]bool{}}
}

func (r *Room) full() int { return r.limit / 4 * 3 }

// Filling reports whether a commit should not wait for its interval. That is so from three eighths of the limit, half of
// what makes partitions wait, so that they can go on while the commit is under way.
func (r *Room) Filling() bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.used >= r.limit/8*3 || len(r.waiting) > 0
}

// Tight reports whether a call might not be admitted. It takes no lock.
func (r *Room) Tight() bool { return r.tight.Load() }

// WrittenOff returns the bytes that no longer count against the limit.
func (r *Room) WrittenOff() int {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.writtenOff
}

// Waiting reports whether a partition, other than that of except, waits for the others. except may be nil.
func (r *Room) Waiting(except *Quota) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	for q, forOthers := range r.waiting {
		if forOthers && q != except {
			return true
		}
	}
	return false
}

// Quota is one partition's part in a Room. The room's lock guards it.
type Quota struct {
	room             *Room
	held, writtenOff int
	wake             func()
}

// Open returns a new quota.
func (r *Room) Open() *Quota {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.quotas++
	return &Quota{room: r}
}

// Close ends a quota. What it holds counts until it is given back.
func (q *Quota) Close() {
	q.Withdraw()
	q.WriteOff()
	q.room.mu.Lock()
	defer q.room.mu.Unlock()
	q.room.quotas--
}

// Admit reports whether the partition may make another call. If not, wake is called when it might.
func (q *Quota) Admit(wake func()) bool {
	r := q.room
	if !r.tight.Load() {
		return true
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	overPart := r.overdue > 0 && q.held+q.writtenOff >= max(smallQuota, r.limit/2/max(1, r.quotas))
	if !overPart && (r.used < r.full() || r.used < r.limit && q.held == 0) {
		delete(r.waiting, q)
		return true
	}
	if _, known := r.waiting[q]; !known {
		r.OnFull()
	}
	r.waiting[q], q.wake = !overPart, wake
	if !overPart {
		r.OnWait()
	}
	return false
}

// Withdraw says that the partition no longer waits.
func (q *Quota) Withdraw() {
	q.room.mu.Lock()
	defer q.room.mu.Unlock()
	delete(q.room.waiting, q)
}

// Held returns the bytes that count against the limit.
func (q *Quota) Held() int {
	q.room.mu.Lock()
	defer q.room.mu.Unlock()
	return q.held
}

// Add counts bytes of output, or with a negative number gives them back. The oldest come back first.
func (q *Quota) Add(bytes int) {
	if bytes == 0 {
		return
	}
	q.room.mu.Lock()
	defer q.room.mu.Unlock()
	recovered := min(max(-bytes, 0), q.writtenOff)
	q.change(bytes+recovered, -recovered)
}

// WriteOff takes the partition's output out of the room, though it is still in memory.
func (q *Quota) WriteOff() {
	q.room.mu.Lock()
	defer q.room.mu.Unlock()
	q.change(-q.held, q.held)
}

func (q *Quota) change(held, writtenOff int) {
	r := q.room
	usedBefore, restrictedBefore := r.used, r.overdue > 0
	if q.writtenOff > smallQuota {
		r.overdue--
	}
	q.held, q.writtenOff = q.held+held, q.writtenOff+writtenOff
	r.used, r.writtenOff = r.used+held, r.writtenOff+writtenOff
	if q.writtenOff > smallQuota {
		r.overdue++
	}
	if tight := r.used >= r.full() || r.overdue > 0; tight != r.tight.Load() {
		r.tight.Store(tight)
	}

	fellBelow := func(mark int) bool { return usedBefore >= mark && r.used < mark }
	switch _, waits := r.waiting[q]; {
	case fellBelow(r.full()) || fellBelow(r.limit) || restrictedBefore && r.overdue == 0:
		for waiter := range r.waiting {
			waiter.wake()
		}
		clear(r.waiting)
	case waits && held+writtenOff <= 0:
		delete(r.waiting, q)
		q.wake()
	}
}
