package committer

import (
	"slices"

	"github.com/troupe-go/troupe/internal/offsetmap"
	"github.com/troupe-go/troupe/kafka"
)

// finishedOffsets is what is finished past a Counter's position. The counter's lock guards it.
type finishedOffsets struct {
	// ranges are in no order, and may overlap. They are merged when they are read, or when there are mergeAt of them.
	ranges  []offsetmap.Range
	mergeAt int
	// end follows the highest of them.
	end int64
	// reading is the map as it was read at position readAt. It is nil once a range has changed.
	reading *offsetmap.Map
	readAt  int64
}

// fewRanges is how many are not worth merging.
const fewRanges = 256

// inherit starts a new counter with the map, which may be nil, of an earlier one or of a commit.
func (c *Counter) inherit(m *offsetmap.Map) {
	if m == nil {
		return
	}
	next := c.Next()
	c.finished = finishedOffsets{ranges: slices.Clone(m.Ranges), end: m.Ranges[len(m.Ranges)-1].To, reading: m, readAt: next}
	for _, e := range offsetmap.Within(m.Epochs, offsetmap.Range{From: next, To: c.finished.end}) {
		c.epochs = append(c.epochs, offsetmap.Epoch{From: max(e.From, next), LeaderEpoch: e.LeaderEpoch})
	}
}

// Finish says that these offsets are finished, though earlier ones may not be. Any goroutine may call it.
func (c *Counter) Finish(ranges []offsetmap.Range) {
	next := c.Next()
	ranges = slices.DeleteFunc(ranges, func(r offsetmap.Range) bool { return r.To <= next })
	if len(ranges) == 0 {
		return
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	f := &c.finished
	f.reading = nil
	for _, r := range ranges {
		f.ranges, f.end = offsetmap.Append(f.ranges, r), max(f.end, r.To)
	}
	if len(f.ranges) >= f.mergeAt {
		f.merge(next)
	}
}

func (f *finishedOffsets) merge(position int64) {
	f.ranges = offsetmap.Merge(f.ranges, position)
	f.mergeAt = 2*len(f.ranges) + fewRanges
}

// Finished returns the position, and the map of what is finished past it, or nil. While neither changes, it is the same pointer.
func (c *Counter) Finished() (position int64, m *offsetmap.Map) {
	c.mu.Lock()
	defer c.mu.Unlock()
	f, position := &c.finished, c.Next()
	if f.reading == nil || f.readAt != position {
		f.merge(position)
		f.reading, f.readAt = nil, position
		if len(f.ranges) == 0 {
			f.ranges = nil
		} else {
			f.reading = &offsetmap.Map{Ranges: slices.Clone(f.ranges), Epochs: slices.Clone(c.epochs)}
		}
	}
	return position, f.reading
}

// Read notes that the log has been read from one offset up to a position. The records in it lie within records, and the log
// ends at logEnd. If the counter has inherited finished offsets from there on, and they are of another log, it
// forgets them and reports false.
func (c *Counter) Read(from int64, to kafka.Position, records offsetmap.Range, logEnd int64) (sameLog bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	f := &c.finished
	records = offsetmap.Range{From: max(records.From, from), To: min(records.To, f.end)}
	otherEpoch := func(e offsetmap.Epoch) bool { return e.LeaderEpoch != to.LeaderEpoch }
	sameLog = records.From >= records.To || logEnd >= f.end && !slices.ContainsFunc(offsetmap.Within(c.epochs, records), otherEpoch)
	if !sameLog {
		for i := range f.ranges {
			f.ranges[i].To = min(f.ranges[i].To, from)
		}
		f.ranges = slices.DeleteFunc(f.ranges, func(r offsetmap.Range) bool { return r.From >= r.To })
		f.end, f.reading = from, nil
	}
	if to.Offset > f.end { // or else the inherited epochs of later records are still needed
		c.noteEpoch(from, to.LeaderEpoch)
	}
	return sameLog
}
