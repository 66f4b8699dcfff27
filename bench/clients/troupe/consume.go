package main

import (
	"context"
	"errors"
	"time"

	"github.com/troupe-go/troupe"
	"github.com/troupe-go/troupe/bench/internal/child"
	"github.com/troupe-go/troupe/serde"
)

// By default Troupe reads only committed records, checks CRCs and commits every second.
func consumer(handler func(tally *child.Tally, key string) troupe.Handler, reuseBuffers bool) child.Task {
	return child.Consumer(func(ctx context.Context, job child.Job, tally *child.Tally) error {
		cfg := configFor(job)
		cfg.ReuseBuffers = reuseBuffers
		return troupe.Run(ctx, cfg, handler(tally, job.Header))
	})
}

// unhurried is the "each" task at franz-go's default intervals.
func unhurried(ctx context.Context, job child.Job, tally *child.Tally) error {
	cfg := configFor(job)
	cfg.Fetch.MaxWait, cfg.Membership.HeartbeatInterval, cfg.Commit.Interval = 5*time.Second, 3*time.Second, 5*time.Second
	return troupe.Run(ctx, cfg, each(tally, job.Header))
}

func configFor(job child.Job) troupe.Config {
	cfg := troupe.Config{Brokers: job.Brokers, Group: job.Group, Topics: []string{job.Topic}, StartAt: troupe.Earliest, Dialer: job.Dial}
	if job.CAFile != "" {
		cfg.TLS = &troupe.TLSConfig{CAFile: job.CAFile}
	}
	return cfg
}

// each must not be inlined: every caller would get a copy of the handler of its own, compiled differently.
//
//go:noinline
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

func actors(tally *child.Tally, key string) troupe.Handler {
	return troupe.Actors(func(troupe.Partition) troupe.Actor {
		return troupe.Actor{Record: func(_ context.Context, r troupe.Record) error {
			tally.Add(r.Partition, r.Value, header(r.Headers, key))
			return nil
		}}
	})
}

func typed(tally *child.Tally, key string) troupe.Handler {
	return serde.Each(serde.JSON[child.Order](), func(_ context.Context, r serde.Record[child.Order]) error {
		tally.Add(r.Partition, r.Record.Value, header(r.Headers, key))
		return nil
	})
}

func stream(ctx context.Context, job child.Job, tally *child.Tally) error {
	client, err := troupe.Connect(ctx, troupe.Config{Brokers: job.Brokers})
	if err != nil {
		return err
	}
	for r, err := range client.Stream(ctx, troupe.TopicPartition{Topic: job.Topic}, troupe.StreamOptions{}) {
		if err != nil {
			return errors.Join(err, client.Close(context.WithoutCancel(ctx)))
		}
		tally.Add(r.Partition, r.Value, nil)
	}
	return nil
}

func header(headers troupe.Headers, key string) (value []byte) {
	if key != "" {
		value, _ = headers.Get(key)
	}
	return value
}
