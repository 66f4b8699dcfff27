package assignor_test

import (
	"flag"
	"fmt"
	"maps"
	"math"
	"slices"
	"testing"

	"pgregory.net/rapid"

	"github.com/troupe-go/troupe/internal/coordinator/assignor"
	"github.com/troupe-go/troupe/kafka"
)

// check runs a property from a fixed seed, unless -rapid.seed gives another.
func check(t *testing.T, property func(*rapid.T)) {
	t.Helper()
	if seed := flag.Lookup("rapid.seed").Value; seed.String() == "0" {
		if err := seed.Set("1"); err != nil {
			t.Fatal(err)
		}
	}
	rapid.Check(t, property)
}

// drawGroup includes topics that are missing or unwanted, and claims that are
// stale, contested, or on partitions that the claimant cannot have.
func drawGroup(t *rapid.T, members, topics int, partitions int32, alike bool) assignor.Group {
	g := assignor.Group{Partitions: map[string]int32{}}
	names := []string{"missing"}
	for i := range rapid.IntRange(1, topics).Draw(t, "topics") {
		names = append(names, fmt.Sprint("t", i))
		g.Partitions[names[i+1]] = rapid.Int32Range(0, partitions).Draw(t, "partitions")
	}
	for i := range rapid.IntRange(1, members).Draw(t, "members") {
		m := assignor.Member{ID: fmt.Sprint("m", i), Generation: rapid.Int32Range(-1, 2).Draw(t, "generation")}
		for _, name := range names {
			if alike || rapid.Bool().Draw(t, "subscribes") {
				m.Topics = append(m.Topics, name)
			}
		}
		g.Members = append(g.Members, m)
	}
	g.Leader = rapid.SampledFrom(g.Members).Draw(t, "leader").ID
	for _, name := range names {
		for p := range g.Partitions[name] + 1 {
			for _, i := range rapid.SliceOfN(rapid.IntRange(0, len(g.Members)-1), 0, 3).Draw(t, "claimants") {
				g.Members[i].Owned = append(g.Members[i].Owned, parts(name, p)...)
			}
		}
	}
	return g
}

// wanted lists the existing partitions that have a subscriber.
func wanted(g assignor.Group) []kafka.TopicPartition {
	var all []kafka.TopicPartition
	for _, name := range slices.Sorted(maps.Keys(g.Partitions)) {
		if slices.ContainsFunc(g.Members, func(m assignor.Member) bool { return slices.Contains(m.Topics, name) }) {
			for p := range g.Partitions[name] {
				all = append(all, parts(name, p)...)
			}
		}
	}
	return all
}

func wantEachPartitionOnce(t failer, g assignor.Group, plan assignor.Plan) {
	t.Helper()
	var got []kafka.TopicPartition
	for _, m := range g.Members {
		for _, tp := range plan[m.ID] {
			if !slices.Contains(m.Topics, tp.Topic) {
				t.Fatalf("%s got %v without subscribing", m.ID, tp)
			}
			got = append(got, tp)
		}
	}
	slices.SortFunc(got, kafka.TopicPartition.Compare)
	if want := wanted(g); !slices.Equal(got, want) {
		t.Fatalf("assigned %v, want %v", got, want)
	}
}

// owns reports whether m's claim on tp is newer than every other.
func owns(g assignor.Group, m assignor.Member, tp kafka.TopicPartition) bool {
	return slices.Contains(m.Owned, tp) && !slices.ContainsFunc(g.Members, func(o assignor.Member) bool {
		return o.ID != m.ID && o.Generation >= m.Generation && slices.Contains(o.Owned, tp)
	})
}

func TestEagerPlansAreCompleteAndDisjoint(t *testing.T) {
	check(t, func(t *rapid.T) {
		g := drawGroup(t, 12, 8, 20, false)
		for _, name := range assignor.Names() {
			if a := builtin(t, name); !a.Cooperative {
				wantEachPartitionOnce(t, g, round(t, a, g))
			}
		}
	})
}

func TestEqualSubscriptionsGetLoadsWithinOne(t *testing.T) {
	check(t, func(t *rapid.T) {
		for _, name := range assignor.Names() {
			topics := 5
			if name == "range" { // it balances each topic by itself
				topics = 1
			}
			g := drawGroup(t, 9, topics, 20, true)
			plan := builtin(t, name).Assign(g)
			var loads []int
			for _, m := range g.Members {
				loads = append(loads, len(plan[m.ID]))
			}
			if slices.Max(loads)-slices.Min(loads) > 1 {
				t.Fatalf("%s gave the loads %v", name, loads)
			}
		}
	})
}

// The cost of a plan is the sum of its squared loads, which is least when they
// are most even, and far behind that the partitions not left with an owner.
const unevenness = 1000

func cost(g assignor.Group, plan assignor.Plan) int {
	total := 0
	for _, m := range g.Members {
		total += unevenness * len(plan[m.ID]) * len(plan[m.ID])
		for _, tp := range plan[m.ID] {
			if !owns(g, m, tp) {
				total++
			}
		}
	}
	return total
}

// leastCost searches all plans, keeping the cheapest way to each set of loads.
func leastCost(g assignor.Group) int {
	best := map[[5]int]int{{}: 0}
	for _, tp := range wanted(g) {
		next := map[[5]int]int{}
		for i, m := range g.Members {
			if !slices.Contains(m.Topics, tp.Topic) {
				continue
			}
			moved := 1
			if owns(g, m, tp) {
				moved = 0
			}
			for loads, c := range best {
				c += moved + unevenness*(2*loads[i]+1)
				loads[i]++
				if old, ok := next[loads]; !ok || c < old {
					next[loads] = c
				}
			}
		}
		best = next
	}
	least := math.MaxInt
	for _, c := range best {
		least = min(least, c)
	}
	return least
}

func TestStickyIsMostEvenAndThenMovesLeast(t *testing.T) {
	check(t, func(t *rapid.T) {
		for _, alike := range []bool{true, false, false, false} {
			g := drawGroup(t, 5, 5, 4, alike)
			plan := round(t, builtin(t, "sticky"), g)
			if got, want := cost(g, plan), leastCost(g); got != want {
				t.Fatalf("%v costs %d, but a plan exists that costs %d", plan, got, want)
			}
		}
	})
}

func TestCooperativeHandOverEndsInTheSecondRound(t *testing.T) {
	check(t, func(t *rapid.T) {
		a := builtin(t, "cooperative-sticky")
		g := drawGroup(t, 20, 10, 20, rapid.Bool().Draw(t, "alike"))
		first := round(t, a, g)
		second := round(t, a, after(g, first))
		for _, m := range g.Members {
			for _, tp := range first[m.ID] {
				claimed := slices.ContainsFunc(g.Members, func(o assignor.Member) bool { return slices.Contains(o.Owned, tp) })
				if claimed && !owns(g, m, tp) {
					t.Fatalf("%s got %v while another member held it", m.ID, tp)
				}
				if !slices.Contains(second[m.ID], tp) {
					t.Fatalf("the second round took %v from %s", tp, m.ID)
				}
			}
		}
		wantEachPartitionOnce(t, g, second)
		wantPlan(t, round(t, a, after(g, second)), second)
	})
}
