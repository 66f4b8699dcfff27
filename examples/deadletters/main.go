// Command deadletters has a handler that fails on every tenth record. Each of those is tried again after a second, while
// its partition goes on, and then becomes a dead letter. Run it again with -fixed: it lists the dead letters, replays
// them, and this time handles them.
//
//	go run ./examples/deadletters -broker localhost:9092 -topic orders
//	go run ./examples/deadletters -broker localhost:9092 -topic orders -fixed
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"time"

	"github.com/troupe-go/troupe"
	"github.com/troupe-go/troupe/deadletter"
	"github.com/troupe-go/troupe/examples/internal/example"
)

var fixed = flag.Bool("fixed", false, "replay the dead letters to a handler that no longer fails")

func main() { example.Main("deadletters", run) }

func run(ctx context.Context, cfg troupe.Config) error {
	cfg.Failure = troupe.FailureConfig{Attempts: 2, RetryDelays: []time.Duration{time.Second}, Then: troupe.DeadLetter}
	if *fixed {
		if err := replay(ctx, cfg); err != nil {
			return err
		}
	}
	return troupe.Run(ctx, cfg, troupe.Each(func(_ context.Context, r troupe.Record) error {
		if r.Offset%10 == 3 && !*fixed {
			return errors.New("unknown currency")
		}
		fmt.Printf("handled %d/%d\n", r.Partition, r.Offset)
		return nil
	}))
}

func replay(ctx context.Context, cfg troupe.Config) error {
	store, err := deadletter.Open(ctx, cfg, deadletter.Options{})
	if err != nil {
		return err
	}
	defer store.Close(ctx)
	ours := deadletter.Filter{Group: cfg.Group}
	for e, err := range store.Entries(ctx, ours) {
		if err != nil {
			return err
		}
		fmt.Printf("%s failed %d times: %q\n", e.ID(), e.Attempts, e.Error)
	}
	result, err := store.Replay(ctx, ours)
	fmt.Printf("replayed %d\n", result.Closed)
	return err
}
