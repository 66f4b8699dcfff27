package history

import "math"

// moves is what seeks and truncations have done to a partition.
type moves struct {
	// rewinds counts the commits that may still go back, and lowest is how far.
	rewinds int
	lowest  int64
	// cutAt is the lowest offset to which a truncation sent a member.
	cutAt int64
}

var unmoved = moves{lowest: math.MaxInt64, cutAt: math.MaxInt64}

// rewind allows a commit to go back to an offset, and the records from there on to be handled again.
func (c *Checker) rewind(p *partition, to int64) {
	c.mayRepeat = true
	p.rewinds++
	p.lowest = min(p.lowest, to)
}

// seeked excuses the records that a seek passes over, and has the member begin again where it lands. Other members
// are bound only once that is committed.
func (c *Checker) seeked(p *partition, e Event) {
	c.rewind(p, e.Offset)
	for _, record := range p.within(p.committedBy(e.At), e.Offset-1) {
		record.passed = true
	}
	if p.owners[e.Member] != nil {
		p.owners[e.Member] = &ownership{since: e.At, floor: e.Offset, from: e.Offset, begun: true, sought: true}
	}
}

// checkSeekHeeded catches a commit that passes records which a seek went back for, and which have not finished since.
// A commit from before the seek may still land within Grace, or later if there was a fault.
func (c *Checker) checkSeekHeeded(p *partition, o *ownership, e Event) {
	if _, struck := troubled(c.faults, e.Member, o.since); struck || e.At <= o.since+int64(c.opts.Grace) {
		return
	}
	for offset, record := range p.within(o.floor, e.Offset-1) {
		if o.stage(offset) != finished && !record.parked {
			c.report.breach(CommitSafety, e, "offset %d has not finished since the seek", offset)
			return
		}
	}
}

func (c *Checker) truncated(p *partition, e Event) {
	c.report.Faults++
	c.rewind(p, e.Offset)
	p.cutAt = min(p.cutAt, e.Offset)
}

// skipRule returns the rule that passing over an unfinished record breaks: the usual one, unless there was a reset.
func (p *partition) skipRule(usual Rule) Rule {
	if p.cutAt != unmoved.cutAt {
		return ResetSafety
	}
	return usual
}
