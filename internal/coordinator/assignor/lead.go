package assignor

import (
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/troupe-go/troupe/kafka"
	"github.com/troupe-go/troupe/supervisor"
)

// Lead runs the assignor and returns one assignment for every member, in the
// order of g.Members. It is an error if Assign panics, or if its plan does not
// give each partition of each subscribed topic to exactly one subscriber.
//
// Under a cooperative assignor, a partition that another member still owns goes
// to nobody. That member revokes it and joins again, and the next round hands
// it over.
func Lead(a Assignor, g Group) ([]kmsg.SyncGroupRequestGroupAssignment, error) {
	l := newLayout(g.Members, g.Partitions)
	l.resolveClaims()
	plan, err := run(a, g)
	if err == nil {
		err = l.check(plan)
	}
	if err != nil {
		return nil, fmt.Errorf("assignor %q: %w", a.Name, err)
	}

	generation := g.Generation
	for _, member := range g.Members {
		generation = max(generation, member.Generation+1)
	}
	assignments := make([]kmsg.SyncGroupRequestGroupAssignment, len(g.Members))
	for m, member := range g.Members {
		share := plan[member.ID]
		if a.Cooperative {
			share = slices.DeleteFunc(slices.Clone(share), func(tp kafka.TopicPartition) bool {
				owner := l.find(tp).owners[tp.Partition]
				return owner != unclaimed && owner != m
			})
		}
		assignments[m].MemberID = member.ID
		assignments[m].MemberAssignment = encodeAssignment(a, share, generation)
	}
	return assignments, nil
}

func run(a Assignor, g Group) (plan Plan, err error) {
	if a.Assign == nil {
		return nil, errors.New("its Assign function is nil")
	}
	defer func() {
		if r := recover(); r != nil {
			err = fmt.Errorf("its Assign function failed: %w", supervisor.Recovered(r))
		}
	}()
	// Sorting the members in place is too easy a slip to let it mix up their shares.
	g.Members, g.Partitions = slices.Clone(g.Members), maps.Clone(g.Partitions)
	return a.Assign(g), nil
}

func (l layout) check(plan Plan) error {
	places := make(map[string]int, len(l.members))
	for m, member := range l.members {
		if _, twice := places[member.ID]; twice {
			return fmt.Errorf("the group lists member %q twice", member.ID)
		}
		places[member.ID] = m
	}
	given := make(map[kafka.TopicPartition]string)
	for _, id := range slices.Sorted(maps.Keys(plan)) {
		m, known := places[id]
		if !known {
			return fmt.Errorf("the plan names %q, which is not a member", id)
		}
		for _, tp := range plan[id] {
			t := l.find(tp)
			if t == nil {
				return fmt.Errorf("the plan gives %q to %q, but no subscribed topic has that partition", tp, id)
			}
			if _, subscribed := slices.BinarySearch(t.subscribers, m); !subscribed {
				return fmt.Errorf("the plan gives %q to %q, which does not subscribe to that topic", tp, id)
			}
			if other, twice := given[tp]; twice {
				return fmt.Errorf("the plan gives %q to both %q and %q", tp, other, id)
			}
			given[tp] = id
		}
	}
	for _, t := range l.topics {
		for p := range t.partitions {
			tp := kafka.TopicPartition{Topic: t.name, Partition: p}
			if _, ok := given[tp]; !ok {
				return fmt.Errorf("the plan gives %q to no member", tp)
			}
		}
	}
	return nil
}
