package main

import (
	"context"

	"github.com/troupe-go/troupe"
	"github.com/troupe-go/troupe/bench/internal/child"
)

func member(ctx context.Context, job child.Job, handle func(int32)) error {
	cfg := troupe.Config{Brokers: job.Brokers, Group: job.Group, Topics: []string{job.Topic}}
	return troupe.Run(ctx, cfg, troupe.Each(func(_ context.Context, r troupe.Record) error {
		handle(r.Partition)
		return nil
	}))
}
