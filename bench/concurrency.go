package main

import (
	"context"
	"fmt"
	"slices"

	"github.com/troupe-go/troupe/bench/internal/workload"
)

var (
	troupeSlow              = client{"5ms-concurrency-1", "troupe", "slow"}
	troupeSlowConcurrent    = client{"5ms-concurrency-128", "troupe", "slow-concurrent"}
	troupeInstantConcurrent = client{"instant-concurrency-128", "troupe", "instant-concurrent"}
	troupeInstant           = client{"instant-concurrency-1", "troupe", "each"}
)

const (
	rateColumn = "records per second"
	cpuColumn  = "CPU ns per record"
)

// concurrencySuite reads one partition with a slow handler, and then with one that takes no time, to show what
// concurrency costs by itself.
func concurrencySuite(ctx context.Context, h *harness) (report, error) {
	clients, err := h.chooseClients(ctx, []client{troupeSlow, troupeSlowConcurrent, troupeInstant, troupeInstantConcurrent})
	if err != nil {
		return report{}, err
	}
	w, topics := workload.Keyed, map[client]workload.Topic{}
	for _, c := range clients {
		records, slow := map[client]int64{troupeSlow: 420, troupeSlowConcurrent: 50_000}[c]
		if !slow {
			records = w.Records
		}
		if topics[c], err = h.fill(ctx, w, 1, records); err != nil {
			return report{}, err
		}
	}
	results, err := h.interleave(ctx, clients, func(c client) workload.Topic { return topics[c] })
	if err != nil {
		return report{}, err
	}
	markdown := fmt.Sprintf("One partition (%s). A cell is the median of %d runs.\n\n%s", w.About, h.runs, results.table("handler", "%.0f"))
	targets := table{{"target", "measured", "verdict"}}
	if slices.Contains(clients, troupeSlow) && slices.Contains(clients, troupeSlowConcurrent) {
		gain := results.median(troupeSlowConcurrent, rateColumn) / results.median(troupeSlow, rateColumn)
		targets = append(targets, []string{"a 5 ms handler is at least 100x as fast with `concurrency: 128`", fmt.Sprintf("%.0fx", gain), verdict(gain >= 100)})
	}
	return report{markdown: markdown + targets.String()}, nil
}

// compare has the clients read one topic in turn.
func (h *harness) compare(ctx context.Context, clients []client, topic workload.Topic) (*grid, error) {
	// The first read of a topic is slow, whoever makes it.
	if _, err := h.execute(ctx, clients[0], jobFor(topic)); err != nil {
		return nil, err
	}
	return h.interleave(ctx, clients, func(client) workload.Topic { return topic })
}

// interleave has the clients read their topics in turn, and returns their rates and their CPU time.
func (h *harness) interleave(ctx context.Context, clients []client, topicOf func(client) workload.Topic) (*grid, error) {
	results := new(grid)
	for range h.runs {
		for _, c := range clients {
			topic := topicOf(c)
			result, err := h.read(ctx, c, jobFor(topic), topic)
			if err != nil {
				return nil, err
			}
			results.add(c, rateColumn, float64(topic.Total())/result.Elapsed.Seconds())
			results.add(c, cpuColumn, float64(result.CPU)/float64(topic.Total()))
		}
	}
	return results, nil
}
