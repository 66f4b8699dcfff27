package main

import (
	"context"

	"golang.org/x/sync/errgroup"

	"github.com/troupe-go/troupe"
	"github.com/troupe-go/troupe/bench/internal/child"
)

// shareMembers runs so many members of a share group.
func shareMembers(n int) child.Task {
	return child.Consumer(func(ctx context.Context, job child.Job, tally *child.Tally) error {
		cfg := configFor(job)
		cfg.Membership.Protocol, cfg.Share.AllowDrops = troupe.ShareProtocol, true // kfake has no backstop topics
		members, ctx := errgroup.WithContext(ctx)
		for range n {
			members.Go(func() error {
				return troupe.Run(ctx, cfg, troupe.Each(func(_ context.Context, r troupe.Record) error {
					tally.AddConcurrently(r.Partition, r.Value)
					return nil
				}))
			})
		}
		return members.Wait()
	})
}
