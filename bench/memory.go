package main

import (
	"context"
	"fmt"

	"github.com/troupe-go/troupe/bench/internal/workload"
)

const (
	defaultMemoryLimit = 64 << 20 // Troupe's memory_limit
	allowedHeap        = defaultMemoryLimit * 5 / 4
)

// memorySuite stalls each client's handler on its first record, and watches how much of a backlog it then takes in.
func memorySuite(ctx context.Context, h *harness) (report, error) {
	clients, err := h.chooseClients(ctx, []client{troupeEach, troupeBatches, troupeEachReuse, troupeBatchesReuse, franz})
	if err != nil {
		return report{}, err
	}
	w := workload.Zstd
	topic, err := h.fill(ctx, w, standardPartitions, int64(h.backlogGB*1e9)/int64(w.ValueBytes))
	if err != nil {
		return report{}, err
	}
	t := table{{"client", "live heap, MiB", "peak RSS, MiB", fmt.Sprintf("live heap within `memory_limit` plus 25%% (%.0f MiB)", mebibytes(allowedHeap))}}
	for _, c := range clients {
		job := jobFor(topic)
		job.Stall = h.stall
		result, err := h.execute(ctx, c, job)
		if err != nil {
			return report{}, err
		}
		row := []string{c.name, fmt.Sprintf("%.1f", mebibytes(result.LiveHeap)), fmt.Sprintf("%.0f", mebibytes(result.PeakRSS)), ""}
		if c.isTroupe() {
			row[3] = verdict(result.LiveHeap <= allowedHeap)
		}
		t = append(t, row)
	}
	return report{markdown: fmt.Sprintf(
		"The handler stalls for %v before a backlog of %.3g GB (%s; %d partitions). "+
			"Live heap is the most that survived a collection in that time.\n\n%s",
		h.stall, float64(topic.Total())*float64(w.ValueBytes)/1e9, w.About, topic.Partitions, t)}, nil
}
