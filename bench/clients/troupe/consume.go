package main

import (
	"context"

	"github.com/troupe-go/troupe"
	"github.com/troupe-go/troupe/bench/internal/child"
)

// By default Troupe reads only committed records, checks CRCs and commits every second.
func consumer(handler func(tally *child.Tally, key string) troupe.Handler, reuseBuffers bool) child.Task {
	return child.Consumer(func(ctx context.Context, job child.Job, tally *child.Tally) error {
		cfg := configFor(job)
		cfg.ReuseBuffers = reuseBuffers
		return troupe.Run(ctx, cfg, handler(tally, job.Header))
	})
}

func configFor(job child.Job) troupe.Config {
	cfg := troupe.Config{Brokers: job.Brokers, Group: job.Group, Topics: []string{job.Topic}, StartAt: troupe.Earliest}
	if job.CAFile != "" {
		cfg.TLS = &troupe.TLSConfig{CAFile: job.CAFile}
	}
	return cfg
}

func each(tally *child.Tally, key string) troupe.Handler {
	return troupe.Each(func(_ context.Context, r troupe.Record) error {
		tally.Add(r.Partition, r.Value, header(r.Headers, key))
		return nil
	})
}

func batches(tally *child.Tally, key string) troupe.Handler {
	return troupe.Batches(func(_ context.Context, b troupe.Batch) error {
		for r := range b.All() {
			tally.Add(r.Partition, r.Value, header(r.Headers, key))
		}
		return nil
	})
}

func header(headers troupe.Headers, key string) (value []byte) {
	if key != "" {
		value, _ = headers.Get(key)
	}
	return value
}
