package history

import (
	"maps"
	"math"
	"slices"
	"time"
)

// Options say what a run promises, and what its history knows.
type Options struct {
	// Grace is how long after a fault a member may still be feeling it: about a session timeout.
	Grace time.Duration
	// Settle is how long after Calm the group may go on rebalancing.
	Settle time.Duration
	// Progress is how long a partition that is not Stuck may have records waiting and no new commit, while there is
	// neither a fault nor a rebalance. Zero turns the rule off.
	Progress time.Duration
	// AllCommits says that the history has every commit, as it does when the broker is the witness. Otherwise a commit
	// may have gone unseen, so a new owner may start anywhere from the last known one to the oldest unfinished record.
	AllCommits bool
	// Stores says that a policy writes retries or dead letters. Later records may begin while such a write is under way.
	Stores bool
	// LateCommits says that the network may delay a last commit past the hand-over, and that the broker then takes it, as
	// under KIP-848. One such commit for each release may land on either side of the new owner's.
	LateCommits bool
	// FinishedOffsets says that commits list what is finished past their offset, so that a new owner may pass those records.
	FinishedOffsets bool
	// GatedDrains says that a drain may leave a record waiting at a gate, with no map for what has finished past it.
	GatedDrains bool
	// KeyOrder turns that rule on. It needs Log.ByKey, and a run with no seek, truncation or retry topic.
	KeyOrder bool
	// Parks says that records may wait in a parked topic while their partition goes on. KeyOrder then takes Order's place.
	Parks bool
	// Queue says that the group is a share group, whose members take single records in no order.
	Queue bool
	// ExactlyOnce says that each record must have exactly one Log.AddOutput.
	ExactlyOnce bool
}

// Checker applies the rules to the events of one history.
type Checker struct {
	opts       Options
	log        *Log
	report     Report
	partitions map[partitionID]*partition
	// faults and cutOffs hold the latest spell of each member, and under "" that of them all.
	faults, cutOffs map[string]spell
	calmAt          int64
	// upsetUntil is when the latest fault or rebalance ended.
	upsetUntil int64
	// mayRepeat says that a call failed or a position moved back.
	mayRepeat      bool
	firstDuplicate Event
}

// spell is a time of trouble, its grace included.
type spell struct{ from, to int64 }

// partition is what the events so far have done to one partition.
type partition struct {
	*partitionLog
	moves
	backlog
	id partitionID
	// frontier is an offset below which every record has finished.
	frontier int64
	// commits has the highest commit as of each time at which that changed.
	commits []commit
	owners  map[string]*ownership
	// former lists the members that have released it, and whose last commit may still be on its way.
	former []string
	calls  map[string]*calls
	// inCall counts the calls on each record of a queue.
	inCall map[caller]int
	// keyStates is by the log's numbers of the keys.
	keyStates []*keyState
}

// NewChecker returns a checker of a history against log, in which it keeps its notes: a Log serves one Checker.
func NewChecker(log *Log, opts Options) *Checker {
	return &Checker{
		opts:       opts,
		log:        log,
		report:     Report{Broken: map[Rule]int64{}},
		partitions: map[partitionID]*partition{},
		faults:     map[string]spell{},
		cutOffs:    map[string]spell{},
		calmAt:     math.MaxInt64,
	}
}

// Observe takes the history's next event.
func (c *Checker) Observe(e Event) {
	switch e.Kind {
	case Produced:
		c.produced(c.partition(e), e)
	case Started:
		c.started(c.partition(e), e)
	case Finished, Failed, Deferred, Settled:
		c.ended(c.partition(e), e)
	case Assigned:
		c.rebalanced(e)
		if !c.opts.Queue {
			c.assigned(c.partition(e), e)
		}
	case Released:
		c.rebalanced(e)
		p := c.partition(e)
		delete(p.owners, e.Member)
		p.former = append(p.former, e.Member)
	case Rebalanced:
		c.rebalanced(e)
	case Committed:
		c.committed(c.partition(e), e)
	case Acknowledged:
		c.acknowledged(c.partition(e), e)
	case Seeked:
		c.seeked(c.partition(e), e)
	case Truncated:
		c.truncated(c.partition(e), e)
	case Stuck:
		c.stuck(c.partition(e), e)
	case Hung:
		c.struck(e)
	case Fault, CutOff, Died:
		c.upset(e)
		c.struck(e)
	case Calm:
		c.upset(e)
		c.calmAt = e.At
	case Ended:
		c.upset(e)
		c.calmAt = math.MaxInt64
	default:
		c.report.breach(Integrity, e, "the history has an event of no known kind")
	}
}

func (c *Checker) partition(e Event) *partition {
	id := partitionID{e.Topic, e.Partition}
	if c.partitions[id] == nil {
		c.partitions[id] = &partition{partitionLog: c.log.partition(id), moves: unmoved, id: id, owners: map[string]*ownership{}, calls: map[string]*calls{}}
	}
	return c.partitions[id]
}

func (c *Checker) produced(p *partition, e Event) {
	if held := p.run(e.First, e.Last); held != e.Run {
		c.report.Lost += max(e.Count-held.Count, 1)
		c.report.breach(Completeness, e, "the log does not hold what was acknowledged")
	}
	for _, record := range p.within(e.First, e.Last) {
		record.produced = true
	}
	if p.end <= p.committedBy(e.At) {
		p.since = e.At
	}
	p.end = max(p.end, e.Last+1)
}

func (c *Checker) rebalanced(e Event) {
	c.upset(e)
	if e.At > c.calmAt && time.Duration(e.At-c.calmAt) > c.opts.Settle {
		c.report.breach(Stability, e, "the group still rebalances %v after the last fault", time.Duration(e.At-c.calmAt))
	}
}

func (c *Checker) struck(e Event) {
	c.report.Faults++
	c.prolong(c.faults, e)
	switch e.Kind {
	case CutOff:
		c.prolong(c.cutOffs, e)
	case Hung:
		c.partition(e).callsOf(e.Member).hung = true
	case Died:
		for _, p := range c.partitions {
			delete(p.owners, e.Member)
			delete(p.calls, e.Member)
		}
	}
}

func (c *Checker) prolong(spells map[string]spell, e Event) {
	s, ok := spells[e.Member]
	if !ok || s.to < e.At {
		s.from = e.At
	}
	s.to = max(s.to, max(e.At, e.Until)+int64(c.opts.Grace))
	spells[e.Member] = s
}

// troubled reports whether a member has been in one of the spells at or after a time, and since when.
func troubled(spells map[string]spell, member string, at int64) (since int64, found bool) {
	since = at
	for _, name := range []string{member, ""} {
		if s, ok := spells[name]; ok && s.to >= at {
			since, found = min(since, s.from), true
		}
	}
	return since, found
}

// Report applies the rules that need the whole history. Call it once, after the last event.
func (c *Checker) Report() Report {
	r := &c.report
	if r.Duplicates > 0 && r.Faults == 0 && !c.mayRepeat && !c.opts.GatedDrains {
		r.breach(CleanHandOver, c.firstDuplicate, "%d records finished again in a run without faults", r.Duplicates)
	}
	for _, id := range slices.SortedFunc(maps.Keys(c.log.partitions), partitionID.compare) {
		where := Event{Topic: id.topic, Partition: id.partition}
		p := c.partition(where)
		for _, offset := range p.lateOutputs {
			r.breach(KeyOrder, where, "the output of offset %d comes after that of a later record of its key", offset)
		}
		for offset, record := range p.entries {
			due := uint8(0)
			if record.visible {
				due = 1
				r.Records++
			}
			if record.produced {
				r.Produced++
			}
			if record.produced && !record.finished && !record.passed {
				r.Lost++
				r.breach(Completeness, where, "offset %d was acknowledged and never finished", offset)
			}
			again := record.visible && int64(offset) >= p.lowest
			if c.opts.ExactlyOnce && (record.outputs < due && !record.passed || record.outputs > due && !again) {
				r.breach(ExactlyOnce, where, "offset %d has %d outputs, not %d", offset, record.outputs, due)
			}
		}
	}
	return *r
}
