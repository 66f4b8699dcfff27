package main

import (
	"context"
	"errors"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/troupe-go/troupe/bench/internal/child"
)

// transact makes a transaction of each poll, as GroupTransactSession's docs say to.
func transact(ctx context.Context, job child.Job, tally *child.Tally) error {
	output := job.Output()
	session, err := kgo.NewGroupTransactSession(
		kgo.SeedBrokers(job.Brokers...),
		kgo.ConsumerGroup(job.Group),
		kgo.ConsumeTopics(job.Topic),
		kgo.FetchIsolationLevel(kgo.ReadCommitted()),
		kgo.TransactionalID(job.Group),
	)
	if err != nil {
		return err
	}
	defer session.Close()
	writing := context.WithoutCancel(ctx)
	for ctx.Err() == nil {
		fetches := session.PollFetches(ctx)
		if err := errors.Join(fetches.Err(), session.Begin()); err != nil {
			return err
		}
		failure := kgo.AbortingFirstErrPromise(session.Client())
		fetches.EachRecord(func(r *kgo.Record) {
			tally.Add(r.Partition, r.Value, header(r, job.Header))
			session.Produce(writing, &kgo.Record{Topic: output, Key: r.Key, Value: r.Value, Headers: r.Headers, Timestamp: r.Timestamp}, failure.Promise())
		})
		// Without the flush, the wait for the promises would include the linger.
		if err := errors.Join(session.Client().Flush(writing), failure.Err()); err != nil {
			return err
		}
		if committed, err := session.End(writing, kgo.TryCommit); !committed {
			return errors.Join(errors.New("a transaction was aborted"), err)
		}
	}
	return nil
}
