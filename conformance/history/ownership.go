package history

// ownership is one member's hold on one partition, from Assigned to Released.
type ownership struct {
	since int64
	// floor is the committed offset when it began, and committed is its own latest commit.
	floor, committed int64
	// from is the offset from which it must handle every record. It is known once a call has begun.
	from          int64
	begun, failed bool
	// outrun says that an earlier owner's commit arrived during it. No client can take back one that is on its way.
	outrun bool
	// sought says that it began anew with a seek.
	sought bool
	// passed holds the call that went past each record that had failed. That is in order only if the record was on its
	// way to being set aside, and so is never called again.
	passed map[int64]Event
	stages []stage // by offset, from floor
}

// stage is how far a record has come within one ownership.
type stage uint8

const (
	unseen stage = iota
	running
	failed
	// Records at the stages below no longer hold up their successors.
	deferred
	finished
)

func (o *ownership) stage(offset int64) stage {
	if i := offset - o.floor; i >= 0 && i < int64(len(o.stages)) {
		return o.stages[i]
	}
	return unseen
}

func (o *ownership) set(offset int64, s stage) {
	if offset >= o.floor {
		*grow(&o.stages, offset-o.floor) = s
	}
}

// calls is one member's calls on one partition, which may outlast an ownership.
type calls struct {
	// records counts those that are in a call now. hung lasts until there are none.
	records int64
	hung    bool
}

func (p *partition) callsOf(member string) *calls {
	if p.calls[member] == nil {
		p.calls[member] = &calls{}
	}
	return p.calls[member]
}

// mayOverlap reports whether either the event's member or the other one may not know yet that it has been replaced.
func (c *Checker) mayOverlap(e Event, other string) bool {
	_, one := troubled(c.cutOffs, e.Member, e.At)
	_, two := troubled(c.cutOffs, other, e.At)
	return one || two
}

func (c *Checker) assigned(p *partition, e Event) {
	c.report.Ownerships++
	for other := range p.owners {
		if other != e.Member && !c.mayOverlap(e, other) {
			c.report.breach(Ownership, e, "%s still owns the partition", other)
		}
	}
	// A member that was frozen may have fetched its offset just before that.
	asOf, _ := troubled(c.cutOffs, e.Member, e.At)
	p.owners[e.Member] = &ownership{since: e.At, floor: min(p.committedBy(asOf), p.committedBy(e.At))}
}

func (c *Checker) started(p *partition, e Event) {
	c.report.Deliveries += e.Count
	switch held := p.run(e.First, e.Last); {
	case held.Count < e.Count || held.First != e.First || held.Last != e.Last:
		c.report.breach(Visibility, e, "the call has a record that is not visible in the log")
	case held.Count > e.Count:
		c.report.breach(Order, e, "the call leaves out %d records", held.Count-e.Count)
	case held.Sum != e.Sum:
		c.report.breach(Integrity, e, "the call's records differ from the log's")
	}
	if c.opts.Queue {
		c.startedInQueue(p, e)
		return
	}

	for other, busy := range p.calls {
		if other != e.Member && !busy.hung && !c.mayOverlap(e, other) {
			c.report.breach(Ownership, e, "%s is still in a call", other)
		}
	}
	for other := range p.owners {
		if other != e.Member && !c.mayOverlap(e, other) {
			c.report.breach(Ownership, e, "%s owns the partition", other)
		}
	}
	p.callsOf(e.Member).records += e.Count
	if o := p.owners[e.Member]; o == nil {
		c.report.breach(Ownership, e, "the partition is not assigned to the member")
	} else if !c.opts.Parks {
		c.checkOrder(p, o, e)
	} else {
		for offset := range p.within(e.First, e.Last) {
			o.set(offset, running)
		}
	}
	if c.opts.KeyOrder {
		c.checkKeyOrder(p, e)
	}
}

func (c *Checker) checkOrder(p *partition, o *ownership, e Event) {
	skipping := Order
	afterCut := e.First >= p.cutAt
	if !o.begun {
		o.begun, skipping = true, Resume
		if o.from = p.committedBy(e.At); !c.opts.AllCommits {
			o.from, _ = p.oldestUnfinished()
		}
	} else if e.First < o.from && !c.log.ByKey && !afterCut {
		c.report.breach(Order, e, "the ownership began later, at %d", o.from)
	}
	if e.First < o.floor && !afterCut {
		c.report.breach(Resume, e, "%d was committed before the partition was assigned", o.floor)
	}
	o.from = min(o.from, e.First)

	_, struck := troubled(c.faults, e.Member, o.since)
	for offset := range p.within(max(e.First, o.floor), e.Last) {
		if before, found := c.predecessor(p, o, offset); found && before >= max(o.from, o.floor) && before < e.First {
			switch s := o.stage(before); {
			case s == failed && c.opts.Stores && !c.log.ByKey:
				if o.passed == nil {
					o.passed = map[int64]Event{}
				}
				o.passed[before] = e
			case s < deferred && (s != running || !e.SameCall):
				c.report.breach(p.skipRule(skipping), e, "offset %d comes first, and is not done with", before)
			}
		}
		if later, found := o.passed[offset]; found && offset < p.cutAt {
			c.report.breach(Order, later, "offset %d comes first, and was to be called again", offset)
		}
		if o.stage(offset) != unseen && offset < p.cutAt {
			if offset < o.committed {
				c.report.breach(Order, e, "offset %d starts again after its owner committed %d", offset, o.committed)
			} else if !o.failed && !struck && p.stuckUntil == 0 {
				c.report.breach(Order, e, "offset %d starts again, though nothing failed", offset)
			}
		}
		o.set(offset, running)
	}
}

// predecessor returns the record that an ownership must be done with before the one at offset. It looks past those that an
// earlier owner has finished, if a commit may have said so. No commit counts after a seek.
func (c *Checker) predecessor(p *partition, o *ownership, offset int64) (before int64, found bool) {
	for p.entries[offset].back > 0 {
		offset -= int64(p.entries[offset].back)
		if !c.opts.FinishedOffsets || o.sought || offset < o.floor || o.stage(offset) != unseen || !p.entries[offset].finished {
			return offset, true
		}
	}
	return 0, false
}

func (c *Checker) ended(p *partition, e Event) {
	if c.opts.KeyOrder {
		c.advanceKeys(p, e)
	}
	if e.Kind != Settled {
		if c.opts.Queue {
			p.countCalls(e, -1)
		}
		busy := p.callsOf(e.Member)
		if busy.records -= e.Count; busy.records <= 0 {
			delete(p.calls, e.Member)
		}
	}
	o, reached := p.owners[e.Member], finished
	switch e.Kind {
	case Deferred:
		reached = deferred
	case Failed:
		reached, c.mayRepeat = failed, true
		if o != nil {
			o.failed = true
		}
	}
	for offset, record := range p.within(e.First, e.Last) {
		// The end of an abandoned call does not take back what a later call has done.
		if o != nil && o.stage(offset) != unseen {
			o.set(offset, max(reached, o.stage(offset)))
		}
		if reached != finished {
			continue
		}
		if record.finished {
			if c.report.Duplicates++; c.report.Duplicates == 1 {
				c.firstDuplicate = e
			}
		}
		record.finished = true
	}
}
