package committer

import (
	"cmp"
	"slices"

	"github.com/troupe-go/troupe/internal/output"
)

// staged is a partition's output that awaits a transaction. The lock of its Progress guards it.
//
// Its rule: the position that may be committed lies behind the records of all
// that is ready, and before those of all that is ahead.
type staged struct {
	// ready is in the order of writing. Only its commit, or the end of the ownership, removes any.
	ready []*output.Output
	// ahead belongs to the current counter, and goes with it.
	ahead []*output.Output
	// sealed counts all that has ever become ready.
	sealed int
}

// whole returns the position that may be committed if the records before next are finished, and how many of the
// outputs that are ahead go with it. That position is below next while calls whose batches interleave are not all
// finished: half of a call's output cannot be committed.
func (s *staged) whole(next int64) (position int64, outputs int) {
	slices.SortStableFunc(s.ahead, inOrderOfWriting)
	n, overlapping, reach := 0, 0, int64(-1)
	for ; n < len(s.ahead) && s.ahead[n].First < next; n++ {
		if s.ahead[n].First > reach {
			overlapping = n
		}
		reach = max(reach, s.ahead[n].Last)
	}
	if n > 0 && reach >= next {
		return s.ahead[overlapping].First, overlapping
	}
	return next, n
}

func inOrderOfWriting(a, b *output.Output) int {
	switch {
	case a.First != b.First || a.Trailing == b.Trailing:
		return cmp.Compare(a.First, b.First)
	case a.Trailing:
		return 1
	}
	return -1
}

func (s *staged) seal(outputs []*output.Output) {
	s.ready, s.sealed = append(s.ready, outputs...), s.sealed+len(outputs)
}

func (s *staged) sealAhead(n int) {
	s.seal(s.ahead[:n])
	s.ahead = slices.Delete(s.ahead, 0, n)
}

func (s *staged) dropAhead() {
	for _, o := range s.ahead {
		o.Release()
	}
	s.ahead = nil
}

// Stage keeps the output of finished records, to be committed with them. Call it before the counter passes them.
// It takes o over, and drops it if the counter no longer counts.
func (p *Progress) Stage(by *Counter, o *output.Output) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.counter == by {
		p.staged.ahead = append(p.staged.ahead, o)
	} else {
		o.Release()
	}
}

// StageAfter is Stage for output that is no record's own. It follows all that is staged, and needs no offset to move.
// Unless first is above last, it also follows the output of the records from first to last, and none of those is
// committed without it.
func (p *Progress) StageAfter(by *Counter, o *output.Output, first, last int64) {
	defer p.Touch()
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.counter != by {
		o.Release()
		return
	}
	after := max(by.Next()-1, last)
	for _, earlier := range p.staged.ahead {
		after = max(after, earlier.Last)
	}
	if first <= last {
		// An empty output ties the records together, as that of one batch would.
		p.staged.ahead = append(p.staged.ahead, &output.Output{First: first, Last: after})
	}
	o.First, o.Last, o.Trailing = after, after, true
	p.staged.ahead = append(p.staged.ahead, o)
	p.committable() // so that a Cast in a loop finds nothing ahead to look through
}

// HasOutput reports whether finished records have output that is not yet committed.
func (p *Progress) HasOutput() bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.committable()
	return len(p.staged.ready) > 0
}

// upTo returns what is ready and not yet committed, as of a reading.
func (s *staged) upTo(m mark) []*output.Output {
	return s.ready[:max(0, len(s.ready)-(s.sealed-m.sealed))]
}

func (p *Progress) outputUpTo(m mark) []*output.Output {
	p.mu.Lock()
	defer p.mu.Unlock()
	return slices.Clone(p.staged.upTo(m))
}

// written lets go of the output up to a reading, once that is committed. A second call does nothing.
func (p *Progress) written(m mark) {
	p.mu.Lock()
	defer p.mu.Unlock()
	outputs := p.staged.upTo(m)
	for _, o := range outputs {
		o.Release()
	}
	p.staged.ready = slices.Delete(p.staged.ready, 0, len(outputs))
}

// abandon drops all output, and takes no more. A transaction may still be reading it, so its memory is not reused.
func (p *Progress) abandon() {
	p.Fence()
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, o := range p.staged.ready {
		o.Abandon()
	}
	if p.companion != nil {
		p.companion.Close()
	}
	p.staged.ready, p.companion = nil, nil
}
