package main

import (
	"fmt"
	"math"
	"slices"

	"github.com/troupe-go/troupe/bench/internal/workload"
)

// Every figure here is NaN when a client or workload that it needs was not run, and its row is then left out.

// The targets for the geometric mean of records per CPU-second: over franz-go's by default, and over the better
// franz-go's with reuse_buffers.
const meanGain, reuseGain = 2.5, 2

// gains returns, by workload, a client's records per CPU-second over those of the best of its rivals.
func (r consumeResults) gains(c client, rivals ...client) []float64 {
	return perWorkload(func(name string) float64 { return r.gain(c, name, rivals...) })
}

func (r consumeResults) gain(c client, workload string, rivals ...client) float64 {
	return slices.Min(r.cpu.medians(rivals, workload)) / r.cpu.median(c, workload)
}

func perWorkload(figure func(name string) float64) (figures []float64) {
	for _, w := range standardWorkloads {
		figures = append(figures, figure(w.Name))
	}
	return figures
}

func (r consumeResults) ratios() table {
	t := table{slices.Concat([]string{"records per CPU-second, over franz-go's"}, r.cpu.columns, []string{"geometric mean"})}
	for _, c := range r.cpu.rows {
		if c == franz || !slices.Contains(r.cpu.rows, franz) {
			continue
		}
		row, gains := []string{c.name}, []float64(nil)
		for _, name := range r.cpu.columns {
			gains = append(gains, r.gain(c, name, franz))
		}
		for _, gain := range append(gains, geometricMean(gains)) {
			row = append(row, fmt.Sprintf("%.2f", gain))
		}
		t = append(t, row)
	}
	return t
}

func (r consumeResults) findings() []finding {
	return []finding{
		{"Five backlogs, geometric mean", "franz-go", perCPUSecond, geometricMean(r.gains(troupeEach, franz)), target{least: meanGain}},
		{"The same, with `reuse_buffers`", "the better franz-go", perCPUSecond, geometricMean(r.gains(troupeEachReuse, franz, franzPools)), target{least: reuseGain}},
		{"Five backlogs, the worst", "Kafka's Java consumer", perCPUSecond, slices.Min(r.gains(troupeEach, java)), target{least: 1}},
	}
}

func (r consumeResults) targets() table {
	t := table{{"client", "ratio", "measured", "target", ""}}
	peers := slices.DeleteFunc(slices.Clone(consumers), client.isTroupe)
	for _, c := range r.cpu.rows {
		atLeast := func(what string, got, want float64) {
			if !math.IsNaN(got) {
				t = append(t, []string{c.name, what, fmt.Sprintf("%.2f", got), fmt.Sprintf("at least %g", want), verdict(got >= want)})
			}
		}
		switch c {
		case troupeEach, troupeBatches:
			atLeast("records per CPU-second over franz-go's: geometric mean", geometricMean(r.gains(c, franz)), meanGain)
			atLeast("the same: small", r.gain(c, workload.Small.Name, franz), 3)
			atLeast("the same: headers", r.gain(c, workload.Headers.Name, franz), 2.5)
			atLeast("the same: worst workload", slices.Min(r.gains(c, franz)), 1.2)
			atLeast("records per CPU-second over Java's: worst workload", slices.Min(r.gains(c, java)), 1)
		case troupeEachReuse, troupeBatchesReuse:
			atLeast("records per CPU-second over the better franz-go's: geometric mean", geometricMean(r.gains(c, franz, franzPools)), reuseGain)
		default:
			continue
		}
		atLeast("records per second over the best peer's: worst workload", slices.Min(perWorkload(func(name string) float64 {
			return r.rate.median(c, name) / slices.Max(r.rate.medians(peers, name))
		})), 1)
		atLeast("franz-go's peak RSS over this client's: worst workload", slices.Min(perWorkload(func(name string) float64 {
			return r.rss.median(franz, name) / r.rss.median(c, name)
		})), 1)
	}
	return t
}
