package share

import (
	"slices"
	"sort"
	"time"

	"github.com/troupe-go/troupe/internal/actors"
	"github.com/troupe-go/troupe/internal/offsetmap"
	"github.com/troupe-go/troupe/internal/wire"
)

// delivery is consecutive offsets that one fetch has acquired, with the same delivery count.
type delivery struct {
	offsetmap.Range
	count   int
	records wire.Batch
	// err is why the records cannot be decoded.
	err   error
	lease actors.Lease
	// unsettled counts the offsets that are still locked.
	unsettled int64
}

// within returns the records of a part of the delivery.
func (d *delivery) within(r offsetmap.Range) wire.Batch {
	records := d.records
	if r.From > records.LastOffset() {
		return wire.Batch{}
	}
	if r.From > records.FirstOffset() {
		_, records = wire.Split(records, wire.CountBelow(records, r.From))
	}
	if r.To <= records.LastOffset() {
		records, _ = wire.Split(records, wire.CountBelow(records, r.To))
	}
	return records
}

// state is what the member owes the broker for a locked offset. The first three have the values of their ack types.
type state int8

const (
	// gap is an offset that has no record.
	gap state = iota
	accepted
	released
	// waiting records are yet to be given to the worker. Their locks are renewed, like those of the next two states.
	waiting
	given
	unreadable
	// settled takes offsets out of the list.
	settled
)

// renewType is the ack type that extends a lock.
const renewType = 4

func (s state) unfinished() bool { return s >= waiting }

// span is offsets of one delivery that are in the same state.
type span struct {
	offsetmap.Range
	state    state
	delivery *delivery
	// lockedAt is when the lock was taken or last renewed.
	lockedAt time.Time
}

func (s *span) size() int { return int(s.To - s.From) }

// locks lists a partition's locked offsets in order. No two spans overlap.
type locks struct{ spans []span }

// everything is all offsets.
var everything = offsetmap.Range{From: 0, To: 1<<63 - 1}

// search returns the index of the first span that ends after offset.
func (l *locks) search(offset int64) int {
	return sort.Search(len(l.spans), func(i int) bool { return l.spans[i].To > offset })
}

// add lists a span whose offsets are not listed.
func (l *locks) add(s span) {
	s.delivery.unsettled += s.To - s.From
	l.spans = slices.Insert(l.spans, l.search(s.From), s)
}

// cut makes sure that a span begins at offset, if one covers it. It returns the index of the first span from there on.
func (l *locks) cut(offset int64) int {
	i := l.search(offset)
	if i == len(l.spans) || l.spans[i].From >= offset {
		return i
	}
	l.spans = slices.Insert(l.spans, i, l.spans[i])
	l.spans[i].To, l.spans[i+1].From = offset, offset
	return i + 1
}

// edit lets change alter the state or the lock time of the offsets in r.
func (l *locks) edit(r offsetmap.Range, change func(*span)) {
	first := l.cut(r.From)
	end := l.cut(r.To)
	for i := first; i < end; i++ {
		change(&l.spans[i])
	}
	// The neighbours may merge with what has changed.
	first, end = max(0, first-1), min(len(l.spans), end+1)
	kept := first
	for _, s := range l.spans[first:end] {
		switch {
		case s.state == settled:
			s.delivery.unsettled -= s.To - s.From
			if s.delivery.unsettled == 0 {
				s.delivery.lease.Release()
			}
		case kept > first && l.spans[kept-1].continuesIn(&s):
			l.spans[kept-1].To = s.To
		default:
			l.spans[kept] = s
			kept++
		}
	}
	l.spans = slices.Delete(l.spans, kept, end)
}

func (s *span) continuesIn(next *span) bool {
	return s.To == next.From && s.delivery == next.delivery && s.state == next.state && s.lockedAt.Equal(next.lockedAt)
}

// move puts the offsets in r that are in one state into another.
func (l *locks) move(r offsetmap.Range, from, to state) {
	l.edit(r, func(s *span) {
		if s.state == from {
			s.state = to
		}
	})
}

// count returns how many offsets are in a state.
func (l *locks) count(in state) (n int) {
	for i := range l.spans {
		if l.spans[i].state == in {
			n += l.spans[i].size()
		}
	}
	return n
}
