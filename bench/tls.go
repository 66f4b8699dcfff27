package main

import (
	"context"
	"fmt"
	"path/filepath"

	"github.com/troupe-go/troupe/bench/internal/workload"
)

// tlsSuite is the consume suite over TLS. It has a kfake of its own whatever -brokers says, since it must know the broker's authority.
func tlsSuite(ctx context.Context, shared *harness) (report, error) {
	h := &harness{options: shared.options, binaries: shared.binaries, built: shared.built, caFile: filepath.Join(shared.binaries, "ca.pem")}
	workloads, err := choose("workload", standardWorkloads, h.workloads, func(w workload.Workload) string { return w.Name })
	if err != nil {
		return report{}, err
	}
	clients, err := h.chooseClients(ctx, []client{troupeEach, troupeEachReuse, franz, franzPools})
	if err != nil {
		return report{}, err
	}
	if err := h.startFake(ctx); err != nil {
		return report{}, fmt.Errorf("start kfake: %w", err)
	}
	defer h.stopFake()
	results := consumeResults{new(grid), new(grid), new(grid)}
	for _, w := range workloads {
		if err := results.measure(ctx, h, w, clients); err != nil {
			return report{}, err
		}
	}
	return report{
		markdown: fmt.Sprintf("The consume suite's workloads, over TLS 1.3. A cell is the median of %d interleaved runs, with half their range.\n\n", h.runs) +
			results.cpu.table("CPU ns per record", "%.0f").String() +
			results.rate.table("million records per second", "%.2f").String() +
			results.ratios().String(),
		harness: h,
	}, nil
}
