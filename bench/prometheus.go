package main

import (
	"context"
	"fmt"

	"github.com/troupe-go/troupe/bench/internal/workload"
)

var troupeScraped = client{"troupe-each-prometheus", "troupe", "each-scraped"}

// prometheusSuite measures what a Monitor and its collector cost.
func prometheusSuite(ctx context.Context, h *harness) (report, error) {
	workloads, err := choose("workload", standardWorkloads, h.workloads, func(w workload.Workload) string { return w.Name })
	if err != nil {
		return report{}, err
	}
	clients, err := h.chooseClients(ctx, []client{troupeEach, troupeScraped})
	if err != nil {
		return report{}, err
	}
	results := consumeResults{new(grid), new(grid), new(grid)}
	targets := table{{"workload", "CPU with Prometheus on", "target", ""}}
	for _, w := range workloads {
		if err := results.measure(ctx, h, w, clients); err != nil {
			return report{}, err
		}
		if extra := 100 * (results.gain(troupeEach, w.Name, troupeScraped) - 1); len(clients) == 2 {
			targets = append(targets, []string{w.Name, fmt.Sprintf("%+.1f%%", extra), "at most +5%", verdict(extra <= 5)})
		}
	}
	return report{
		markdown: fmt.Sprintf("The consume suite's workloads, with a Monitor whose metrics are gathered and encoded each second, and tracing off. "+
			"A cell is the median of %d interleaved runs, with half their range.\n\n", h.runs) +
			results.cpu.table("CPU ns per record", "%.1f").String() + targets.String(),
	}, nil
}
