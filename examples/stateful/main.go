// Command stateful loads a compacted topic into one table per partition, and keeps them up to date. Once it has
// caught up, it asks each partition's actor for the size of its table.
//
//	go run ./examples/stateful -broker localhost:9092 -topic prices
package main

import (
	"context"
	"errors"
	"fmt"

	"github.com/troupe-go/troupe"
	"github.com/troupe-go/troupe/examples/internal/example"
)

func main() { example.Main("stateful", run) }

// size is the call that asks a table how many keys it has.
type size struct{}

func table(p troupe.Partition) troupe.Actor {
	values := map[string]string{} // an actor's functions run one at a time, so this needs no lock
	return troupe.Actor{
		// The table is in memory, so each new actor reads the partition from its start.
		Init: func(ctx context.Context) error {
			return troupe.ConsumerOf(ctx).SeekTo(ctx, troupe.Earliest, p.TopicPartition)
		},
		Record: func(_ context.Context, r troupe.Record) error {
			if r.Value == nil {
				delete(values, string(r.Key))
			} else {
				values[string(r.Key)] = string(r.Value)
			}
			return nil
		},
		Call: func(context.Context, any) (any, error) { return len(values), nil },
		Terminate: func(_ context.Context, why troupe.Reason) {
			fmt.Printf("%v dropped its table: %s\n", p.TopicPartition, why)
		},
	}
}

func run(ctx context.Context, cfg troupe.Config) error {
	c, err := troupe.Start(ctx, cfg, troupe.Actors(table))
	if err != nil {
		return err
	}
	if err := report(ctx, c); err != nil && ctx.Err() == nil {
		c.Stop()
		return errors.Join(c.Wait(), err)
	}
	return c.Wait()
}

func report(ctx context.Context, c *troupe.Consumer) error {
	if err := c.WaitCaughtUp(ctx); err != nil {
		return err
	}
	for _, p := range c.Snapshot().Partitions {
		keys, err := c.Call(ctx, p.TopicPartition, size{})
		if errors.Is(err, troupe.ErrNotOwned) {
			continue // it has just moved to another member
		} else if err != nil {
			return err
		}
		fmt.Printf("%v is ready, with %d keys\n", p.TopicPartition, keys)
	}
	return nil
}
