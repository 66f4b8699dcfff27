package assignor_test

import (
	"slices"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"
	"go.uber.org/goleak"

	"github.com/troupe-go/troupe/internal/coordinator/assignor"
	"github.com/troupe-go/troupe/kafka"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// failer is what testing and rapid have in common.
type failer interface {
	Helper()
	Fatalf(format string, args ...any)
}

func builtin(t failer, name string) assignor.Assignor {
	t.Helper()
	a, ok := assignor.Builtin(name)
	if !ok {
		t.Fatalf("no assignor is named %q", name)
	}
	return a
}

func parts(topic string, numbers ...int32) []kafka.TopicPartition {
	var partitions []kafka.TopicPartition
	for _, n := range numbers {
		partitions = append(partitions, kafka.TopicPartition{Topic: topic, Partition: n})
	}
	return partitions
}

// join returns the members as the coordinator would list them.
func join(a assignor.Assignor, members []assignor.Member) []kmsg.JoinGroupResponseMember {
	joined := make([]kmsg.JoinGroupResponseMember, len(members))
	for i, m := range members {
		s := assignor.Subscription{Topics: m.Topics, Rack: m.Rack, Previous: m.Owned, Generation: m.Generation}
		if a.Cooperative {
			s.Owned = m.Owned
		}
		joined[i] = kmsg.JoinGroupResponseMember{MemberID: m.ID, ProtocolMetadata: assignor.Subscribe(a, s)}
		if m.InstanceID != "" {
			joined[i].InstanceID = &m.InstanceID
		}
	}
	return joined
}

// lead does the leader's work on a join response.
func lead(t failer, a assignor.Assignor, g assignor.Group, joined []kmsg.JoinGroupResponseMember) []kmsg.SyncGroupRequestGroupAssignment {
	t.Helper()
	var err error
	if g.Members, err = assignor.Members(a, joined); err != nil {
		t.Fatalf("Members: %v", err)
	}
	assignments, err := assignor.Lead(a, g)
	if err != nil || len(assignments) != len(joined) {
		t.Fatalf("Lead gave %d assignments for %d members: %v", len(assignments), len(joined), err)
	}
	return assignments
}

func received(t failer, assignments []kmsg.SyncGroupRequestGroupAssignment) assignor.Plan {
	t.Helper()
	plan := assignor.Plan{}
	for _, a := range assignments {
		share, err := assignor.Assignment(a.MemberAssignment)
		if err != nil {
			t.Fatalf("Assignment: %v", err)
		}
		plan[a.MemberID] = share
	}
	return plan
}

// round runs one rebalance through every encoding.
func round(t failer, a assignor.Assignor, g assignor.Group) assignor.Plan {
	t.Helper()
	return received(t, lead(t, a, g, join(a, g.Members)))
}

// after returns the group once its members have taken up the plan.
func after(g assignor.Group, plan assignor.Plan) assignor.Group {
	g.Members = slices.Clone(g.Members)
	for i := range g.Members {
		g.Members[i].Owned, g.Members[i].Generation = plan[g.Members[i].ID], 9
	}
	return g
}

func wantPlan(t failer, got, want assignor.Plan) {
	t.Helper()
	for _, plan := range []assignor.Plan{got, want} {
		for id := range plan {
			if !slices.Equal(got[id], want[id]) {
				t.Fatalf("got %v, want %v", got, want)
			}
		}
	}
}
