package history

import (
	"cmp"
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

// oldestUnfinished returns the offset of the oldest unfinished record, if there is one, and otherwise the log's end.
func (p *partition) oldestUnfinished() (offset int64, found bool) {
	for ; p.frontier < int64(len(p.entries)); p.frontier++ {
		if record := p.entries[p.frontier]; record.visible && !record.finished {
			return p.frontier, true
		}
	}
	return p.frontier, false
}

func (c *Checker) committed(p *partition, e Event) {
	c.report.Commits++
	if unfinished, found := p.oldestUnfinished(); found && e.Offset > unfinished {
		c.report.breach(CommitSafety, e, "offset %d has not finished", unfinished)
	}
	if before := p.committedBy(cmp.Or(e.Since, e.At)); e.Offset < before {
		if !p.sought {
			c.report.breach(CommitOrder, e, "%d was committed before", before)
		}
		p.sought = false
		p.commits = append(p.commits, commit{e.At, e.Offset})
	} else if e.Offset > p.committedBy(e.At) {
		p.commits = append(p.commits, commit{e.At, e.Offset})
	}
	if o := p.owners[e.Member]; o != nil && cmp.Or(e.Since, e.At) >= o.since && !p.sought {
		o.committed = e.Offset
	}
}

// seek excuses the records that it passes over, and has those that it goes back over handled afresh.
func (p *partition) seek(e Event) {
	p.sought = p.sought || e.Offset < p.frontier || e.Offset < p.committedBy(e.At)
	for offset, record := range p.within(0, int64(len(p.entries))) {
		record.finished = offset < e.Offset
	}
	p.frontier = 0
	p.owners[e.Member] = &ownership{since: e.At, floor: e.Offset, from: e.Offset, begun: true}
}
