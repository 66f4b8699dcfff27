package assignor

import (
	"cmp"
	"maps"
	"slices"

	"github.com/troupe-go/troupe/kafka"
)

// layout indexes a group by topic. A member is known by its place in members.
type layout struct {
	members []Member
	topics  []*topic // those with a partition and a subscriber, sorted by name
	byName  map[string]*topic
}

type topic struct {
	name        string
	partitions  int32
	subscribers []int // ascending
	owners      []int // by partition, once resolveClaims has run
}

// Values of topic.owners that name no member.
const (
	unclaimed = -1
	contested = -2 // claimed by several members in the same generation
)

func newLayout(members []Member, partitions map[string]int32) layout {
	l := layout{members: members, byName: make(map[string]*topic, len(partitions))}
	var subscribed []*topic
	for m, member := range members {
		// Members mostly subscribe alike, and comparing is cheaper than hashing.
		if m == 0 || !slices.Equal(member.Topics, members[m-1].Topics) {
			subscribed = subscribed[:0]
			for _, name := range member.Topics {
				t := l.byName[name]
				if t == nil {
					if partitions[name] <= 0 {
						continue
					}
					t = &topic{name: name, partitions: partitions[name]}
					l.byName[name] = t
				}
				subscribed = append(subscribed, t)
			}
		}
		for _, t := range subscribed {
			if n := len(t.subscribers); n == 0 || t.subscribers[n-1] != m {
				t.subscribers = append(t.subscribers, m)
			}
		}
	}
	l.topics = slices.SortedFunc(maps.Values(l.byName), func(a, b *topic) int { return cmp.Compare(a.name, b.name) })
	return l
}

// find returns the topic of a partition, or nil if the group has no such partition.
func (l layout) find(tp kafka.TopicPartition) *topic {
	if t := l.byName[tp.Topic]; t != nil && tp.Partition >= 0 && tp.Partition < t.partitions {
		return t
	}
	return nil
}

// resolveClaims makes each partition's owner the claimant of the highest generation.
func (l layout) resolveClaims() {
	for _, t := range l.topics {
		t.owners = slices.Repeat([]int{unclaimed}, int(t.partitions))
	}
	newest := make(map[kafka.TopicPartition]int32) // of the contested partitions
	for m, member := range l.members {
		for _, tp := range member.Owned {
			t := l.find(tp)
			if t == nil || t.owners[tp.Partition] == m {
				continue
			}
			owner := &t.owners[tp.Partition]
			rival := newest[tp]
			if *owner >= 0 {
				rival = l.members[*owner].Generation
			}
			switch {
			case *owner == unclaimed || member.Generation > rival:
				*owner = m
			case member.Generation == rival:
				*owner, newest[tp] = contested, rival
			}
		}
	}
}

// give adds a partition to a member's share of the plan.
func (l layout) give(plan Plan, m int, t *topic, partition int32) {
	id := l.members[m].ID
	plan[id] = append(plan[id], kafka.TopicPartition{Topic: t.name, Partition: partition})
}

// staticFirst orders members as Java does: static ones by instance id, then the
// rest by member id. A static member so keeps its place when its member id changes.
func staticFirst(members []Member) []Member {
	return slices.SortedFunc(slices.Values(members), func(a, b Member) int {
		switch {
		case a.InstanceID != "" && b.InstanceID == "":
			return -1
		case a.InstanceID == "" && b.InstanceID != "":
			return 1
		}
		return cmp.Or(cmp.Compare(a.InstanceID, b.InstanceID), cmp.Compare(a.ID, b.ID))
	})
}
