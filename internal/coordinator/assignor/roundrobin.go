package assignor

import "slices"

// The round-robin assignors differ only in the order of the members.

// assignRoundRobin is Java's roundrobin.
func assignRoundRobin(g Group) Plan { return roundRobin(staticFirst(g.Members), g.Partitions) }

// assignInJoinOrder is KafkaEx's assign.
func assignInJoinOrder(g Group) Plan { return roundRobin(g.Members, g.Partitions) }

// assignLeaderFirst is brod's roundrobin_v2.
func assignLeaderFirst(g Group) Plan {
	members := g.Members
	if i := slices.IndexFunc(members, func(m Member) bool { return m.ID == g.Leader }); i > 0 {
		members = slices.Concat(members[i:i+1], members[:i], members[i+1:])
	}
	return roundRobin(members, g.Partitions)
}

// roundRobin runs one cursor over the members across all topics, passing over
// those that do not subscribe to the topic at hand.
func roundRobin(members []Member, partitions map[string]int32) Plan {
	l := newLayout(members, partitions)
	plan := make(Plan, len(members))
	cursor := 0
	for _, t := range l.topics {
		first, _ := slices.BinarySearch(t.subscribers, cursor)
		for p := range t.partitions {
			m := t.subscribers[(first+int(p))%len(t.subscribers)]
			l.give(plan, m, t, p)
			cursor = m + 1
		}
	}
	return plan
}
