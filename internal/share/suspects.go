package share

import "cmp"

// A process that dies spends a delivery of every record that it holds, and leaves no word of which one killed it. So a
// record that has been delivered often is a suspect, and its call is made alone: the member has nothing else running,
// has had all else acknowledged, and acquires nothing. Suspects that came together go oldest first at one delivery, and
// newest first at the next. After those two, all that lay on either side of the one at fault is finished, and that one
// is set aside at its next delivery, with no call.

// rules is what follows from the group's configs.
type rules struct {
	// A record is a suspect from the delivery isolateAt on, and is set aside from giveUpAt on.
	isolateAt, giveUpAt int
	window              int
	backstop            string
}

// rulesFor keeps the last delivery in reserve, in case the dead letter is not written, if the limit has room for that.
func rulesFor(deliveryLimit, window int) *rules {
	giveUpAt := min(deliveryLimit, max(deliveryLimit-1, 4))
	return &rules{isolateAt: max(2, giveUpAt-2), giveUpAt: giveUpAt, window: window}
}

func (r *rules) suspects(d *delivery) bool { return r.isolateAt <= d.count && d.count < r.giveUpAt }

// suspects yields the suspects that wait for their call.
func (g *Group) suspects(yield func(*Partition, span) bool) {
	rules := g.rules.Load()
	for _, p := range g.partitions {
		for _, s := range p.locks.spans {
			if s.state == waiting && rules.suspects(s.delivery) && p.reads() && !yield(p, s) {
				return
			}
		}
	}
}

func (g *Group) hasSuspects() bool {
	for range g.suspects {
		return true
	}
	return false
}

// isolating reports whether a suspect waits for its call, or is in it.
func (g *Group) isolating() bool {
	if p := g.isolated; p != nil && (p.reader == nil || !p.reader.load.busy()) {
		g.isolated = nil
		g.wakeAll()
	}
	return g.isolated != nil || g.hasSuspects()
}

// nextSuspect returns the record whose call may be made now, if there is one.
func (g *Group) nextSuspect() (next *Partition, first span) {
	rules := g.rules.Load()
	newestFirst := func(s span) bool { return (s.delivery.count-rules.isolateAt)%2 == 1 }
	for p, s := range g.suspects {
		if next == nil {
			next, first = p, s
			continue
		}
		order := cmp.Or(p.Compare(next.TopicPartition), cmp.Compare(s.From, first.From))
		if newestFirst(s) {
			order = -order
		}
		if cmp.Or(s.delivery.count-first.delivery.count, order) < 0 {
			next, first = p, s
		}
	}
	if next == nil || !g.quiet(rules) {
		return nil, span{}
	}
	if newestFirst(first) {
		first.From = first.To - 1
	}
	first.To = first.From + 1
	return next, first
}

// quiet reports whether the death of the process would cost only suspects, and records that wait out a backoff.
func (g *Group) quiet(rules *rules) bool {
	for _, p := range g.partitions {
		if p.fetching || p.reader != nil && p.reader.load.busy() {
			return false
		}
		for _, s := range p.locks.spans {
			if s.state == accepted || s.state == waiting && p.reads() && !rules.suspects(s.delivery) {
				return false
			}
		}
	}
	return true
}
