package assignor_test

import (
	"fmt"
	"math/rand/v2"
	"testing"

	"github.com/troupe-go/troupe/internal/coordinator/assignor"
)

// largeGroup has 10,000 partitions. Each member takes each topic with the
// given chance.
func largeGroup(members, topics int, chance func(member, topic int) float64) assignor.Group {
	random := rand.New(rand.NewPCG(1, 2))
	g := assignor.Group{Partitions: map[string]int32{}, Members: make([]assignor.Member, members)}
	for t := range topics {
		name := fmt.Sprintf("shop.events.%04d", t)
		g.Partitions[name] = int32(10_000 / topics)
		for m := range g.Members {
			if random.Float64() < chance(m, t) {
				g.Members[m].Topics = append(g.Members[m].Topics, name)
			}
		}
	}
	for m := range g.Members {
		g.Members[m].ID = fmt.Sprintf("member-%03d", m)
	}
	return g
}

// BenchmarkLeader times Members and Lead, for 500 members after the change.
func BenchmarkLeader(b *testing.B) {
	equal := func(int, int) float64 { return 1 }
	half := func(int, int) float64 { return 0.5 }
	// Most members have too few topics to reach the average load.
	skewed := func(m, _ int) float64 { return 1 / float64(m+1) }
	// Each member shares topics with its neighbours alone, so load travels far.
	chain := func(m, t int) float64 { return float64(min(t-2*m+3, 2*m-t+4)) }
	// Each member has the topics of the one before it, and two more.
	nested := func(m, t int) float64 { return float64(2*m + 2 - t) }
	for _, name := range assignor.Names() {
		for _, shape := range []struct {
			name   string
			topics int
			chance func(int, int) float64
		}{
			{"1-equal", 1, equal}, {"1-half", 1, half},
			{"100-equal", 100, equal}, {"100-half", 100, half}, {"100-skewed", 100, skewed},
			{"1000-equal", 1000, equal}, {"1000-half", 1000, half}, {"1000-skewed", 1000, skewed},
			{"1000-chain", 1000, chain}, {"1000-nested", 1000, nested},
		} {
			for _, change := range []struct {
				name   string
				before int
			}{{"fresh", 0}, {"join", 499}, {"leave", 501}} {
				b.Run(name+"/"+shape.name+"/"+change.name, func(b *testing.B) {
					a, g := builtin(b, name), largeGroup(501, shape.topics, shape.chance)
					before := g
					before.Members = g.Members[:change.before]
					g = after(g, round(b, a, before))
					joined := join(a, g.Members[:500])
					b.ReportAllocs()
					for b.Loop() {
						lead(b, a, g, joined)
					}
				})
			}
		}
	}
}
