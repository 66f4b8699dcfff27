package history

// A share group's partitions have no owner, no order and no commits. These rules take the place of those.

// caller is a member's call on one record.
type caller struct {
	member string
	offset int64
}

// startedInQueue lets a record be in two members' calls only if either may have lost its lock.
func (c *Checker) startedInQueue(p *partition, e Event) {
	_, excused := troubled(c.faults, e.Member, e.At)
	for other, busy := range p.calls {
		if _, struck := troubled(c.faults, other, e.At); other == e.Member || excused || struck || busy.hung {
			continue
		}
		for offset := range p.within(e.First, e.Last) {
			if p.inCall[caller{other, offset}] > 0 {
				c.report.breach(OneCaller, e, "offset %d is in a call of %s", offset, other)
			}
		}
	}
	p.callsOf(e.Member).records += e.Count
	p.countCalls(e, 1)
}

func (p *partition) countCalls(e Event, change int) {
	if p.inCall == nil {
		p.inCall = map[caller]int{}
	}
	for offset := range p.within(e.First, e.Last) {
		who := caller{e.Member, offset}
		if p.inCall[who] += change; p.inCall[who] <= 0 {
			delete(p.inCall, who)
		}
	}
}

func (c *Checker) acknowledged(p *partition, e Event) {
	c.report.Commits++
	for offset, record := range p.within(e.First, e.Last) {
		if !record.finished {
			c.report.breach(AckSafety, e, "offset %d has not finished", offset)
		}
	}
}
