package core

import (
	"cmp"
	"slices"

	"github.com/troupe-go/troupe/internal/offsetmap"
	"github.com/troupe-go/troupe/internal/wire"
	"github.com/troupe-go/troupe/kafka"
)

// input turns the runs that are read into streams and tasks.
type input struct {
	cfg   *Config
	tasks *tasks

	// rest is the records that are neither finished nor tasks yet, keys their hashes or nil, and buffer their memory.
	// buffer is nil if there are none.
	rest   wire.Batch
	keys   []uint64
	buffer *buffer
	// next follows the newest record that was taken from rest.
	next int64
	// cursor is where the next run begins. It is below next while records are being read again.
	cursor int64
	// wanted is the task whose turn has come, if its records must be read again.
	wanted *Task

	streaming, noStreams bool
	// stream is the start of rest, while that is being streamed. counted is the records that were cut from its front.
	stream  wire.Batch
	counted int
	// unsettled is the task that ended a stream, until the core hears how its call ended.
	unsettled *Task
	// streamEnded is set once a record of rest has ended a stream. Its neighbours are likely to do the same.
	streamEnded bool
	// allowed limits the tasks that are loaded, and crowded is set while that is what keeps records waiting.
	allowed int
	crowded bool
	// widenTo is the concurrency that cfg is to have, if it has less.
	widenTo int

	inherited inherited
	// dealtTo follows the newest record that was dealt into a batch by key.
	dealtTo int64
}

func (in *input) read(run *Run) {
	if run.OtherLog {
		in.inherited = inherited{}
	}
	if run.From != in.cursor || in.buffer != nil { // it was on its way during an eviction
		in.tasks.free(run.Memory)
		return
	}
	b := &buffer{users: 1, memory: run.Memory}
	in.rest, in.keys, in.buffer, in.cursor = run.Batch, run.Keys, b, run.Next
	in.tasks.evictable, in.streamEnded, in.wanted = true, false, nil
	if run.From < in.next {
		again := wire.CountBelow(run.Batch, in.next)
		var old wire.Batch
		old, in.rest = wire.Split(run.Batch, again)
		in.keys = in.keys[min(again, len(in.keys)):]
		in.refill(old, run, b)
	}
	in.advance(0, in.rest)
}

// advance notes that n records have been taken, which leaves rest.
func (in *input) advance(n int, rest wire.Batch) {
	in.tasks.read += n
	in.keys = in.keys[min(n, len(in.keys)):]
	in.rest = rest
	if rest.Len() > 0 {
		in.next = rest.FirstOffset()
		return
	}
	in.next = max(in.next, in.cursor) // past any markers and gaps at the end
	in.forget()
}

func (in *input) forget() {
	if in.buffer != nil {
		in.tasks.release(in.buffer)
	}
	in.rest, in.stream, in.keys, in.buffer = wire.Batch{}, wire.Batch{}, nil, nil
}

// drop gives up the records that are not tasks yet, unless they are being streamed. They will be read again.
func (in *input) drop() {
	in.tasks.emit(Effect{Kind: StopReading})
	if in.cfg.Shared {
		in.withdrawRest()
	}
	if !in.streaming {
		in.forget()
		in.cursor, in.wanted = in.next, nil
	}
}

// admit takes records from rest, and reports whether any became a task or was passed.
func (in *input) admit() bool {
	ts := in.tasks
	room := ts.room()
	switch {
	case in.buffer == nil || room == 0 || in.waitsToWiden():
		return false
	case in.passInherited():
		return true
	case in.mayStream():
		in.stream, _ = wire.Split(in.rest, min(in.cfg.StreamLimit, in.untilInherited()))
		in.streaming = true
		ts.emit(Effect{Kind: Stream, Batch: &in.stream})
		return false
	case ts.loaded >= in.allowed:
		in.crowded = true
		return false
	}
	var n int
	switch {
	case !in.cfg.Batches:
		n = min(room, in.allowed-ts.loaded, in.rest.Len())
		n = in.fitting(n, n)
		in.admitRecords(n)
	case ts.interleaved:
		n = in.fitting(in.rest.Len(), in.rest.Len())
		in.dealBatches(n)
	default:
		calls := max(1, in.cfg.Concurrency)
		if in.cfg.Shared { // these records were acquired for the calls that are free
			calls = max(1, calls-ts.in[calling])
		}
		n = in.fitting(in.untilInherited(), calls)
		in.sliceBatches(n, calls)
	}
	ts.mapFull = n == 0
	return n > 0
}

// mayStream reports whether the next records can do without tasks. A stream's calls count no retries.
func (in *input) mayStream() bool {
	ts := in.tasks
	return in.cfg.StreamLimit > 0 && !in.noStreams && !in.streamEnded && ts.head == nil && len(ts.failures.histories) == 0 && ts.redelivered == 0
}

// waitsToWiden raises the concurrency that batches are made for, and reports whether records have to wait for that.
// Keys can be dealt out anew only while none has a task. Nobody waits for a task that has failed or awaits its ack.
func (in *input) waitsToWiden() bool {
	ts := in.tasks
	if in.widenTo <= in.cfg.Concurrency {
		return false
	}
	if ts.interleaved && ts.head != nil {
		return ts.failures.histories == nil && ts.in[awaitingAck] == 0
	}
	in.cfg.Concurrency = in.widenTo
	return false
}

// sliceBatches cuts n records into as many batches of consecutive records as there may be calls.
func (in *input) sliceBatches(n, calls int) {
	ts := in.tasks
	for size := (n + calls - 1) / calls; n > 0; n -= size {
		batch, rest := wire.Split(in.rest, min(size, n))
		t := ts.newTask(in.buffer, ts.read)
		t.setBatch(batch)
		ts.insert(t, nil)
		ts.offer(t, 0)
		in.advance(batch.Len(), rest)
	}
}

func (in *input) admitRecords(n int) {
	ts, cursor, byKey := in.tasks, wire.NewCursor(in.rest), in.cfg.ByKey()
	for i := range n {
		t := ts.newTask(in.buffer, ts.read+i)
		cursor.Next(&t.Record)
		t.noteRecord()
		if len(in.inherited.ranges) > 0 && in.inherited.has(t.First) {
			ts.recycle(t)
			continue
		}
		if byKey {
			t.key.hash = in.hash(i, &t.Record)
		}
		ts.insert(t, nil)
		if older := t.key.older; older != nil && older.index+1 == t.index {
			t.follows = true
			ts.followers++
		}
		ts.offer(t, 0)
	}
	in.advance(n, wire.Rest(in.rest, &cursor))
}

func (in *input) hash(i int, r *kafka.Record) uint64 {
	if in.keys != nil {
		return in.keys[i]
	}
	return HashKey(r.Key)
}

// dealBatches deals n records out by key, into as many batches as there may be calls.
func (in *input) dealBatches(n int) {
	ts, cursor := in.tasks, wire.NewCursor(in.rest)
	var dealt []*Task
	var record kafka.Record
	records := map[uint64][]kafka.Record{}
	for i := range n {
		cursor.Next(&record)
		if in.inherited.has(record.Offset) {
			continue
		}
		in.noteDealt(record.Offset)
		group := in.hash(i, &record) % uint64(in.cfg.Concurrency) // it is positive
		if records[group] == nil {
			t := ts.newTask(in.buffer, ts.read+i)
			t.key.hash, dealt = group, append(dealt, t)
		}
		records[group] = append(records[group], record)
	}
	for _, t := range dealt {
		t.setBatch(wire.BatchOf(records[t.key.hash]...))
		ts.insert(t, nil)
		ts.offer(t, 0)
	}
	in.advance(n, wire.Rest(in.rest, &cursor))
}

// streamed ends a stream that finished n records. last, unless nil, is the next record, whose call did something else.
func (in *input) streamed(n int, last *Task) {
	ts := in.tasks
	n -= in.counted
	in.finishStreamed(n)
	in.streaming, in.stream, in.counted = false, wire.Batch{}, 0
	if last != nil {
		last.state, last.index = calling, ts.read+n
		if in.cfg.ByKey() {
			last.key.hash = in.hash(n, &last.Record)
		}
		ts.load(last, in.buffer)
		ts.insert(last, nil)
		in.streamEnded, in.unsettled = true, last
		n++
	}
	_, rest := wire.Split(in.rest, n)
	ts.evictable = true
	in.advance(n, rest)
}

// finishStreamed counts the first n records of the stream as finished.
func (in *input) finishStreamed(n int) {
	ts := in.tasks
	ts.finished += n
	if first := in.stream.FirstOffset(); ts.shared && n > 0 {
		ts.done = offsetmap.Append(ts.done, offsetmap.Range{From: first, To: first + int64(n)})
	}
}

// worthSeeking is how many offsets ahead a task must be for a new fetch to cost less than reading on.
const worthSeeking = 1 << 14

// reload asks for the records of a task again.
func (in *input) reload(t *Task) {
	if t.First < in.cursor || t.First-in.cursor > worthSeeking {
		in.drop()
		in.cursor = t.First
	}
	in.wanted = t
}

// refill gives the tasks that were dropped their records, of which a run has brought these.
func (in *input) refill(old wire.Batch, run *Run, b *buffer) {
	var dropped []*Task
	for t := range in.tasks.all {
		if t.First >= run.Next {
			break
		}
		if t.Payload == nil && !t.gone && run.From <= t.First {
			dropped = append(dropped, t)
		}
	}
	if len(dropped) == 0 {
		return
	}
	records := slices.AppendSeq(make([]kafka.Record, 0, old.Len()), old.All())
	for _, t := range dropped {
		in.refillTask(t, t.own(records), run.Next, b)
	}
}

// own picks the task's records.
func (t *Task) own(records []kafka.Record) []kafka.Record {
	at := func(offset int64) int {
		i, _ := slices.BinarySearchFunc(records, offset, func(r kafka.Record, offset int64) int { return cmp.Compare(r.Offset, offset) })
		return i
	}
	records = records[at(t.First):at(t.Last+1)]
	if t.offsets == nil {
		return records
	}
	return slices.DeleteFunc(slices.Clone(records), func(r kafka.Record) bool {
		_, own := slices.BinarySearch(t.offsets, r.Offset)
		return !own
	})
}

// refillTask loads the part of a task that lies below end. The log may have lost some of it, or all.
func (in *input) refillTask(t *Task, records []kafka.Record, end int64, b *buffer) {
	ts := in.tasks
	if len(records) == 0 {
		t.gone = t.Last < end
		if !t.gone {
			ts.resize(t, func() { t.First = end })
		}
		return
	}
	rest := &Task{First: end, Last: t.Last, Count: max(1, t.Count-int32(len(records))), offsets: t.offsets} // part of a batch
	ts.load(t, b)
	ts.resize(t, func() {
		if in.cfg.Batches {
			t.setBatch(wire.BatchOf(records...))
		} else {
			t.Record = records[0]
		}
	})
	t.offsets, t.hasHistory = nil, true
	if rest.Last >= end {
		rest.state, rest.index = undecided, t.index+len(records)
		ts.insert(rest, t)
		ts.offer(rest, 0)
	}
}
