package history

import (
	"maps"
	"math"
	"slices"
	"time"
)

// backlog is what the Progress rule knows of a partition.
type backlog struct {
	// end follows the last acknowledged record.
	end int64
	// since is when the commit last rose, or a record came while none was waiting.
	since int64
	// stuckUntil is when the partition's own trouble ends, and zero if it never had any.
	stuckUntil int64
}

// checkProgress reports a partition whose records have by now waited too long for a commit, and starts its wait anew.
func (c *Checker) checkProgress(p *partition, now int64) {
	committed := p.committedBy(math.MaxInt64)
	waited := time.Duration(now - max(p.since, p.stuckUntil, c.upsetUntil))
	if c.opts.Progress > 0 && committed < p.end && waited > c.opts.Progress {
		c.report.breach(Progress, Event{At: now, Topic: p.id.topic, Partition: p.id.partition},
			"it stood at offset %d of %d for %v, through no fault of its own", committed, p.end, waited.Round(time.Millisecond))
	}
	p.since = now
}

// upset notes an event that may hold up every partition for a while.
func (c *Checker) upset(e Event) {
	if c.opts.Progress == 0 {
		return
	}
	for _, id := range slices.SortedFunc(maps.Keys(c.partitions), partitionID.compare) {
		c.checkProgress(c.partitions[id], e.At)
	}
	c.upsetUntil = max(c.upsetUntil, e.At, e.Until)
}

func (c *Checker) stuck(p *partition, e Event) {
	c.report.Faults++
	c.checkProgress(p, e.At)
	p.stuckUntil = max(p.stuckUntil, e.At, e.Until)
}
