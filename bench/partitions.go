package main

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/troupe-go/troupe/bench/internal/workload"
)

// partitionsRecords is 3,000 for each of 10,000 partitions. The cost of starting a partition is spread over those.
const partitionsRecords = 30_000_000

var troupeUnhurried = client{"troupe-franz-intervals", "troupe", "each-unhurried"}

// partitionsSuite reads the same records from ever more partitions, and then lets the client sit idle on them.
func partitionsSuite(ctx context.Context, h *harness) (report, error) {
	clients, err := h.chooseClients(ctx, []client{troupeEach, troupeUnhurried, franz})
	if err != nil {
		return report{}, err
	}
	counts := []int{standardPartitions, 1000, 10_000}
	if h.scale < 1 {
		counts = []int{standardPartitions, standardPartitions + int(10_000*h.scale)}
	}
	var cpu, idleCPU, idleMemory grid
	for _, count := range counts {
		topic, err := h.fill(ctx, workload.Small, count, partitionsRecords)
		if err != nil {
			return report{}, err
		}
		column := fmt.Sprint(count)
		for run := range h.runs + 1 {
			for _, c := range clients {
				job := jobFor(topic)
				if run > 0 && c == troupeUnhurried {
					continue // only its idling differs
				} else if run == 0 {
					job.Idle = 2 * h.stall // this run also warms the broker up, so its reading is not counted
				}
				result, err := h.read(ctx, c, job, topic)
				if err != nil {
					return report{}, err
				}
				if run > 0 {
					cpu.add(c, column, float64(result.CPU)/float64(topic.Total()))
					continue
				}
				idleCPU.add(c, column, float64(result.IdleCPU)/float64(time.Millisecond)/job.Idle.Seconds())
				idleMemory.add(c, column, float64(result.IdleMemory))
			}
		}
	}

	t := table{{"partitions", "client", "CPU ns per record", "idle CPU, ms per second", "KB per idle partition", "targets"}}
	base := idleCPU.columns[0]
	for i, column := range idleCPU.columns {
		for _, c := range clients {
			row := []string{column, c.name, "", fmt.Sprintf("%.2f", idleCPU.median(c, column)), "", ""}
			if c != troupeUnhurried {
				row[2] = fmt.Sprintf("%.0f", cpu.median(c, column))
			}
			if i > 0 {
				each := (idleMemory.median(c, column) - idleMemory.median(c, base)) / float64(counts[i]-counts[0]) / 1000
				row[4] = fmt.Sprintf("%.1f", each)
				if growth := cpu.median(c, column) / cpu.median(c, base); c == troupeEach {
					most := 1.5
					if counts[i] > 1000 {
						most = 1.75
					}
					row[5] = fmt.Sprintf("%.2fx the CPU of %s, at most %g: %s; under 32 KB: %s", growth, base, most, verdict(growth <= most), verdict(each < 32))
				} else if c == troupeUnhurried && slices.Contains(clients, franz) {
					row[5] = "idle CPU, at most franz-go's: " + verdict(idleCPU.median(c, column) <= idleCPU.median(franz, column))
				}
			}
			t = append(t, row)
		}
	}
	return report{markdown: fmt.Sprintf("%.3g million records (%s), with the start-up counted; median of %d runs. "+
		"Idle figures are from one spell of %v, which begins as long after the last record; memory is the live heap and the stacks. "+
		"`%s` polls, heartbeats and commits as seldom as franz-go does by default: every 5, 3 and 5 s.\n\n%s",
		partitionsRecords*h.scale/1e6, workload.Small.About, h.runs, 2*h.stall, troupeUnhurried.name, t)}, nil
}
