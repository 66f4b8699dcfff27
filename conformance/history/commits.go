package history

import (
	"cmp"
	"slices"
	"sort"
)

type commit struct{ at, offset int64 }

// committedBy returns the highest commit that was known at a time.
func (p *partition) committedBy(at int64) int64 {
	if i := sort.Search(len(p.commits), func(i int) bool { return p.commits[i].at > at }); i > 0 {
		return p.commits[i-1].offset
	}
	return 0
}

// oldestUnfinished returns the offset of the oldest record that is neither finished nor parked, or else the log's end.
func (p *partition) oldestUnfinished() (offset int64, found bool) {
	for ; p.frontier < int64(len(p.entries)); p.frontier++ {
		if record := p.entries[p.frontier]; record.visible && !record.finished && !record.passed && !record.parked {
			return p.frontier, true
		}
	}
	return p.frontier, false
}

// takeLateCommit reports whether a commit is the member's first since it released the partition and another took it.
func (p *partition) takeLateCommit(member string) bool {
	i := slices.Index(p.former, member)
	if i < 0 || len(p.owners) == 0 {
		return false
	}
	p.former = slices.Delete(p.former, i, i+1)
	for _, owner := range p.owners {
		owner.outrun = true
	}
	return true
}

func (c *Checker) committed(p *partition, e Event) {
	c.report.Commits++
	if unfinished, found := p.oldestUnfinished(); found && e.Offset > unfinished {
		c.report.breach(p.skipRule(CommitSafety), e, "offset %d has not finished", unfinished)
	}
	if e.Offset != p.committedBy(e.At) {
		c.checkProgress(p, e.At)
	}
	o := p.owners[e.Member]
	late := o == nil && c.opts.LateCommits && p.takeLateCommit(e.Member)
	if before := p.committedBy(cmp.Or(e.Since, e.At)); e.Offset < before {
		crossed := late || o != nil && o.outrun && e.Offset >= max(o.floor, o.committed)
		if !crossed && (p.rewinds == 0 || e.Offset < p.lowest) {
			c.report.breach(CommitOrder, e, "%d was committed before", before)
		}
		p.rewinds = max(p.rewinds-1, 0)
		for _, next := range p.owners {
			if !next.sought && !next.begun && len(next.stages) == 0 { // its offset fetch may have waited for this transaction
				next.floor = min(next.floor, e.Offset)
			}
		}
		p.commits = append(p.commits, commit{e.At, e.Offset})
	} else if e.Offset > p.committedBy(e.At) {
		p.commits = append(p.commits, commit{e.At, e.Offset})
	}
	switch {
	case o == nil:
	case o.sought:
		c.checkSeekHeeded(p, o, e)
	case cmp.Or(e.Since, e.At) >= o.since:
		o.committed = e.Offset
	}
}
