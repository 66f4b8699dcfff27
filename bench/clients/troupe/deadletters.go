package main

import (
	"context"
	"errors"

	"github.com/troupe-go/troupe"
	"github.com/troupe-go/troupe/bench/internal/child"
)

var errRejected = errors.New("the record is rejected")

// deadLetters sets every record aside, in the job's output topic.
func deadLetters(ctx context.Context, job child.Job, tally *child.Tally) error {
	cfg := configFor(job)
	cfg.Failure = troupe.FailureConfig{Then: troupe.DeadLetter, DeadLetterTopic: job.Output()}
	cfg.Logger = discardedLog()
	// The job's context ends at the last call, when dead letters are still to be written.
	ctx = context.WithoutCancel(ctx)
	c, err := troupe.Start(ctx, cfg, troupe.Each(func(_ context.Context, r troupe.Record) error {
		tally.Add(r.Partition, r.Value, nil)
		return troupe.Poison(errRejected)
	}))
	if err != nil {
		return err
	}
	err = c.WaitCaughtUp(ctx)
	c.Stop()
	return errors.Join(err, c.Wait())
}
