package main

import (
	"context"
	"slices"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/troupe-go/troupe/bench/internal/child"
)

// By default franz-go rebalances cooperatively, and heartbeats every three seconds.
func member(opts ...kgo.Opt) child.Member {
	return func(ctx context.Context, job child.Job, handle func(int32)) error {
		client, err := kgo.NewClient(slices.Concat(opts, []kgo.Opt{
			kgo.SeedBrokers(job.Brokers...),
			kgo.ConsumerGroup(job.Group),
			kgo.ConsumeTopics(job.Topic),
			kgo.ConsumeResetOffset(kgo.NewOffset().AtEnd()),
		})...)
		if err != nil {
			return err
		}
		defer client.Close()
		for err == nil {
			fetches := client.PollFetches(ctx)
			fetches.EachRecord(func(r *kgo.Record) { handle(r.Partition) })
			err = fetches.Err()
		}
		return err
	}
}
