package partitionworker

import (
	"bytes"
	"slices"
	"time"

	"github.com/troupe-go/troupe/internal/committer"
	"github.com/troupe-go/troupe/internal/wire"
	"github.com/troupe-go/troupe/kafka"
)

// task is one handler call's worth of unfinished work: a record, or a batch. Once
// it is in the window, it is in one place more: its call or its ack is
// outstanding, or it waits in a taskQueue, or behind another of its lane.
type task struct {
	record      kafka.Record
	batch       wire.Batch // empty for a record
	first, last int64
	// index is how many records were delivered before its first.
	index      int
	run        *heldRun
	epoch      *window // the one that it belongs to
	prev, next *task

	lane   uint64
	behind *task // the next of its lane
	rank   int64 // in a taskQueue
	watch  watched
	// output is that of its latest call, until the attempt is settled.
	output *committer.Output

	due time.Time // of its next attempt, after a failure
	// stalled says that it will not succeed soon.
	stalled bool
	// struck says that it may have a strike.
	struck bool
	// running says that a goroutine of its own is in its call.
	running bool
}

// taskBytes is about what a task and its ack cost.
const taskBytes = 512

func (t *task) len() int { return max(1, t.batch.Len()) }

func (t *task) setRecord(r kafka.Record) { t.record, t.first, t.last = r, r.Offset, r.Offset }

func (t *task) setBatch(b wire.Batch) {
	t.batch, t.first, t.last = b, b.FirstOffset(), b.LastOffset()
}

// indexOf returns the index of a tail of the task's batch. In one that was dealt
// out by key, other tasks' records lie between its own.
func (t *task) indexOf(tail wire.Batch, dealt bool) int {
	before := t.len() - tail.Len()
	if dealt {
		from := wire.From(t.run.Batch, t.first)
		before = max(before, from.Len()-wire.From(from, tail.FirstOffset()).Len())
	}
	return t.index + before
}

// copyOut gives the task's records memory of their own, and returns how much it then takes.
func (t *task) copyOut() int {
	if t.batch.Len() > 0 {
		t.batch = wire.BatchOf(slices.Collect(t.batch.All())...)
		return taskBytes + t.batch.Bytes()
	}
	r, headers := &t.record, bytes.Clone(wire.EncodedHeaders(t.record.Headers))
	r.Key, r.Value, r.Headers = slices.Clip(bytes.Clone(r.Key)), slices.Clip(bytes.Clone(r.Value)), wire.HeadersOf(headers)
	return taskBytes + len(r.Key) + len(r.Value) + len(headers)
}

// window lists unfinished tasks by their first offset.
type window struct {
	head, tail *task
	// delivered counts the records taken from the decoder, and unfinished those in the list.
	delivered, unfinished int
	// outstanding counts the tasks whose call, or ack, is.
	outstanding int
	// failed holds the tasks that wait for another attempt.
	failed taskQueue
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

// compact keeps a few waiting records from pinning all that was decoded with
// them, except in the run that is still being read. No call may be outstanding.
func (w *window) compact(reading *heldRun) {
	var kept map[*heldRun]int
	for t := w.head; t != nil; t = t.next {
		if t.run != reading && t.run.Batch.Len() > 0 {
			if kept == nil {
				kept = map[*heldRun]int{}
			}
			kept[t.run] += t.copyOut()
		}
	}
	for run, size := range kept {
		run.Release()
		run.Run, run.deferred = wire.Run{}, true
		run.lease.Resize(size)
	}
}
