package main

import (
	"context"
	"errors"
	"fmt"

	"github.com/troupe-go/troupe/bench/internal/child"
	"github.com/troupe-go/troupe/bench/internal/workload"
)

type deadLetterCase struct {
	name, about string
	records     int64
	via         string
}

var troupeDeadLetters = client{"troupe", "troupe", "dead-letters"}

// deadLettersSuite sets a consumer that dead-letters every record beside a producer that only sends those records.
func deadLettersSuite(ctx context.Context, h *harness) (report, error) {
	link, err := slowLink(linkDelay)
	if err != nil {
		return report{}, err
	}
	defer link.Close()
	clients, clientErr := h.chooseClients(ctx, []client{troupeDeadLetters, franzProducer})
	cases, err := choose("workload", []deadLetterCase{
		{"near", "on loopback", 1_000_000, ""},
		{"far", "20 ms away", 500_000, link.Addr().String()},
	}, h.workloads, func(c deadLetterCase) string { return c.name })
	if err = errors.Join(clientErr, err); err != nil {
		return report{}, err
	}
	w := workload.Small
	var cpu, rate grid
	targets := table{{"target", "measured", "verdict"}}
	for _, c := range cases {
		topic, err := h.fill(ctx, w, standardPartitions, c.records)
		if err != nil {
			return report{}, err
		}
		sending := h.sending(w, c.records, "snappy")
		sending.Records = topic.Total()
		for run := -1; run < h.runs; run++ { // the first run is slow, whoever makes it
			for _, by := range clients {
				var result child.Result
				if by.isTroupe() {
					result, err = h.deadLetter(ctx, topic, c.via)
				} else {
					result, err = h.send(ctx, by, child.Job{Via: c.via, Partitions: 1, Sending: sending})
				}
				if err != nil {
					return report{}, err
				}
				if records := float64(topic.Total()); run >= 0 {
					cpu.add(by, c.about, float64(result.CPU)/records)
					rate.add(by, c.about, records/result.Elapsed.Seconds())
				}
			}
		}
		if len(clients) == 2 {
			share := 100 * rate.median(troupeDeadLetters, c.about) / rate.median(franzProducer, c.about)
			targets = append(targets, []string{c.about + ": 25% of franz-go's rate", fmt.Sprintf("%.1f%%", share), verdict(share >= 25)})
		}
	}
	return report{markdown: fmt.Sprintf("Troupe reads %d partitions (%s), and its handler returns `Poison` for every record. It is timed until it has stored the last "+
		"dead letter and stopped, and encodes its log lines. franz-go only sends as many records of that kind. Both write snappy to one partition, idempotently. "+
		"A cell is the median of %d interleaved runs, with half their range.\n\n%s%s%s", standardPartitions, w.About, h.runs,
		rate.table(rateColumn, "%.0f"), cpu.table(cpuColumn, "%.0f"), targets)}, nil
}

// deadLetter has Troupe fail a whole topic, and checks that each record became one dead letter.
func (h *harness) deadLetter(ctx context.Context, topic workload.Topic, via string) (result child.Result, err error) {
	job := jobFor(topic)
	job.Via = via
	written, err := workload.WithEmptyTopic(ctx, h.brokers, job.Output(), 1, func() (err error) {
		result, err = h.read(ctx, troupeDeadLetters, job, topic)
		return err
	})
	if err == nil && written != topic.Total() {
		err = fmt.Errorf("%d records gave %d dead letters", topic.Total(), written)
	}
	return result, err
}
