package main

import (
	"context"
	"errors"
	"io"
	"sync/atomic"
	"time"

	"go.uber.org/zap"
	"go.uber.org/zap/zapcore"

	"github.com/troupe-go/troupe"
	"github.com/troupe-go/troupe/bench/internal/child"
)

const slowCall = 5 * time.Millisecond

// concurrent has a handler that waits, as one does for another service.
func concurrent(concurrency int, wait time.Duration) child.Task {
	return child.Consumer(func(ctx context.Context, job child.Job, tally *child.Tally) error {
		cfg := configFor(job)
		cfg.Concurrency = concurrency
		return troupe.Run(ctx, cfg, troupe.Each(func(_ context.Context, r troupe.Record) error {
			time.Sleep(wait)
			tally.AddConcurrently(r.Partition, r.Value)
			return nil
		}))
	})
}

// deferred acks records a hundred at a time, as a handler does that writes them in bulk.
func deferred(tally *child.Tally, _ string) troupe.Handler {
	return troupe.Actors(func(troupe.Partition) troupe.Actor {
		var pending []*troupe.Ack
		flush := func(context.Context, bool) {
			for _, ack := range pending {
				ack.Done(nil)
			}
			pending = pending[:0]
		}
		return troupe.Actor{Flush: flush, Record: func(ctx context.Context, r troupe.Record) error {
			tally.Add(r.Partition, r.Value, nil)
			if pending = append(pending, troupe.Defer(ctx)); len(pending) == 100 {
				flush(ctx, false)
			}
			return nil
		}}
	})
}

// discardedLog encodes its lines, since they are part of what a failure costs.
func discardedLog() *zap.Logger {
	return zap.New(zapcore.NewCore(zapcore.NewJSONEncoder(zap.NewProductionEncoderConfig()), zapcore.AddSync(io.Discard), zap.WarnLevel))
}

// withOneBad reads a topic that has one partition more than the job counts. That one is paused, or else its handler
// panics on every attempt.
func withOneBad(paused bool, restartBackoff troupe.Backoff) child.Task {
	return child.Consumer(func(ctx context.Context, job child.Job, tally *child.Tally) error {
		cfg, bad := configFor(job), int32(job.Partitions)
		cfg.Restart.Partition.Backoff = restartBackoff
		cfg.Logger = discardedLog()
		var panicked atomic.Bool
		crashed := make(chan struct{})
		c, err := troupe.Start(ctx, cfg, troupe.Each(func(_ context.Context, r troupe.Record) error {
			if r.Partition == bad {
				if !panicked.Swap(true) {
					close(crashed)
				}
				panic("a bad record")
			}
			tally.Add(r.Partition, r.Value, nil)
			return nil
		}))
		if err != nil {
			return err
		}
		// The others start only once the bad partition is crashing, however short the run.
		c.Pause()
		if !paused {
			c.Resume(troupe.TopicPartition{Topic: job.Topic, Partition: bad})
			select {
			case <-crashed:
			case <-c.Done():
			}
		}
		for partition := range bad {
			c.Resume(troupe.TopicPartition{Topic: job.Topic, Partition: partition})
		}
		if err := c.Wait(); err != nil || panicked.Load() != paused {
			return err
		}
		return errors.New("the bad partition did not do as the task says")
	})
}
