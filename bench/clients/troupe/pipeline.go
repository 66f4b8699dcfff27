package main

import (
	"context"

	"github.com/troupe-go/troupe/bench/internal/child"
	"github.com/troupe-go/troupe/pipeline"
	"github.com/troupe-go/troupe/serde"
)

func transact(ctx context.Context, job child.Job, tally *child.Tally) error {
	cfg := configFor(job)
	cfg.Producer.TransactionalID = job.Group
	counted := pipeline.Map(pipeline.From(serde.Bytes()), func(_ context.Context, r serde.Record[[]byte]) ([]byte, error) {
		tally.Add(r.Partition, r.Value, header(r.Headers, job.Header))
		return r.Value, nil
	})
	_, err := pipeline.To(counted, pipeline.Sink[[]byte]{Topic: job.Output(), Values: serde.Bytes()}).Run(ctx, cfg)
	return err
}
