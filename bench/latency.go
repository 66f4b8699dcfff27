package main

import (
	"context"
	"fmt"
	"log"
	"time"

	"github.com/troupe-go/troupe/bench/internal/child"
)

const latencySeconds = 5

// latencySuite times records from a client's producer to a handler of the same client's consumer group.
func latencySuite(ctx context.Context, h *harness) (report, error) {
	ours, theirs := client{"troupe", "troupe", "latency"}, client{"franz-go", "franz", "latency"}
	clients, err := h.chooseClients(ctx, []client{ours, theirs})
	if err != nil {
		return report{}, err
	}
	var millis grid
	for _, linger := range []time.Duration{defaultLinger, 0} {
		sending := child.Sending{Records: max(1, int64(latencySeconds*child.LatencyRate*h.scale)), Codec: "snappy", Linger: linger}
		for run := range h.runs {
			for _, c := range clients {
				result, err := h.send(ctx, c, child.Job{Partitions: standardPartitions, Sending: sending})
				if err != nil {
					return report{}, err
				}
				millis.add(c, fmt.Sprint("p50, linger ", linger), result.P50.Seconds()*1e3)
				millis.add(c, fmt.Sprint("p99, linger ", linger), result.P99.Seconds()*1e3)
				log.Printf("linger %v run %d  %-20s p50 %v  p99 %v", linger, run+1, c.name, result.P50, result.P99)
			}
		}
	}
	t := millis.table("ms from send to handler", "%.2f")
	if len(clients) == 2 {
		row := []string{"no higher than franz-go's"}
		for _, column := range millis.columns {
			row = append(row, verdict(millis.median(ours, column) <= millis.median(theirs, column)))
		}
		t = append(t, row)
	}
	return report{markdown: fmt.Sprintf(
		"One process sends %d records of 100 B a second to %d partitions, idempotently, and reads them as a group. "+
			"A cell is the median of %d interleaved runs, with half their range.\n\n%s", child.LatencyRate, standardPartitions, h.runs, t)}, nil
}
