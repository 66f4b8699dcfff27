package committer

import (
	"cmp"
	"slices"
)

// staged is a partition's output that awaits a transaction. The lock of its Progress guards it.
//
// Its rule: the position that may be committed lies behind the records of all
// that is ready, and before those of all that is ahead.
type staged struct {
	// ready is in the order of writing. Only its commit, or the end of the ownership, removes any.
	ready []*Output
	// ahead belongs to the current counter, and goes with it.
	ahead []*Output
	// sealed counts all that has ever become ready.
	sealed int
	bytes  int
}

// seal makes ready the output of the records before next, and returns the
// position that goes with it. That is below next while calls whose batches
// interleave are not all finished: half of a call's output cannot be committed.
func (s *staged) seal(next int64) int64 {
	slices.SortStableFunc(s.ahead, func(a, b *Output) int { return cmp.Compare(a.first, b.first) })
	n, overlapping, reach := 0, 0, int64(-1)
	for ; n < len(s.ahead) && s.ahead[n].first < next; n++ {
		if s.ahead[n].first > reach {
			overlapping = n
		}
		reach = max(reach, s.ahead[n].last)
	}
	if n > 0 && reach >= next {
		n, next = overlapping, s.ahead[overlapping].first
	}
	s.ready, s.sealed = append(s.ready, s.ahead[:n]...), s.sealed+n
	s.ahead = slices.Delete(s.ahead, 0, n)
	return next
}

// settled returns the position that may be committed. It needs the lock.
func (p *Progress) settled() int64 { return p.staged.seal(p.counter.Next()) }

// unstage takes the first n off one of the lists. It needs the lock.
func (p *Progress) unstage(list *[]*Output, n int) {
	size := 0
	for _, o := range (*list)[:n] {
		size += o.size()
	}
	if *list = slices.Delete(*list, 0, n); n > 0 {
		p.staged.bytes -= size
		p.ledger.room.add(-size)
	}
}

// Stage keeps the output of the finished records from first to last, to be
// committed with them. Call it before the counter passes them. It takes o over,
// and drops it if the counter no longer counts.
func (p *Progress) Stage(by *Counter, first, last int64, o *Output) {
	o = o.fitted()
	o.first, o.last = first, last
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.counter == by {
		p.staged.ahead = append(p.staged.ahead, o)
		p.staged.bytes += o.size()
		p.ledger.room.add(o.size())
	}
}

// Crowded reports whether the partition must deliver no more until staged output
// has been committed. If so, wake is called when some has. It must not block.
func (p *Progress) Crowded(wake func()) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.ledger.room.refuses(p, p.staged.bytes > 0, wake)
}

// upTo returns what is ready and not yet committed, as of a reading.
func (s *staged) upTo(m mark) []*Output { return s.ready[:max(0, len(s.ready)-(s.sealed-m.sealed))] }

func (p *Progress) outputUpTo(m mark) []*Output {
	p.mu.Lock()
	defer p.mu.Unlock()
	return slices.Clone(p.staged.upTo(m))
}

// written lets go of the output up to a reading, once that is committed. A second call does nothing.
func (p *Progress) written(m mark) {
	p.mu.Lock()
	defer p.mu.Unlock()
	outputs := slices.Clone(p.staged.upTo(m))
	p.unstage(&p.staged.ready, len(outputs))
	for _, o := range outputs {
		o.Release()
	}
}

// abandon drops all output, and takes no more. A transaction may still be reading it, so none is released.
func (p *Progress) abandon() {
	p.Fence()
	p.mu.Lock()
	defer p.mu.Unlock()
	p.unstage(&p.staged.ready, len(p.staged.ready))
}
