package main

import (
	"context"
	"fmt"
	"slices"

	"github.com/troupe-go/troupe/bench/internal/workload"
)

var (
	troupeOnePaused        = client{"paused", "troupe", "one-paused"}
	troupeOnePanicking     = client{"panicking", "troupe", "one-panicking"}
	troupeOnePanickingFast = client{"panicking-every-10ms", "troupe", "one-panicking-fast"}
)

// isolationSuite measures 11 partitions beside a twelfth that panics on every attempt. The baseline pauses the
// twelfth: were it healthy, it would take CPU time from the others, and flatter the result.
func isolationSuite(ctx context.Context, h *harness) (report, error) {
	clients, err := h.chooseClients(ctx, []client{troupeOnePaused, troupeOnePanicking, troupeOnePanickingFast})
	if err != nil {
		return report{}, err
	}
	w := workload.Zstd
	healthy, err := h.fill(ctx, w, standardPartitions, 5*w.Records) // long enough for several restarts
	if err != nil {
		return report{}, err
	}
	healthy.Partitions--
	// The first read of a topic is slow, whoever makes it.
	if _, err := h.execute(ctx, clients[0], jobFor(healthy)); err != nil {
		return report{}, err
	}
	results, err := h.interleave(ctx, clients, func(client) workload.Topic { return healthy })
	if err != nil {
		return report{}, err
	}
	markdown := fmt.Sprintf("The other %d of %d partitions (%s). A cell is the median of %d runs. The last row does not let the restart backoff grow.\n\n%s",
		healthy.Partitions, standardPartitions, w.About, h.runs, results.table("the twelfth partition", "%.0f"))
	if slices.Contains(clients, troupeOnePaused) && slices.Contains(clients, troupeOnePanicking) {
		kept := results.median(troupeOnePanicking, rateColumn) / results.median(troupeOnePaused, rateColumn)
		markdown += table{
			{"target", "measured", "verdict"},
			{"the others keep 95% of their rate beside one that panics", fmt.Sprintf("%.0f%%", 100*kept), verdict(kept >= 0.95)},
		}.String()
	}
	return report{markdown: markdown}, nil
}
