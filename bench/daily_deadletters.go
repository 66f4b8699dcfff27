package main

import (
	"context"
	"fmt"

	"github.com/troupe-go/troupe/bench/internal/child"
	"github.com/troupe-go/troupe/bench/internal/workload"
)

var troupeDeadLetters = client{"troupe", "troupe", "dead-letters"}

// deadLetters sets a consumer that dead-letters every record beside a producer that only sends those records.
func (d *daily) deadLetters(ctx context.Context) error {
	link, err := slowLink(linkDelay)
	if err != nil {
		return err
	}
	defer link.Close()
	for _, c := range []struct {
		name, via string
		records   int64
	}{
		{"Every record a dead letter", "", 1_000_000},
		{"The same, 20 ms away", link.Addr().String(), 500_000},
	} {
		topic, err := d.fill(ctx, workload.Small, standardPartitions, c.records)
		if err != nil {
			return err
		}
		sending := d.sending(workload.Small, c.records, "snappy")
		sending.Records = topic.Total()
		var g grid
		for run := -1; run < d.runs; run++ { // the first run is slow, whoever makes it
			for _, by := range d.chosen(troupeDeadLetters, franzProducer) {
				var result child.Result
				if by.isTroupe() {
					result, err = d.deadLetter(ctx, topic, c.via)
				} else {
					result, err = d.send(ctx, by, child.Job{Via: c.via, Partitions: 1, Sending: sending})
				}
				if err != nil {
					return err
				}
				if run >= 0 {
					g.add(by, rateColumn, float64(topic.Total())/result.Elapsed.Seconds())
				}
			}
		}
		d.headline(finding{workload: c.name, beside: "franz-go, only sending", measure: rateColumn, target: target{least: 0.25}},
			g.median(troupeDeadLetters, rateColumn), g.median(franzProducer, rateColumn))
	}
	return nil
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
