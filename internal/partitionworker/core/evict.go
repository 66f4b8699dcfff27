package core

import (
	"time"

	"github.com/troupe-go/troupe/internal/wire"
)

const (
	// KeptBytes is how much of its next work a partition keeps, as a copy, when it gives its memory up. So a slow
	// handler fetches a batch again for every 64 KiB at worst, and a record is tried again with no fetch at all.
	KeptBytes = 64 << 10
	// LongWait is the wait from which a partition gives its memory up without being asked.
	LongWait = time.Second
	// fewTasks is how many are cheap to visit after each read.
	fewTasks = 1024
)

// evictIfStalled gives memory up if the core knows that it will not need it soon.
func (c *Core) evictIfStalled() {
	// A crowded core is about to be allowed more tasks, for records that it would otherwise fetch again.
	if c.tasks.in[calling] > 0 && !c.mode.paused || c.input.streaming || c.input.crowded {
		return
	}
	t := c.waiting()
	stalled := c.mode.paused && !c.mode.draining || t != nil && (t.held || t.due-c.now >= LongWait)
	// An eviction visits every task, so one for each that comes back would be quadratic.
	count := c.tasks.count()
	if stalled && (c.tasks.evictable && (count <= fewTasks || !c.wantsRecords()) || c.tasks.offered > count/16) {
		c.evict()
	}
}

// evict frees every buffer that no call, ack or write still uses. The tasks stay, so that nothing is repeated and
// the order holds. A few keep a copy of their records: those that will be tried again, or if none has failed, the
// next in line.
func (c *Core) evict() {
	ts, in := &c.tasks, &c.input
	if ts.shared {
		return
	}
	room, failed := KeptBytes, false
	for t := range ts.all {
		failed = failed || t.state == pending && t.due > 0
	}
	if c.mode.paused {
		room = 0
	}
	for t := ts.head; t != nil; t = t.next {
		if t.state != pending || t.Payload == nil {
			continue
		}
		if !failed || t.due > 0 {
			room -= ts.keep(t, room)
		} else {
			ts.drop(t)
		}
	}
	ts.spare, ts.evictable, ts.offered = spares{}, false, 0
	switch {
	case in.streaming || in.wanted != nil:
	case in.buffer != nil && !failed && in.keepRest(room):
	case in.buffer != nil || in.cursor < in.next || !c.wantsRecords():
		in.drop()
	}
}

// keep gives a task a copy of its records, or of as many as fit in room, and returns its size. It drops the others.
func (ts *tasks) keep(t *Task, room int) (size int) {
	if n := wire.CountWithin(t.Batch, room); 0 < n && n < t.Batch.Len() {
		ts.offer(ts.cut(t, n), 0)
	}
	size = t.size() + payloadBytes
	if size > room+payloadBytes || room <= 0 {
		ts.drop(t)
		return 0
	}
	if t.buffer.memory != nil || t.buffer.size > size {
		t.copyOut()
		ts.release(t.buffer)
		t.buffer = ts.newCopy(size)
	}
	return size
}

// payloadBytes is about the size of a Task and its Payload, without the records' bytes.
const payloadBytes = droppedTaskBytes + 256

func (ts *tasks) newCopy(size int) *buffer {
	ts.copied += size
	return &buffer{users: 1, size: size}
}

// dropPending takes the records of all tasks that wait for a call, unless they cannot be read again.
func (ts *tasks) dropPending() {
	for t := range ts.all {
		if t.state == pending && t.Payload != nil && !ts.shared {
			ts.drop(t)
		}
	}
}

// drop takes a task's records away.
func (ts *tasks) drop(t *Task) {
	if ts.interleaved && t.Batch.Len() > 1 {
		t.offsets = make([]int64, 0, t.Count)
		for r := range t.Batch.All() {
			t.offsets = append(t.offsets, r.Offset)
		}
	}
	ts.unload(t)
}

// keepRest cuts the records that are not tasks yet down to a copy of at most room bytes. It reports whether any fit.
func (in *input) keepRest(room int) bool {
	n := wire.CountWithin(in.rest, room)
	if n == 0 {
		return false
	}
	head, tail := wire.Split(in.rest, n)
	if tail.Len() > 0 {
		in.cursor = tail.FirstOffset()
	}
	in.tasks.release(in.buffer)
	in.rest, in.buffer = wire.Clone(head), in.tasks.newCopy(head.Bytes())
	in.tasks.emit(Effect{Kind: StopReading})
	return true
}
