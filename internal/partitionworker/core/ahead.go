package core

import (
	"github.com/troupe-go/troupe/internal/offsetmap"
	"github.com/troupe-go/troupe/internal/wire"
)

// LookAhead bounds how far records may be finished past an unfinished one. With the zero value, commits have no map of
// finished offsets, and only the scheduler's window applies.
type LookAhead struct {
	// MapChars is the room for the map. A record becomes a task only if the map holds whatever may then be finished.
	MapChars int
	// Records is how many may be unfinished at once, while a call is free.
	Records int
}

// inherited is the offsets that were finished before the core began, and that it has yet to pass.
type inherited struct {
	ranges []offsetmap.Range
	// count is the offsets in ranges.
	count int64
}

// has reports whether offset is finished, and forgets the ranges below it.
func (h *inherited) has(offset int64) bool {
	for len(h.ranges) > 0 && h.ranges[0].To <= offset {
		h.count -= h.ranges[0].To - h.ranges[0].From
		h.ranges = h.ranges[1:]
	}
	return len(h.ranges) > 0 && h.ranges[0].From <= offset
}

// passInherited takes the records at the front of rest that are finished already, and reports whether there were any.
func (in *input) passInherited() bool {
	if !in.inherited.has(in.rest.FirstOffset()) {
		return false
	}
	passed, rest := wire.Split(in.rest, wire.CountBelow(in.rest, in.inherited.ranges[0].To))
	in.advance(passed.Len(), rest)
	return true
}

// untilInherited counts the records at the front of rest that are not finished already.
func (in *input) untilInherited() int {
	if h := &in.inherited; len(h.ranges) > 0 && h.ranges[0].From <= in.rest.LastOffset() {
		return wire.CountBelow(in.rest, h.ranges[0].From)
	}
	return in.rest.Len()
}

// fitting returns how many of the next n records may become at most so many tasks, as far as the map is concerned.
func (in *input) fitting(n, tasks int) int {
	ts := in.tasks
	// In order, records finish early only if their acks come so. Until one has, a handler may hold any number of them.
	if ts.ahead.MapChars == 0 || ts.scheduler.Strict() && ts.span() == ts.unfinished && len(in.inherited.ranges) == 0 {
		return n
	}
	for n > 0 && !in.outline(n, min(n, tasks)).Fits(ts.ahead.MapChars) {
		n /= 2
	}
	if ts.head == nil {
		return max(n, 1) // finishing the oldest record only shortens the map
	}
	return n
}

// outline bounds the maps that may come about if n more records become so many more tasks.
func (in *input) outline(n, tasks int) offsetmap.Outline {
	ts, ranges := in.tasks, in.inherited.ranges
	position, end := in.next, in.next
	if ts.head != nil {
		position = ts.head.First
	}
	if n > 0 {
		end = in.rest.LastOffset() + 1 - int64(in.rest.Len()-n)
	}
	finished := int64(ts.span() - ts.unfinished)
	if len(ranges) > 0 {
		end = max(end, ranges[len(ranges)-1].To)
		finished += in.inherited.count - max(0, min(in.next, ranges[0].To)-ranges[0].From)
	}
	holes := ts.count() - ts.followers
	if ts.interleaved {
		holes = ts.unfinished
	}
	return offsetmap.Outline{Span: end - position, Unfinished: max(0, end-position-finished), Holes: int64(holes + tasks + len(ranges))}
}

// noteFinished lists the offsets of a task that is about to leave the window, unless the position will pass them.
func (ts *tasks) noteFinished(t *Task) {
	switch {
	case ts.shared:
		ts.done = offsetmap.Append(ts.done, offsetmap.Range{From: t.First, To: t.Last + 1})
	case ts.ahead.MapChars == 0:
	case ts.interleaved && t.Payload != nil:
		if t.prev == nil && (t.next == nil || t.next.First > t.Last) {
			return
		}
		for r := range t.Batch.All() {
			ts.done = offsetmap.Append(ts.done, offsetmap.Range{From: r.Offset, To: r.Offset + 1})
		}
	case !ts.interleaved && t.prev != nil:
		// This takes in the offsets that have no record, which would otherwise be holes.
		ts.done = offsetmap.Append(ts.done, offsetmap.Range{From: t.prev.Last + 1, To: t.Last + 1})
	}
}

// noteDealt lists the offsets between a record that is dealt into a batch and the one before it. They are inherited,
// or have no record. No task would ever finish the latter, so each transaction marker would be a hole in the map.
func (in *input) noteDealt(offset int64) {
	if ts := in.tasks; ts.ahead.MapChars > 0 && in.dealtTo < offset {
		ts.done = offsetmap.Append(ts.done, offsetmap.Range{From: in.dealtTo, To: offset})
	}
	in.dealtTo = offset + 1
}

// TakeFinished returns the offsets that have been finished out of turn since the last call. The caller may use the slice
// until the next Step.
func (c *Core) TakeFinished() []offsetmap.Range {
	done := c.tasks.done
	c.tasks.done = done[:0]
	return done
}

// closesGaps reports whether a drain or a commit first finishes the tasks below one that has begun. With a map, that only
// spares another client some repeats, and is done only where it is little work.
func (c *Core) closesGaps() bool {
	ts := &c.tasks
	if ts.shared {
		return false
	}
	if ts.ahead.MapChars == 0 || ts.head == nil || !c.input.outline(0, 0).Fits(ts.ahead.MapChars) {
		return true
	}
	return !c.mode.graceOver && ts.highest-ts.head.First < int64(windowFor(c.cfg.Concurrency))
}
