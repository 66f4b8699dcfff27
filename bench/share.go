package main

import (
	"context"
	"fmt"

	"github.com/troupe-go/troupe/bench/internal/workload"
)

var (
	troupeShare      = client{"troupe", "troupe", "share"}
	troupeShareEight = client{"troupe-8", "troupe", "share-8"}
	franzShare       = client{"franz-go", "franz", "share"}
)

// The targets, over franz-go's records per second and per CPU-second.
const shareRate, shareGain = 3, 2

// shareSuite measures a share group on one partition, with a handler that takes no time.
func shareSuite(ctx context.Context, h *harness) (report, error) {
	clients, err := h.chooseClients(ctx, []client{troupeShare, troupeShareEight, franzShare})
	if err != nil {
		return report{}, err
	}
	w := workload.Small
	topic, err := h.fill(ctx, w, 1, 2_000_000)
	if err != nil {
		return report{}, err
	}
	results, err := h.compare(ctx, clients, topic)
	if err != nil {
		return report{}, err
	}
	targets := table{{"target", "measured", "verdict"}}
	if len(clients) == 3 {
		for _, t := range []struct {
			name, column string
			of, to       client
			least        float64
		}{
			{"3x franz-go's records per second", rateColumn, troupeShare, franzShare, shareRate},
			{"2x its records per CPU-second", cpuColumn, franzShare, troupeShare, shareGain},
			{"eight members no slower than one", rateColumn, troupeShareEight, troupeShare, 1},
		} {
			ratio := results.median(t.of, t.column) / results.median(t.to, t.column)
			targets = append(targets, []string{t.name, fmt.Sprintf("%.2fx", ratio), verdict(ratio >= t.least)})
		}
	}
	findings := []finding{
		{"Share group", "franz-go", rateColumn, results.median(troupeShare, rateColumn) / results.median(franzShare, rateColumn), target{least: shareRate}},
		{"Share group", "franz-go", perCPUSecond, efficiency(results, troupeShare) / efficiency(results, franzShare), target{least: shareGain}},
	}
	return report{markdown: fmt.Sprintf("An instant handler on one partition (%s), with each client's defaults. troupe-8 is eight members in one process. "+
		"A cell is the median of %d interleaved runs, with half their range.\n\n%s%s", w.About, h.runs, results.table("share group", "%.0f"), targets), findings: findings}, nil
}
