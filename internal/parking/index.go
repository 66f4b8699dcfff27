package parking

import (
	"encoding/binary"
	"time"
	"unique"

	"github.com/troupe-go/troupe/internal/brief"
	"github.com/troupe-go/troupe/internal/ranked"
	"github.com/troupe-go/troupe/kafka"
	"github.com/troupe-go/troupe/telemetry"
)

// queue is one parked key. There may be very many, so it is kept small.
type queue struct {
	id uint64
	// key is empty for a record that is parked alone.
	key string
	// The queue has the entries numbered from first up to end.
	first, end int64
	// offsets has the parked topic's offsets of the oldest of those. The others have not been read back yet.
	offsets numberList
	// work is nil unless the queue is due.
	work *work

	// oldest is the source offset of the oldest record, or -1 until that has been read back.
	oldest int64
	// since and due are in milliseconds since 1970.
	since, due int64
	err        unique.Handle[string]
	attempts   int32
	// ahead counts the records that will become entries once the source's position has passed them.
	ahead int32
}

func (q *queue) len() int { return int(q.end - q.first) }

// located returns the number of the first entry whose offset is not known.
func (q *queue) located() int64 { return q.first + q.offsets.len }

func (q *queue) setError(text string) { q.err = unique.Make(brief.Text(text)) }

func (q *queue) describe(source kafka.TopicPartition) telemetry.ParkedKey {
	return telemetry.ParkedKey{
		TopicPartition: source, Offset: q.oldest, Key: q.key, Records: q.len() + int(q.ahead),
		Since: time.UnixMilli(q.since), Due: time.UnixMilli(q.due), Attempts: int(q.attempts), Error: q.err.Value(),
		Draining: q.attempts == 0,
	}
}

// numberList keeps numbers as the differences between them. A copy can be popped by itself.
type numberList struct {
	steps           []byte
	base, last, len int64
}

func (a *numberList) push(n int64) {
	a.steps = binary.AppendVarint(a.steps, n-a.last)
	a.last = n
	a.len++
}

func (a *numberList) head() int64 {
	step, _ := binary.Varint(a.steps)
	return a.base + step
}

func (a *numberList) pop() {
	step, size := binary.Varint(a.steps)
	a.base, a.steps = a.base+step, a.steps[size:]
	a.len--
}

// index holds a partition's queues.
type index struct {
	byKey map[string]*queue
	alone map[*queue]struct{}
	// unlocated has the queues with entries whose offset is not known, by id.
	unlocated map[uint64]*queue
	// waiting has the queues that are not due, by their time. It may have stale items.
	waiting ranked.Queue[queue]
	// byOldest is made for operators' orders, so that one for each key takes linear time. It may be out of date.
	byOldest map[int64]*queue
}

func (x *index) len() int { return len(x.byKey) + len(x.alone) }

func (x *index) add(q *queue) {
	if x.len() == 0 {
		x.byKey, x.alone, x.unlocated = map[string]*queue{}, map[*queue]struct{}{}, map[uint64]*queue{}
	}
	if q.key == "" || x.byKey[q.key] != nil {
		x.alone[q] = struct{}{}
	} else {
		x.byKey[q.key] = q
	}
	x.wait(q, q.due)
}

func (x *index) remove(q *queue) {
	if x.byKey[q.key] == q {
		delete(x.byKey, q.key)
	}
	delete(x.alone, q)
	delete(x.unlocated, q.id)
	q.work, q.due, q.oldest = nil, -1, -1
	if x.len() == 0 {
		*x = index{} // maps do not shrink
	}
}

func (x *index) all(yield func(*queue) bool) {
	for _, q := range x.byKey {
		if !yield(q) {
			return
		}
	}
	for q := range x.alone {
		if !yield(q) {
			return
		}
	}
}

// at returns the queue whose oldest record has a source offset, or nil.
func (x *index) at(offset int64) *queue {
	if offset < 0 {
		return nil
	}
	if q := x.byOldest[offset]; q == nil || q.oldest != offset {
		x.byOldest = make(map[int64]*queue, x.len())
		for q := range x.all {
			x.byOldest[q.oldest] = q
		}
	}
	return x.byOldest[offset]
}

// wait sets the time of a queue that has no work.
func (x *index) wait(q *queue, due int64) {
	q.due = due
	x.waiting.Put(q, due)
}

// nextDue returns the queue that has to wait the least, or nil.
func (x *index) nextDue() *queue {
	for {
		q, due := x.waiting.Peek()
		if q == nil || q.work == nil && q.due == due {
			return q
		}
		x.waiting.Take()
	}
}

// locate notes the offset of an entry that has been read back. It returns its queue, unless that has no use for it.
// If an earlier entry has not come, the topic has lost it.
func (x *index) locate(n name, offset int64) (q *queue, lost bool) {
	q = x.unlocated[n.queue]
	if q == nil || n.number != q.located() {
		return nil, q != nil && n.number > q.located()
	}
	q.offsets.push(offset)
	if q.located() == q.end {
		delete(x.unlocated, q.id)
	}
	return q, false
}
