package history

// keyState is where one key of a partition stands, as whatever the handler writes to has seen it. It outlasts ownerships.
type keyState struct {
	// done is the record up to which the key has been handled, and running the last one of an open call. Each may be -1.
	done, running int64
	// member began the key's latest call, at startedAt.
	member    string
	startedAt int64
	// unsure says that a call which no longer counted has run since, so that done may be wrong.
	unsure bool
	// pipelined says that a record has begun before the ack of the one before it. The two may then finish in any order.
	pipelined bool
}

func (p *partition) keyOf(offset int64) *keyState {
	k := grow(&p.keyStates, int64(p.keys[offset]))
	if *k == nil {
		*k = &keyState{done: -1, running: -1}
	}
	return *k
}

// replaced reports whether the member has lost the partition, or another has been assigned it since.
func (p *partition) replaced(member string) bool {
	own := p.owners[member]
	for _, other := range p.owners {
		if own != nil && other.since > own.since {
			return true
		}
	}
	return own == nil
}

// checkKeyOrder applies KeyOrder to each record of a call that starts.
func (c *Checker) checkKeyOrder(p *partition, e Event) {
	replaced := p.replaced(e.Member)
	for offset, record := range p.within(e.First, e.Last) {
		k, before := p.keyOf(offset), p.before(offset)
		switch {
		case replaced:
			k.unsure = true
			continue
		case before >= e.First, e.SameCall && before >= 0 && before == k.running:
			k.running = offset
			continue
		case before > k.done:
			c.checkGap(p, k, before, e)
		case offset <= max(k.done, k.running) && !c.mayRewind(k, e):
			c.report.breach(KeyOrder, e, "offset %d starts again, though %s met no fault", offset, k.member)
		case before >= 0 && !p.entries[before].finished:
			k.pipelined = true
		}
		if floor := p.owners[e.Member].floor; c.opts.Parks && offset < floor && !record.parked {
			c.report.breach(Resume, e, "%d was committed before the partition was assigned", floor)
		}
		k.done, k.running, k.member, k.startedAt, k.unsure = before, offset, e.Member, e.At, false
	}
}

// checkGap is for a call that passes over the records of its key from k.done up to last.
func (c *Checker) checkGap(p *partition, k *keyState, last int64, e Event) {
	for offset := last; offset > k.done; offset = p.before(offset) {
		if !p.entries[offset].finished {
			c.report.breach(KeyOrder, e, "offset %d has the same key, and has never finished", offset)
			return
		}
	}
	if !k.unsure && !k.pipelined && (!c.opts.LateCommits || k.member == e.Member) {
		c.report.breach(KeyOrder, e, "the key went back, and offset %d has not been repeated since", last)
	}
}

// mayRewind reports whether what a key has finished may have gone uncommitted. A transaction leaves out what is
// finished past its offset, so under ExactlyOnce it is the output that counts.
func (c *Checker) mayRewind(k *keyState, e Event) bool {
	_, former := troubled(c.faults, k.member, k.startedAt)
	_, current := troubled(c.faults, e.Member, k.startedAt)
	return former || current || k.unsure || c.opts.ExactlyOnce
}

// advanceKeys takes the end of a call, or of an ack.
func (c *Checker) advanceKeys(p *partition, e Event) {
	busy := p.calls[e.Member]
	replaced, hung := p.replaced(e.Member), busy != nil && busy.hung
	for offset := range p.within(e.First, e.Last) {
		k := p.keyOf(offset)
		k.unsure = k.unsure || replaced || hung
		if k.member == e.Member && k.running == offset {
			k.running = -1
		}
		if e.Kind != Failed && !replaced {
			k.done = max(k.done, offset)
		}
	}
}
