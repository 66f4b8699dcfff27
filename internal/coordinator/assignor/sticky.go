package assignor

import (
	"encoding/binary"
	"slices"
)

// assignSticky returns, of the plans whose loads are as even as the
// subscriptions allow, one that leaves the most partitions with their owners.
//
// Being exact is what ends a cooperative hand-over after two rounds. The first
// round leaves each member with part of a most even plan, so the second has a
// most even plan that takes nothing from anyone, and must choose such a plan.
func assignSticky(g Group) Plan {
	l := newLayout(staticFirst(g.Members), g.Partitions)
	l.resolveClaims()
	pools := newPools(l)
	balance(pools, len(l.members))
	plan := make(Plan, len(l.members))
	for _, p := range pools {
		p.deal(l, plan)
	}
	return plan
}

// pool is the topics that have the same subscribers. Their partitions are
// interchangeable, so balancing needs only to count them.
type pool struct {
	topics []*topic
	size   int
	shares []share // ascending by member

	// The state of the search in balance.
	unplaced int
	vertex
}

// share is one subscriber's part of a pool.
type share struct {
	member int32
	owned  int32 // how many of the pool's partitions it has
	quota  int32 // how many it is to have
}

func newPools(l layout) []*pool {
	var pools []*pool
	var key []byte
	bySubscribers := make(map[string]*pool)
	for _, t := range l.topics {
		key = key[:0]
		for _, m := range t.subscribers {
			key = binary.AppendUvarint(key, uint64(m))
		}
		p := bySubscribers[string(key)]
		if p == nil {
			p = &pool{shares: make([]share, len(t.subscribers))}
			for i, m := range t.subscribers {
				p.shares[i].member = int32(m)
			}
			bySubscribers[string(key)] = p
			pools = append(pools, p)
		}
		p.topics = append(p.topics, t)
		p.size += int(t.partitions)
		for _, owner := range t.owners {
			if i, ok := p.shareOf(owner); ok {
				p.shares[i].owned++
			}
		}
	}
	return pools
}

func (p *pool) shareOf(member int) (int, bool) {
	return slices.BinarySearchFunc(p.shares, member, func(s share, m int) int { return int(s.member) - m })
}

// deal turns quotas into partitions. Topics differ in traffic, so it spreads
// each over the members, and takes from each when a member has too many.
func (p *pool) deal(l layout, plan Plan) {
	// An owner earns its quota in credit for each partition that it owns, and
	// keeps the partition if it can pay its owned count. That keeps exactly the
	// quota, at even intervals, and each owner starts at another point.
	credit := make([]int, len(p.shares))
	var short []share
	for i, s := range p.shares {
		if s.owned > 0 {
			credit[i] = i % int(s.owned)
		}
		if s.quota > s.owned {
			short = append(short, s)
		}
	}
	for _, t := range p.topics {
		for partition := range t.partitions {
			if i, ok := p.shareOf(t.owners[partition]); ok {
				s := p.shares[i]
				credit[i] += int(s.quota)
				if credit[i] >= int(s.owned) {
					credit[i] -= int(s.owned)
					l.give(plan, int(s.member), t, partition)
					continue
				}
			}
			s := short[0]
			short = short[1:]
			l.give(plan, int(s.member), t, partition)
			s.owned++
			if s.owned < s.quota {
				short = append(short, s)
			}
		}
	}
}
