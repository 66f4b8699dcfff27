package partitionworker

import (
	"time"

	"github.com/troupe-go/troupe/kafka"
	"github.com/troupe-go/troupe/wire"
)

// task is one handler call's worth of unfinished work: a record, or a batch.
type task struct {
	record      kafka.Record
	batch       wire.Batch // empty for a record
	first, last int64
	// index is how many records were delivered before its first.
	index int
	run   *heldRun
	lane  *lane
	epoch *window // the one that it belongs to

	state taskState
	due   time.Time // when a waiting task is ready
	// struck says that it may have a strike.
	struck bool
	watch  watched

	prev, next *task
}

type taskState int

const (
	ready   taskState = iota // it may be called
	calling                  // its call, or its ack, is outstanding
	waiting                  // it has failed, and is backing off
)

// taskBytes is about what a task, its ack and its place in the watchdog cost.
const taskBytes = 512

func (t *task) len() int { return max(1, t.batch.Len()) }

func (t *task) setBatch(b wire.Batch) {
	t.batch, t.first, t.last = b, b.FirstOffset(), b.LastOffset()
}

// window lists unfinished tasks by their first offset.
type window struct {
	head, tail *task
	// delivered counts the records taken from the decoder, and unfinished those in the list.
	delivered, unfinished int
	// outstanding counts the tasks that are calling.
	outstanding int
	// failed holds the tasks that are waiting, or, without lanes, ready again.
	failed map[*task]struct{}
}

// add inserts t, searching backwards: its place is nearly always the end.
func (w *window) add(t *task) {
	t.epoch, t.prev = w, w.tail
	for t.prev != nil && t.prev.first > t.first {
		t.prev = t.prev.prev
	}
	if t.prev == nil {
		t.next, w.head = w.head, t
	} else {
		t.next, t.prev.next = t.prev.next, t
	}
	if t.next == nil {
		w.tail = t
	} else {
		t.next.prev = t
	}
	w.unfinished += t.len()
	t.run.users++
}

func (w *window) remove(t *task) {
	if t.prev == nil {
		w.head = t.next
	} else {
		t.prev.next = t.next
	}
	if t.next == nil {
		w.tail = t.prev
	} else {
		t.next.prev = t.prev
	}
	t.prev, t.next = nil, nil
	w.unfinished -= t.len()
	delete(w.failed, t)
	t.run.drop()
}

// span counts the records from the oldest unfinished one to the newest delivered.
func (w *window) span() int {
	if w.head == nil {
		return 0
	}
	return w.delivered - w.head.index
}

// ahead counts the finished records that lie past an unfinished one. A restart would repeat them.
func (w *window) ahead() int { return w.span() - w.unfinished }
