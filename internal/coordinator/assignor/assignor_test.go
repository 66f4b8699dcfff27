package assignor_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/troupe-go/troupe/internal/coordinator/assignor"
	"github.com/troupe-go/troupe/kafka"
)

func TestOnlyListedNamesAreBuiltIn(t *testing.T) {
	want := []string{"cooperative-sticky", "range", "roundrobin", "sticky", "roundrobin_v2", "assign"}
	if got := assignor.Names(); !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
	if _, ok := assignor.Builtin("uniform"); ok {
		t.Error("an unknown name was found")
	}
}

func TestEachAssignorOrdersMembersAsItsOriginDoes(t *testing.T) {
	a := []string{"a"}
	g := assignor.Group{Leader: "w", Partitions: map[string]int32{"a": 5}, Members: []assignor.Member{
		{ID: "x", Topics: a}, {ID: "y", InstanceID: "2", Topics: a}, {ID: "w", Topics: a}, {ID: "z", InstanceID: "1", Topics: a},
	}}
	for name, want := range map[string]assignor.Plan{
		"range":         {"z": parts("a", 0, 1), "y": parts("a", 2), "w": parts("a", 3), "x": parts("a", 4)},
		"roundrobin":    {"z": parts("a", 0, 4), "y": parts("a", 1), "w": parts("a", 2), "x": parts("a", 3)},
		"roundrobin_v2": {"w": parts("a", 0, 4), "x": parts("a", 1), "y": parts("a", 2), "z": parts("a", 3)},
		"assign":        {"x": parts("a", 0, 4), "y": parts("a", 1), "w": parts("a", 2), "z": parts("a", 3)},
	} {
		t.Run(name, func(t *testing.T) { wantPlan(t, round(t, builtin(t, name), g), want) })
	}
}

func TestBrodCursorPassesOverMembersThatDoNotSubscribe(t *testing.T) {
	g := assignor.Group{Leader: "L", Partitions: map[string]int32{"a": 3, "b": 2}, Members: []assignor.Member{
		{ID: "M", Topics: []string{"a"}}, {ID: "L", Topics: []string{"b", "a"}},
	}}
	wantPlan(t, round(t, builtin(t, "roundrobin_v2"), g),
		assignor.Plan{"L": append(parts("a", 0, 2), parts("b", 0, 1)...), "M": parts("a", 1)})
}

func TestStickyGivesANewMemberPartOfEveryTopic(t *testing.T) {
	a, topics := builtin(t, "sticky"), []string{"a", "b", "c"}
	g := assignor.Group{Partitions: map[string]int32{"a": 6, "b": 6, "c": 6}, Members: []assignor.Member{
		{ID: "x", Topics: topics}, {ID: "y", Topics: topics},
	}}
	g = after(g, round(t, a, g))
	g.Members = append(g.Members, assignor.Member{ID: "z", Topics: topics})
	for id, share := range round(t, a, g) {
		counts := map[string]int{}
		for _, tp := range share {
			counts[tp.Topic]++
		}
		if counts["a"] != 2 || counts["b"] != 2 || counts["c"] != 2 {
			t.Errorf("%s got %v, want two of each topic", id, share)
		}
	}
}

func fixed(plan assignor.Plan) func(assignor.Group) assignor.Plan {
	return func(assignor.Group) assignor.Plan { return plan }
}

func TestCooperativeLeaderWithholdsWhatAnotherMemberHolds(t *testing.T) {
	const none = 0
	for name, c := range map[string]struct {
		claims  [3]int32 // the generation in which x, y and z claim the partition
		granted bool     // to x
	}{
		"unclaimed":                 {[3]int32{}, true},
		"its own":                   {[3]int32{3}, true},
		"another's":                 {[3]int32{none, 3}, false},
		"newer than the rival":      {[3]int32{3, 2}, true},
		"older than the rival":      {[3]int32{2, 3}, false},
		"as old as the rival":       {[3]int32{3, 3}, false},
		"newer than two that tie":   {[3]int32{3, 2, 2}, true},
		"tied, with an older rival": {[3]int32{3, 3, 2}, false},
	} {
		t.Run(name, func(t *testing.T) {
			g := assignor.Group{Partitions: map[string]int32{"a": 1}}
			for i, id := range []string{"x", "y", "z"} {
				g.Members = append(g.Members, assignor.Member{ID: id, Topics: []string{"a"}, Generation: c.claims[i]})
				if c.claims[i] != none {
					g.Members[i].Owned = parts("a", 0)
				}
			}
			want := assignor.Plan{}
			if c.granted {
				want["x"] = parts("a", 0)
			}
			a := assignor.Assignor{Name: "mine", Cooperative: true, Assign: fixed(assignor.Plan{"x": parts("a", 0)})}
			wantPlan(t, round(t, a, g), want)
			slices.Reverse(g.Members)
			wantPlan(t, round(t, a, g), want)
		})
	}
}

func TestLeadRefusesABadPlan(t *testing.T) {
	g := assignor.Group{Partitions: map[string]int32{"a": 2}, Members: []assignor.Member{
		{ID: "x", Topics: []string{"a"}}, {ID: "y", Topics: []string{"a"}}, {ID: "z"},
	}}
	for want, assign := range map[string]func(assignor.Group) assignor.Plan{
		`"a-1" to no member`:                     fixed(assignor.Plan{"x": parts("a", 0)}),
		`"a-1" to both "x" and "y"`:              fixed(assignor.Plan{"x": parts("a", 0, 1), "y": parts("a", 1)}),
		`"a-1" to "z", which does not subscribe`: fixed(assignor.Plan{"x": parts("a", 0), "z": parts("a", 1)}),
		`"a-2" to "x", but no subscribed topic`:  fixed(assignor.Plan{"x": parts("a", 0, 1, 2)}),
		`"a--1" to "x", but no subscribed topic`: fixed(assignor.Plan{"x": parts("a", -1, 0, 1)}),
		`"b-0" to "x", but no subscribed topic`:  fixed(assignor.Plan{"x": parts("b", 0)}),
		`"w", which is not a member`:             fixed(assignor.Plan{"w": parts("a", 0, 1)}),
		`failed: panic: oops`:                    func(assignor.Group) assignor.Plan { panic("oops") },
		`is nil`:                                 nil,
	} {
		_, err := assignor.Lead(assignor.Assignor{Name: "mine", Assign: assign}, g)
		if err == nil || !strings.Contains(err.Error(), want) || !strings.Contains(err.Error(), `"mine"`) {
			t.Errorf("got %v, want an error of \"mine\" with %s", err, want)
		}
	}
}

func TestLeadRefusesAMemberListedTwice(t *testing.T) {
	_, err := assignor.Lead(builtin(t, "range"), assignor.Group{Members: []assignor.Member{{ID: "x"}, {ID: "x"}}})
	if err == nil || !strings.Contains(err.Error(), `"x" twice`) {
		t.Errorf("got %v", err)
	}
}

func TestAssignMayReorderTheMembers(t *testing.T) {
	g := assignor.Group{Partitions: map[string]int32{"a": 1}, Members: []assignor.Member{{ID: "x", Topics: []string{"a"}}, {ID: "y"}}}
	want := assignor.Plan{"x": parts("a", 0)}
	wantPlan(t, round(t, assignor.Assignor{Name: "mine", Assign: func(g assignor.Group) assignor.Plan {
		slices.Reverse(g.Members)
		return want
	}}, g), want)
}

func TestOnlyOldBrodCommitsAreUpgraded(t *testing.T) {
	for metadata, want := range map[string]int64{
		"app@h1/<0.77.0>":    8,
		"'app@h-1'/<0.77.2>": 8,
		"app@h1/<0,6,0>":     8,
		"2016-01-02:03:04:05.000006 app@h1 <0.77.0>": 8,
		assignor.BrodPrefix + "app@h1/<0.77.0>":      7,
		"+1/x":                                       7, "": 7, "app/<0.77.0>": 7, "app@h1/<1.77.0>": 7, "app@h1/<0.77.0> x": 7,
	} {
		if got := assignor.UpgradeOffset(7, metadata); got != want {
			t.Errorf("%q: got %d, want %d", metadata, got, want)
		}
		if got := assignor.UpgradeOffset(-1, metadata); got != -1 {
			t.Errorf("%q: no commit became offset %d", metadata, got)
		}
	}
}

// An assignor for a group with one active member and standbys.
func ExampleAssignor() {
	failover := assignor.Assignor{Name: "failover", Assign: func(g assignor.Group) assignor.Plan {
		plan := assignor.Plan{}
		for topic, count := range g.Partitions {
			i := slices.IndexFunc(g.Members, func(m assignor.Member) bool { return slices.Contains(m.Topics, topic) })
			if i < 0 {
				continue
			}
			active := g.Members[i].ID
			for p := range count {
				plan[active] = append(plan[active], kafka.TopicPartition{Topic: topic, Partition: p})
			}
		}
		return plan
	}}

	orders := []string{"orders"}
	fmt.Println(failover.Assign(assignor.Group{
		Members:    []assignor.Member{{ID: "a", Topics: orders}, {ID: "b", Topics: orders}},
		Partitions: map[string]int32{"orders": 2},
	}))
	// Output: map[a:[orders-0 orders-1]]
}
