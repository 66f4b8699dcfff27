package parking

import (
	"bytes"

	"github.com/troupe-go/troupe/internal/envelope"
	"github.com/troupe-go/troupe/internal/ranked"
	"github.com/troupe-go/troupe/kafka"
)

// work is the state of a queue that is due, until a try fails.
type work struct {
	q *queue
	// The entries from the queue's first up to next are in memory. bytes is the size of all that it has in the cache.
	next  int64
	bytes int
	// passed counts the records that have left the queue. Until one has, only the oldest is read.
	passed int
	// try is the one that is open, or nil.
	try *Attempt
	// wanted is set while the work is in a sweep, and ready while it is in the loader's list.
	wanted, ready bool
	// sated is set from when it has its share of the cache until half of that is used, so that it is refilled in bulk.
	sated bool
	// offsets is what is left of the queue's from the entry numbered offsetsFrom on.
	offsets     numberList
	offsetsFrom int64
}

func (w *work) current() bool { return w.q.work == w }

// nextOffset returns where the entry numbered next lies in the topic.
func (w *work) nextOffset() int64 {
	if w.next < w.offsetsFrom || w.next >= w.offsetsFrom+w.offsets.len {
		w.offsets, w.offsetsFrom = w.q.offsets, w.q.first
	}
	for ; w.offsetsFrom < w.next; w.offsetsFrom++ {
		w.offsets.pop()
	}
	return w.offsets.head()
}

// stored is a record of the parked topic.
type stored struct{ key, value []byte }

// storedOverhead is about what an entry costs in memory, beside its bytes.
const storedOverhead = 128

func (s stored) size() int { return len(s.key) + len(s.value) + storedOverhead }

type slot struct {
	work   *work
	number int64
}

// loader decides which entries to read back. It asks for them in sweeps, each in the order of their offsets. So
// however many keys are due, and however their entries interleave, a sweep reads the topic once.
type loader struct {
	// limit caps bytes, which counts the cache and the open tries. One queue may have a quarter.
	limit, bytes int
	cache        map[slot]stored
	// sweep has the work whose next entry lies at or past at, the offset that the reader has come to. It may have stale items.
	sweep, nextSweep ranked.Queue[work]
	at               int64
	// passedOver has the work that has left a sweep to let an operator's order through.
	passedOver []*work
	// ready has the work whose oldest entry is in memory, and which has no try. It may have stale items.
	ready []*work
	// uncommitted is set once some work has run out of entries that can be read back.
	uncommitted bool
}

// begin makes a queue due.
func (ld *loader) begin(q *queue) {
	q.work = &work{q: q, next: q.first}
	ld.review(q.work)
}

// review follows any change to work.
func (ld *loader) review(w *work) {
	q := w.q
	for ld.cache[slot{w, w.next}].key != nil {
		w.next++
	}
	if q.oldest < 0 && w.try == nil && w.next > q.first {
		q.oldest = envelope.OffsetOf(ld.cache[slot{w, q.first}].value)
	}
	w.sated = w.bytes >= ld.limit/4 || w.sated && w.bytes >= ld.limit/8
	if w.try == nil && w.next > q.first && !w.ready {
		w.ready = true
		ld.ready = append(ld.ready, w)
	}
	switch {
	case w.wanted || w.next > q.first && (w.passed == 0 || w.sated):
	case w.next >= q.located():
		ld.uncommitted = ld.uncommitted || w.next == q.first && w.try == nil
	case w.nextOffset() >= ld.at:
		w.wanted = true
		ld.sweep.Put(w, w.nextOffset())
	default:
		w.wanted = true
		ld.nextSweep.Put(w, w.nextOffset())
	}
}

// wanted returns the work whose next entry is to be read now, or nil.
func (ld *loader) wanted() (w *work, offset int64) {
	for {
		w, offset = ld.sweep.Peek()
		switch {
		case w != nil && !w.current():
			ld.sweep.Take()
		case w == nil && ld.nextSweep.Len() > 0:
			ld.sweep, ld.nextSweep, ld.at = ld.nextSweep, ranked.Queue[work]{}, 0
		default:
			return w, offset
		}
	}
}

// passOver takes the work that wanted returned out of the sweep, until takeBack.
func (ld *loader) passOver() { ld.passedOver = append(ld.passedOver, ld.sweep.Take()) }

func (ld *loader) takeBack() {
	for _, w := range ld.passedOver {
		w.wanted = false
		if w.current() {
			ld.review(w)
		}
	}
	ld.passedOver = nil
}

// load takes the record that was read for the work that wanted returned.
func (ld *loader) load(w *work, r *kafka.Record) {
	ld.sweep.Take()
	w.wanted, ld.at = false, r.Offset+1
	ld.put(w, w.next, stored{bytes.Clone(r.Key), bytes.Clone(r.Value)})
}

// nearlyDrained is the length from which a queue that drains keeps its new entries in memory. Were they read back
// only after their commit, a busy key would always have some left, and would never be live again.
const nearlyDrained = 4096

// offer takes a queue's newest entry, if it is worth keeping.
func (ld *loader) offer(q *queue, s stored) {
	switch w := q.work; {
	case w == nil:
	case w.passed > 0 && q.len() <= nearlyDrained && !w.sated && ld.bytes < ld.limit/2:
		ld.put(w, q.end-1, s)
	default:
		ld.review(w)
	}
}

func (ld *loader) put(w *work, number int64, s stored) {
	if ld.cache == nil {
		ld.cache = map[slot]stored{}
	}
	ld.cache[slot{w, number}] = s
	w.bytes += s.size()
	ld.bytes += s.size()
	ld.review(w)
}

// takeReady returns work that needs a try, or nil.
func (ld *loader) takeReady() *work {
	for len(ld.ready) > 0 {
		w := ld.ready[0]
		ld.ready[0], ld.ready = nil, ld.ready[1:]
		w.ready = false
		if w.current() && w.try == nil && w.next > w.q.first {
			return w
		}
	}
	ld.ready = nil
	return nil
}

// take hands out up to most of the work's oldest entries. They count until they are freed.
func (ld *loader) take(w *work, most int) (entries []stored) {
	for number := w.q.first; number < w.next && len(entries) < most; number++ {
		s := ld.cache[slot{w, number}]
		delete(ld.cache, slot{w, number})
		w.bytes -= s.size()
		entries = append(entries, s)
	}
	return entries
}

func (ld *loader) free(entries []stored) {
	for _, s := range entries {
		ld.bytes -= s.size()
	}
}

// forget drops the cached entries of the work that matches. That which is still current starts afresh.
func (ld *loader) forget(matches func(*work) bool) {
	for at, s := range ld.cache {
		w := at.work
		if !matches(w) {
			continue
		}
		delete(ld.cache, at)
		ld.bytes -= s.size()
		if w.current() {
			w.q.work = &work{q: w.q, next: w.q.first, try: w.try}
			if w.try != nil {
				w.q.work.next += int64(len(w.try.entries))
			}
			ld.review(w.q.work)
		}
	}
	if len(ld.cache) == 0 {
		ld.cache = nil
	}
}

// end takes a queue's work away.
func (ld *loader) end(q *queue) {
	w := q.work
	q.work = nil
	if w != nil && w.bytes > 0 {
		ld.forget(func(other *work) bool { return other == w })
	}
}
