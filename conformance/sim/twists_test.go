package sim_test

import (
	"slices"
	"time"

	"github.com/troupe-go/troupe"
)

// The streams of dice for twists. They are apart from those of the plan, so that a plain run is as it always was.
const (
	twistStream      = 4
	operatorStream   = 5
	paddingStream    = 6
	keyTwistStream   = 7
	downstreamStream = 8
	keyedStream      = 20
	readerStream     = 21
	// Each life of a member adds its number.
	memberTwistStream = 1 << 20
)

// twists are what a seed adds to its plan, unless the run is plain.
type twists struct {
	// Tight has the least memory_limit, and records of up to a tenth of it.
	Tight bool
	// What an operator does to the running members.
	Seeks, Pauses, Releases bool
	// Truncations has members told that a log was cut short, and OutOfRange is their out_of_range.
	Truncations bool
	OutOfRange  troupe.Origin
	// What handlers do: put records off, emit after their call, and return errors whose methods panic.
	Postpones, LateEmits, BrittleErrors bool
	Siege                               siege
	keyTwists
	keyedTwists
	shareTwists
}

// twist adds twists to a plan, and changes what does not go with them.
func (p *plan) twist(d *dice) {
	p.OutOfRange = pick(d, troupe.Earliest, troupe.Latest)
	if d.oneIn(16) {
		p.besiege(d)
	} else {
		p.stir(d)
	}
	if p.Tight {
		// When kfake cuts a response at its max_bytes, it leaves out the last partition's aborted transactions.
		p.Aborts, p.RetryTopic = false, p.RetryTopic && !p.exactlyOnce()
	}
}

// stir adds to the storm.
func (p *plan) stir(d *dice) {
	p.Tight, p.Seeks, p.Pauses, p.Releases = d.oneIn(24), d.oneIn(6), d.oneIn(4), d.oneIn(4)
	p.Truncations, p.BrittleErrors = d.oneIn(5), d.oneIn(12) && p.Handlers
	p.Postpones = d.oneIn(4) && p.Handler != "collect"
	p.LateEmits = d.oneIn(3) && p.Deferred && p.Output != "none"
}

// besiege replaces the storm with a siege. Nothing else goes wrong, so nothing excuses a healthy partition.
func (p *plan) besiege(d *dice) {
	p.Crashes, p.Kills, p.Network, p.Moves, p.Handlers, p.RetryTopic = false, false, false, false, false, false
	p.Tight, p.Then, p.Truncations = true, troupe.Hold, d.oneIn(3)
	p.Partitions = min(p.Partitions, 2)
	if p.Concurrency > 1 {
		p.Concurrency = 8
	}
	ways := []way{fails, fails, paused}
	if p.Handler != "collect" { // whose one call at a time is that of all partitions
		ways = append(ways, panics, hangs, hangs, retriesLater, postpones, neverAcks)
	}
	if p.Output == "at least once" { // a transaction is that of all partitions
		ways = append(ways, slices.Repeat([]way{outputStalls}, 5)...)
	}
	s := siege{shape: pick(d, shapes...), Ways: []way{pick(d, ways...)}, Joiner: d.oneIn(4)}
	if p.Truncations && !d.oneIn(3) {
		// A truncation is found only by a partition that is still fetched, and a pause then has it drop its records.
		s.shape, p.Pauses = shapes[0], true
	}
	switch {
	case d.oneIn(4):
		s.Ways = append(s.Ways, pick(d, ways...), pick(d, ways...))
	case !p.exactlyOnce() && d.oneIn(10):
		s.Ways, p.Then = []way{deadLettersStall}, troupe.DeadLetter
	case (p.Handler == "each" || p.Handler == "actors") && d.oneIn(4):
		s.Ways, s.Released, p.Truncations = []way{pick(d, fails, hangs, retriesLater)}, true, false
	}
	p.Siege = s
}

// duration is how long faults and changes of membership go on.
func (p plan) duration() time.Duration {
	if p.besieged() {
		return siegeLength
	}
	return storm
}

// names returns the twists that a run has, for -with and for the totals.
func (t twists) names() (names []string) {
	for name, has := range map[string]bool{
		"tight": t.Tight, "seeks": t.Seeks, "pauses": t.Pauses, "releases": t.Releases || t.Siege.Released, "truncations": t.Truncations,
		"postponing": t.Postpones, "late-emits": t.LateEmits, "brittle-errors": t.BrittleErrors, "siege": t.besieged(),
		"joins": t.Joined, "kept-stores": t.KeptStores, "slow-stores": t.SlowStores, "corrupt-stores": t.CorruptStores,
		"max-concurrency": t.MaxCalls > 0, "long-jobs": t.LongJobs,
		"broken-keys": t.BrokenKeys, "parking": t.Parks, "unordered": t.Unordered, "outages": t.Outages, "breaker": t.Breaker > 0, "rate-limit": t.PerSecond > 0,
	} {
		if has {
			names = append(names, name)
		}
	}
	for _, way := range t.Siege.Ways {
		names = append(names, "siege-"+string(way))
	}
	slices.Sort(names)
	return slices.Compact(names)
}
