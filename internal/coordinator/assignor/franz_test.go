package assignor_test

import (
	"slices"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"pgregory.net/rapid"

	"github.com/troupe-go/troupe/internal/coordinator/assignor"
)

// joinMixed has every other member write its metadata with franz-go.
func joinMixed(a assignor.Assignor, b kgo.GroupBalancer, members []assignor.Member) []kmsg.JoinGroupResponseMember {
	joined := join(a, members)
	for i := 1; i < len(members); i += 2 {
		owned := map[string][]int32{}
		for _, tp := range members[i].Owned {
			owned[tp.Topic] = append(owned[tp.Topic], tp.Partition)
		}
		joined[i].ProtocolMetadata = b.JoinGroupMetadata(members[i].Topics, owned, members[i].Generation)
	}
	return joined
}

func franzLeads(t failer, a assignor.Assignor, b kgo.GroupBalancer, g assignor.Group) assignor.Plan {
	t.Helper()
	balancer, topics, err := b.MemberBalancer(joinMixed(a, b, g.Members))
	if err != nil {
		t.Fatalf("franz-go could not read the members: %v", err)
	}
	counts := map[string]int32{}
	for topic := range topics {
		if n := g.Partitions[topic]; n > 0 {
			counts[topic] = n
		}
	}
	plan, err := balancer.(*kgo.ConsumerBalancer).BalanceOrError(counts)
	if err != nil {
		t.Fatalf("franz-go could not assign: %v", err)
	}
	return received(t, plan.IntoSyncAssignment())
}

// troupeLeads returns the plan as franz-go's members read it.
func troupeLeads(t failer, a assignor.Assignor, b kgo.GroupBalancer, g assignor.Group) assignor.Plan {
	t.Helper()
	plan := assignor.Plan{}
	for _, assignment := range lead(t, a, g, joinMixed(a, b, g.Members)) {
		share, err := b.ParseSyncAssignment(assignment.MemberAssignment)
		if err != nil {
			t.Fatalf("franz-go could not read its assignment: %v", err)
		}
		for _, tp := range wanted(g) {
			if slices.Contains(share[tp.Topic], tp.Partition) {
				plan[assignment.MemberID] = append(plan[assignment.MemberID], tp)
			}
		}
	}
	return plan
}

func TestRangeAndRoundRobinAgreeWithFranzGo(t *testing.T) {
	check(t, func(t *rapid.T) {
		g := drawGroup(t, 9, 5, 12, false)
		for _, b := range []kgo.GroupBalancer{kgo.RangeBalancer(), kgo.RoundRobinBalancer()} {
			a := builtin(t, b.ProtocolName())
			wantPlan(t, troupeLeads(t, a, b, g), franzLeads(t, a, b, g))
		}
	})
}

func TestNothingMovesWhenLeadershipPassesToOrFromFranzGo(t *testing.T) {
	check(t, func(t *rapid.T) {
		g := after(drawGroup(t, 9, 5, 12, true), nil)
		for _, b := range []kgo.GroupBalancer{kgo.StickyBalancer(), kgo.CooperativeStickyBalancer()} {
			a := builtin(t, b.ProtocolName())
			theirs, ours := franzLeads(t, a, b, g), troupeLeads(t, a, b, g)
			wantEachPartitionOnce(t, g, theirs)
			wantEachPartitionOnce(t, g, ours)
			wantPlan(t, troupeLeads(t, a, b, after(g, theirs)), theirs)
			wantPlan(t, franzLeads(t, a, b, after(g, ours)), ours)
		}
	})
}
