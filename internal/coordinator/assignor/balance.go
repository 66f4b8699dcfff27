package assignor

import (
	"math"
	"slices"
)

// Balancing is a minimum-cost flow from pools to members. A partition is placed
// along a path that starts at its pool and ends at a member with room; each
// member on the way takes one partition and returns one to another pool. Going
// beyond what a member owns costs one move, and undoing that refunds it.
//
// A path's length holds its moves in the high bits and its steps in the low
// bits. Counting steps keeps the shortest paths free of cycles.
const (
	move        = int64(1) << 32
	step        = int64(1)
	unreachable = math.MaxInt64
)

// vertex is a pool's or a member's place in the search for shortest paths.
type vertex struct {
	distance int64
	cursor   int // the edge to try next; it rotates, to spread a pool over its members
	queued   bool
}

// taker is a member, as the flow sees it.
type taker struct {
	load     int
	holdings []holding // includes every share of the member's with a quota
	vertex
}

type holding struct {
	pool  *pool
	share *share
}

// network is a part of the group that can be balanced without regard to the rest.
type network struct {
	all    []taker // the whole group, by member
	takers []*taker
	pools  []*pool
	limit  int   // the load at which a member has no room
	moves  int64 // the cost of the cheapest path to a member with room
}

// balance sets the quota of every share.
func balance(pools []*pool, members int) {
	n := network{all: make([]taker, members), pools: pools}
	for m := range n.all {
		n.takers = append(n.takers, &n.all[m])
	}
	n.solve()
}

// solve tries to give each member the average load, rounded down or up. If the
// subscriptions forbid that, it solves the crowded part and the rest apart.
func (n *network) solve() {
	total := 0
	for _, p := range n.pools {
		total += p.size
		p.unplaced = p.size
		for i := range p.shares {
			p.shares[i].quota = 0
		}
	}
	if total == 0 {
		return
	}
	for _, t := range n.takers {
		t.load, t.holdings = 0, t.holdings[:0]
	}
	n.limit = total / len(n.takers)
	placed := n.fill()
	if placed == n.limit*len(n.takers) {
		n.limit++
		placed += n.fill()
	}
	if placed < total {
		crowded, rest := n.split()
		crowded.solve()
		rest.solve()
	}
}

// split parts what unplaced partitions can reach from what they cannot. In a
// most even plan the first members all have at least the limit and the others
// at most, so no such plan gives one of the first a partition of the others'.
func (n *network) split() (crowded, rest *network) {
	crowded, rest = &network{all: n.all}, &network{all: n.all}
	for _, t := range n.takers {
		if t.distance != unreachable {
			crowded.takers = append(crowded.takers, t)
		} else {
			rest.takers = append(rest.takers, t)
		}
	}
	for _, p := range n.pools {
		if p.distance != unreachable {
			crowded.pools = append(crowded.pools, p)
			continue
		}
		p.shares = slices.DeleteFunc(p.shares, func(s share) bool { return n.all[s.member].distance != unreachable })
		rest.pools = append(rest.pools, p)
	}
	return crowded, rest
}

// fill places as many partitions as the limit allows, cheapest first, and counts them.
func (n *network) fill() int {
	placed := 0
	for n.measure() {
		for _, p := range n.pools {
			for p.unplaced > 0 && n.place(p) {
				p.unplaced--
				placed++
			}
		}
	}
	return placed
}

// measure finds each vertex's distance from the unplaced partitions, by
// Bellman-Ford, and reports whether they can reach a member with room.
func (n *network) measure() bool {
	var pools []*pool
	var takers []*taker
	for _, t := range n.takers {
		t.distance = unreachable
	}
	for _, p := range n.pools {
		p.distance = unreachable
		if p.unplaced > 0 && p.relax(0) {
			pools = append(pools, p)
		}
	}
	for len(pools) > 0 {
		for _, p := range pools {
			p.queued = false
			for _, s := range p.shares {
				if t := &n.all[s.member]; t.relax(p.distance + s.costToTake()) {
					takers = append(takers, t)
				}
			}
		}
		pools = pools[:0]
		for _, t := range takers {
			t.queued = false
			for _, h := range t.holdings {
				if h.share.quota > 0 && h.pool.relax(t.distance+h.share.costToReturn()) {
					pools = append(pools, h.pool)
				}
			}
		}
		takers = takers[:0]
	}
	nearest := int64(unreachable)
	for _, t := range n.takers {
		if t.load < n.limit {
			nearest = min(nearest, t.distance)
		}
	}
	n.moves = nearest / move
	return nearest != unreachable
}

// relax records a shorter path, and reports whether v must join the queue.
func (v *vertex) relax(distance int64) bool {
	if distance >= v.distance {
		return false
	}
	wasQueued := v.queued
	v.distance, v.queued = distance, true
	return !wasQueued
}

// place sends one partition of p down a shortest path. A vertex with no such
// path left is marked unreachable until the next measure.
func (n *network) place(p *pool) bool {
	if p.distance == unreachable {
		return false
	}
	for range p.shares {
		s := &p.shares[p.advance(len(p.shares))]
		t := &n.all[s.member]
		if t.distance != p.distance+s.costToTake() || !n.makeRoom(t) {
			continue
		}
		s.quota++
		if s.quota == 1 {
			t.holdings = append(t.holdings, holding{p, s})
		}
		return true
	}
	p.distance = unreachable
	return false
}

// makeRoom lets t take one partition, by raising its load or passing another on.
func (n *network) makeRoom(t *taker) bool {
	if t.load < n.limit && t.distance/move == n.moves {
		t.load++
		return true
	}
	for range t.holdings {
		h := t.holdings[t.advance(len(t.holdings))]
		if h.share.quota > 0 && h.pool.distance == t.distance+h.share.costToReturn() && n.place(h.pool) {
			h.share.quota--
			return true
		}
	}
	t.distance = unreachable
	return false
}

// advance returns the next of the vertex's edges, in rotation.
func (v *vertex) advance(edges int) int {
	if v.cursor >= edges {
		v.cursor = 0
	}
	v.cursor++
	return v.cursor - 1
}

func (s share) costToTake() int64 {
	if s.quota < s.owned {
		return step
	}
	return step + move
}

func (s share) costToReturn() int64 {
	if s.quota > s.owned {
		return step - move
	}
	return step
}
