package main

import (
	"context"
	"errors"
	"fmt"

	"github.com/troupe-go/troupe/bench/internal/workload"
)

type keysCase struct {
	name       string
	partitions int
}

var (
	troupeByKey = client{"troupe", "troupe", "by-key"}
	franzByKey  = client{"franz-go", "franz", "by-key"}
	keysCases   = []keysCase{{"one", 1}, {"twelve", standardPartitions}}
)

// keysSuite measures what it costs to handle keys side by side, each in order, when the handler takes no time.
func keysSuite(ctx context.Context, h *harness) (report, error) {
	clients, clientErr := h.chooseClients(ctx, []client{troupeByKey, franzByKey})
	cases, err := choose("workload", keysCases, h.workloads, func(c keysCase) string { return c.name })
	if err = errors.Join(clientErr, err); err != nil {
		return report{}, err
	}
	w := workload.ManyKeys
	markdown := fmt.Sprintf("An instant handler (%s). Troupe has `concurrency: 64`. franz-go's poll loop feeds 64 buffered channels by the key's hash, "+
		"and commits what was polled, without waiting for it to be handled. A cell is the median of %d interleaved runs, with half their range.\n\n", w.About, h.runs)
	targets := table{{"target", "measured", "verdict"}}
	for _, c := range cases {
		topic, err := h.fill(ctx, w, c.partitions, w.Records)
		if err != nil {
			return report{}, err
		}
		// The first read of a topic is slow, whoever makes it.
		if _, err := h.execute(ctx, clients[0], jobFor(topic)); err != nil {
			return report{}, err
		}
		results, err := h.interleave(ctx, clients, func(client) workload.Topic { return topic })
		if err != nil {
			return report{}, err
		}
		title := "partitions: " + c.name
		markdown += results.table(title, "%.0f").String()
		if len(clients) == 2 {
			gain := results.median(franzByKey, cpuColumn) / results.median(troupeByKey, cpuColumn)
			targets = append(targets, []string{title + "; 1.5x franz-go's records per CPU-second", fmt.Sprintf("%.2fx", gain), verdict(gain >= 1.5)})
		}
	}
	return report{markdown: markdown + targets.String()}, nil
}
