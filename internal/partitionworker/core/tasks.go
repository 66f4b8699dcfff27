package core

import (
	"time"

	"github.com/troupe-go/troupe/internal/offsetmap"
	"github.com/troupe-go/troupe/internal/wire"
)

// tasks moves tasks from state to state. It keeps the window, the scheduler and the counts of memory in step.
type tasks struct {
	window
	scheduler Scheduler
	failures  *Failures
	effects   []Effect
	spare     spares

	ahead LookAhead
	// mapFull is set from when the map has had no room for another record until a task is finished.
	mapFull bool
	// done is the offsets that were finished out of turn, until they are taken.
	done []offsetmap.Range
	// interleaved is set if a task may have other tasks' records between its own.
	interleaved bool
	// followers counts the tasks whose follows is set.
	followers int

	// shared is Config.Shared. redelivered is that of the latest run, and withdrawn waits for TakeWithdrawn.
	shared      bool
	redelivered int32
	withdrawn   []offsetmap.Range

	// highest is the highest offset whose call is known to have begun.
	highest int64
	// loaded counts the tasks that have a Payload, and copied is the size of the buffers that the core made itself.
	loaded, copied    int
	handled, finished int
	// evictable is set if records have been read since the last eviction, and offered counts the tasks that have come back.
	evictable bool
	offered   int
}

// buffer is the memory that some records point into.
type buffer struct {
	users int
	// memory is nil for a copy that the core has made, and size is then its size.
	memory Memory
	size   int
}

// spares are finished tasks and their payloads, for reuse.
type spares struct {
	tasks    []*Task
	payloads []*Payload
}

func reuse[T any](spare *[]*T) *T {
	last := len(*spare) - 1
	if last < 0 {
		return new(T)
	}
	item := (*spare)[last]
	*spare = (*spare)[:last]
	return item
}

func (ts *tasks) emit(e Effect) { ts.effects = append(ts.effects, e) }

func (ts *tasks) free(m Memory) {
	if m != nil {
		ts.emit(Effect{Kind: Free, Memory: m})
	}
}

func (ts *tasks) release(b *buffer) {
	b.users--
	if b.users == 0 {
		ts.copied -= b.size
		ts.free(b.memory)
	}
}

// newTask returns a task with an empty payload in b, which is yet to be filled in and added.
func (ts *tasks) newTask(b *buffer, index int) *Task {
	t := reuse(&ts.spare.tasks)
	t.state, t.index, t.hasHistory = undecided, index, ts.failures.histories != nil
	t.Retries, t.redelivered = ts.redelivered, ts.redelivered
	ts.load(t, b)
	return t
}

// load gives a task an empty payload in b, unless it has a payload of its own making.
func (ts *tasks) load(t *Task, b *buffer) {
	if t.Payload == nil {
		t.Payload = reuse(&ts.spare.payloads)
	}
	t.buffer = b
	b.users++
	ts.loaded++
}

func (ts *tasks) unload(t *Task) {
	if p := t.Payload; p != nil && p.buffer != nil {
		ts.release(p.buffer)
		ts.loaded--
		p.forget()
		t.Payload = nil
		ts.spare.payloads = append(ts.spare.payloads, p)
	}
}

// insert puts a new task into the window and the order.
func (ts *tasks) insert(t, cutFrom *Task) {
	ts.add(t, cutFrom)
	ts.scheduler.Add(t, cutFrom)
}

// offer makes a task wait for a call, from due on. Zero is at once.
func (ts *tasks) offer(t *Task, due time.Duration) {
	t.due = due
	ts.offered++
	ts.setState(t, pending)
	ts.scheduler.Offer(t)
}

func (ts *tasks) call(t *Task) {
	t.Watch, t.Alone, t.held = Watch{}, ts.in[awaitingAck] == 0, false
	ts.setState(t, calling)
	ts.emit(Effect{Kind: Call, Task: t})
}

// noteCalls counts the tasks that are out as begun. Those that had not begun have been recalled.
func (ts *tasks) noteCalls() {
	for t := range ts.all {
		if t.state == calling {
			ts.highest = max(ts.highest, t.Last)
		}
	}
}

// finish lets the position pass a task, and forgets its history.
func (ts *tasks) finish(t *Task) {
	if t.hasHistory {
		delete(ts.failures.histories, t.First)
	}
	ts.finished += int(t.Count)
	ts.noteFinished(t)
	ts.mapFull = false
	if next := t.next; next != nil && next.follows {
		next.follows = false
		ts.followers--
	}
	ts.remove(t)
	ts.scheduler.Remove(t)
	ts.recycle(t)
}

// recycle keeps a task that is in no list for reuse.
func (ts *tasks) recycle(t *Task) {
	ts.unload(t)
	*t = Task{}
	ts.spare.tasks = append(ts.spare.tasks, t)
}

// cut leaves a batch's task with its first n records. It returns a new task, which is undecided, with the rest.
func (ts *tasks) cut(t *Task, n int) *Task {
	head, tail := wire.Split(t.Batch, n)
	index := t.index + n
	if ts.interleaved {
		// Other tasks' records lie in between. This is exact unless the log has gaps.
		index = max(index, min(t.index+int(tail.FirstOffset()-t.First), ts.read-tail.Len()))
	}
	rest := ts.newTask(t.buffer, index)
	rest.setBatch(tail)
	rest.Retries, rest.redelivered = t.redelivered, t.redelivered
	ts.unfinished -= tail.Len()
	t.setBatch(head)
	ts.insert(rest, t)
	return rest
}

// cutAt is cut, before the first record at or past offset.
func (ts *tasks) cutAt(t *Task, offset int64) *Task {
	return ts.cut(t, wire.CountBelow(t.Batch, offset))
}

func (ts *tasks) room() int {
	if ts.mapFull {
		return 0
	}
	return ts.scheduler.Room(&ts.window, ts.ahead)
}

// droppedTaskBytes is about the size of a Task with no payload.
const droppedTaskBytes = 160

func (ts *tasks) count() (count int) {
	for _, n := range ts.in {
		count += n
	}
	return count
}

func (ts *tasks) keptBytes() int {
	return ts.copied + max(0, ts.count()-ts.loaded)*droppedTaskBytes
}
