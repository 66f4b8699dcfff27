package main

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/troupe-go/troupe/bench/internal/child"
	"github.com/troupe-go/troupe/bench/internal/workload"
)

var (
	troupeNoneBroken = client{"none broken", "troupe", "no-key-broken"}
	troupeOneBroken  = client{"one broken", "troupe", "one-key-broken"}
	troupeInOneKey   = client{"one key", "troupe", "park-all"}
	troupeInManyKeys = client{"ten records a key", "troupe", "park-all"}
)

// parkingSuite measures what one key that is broken for good costs the others.
func parkingSuite(ctx context.Context, h *harness) (report, error) {
	clients, err := h.chooseClients(ctx, []client{troupeNoneBroken, troupeOneBroken})
	if err != nil {
		return report{}, err
	}
	w := workload.Keyed
	topic, err := h.fill(ctx, w, standardPartitions, 10_000_000)
	if err != nil {
		return report{}, err
	}
	var results grid
	for run := -1; run < h.runs; run++ { // the first run is slow, whoever makes it
		for _, c := range clients {
			result, err := h.execute(ctx, c, jobFor(topic))
			if err != nil {
				return report{}, err
			}
			var handled int64
			for _, totals := range result.Totals {
				handled += totals.Records
			}
			if parked := result.Parked.Records; handled+parked != topic.Total() || (parked > 0) != (c == troupeOneBroken) {
				return report{}, fmt.Errorf("%s: of %d records, %d were handled and %d parked", c.name, topic.Total(), handled, parked)
			}
			if run >= 0 {
				results.add(c, rateColumn, float64(handled)/result.Elapsed.Seconds())
				results.add(c, cpuColumn, float64(result.CPU)/float64(handled))
			}
		}
	}
	markdown := fmt.Sprintf("%d records in %d partitions (%s), under `then: park`. The broken key has records in every partition, and only the others' count. "+
		"A cell is the median of %d interleaved runs, with half their range.\n\n%s", topic.Total(), standardPartitions, w.About, h.runs, results.table("keys", "%.0f"))
	if len(clients) == 2 {
		kept := results.median(troupeOneBroken, rateColumn) / results.median(troupeNoneBroken, rateColumn)
		markdown += table{
			{"target", "measured", "verdict"},
			{"the others keep 90% of their rate", fmt.Sprintf("%.0f%%", 100*kept), verdict(kept >= 0.9)},
		}.String()
	}
	return report{markdown: markdown}, nil
}

// parkedSuite measures the memory of very many parked records, and how the time to restore and drain them grows.
func parkedSuite(ctx context.Context, h *harness) (report, error) {
	clients, clientErr := h.chooseClients(ctx, []client{troupeInOneKey, troupeInManyKeys})
	few, fewErr := h.fill(ctx, workload.Small, 1, 100_000)
	many, manyErr := h.fill(ctx, workload.Small, 1, 1_000_000)
	if err := errors.Join(clientErr, fewErr, manyErr); err != nil {
		return report{}, err
	}
	rows, targets := table{{"parked in", "records", "heap, bytes each", "restore", "drain"}}, table{{"target", "measured", "verdict"}}
	for _, c := range clients {
		var runs []child.Parked
		for _, topic := range []workload.Topic{few, many} {
			p, err := h.parkAll(ctx, c, topic)
			if err != nil {
				return report{}, err
			}
			runs = append(runs, p)
			rows = append(rows, []string{
				c.name, fmt.Sprint(p.Records), fmt.Sprintf("%.1f", float64(p.Heap)/float64(p.Records)),
				p.Restore.Round(time.Millisecond).String(), p.Drain.Round(time.Millisecond).String(),
			})
		}
		small, large := runs[0], runs[1]
		each := float64(large.Heap) / float64(large.Records)
		growth := max(float64(large.Restore)/float64(small.Restore), float64(large.Drain)/float64(small.Drain)) * float64(small.Records) / float64(large.Records)
		targets = append(targets,
			[]string{c.name + ": 16 bytes a record", fmt.Sprintf("%.1f", each), verdict(each <= 16)},
			[]string{c.name + ": a record takes at most 1.5x as long among ten times as many", fmt.Sprintf("%.2fx", growth), verdict(growth <= 1.5)})
	}
	return report{markdown: fmt.Sprintf("One partition (%s) is parked whole. A new consumer restores it, and drains it through an instant `Each`. "+
		"The heap is all that this consumer has live after the restore, its fixed costs included. A row is a single run.\n\n%s%s", workload.Small.About, rows, targets)}, nil
}

func (h *harness) parkAll(ctx context.Context, c client, topic workload.Topic) (child.Parked, error) {
	job := jobFor(topic)
	job.Keys, job.Stall = 1, h.stall
	if c == troupeInManyKeys {
		job.Keys = topic.Total() / 10
	}
	result, err := h.execute(ctx, c, job)
	if err == nil && (result.Parked.Records != topic.Total() || result.Totals[0].Records != topic.Total()) {
		err = fmt.Errorf("%s: of %d records, %d were restored and %d drained", c.name, topic.Total(), result.Parked.Records, result.Totals[0].Records)
	}
	return result.Parked, err
}
