package state

import (
	"math"
	"slices"
	"sort"
	"sync/atomic"
	"time"

	"github.com/troupe-go/troupe/internal/committer"
	"github.com/troupe-go/troupe/internal/offsetmap"
	"github.com/troupe-go/troupe/internal/output"
	"github.com/troupe-go/troupe/kafka"
)

// Input is a partition whose records change a table: of one of the actor's topics, or of a retry or replay topic.
type Input struct {
	Table *Table
	topic string
	// latest is the timestamp of the record whose call began last, in milliseconds. caughtUp is set while no record
	// waits to be read.
	latest   atomic.Int64
	caughtUp atomic.Bool

	// The table's lock guards the rest. position is that of the latest checkpoint, or negative if none has had it.
	quota    *output.Quota
	id       kafka.TopicID
	position kafka.Position
	// finished is the offsets from there on that the state includes, in order. epoch is the highest that has been read.
	finished []offsetmap.Range
	epoch    int32
	// waits is nil unless the input is being read, and its records come before the timers that they may renew.
	waits func(key []byte) bool
}

// search returns the index of the first range that ends past offset.
func (in *Input) search(offset int64) int {
	f := in.finished
	if len(f) == 0 || f[len(f)-1].To <= offset {
		return len(f)
	}
	return sort.Search(len(f), func(i int) bool { return f[i].To > offset })
}

func (in *Input) has(offset int64) bool {
	i := in.search(offset)
	return i < len(in.finished) && in.finished[i].From <= offset
}

// add notes an offset that is not finished yet.
func (in *Input) add(offset int64) {
	f, i := in.finished, in.search(offset)
	switch extends, precedes := i > 0 && f[i-1].To == offset, i < len(f) && f[i].From == offset+1; {
	case extends && precedes:
		f[i-1].To = f[i].To
		in.finished = slices.Delete(f, i, i+1)
	case extends:
		f[i-1].To++
	case precedes:
		f[i].From--
	default:
		in.finished = slices.Insert(f, i, offsetmap.Range{From: offset, To: offset + 1})
	}
}

// Finished reports whether the state includes a record already.
func (in *Input) Finished(offset int64) bool {
	in.Table.mu.Lock()
	defer in.Table.mu.Unlock()
	return in.has(offset)
}

// SetAside finishes a record that gets no call, unless it is finished. setAside runs under the table's lock, and
// reports whether it has taken the record. entry, unless nil, is committed with that.
func (in *Input) SetAside(offset int64, entry *output.Output, setAside func() bool) {
	t := in.Table
	t.mu.Lock()
	defer t.mu.Unlock()
	if !t.closed && !in.has(offset) && setAside() {
		in.add(offset)
		t.journal.emit(in.quota, entry)
	}
}

// Read notes that the records from an offset on were written in a leader epoch, to the topic with this id. A new
// epoch or topic has none that are finished: those that had their offsets were lost.
func (in *Input) Read(id kafka.TopicID, from int64, epoch int32) {
	in.Table.mu.Lock()
	defer in.Table.mu.Unlock()
	in.useTopic(id)
	if epoch > in.epoch {
		in.epoch = epoch
		in.finished = slices.DeleteFunc(in.finished, func(r offsetmap.Range) bool { return r.From >= from })
		if n := len(in.finished); n > 0 {
			in.finished[n-1].To = min(in.finished[n-1].To, from)
		}
	}
}

func (in *Input) useTopic(id kafka.TopicID) {
	if TopicID(in.id).Differs(TopicID(id)) {
		in.position, in.finished, in.epoch = kafka.At(-1), nil, kafka.NoEpoch
	}
	in.id = id
}

// advance takes the position that is about to be committed. It needs the lock.
func (in *Input) advance(r committer.Reading) {
	in.useTopic(r.TopicID)
	in.position = r.Position
	in.finished = offsetmap.Merge(append(in.finished, r.Finished...), r.Offset)
}

// stored needs the lock.
func (in *Input) stored() Position {
	p := Position{Topic: in.topic, TopicID: storedID(in.id), Offset: in.position.Offset, LeaderEpoch: in.position.LeaderEpoch, AheadEpoch: in.epoch}
	p.setAhead(in.finished)
	return p
}

// Restart says that the input is read again from its position.
func (in *Input) Restart() {
	in.caughtUp.Store(false)
	in.latest.Store(0)
}

// Reached says that the call for a record with this timestamp begins, or that it is passed over.
func (in *Input) Reached(timestamp time.Time) {
	millis := timestamp.UnixMilli()
	in.latest.Store(millis)
	in.Table.schedule.reached(millis)
}

// SetCaughtUp says whether every record of the log has been taken up.
func (in *Input) SetCaughtUp(caughtUp bool) {
	if in.caughtUp.Swap(caughtUp) != caughtUp && caughtUp {
		in.Table.schedule.reached(math.MaxInt64)
	}
}

// watermark returns the time up to which the input's records have been taken up.
func (in *Input) watermark() int64 {
	if in.caughtUp.Load() {
		return math.MaxInt64
	}
	return in.latest.Load()
}
