package main

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	mathrand "math/rand/v2"
	"syscall"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/troupe-go/troupe/bench/internal/child"
	"github.com/troupe-go/troupe/bench/internal/workload"
)

const (
	caughtUpRate, caughtUpPartitions = 4000, 24
	caughtUpSeconds, caughtUpWarmUp  = 3, time.Second

	p50Column, p99Column = "p50 ms from send to handler", "p99 ms from send to handler"
)

var (
	troupeCaughtUp = client{"troupe", "troupe", "caught-up"}
	franzCaughtUp  = client{"franz-go", "franz", "caught-up"}
)

// caughtUp measures a consumer that keeps up with a steady flow, which comes from another process.
func (d *daily) caughtUp(ctx context.Context) error {
	for _, c := range []struct {
		name   string
		linger time.Duration
	}{{"Caught up, no linger", 0}, {"Caught up, 5 ms linger", 5 * time.Millisecond}} {
		var g grid
		for range d.runs {
			for _, by := range d.chosen(troupeCaughtUp, franzCaughtUp) {
				result, records, err := d.follow(ctx, by, c.linger)
				if err != nil {
					return err
				}
				g.add(by, cpuColumn, float64(result.CPU)/float64(records))
				g.add(by, p50Column, result.P50.Seconds()*1e3)
				g.add(by, p99Column, result.P99.Seconds()*1e3)
			}
		}
		d.headline(finding{workload: c.name, beside: "franz-go", measure: perCPUSecond, target: target{least: 1.5}}, efficiency(&g, troupeCaughtUp), efficiency(&g, franzCaughtUp))
		for _, latency := range []string{p50Column, p99Column} {
			d.row(finding{workload: c.name, beside: "franz-go", measure: latency, target: target{most: 1}}, g.median(troupeCaughtUp, latency), g.median(franzCaughtUp, latency))
		}
	}
	return nil
}

// follow sends records to a new topic for as long as the client reads it.
func (h *harness) follow(ctx context.Context, c client, linger time.Duration) (result child.Result, timed int64, err error) {
	topic := "troupe-bench-" + rand.Text()
	flow := child.Flow{WarmUp: time.Duration(float64(caughtUpWarmUp) * min(h.scale, 1)), Timed: max(2, int64(caughtUpSeconds*caughtUpRate*h.scale))}
	_, err = workload.WithEmptyTopic(ctx, h.brokers, topic, caughtUpPartitions, func() (err error) {
		running, stop := context.WithCancelCause(ctx)
		sent := make(chan error)
		go func() { sent <- h.sendSteadily(running, stop, topic, linger) }()
		result, err = h.execute(running, c, child.Job{Group: topic, Topic: topic, Flow: flow})
		stop(nil)
		return errors.Join(err, <-sent)
	})
	return result, flow.Timed, err
}

// sendSteadily sends evenly spaced records with random keys until ctx ends. It calls fail if one is refused.
func (h *harness) sendSteadily(ctx context.Context, fail context.CancelCauseFunc, topic string, linger time.Duration) error {
	producer, err := kgo.NewClient(kgo.SeedBrokers(h.brokers...), kgo.DefaultProduceTopic(topic), kgo.ProducerLinger(linger))
	if err != nil {
		fail(err)
		return err
	}
	defer producer.Close()
	for due := time.Now(); ctx.Err() == nil; due = due.Add(time.Second / caughtUpRate) {
		// time.Sleep may take a whole millisecond, which would send the records in fours.
		if wait := syscall.NsecToTimespec(int64(time.Until(due))); wait.Nano() > 0 {
			_ = syscall.Nanosleep(&wait, nil) // a signal only makes one record early
		}
		record := &kgo.Record{Key: fmt.Appendf(nil, "key-%d", mathrand.IntN(20_000)), Value: child.Stamped(100)}
		producer.Produce(ctx, record, func(_ *kgo.Record, err error) {
			if err != nil {
				fail(err)
			}
		})
	}
	return nil
}
