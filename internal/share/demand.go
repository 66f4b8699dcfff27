package share

import (
	"math"
	"slices"
	"time"
)

const (
	// horizon is how soon a record must be able to start, for it to be acquired before a call is free.
	horizon = 100 * time.Millisecond
	// usualWindow is how far past a partition's oldest unfinished offset a default broker hands records out.
	usualWindow = 2000
	// mostAhead is half of that. A fetch acquires before the acks that it carries have moved the window.
	mostAhead = usualWindow/2 - 1
	// UsualBatch is the records that are asked for each call of a batch handler, unless its batches have a limit.
	UsualBatch = 500
)

// Load is what a worker is doing.
type Load struct {
	// Slots is how many calls it may make at once. Batch is the records in each, or zero if it takes them one by one.
	Slots, Batch int
	// Calling counts the tasks that are in a call or queued for one, and Awaiting those that await an ack or a write.
	Calling, Awaiting int
	// Unread counts the records that it has been given, and has not made tasks of yet.
	Unread int
	// Begun counts the records that have left the queue for good or for a wait: finished, or awaiting an ack.
	Begun int
	// Gated is set if a call waits for something that the end of another call does not bring nearer.
	Gated bool
	// Draining is set from the beginning of a drain, and Ended once that starts no more calls.
	Paused, Draining, Ended bool
}

func (l Load) busy() bool { return l.Calling+l.Awaiting+l.Unread > 0 }

// pace measures how long a partition's recent calls have taken.
type pace struct {
	at time.Time
	// work is the time of so many calls.
	work  time.Duration
	calls int
}

func (p *pace) note(now time.Time, was, is Load) {
	elapsed := now.Sub(p.at)
	p.at = now
	if was.Calling > 0 && elapsed > horizon {
		p.calls = 0 // no call has ended in all that time, so what was quick before says nothing
	}
	p.work += elapsed * time.Duration(min(was.Calling, was.Slots))
	p.calls += max(0, is.Begun-was.Begun)
	for p.calls > 4*mostAhead || p.work > 4*horizon*time.Duration(max(1, is.Slots)) {
		p.work, p.calls = p.work/2, p.calls/2
	}
}

// ahead returns how many records, beyond those in a call, would start within the horizon. A few quick calls prove
// little, so it is at most twice their number.
func (p *pace) ahead(slots int) int {
	if p.calls == 0 {
		return 0
	}
	each := max(1, p.work/time.Duration(p.calls))
	return min(slots*int(min(horizon/each, mostAhead)), 2*p.calls, mostAhead)
}

// occupied returns how many calls the partition has work for.
func (p *Partition) occupied() int {
	if !p.reads() {
		return 0
	}
	load := p.reader.load
	perCall := max(1, load.Batch)
	return load.Calling + (load.Unread+p.locks.count(waiting)+perCall-1)/perCall
}

// ahead returns how many records the partition may have queued. A batch is work for a while, and none is queued.
func (p *Partition) ahead() int {
	if !p.reads() || p.reader.load.Batch > 0 {
		return 0
	}
	return p.pace.ahead(p.reader.load.Slots)
}

// wanted returns for how many more calls the partition should acquire records now.
func (p *Partition) wanted(now time.Time) int {
	if !p.reads() || !p.leavingSince.IsZero() || p.reader.load.Gated || now.Before(p.notBefore) || p.locks.count(unreadable) > 0 {
		return 0
	}
	ahead := p.ahead()
	calls := p.reader.load.Slots + ahead - p.occupied()
	if calls <= ahead/2 {
		return 0 // a fetch for every few records would cost more than they do
	}
	return calls
}

// demand is what one fetch asks for. A broker takes the records from whichever of the partitions it likes, so each of
// them must be able to start all.
type demand struct {
	partitions     []*Partition
	calls, records int
	// hurried is set if the fetch keeps other partitions, or other brokers, waiting for theirs.
	hurried bool
	// probes is set if it leaves out the partitions that have a backlog.
	probes bool
}

// demand chooses among the partitions of a broker. A partition that is idle wants few records, and must not keep down
// those that have a backlog. So it is left out, and looked at only if probe is set.
func (g *Group) demand(b *broker, partitions []*Partition, now time.Time, probe bool) (d demand) {
	var wanting []*Partition
	maxCalls, perSecond := g.cfg.Limits()
	if !g.isolating() {
		wanting = slices.DeleteFunc(slices.Clone(partitions), func(p *Partition) bool {
			// Only the worker can tell whether the rate has room for the records that came last.
			return p.wanted(now) == 0 || perSecond > 0 && p.reader.load.Unread+p.locks.count(waiting) > 0
		})
	}
	room := g.room(b, maxCalls, len(wanting) > 0)
	if room <= 0 {
		return d
	}
	most := math.MaxInt32
	if perSecond > 0 {
		most = int(min(float64(most), max(1, perSecond*horizon.Seconds())))
	}
	records := func(p *Partition) int { return min(most, min(p.wanted(now), room)*max(1, p.reader.load.Batch)) }
	least := 0 // of the partitions with a backlog
	for _, p := range wanting {
		if p.backlog && (least == 0 || records(p) < least) {
			least = records(p)
		}
	}
	if least > 0 && b.probed {
		probe = false // a broker's turns may be so far apart that a probe is due at each
	}
	if least == 0 && slices.ContainsFunc(partitions, func(p *Partition) bool { return p.backlog && p.ahead() > mostAhead/2 }) {
		least = math.MaxInt // that one is about to want more, and must not find a fetch in its way
	}
	d.probes = probe && slices.ContainsFunc(wanting, func(p *Partition) bool { return records(p) < least })
	d.records, d.hurried = most, maxCalls > 0 && len(g.brokers) > 1
	for _, p := range wanting {
		if idle := records(p) < least; idle != d.probes {
			d.hurried = true
			continue
		}
		d.partitions, d.records, d.calls = append(d.partitions, p), min(d.records, records(p)), max(d.calls, min(p.wanted(now), room))
	}
	d.calls = min(d.calls, d.records)
	return d
}

// room returns for how many calls a broker may fetch under max_concurrency. Brokers that want some take turns.
func (g *Group) room(b *broker, maxCalls int, wants bool) int {
	if !wants || maxCalls == 0 {
		g.leaveLine(b)
		if !wants {
			return 0
		}
		return math.MaxInt32
	}
	place := slices.Index(g.line, b)
	if place < 0 {
		place, g.line = len(g.line), append(g.line, b)
	}
	room := maxCalls
	for _, p := range g.partitions {
		room += p.ahead() - p.occupied()
		if p.reader != nil && !p.reads() {
			room -= p.reader.load.Calling
		}
	}
	for _, other := range g.brokers {
		room -= other.asking
	}
	if place > 0 || room <= 0 {
		return 0
	}
	g.line = slices.Delete(g.line, 0, 1)
	if len(g.line) > 0 {
		g.line[0].wake()
	}
	return room
}

// leaveLine is for a broker that will not fetch for now. Those behind it must not wait for it.
func (g *Group) leaveLine(b *broker) {
	if place := slices.Index(g.line, b); place >= 0 {
		g.line = slices.Delete(g.line, place, place+1)
		g.wakeAll()
	}
}
