package main

import (
	"context"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/troupe-go/troupe/bench/internal/child"
)

// share is a member of a share group. By default each poll accepts the records of the one before.
func share(ctx context.Context, job child.Job, tally *child.Tally) error {
	if err := configureShareGroup(ctx, job); err != nil {
		return err
	}
	return pollWith(ctx, job, func(r *kgo.Record) { tally.AddConcurrently(r.Partition, r.Value) }, kgo.ShareGroup(job.Group))
}

// configureShareGroup sets what Troupe sets for a new group.
func configureShareGroup(ctx context.Context, job child.Job) error {
	client, err := kgo.NewClient(kgo.SeedBrokers(job.Brokers...))
	if err != nil {
		return err
	}
	defer client.Close()
	req := &kmsg.IncrementalAlterConfigsRequest{Resources: []kmsg.IncrementalAlterConfigsRequestResource{{
		ResourceType: kmsg.ConfigResourceTypeGroupConfig, ResourceName: job.Group,
		Configs: []kmsg.IncrementalAlterConfigsRequestResourceConfig{
			{Name: "share.auto.offset.reset", Value: new("earliest")}, {Name: "share.isolation.level", Value: new("read_committed")},
		},
	}}}
	resp, err := req.RequestWith(ctx, client)
	if err != nil {
		return err
	}
	return kerr.ErrorForCode(resp.Resources[0].ErrorCode)
}
