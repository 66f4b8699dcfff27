// Command restarts has a handler with a bug: it panics on every hundredth record. That partition's worker restarts,
// the record is skipped after its second attempt, and the other partitions never notice. The log says it all.
//
//	go run ./examples/restarts -broker localhost:9092 -topic orders
package main

import (
	"context"
	"fmt"
	"time"

	"github.com/troupe-go/troupe"
	"github.com/troupe-go/troupe/examples/internal/example"
)

func main() { example.Main("restarts", run) }

func run(ctx context.Context, cfg troupe.Config) error {
	cfg.Failure = troupe.FailureConfig{Attempts: 2, Then: troupe.Skip}
	// Skipping a record refunds its restarts, so only crashes that no record explains stop the consumer.
	cfg.Restart.Partition = troupe.RestartPolicy{
		MaxRestarts: 3,
		Window:      time.Minute,
		Backoff:     troupe.Backoff{Min: 50 * time.Millisecond, Max: time.Second},
		OnExhausted: troupe.Escalate,
	}
	return troupe.Run(ctx, cfg, troupe.Each(func(_ context.Context, r troupe.Record) error {
		if r.Offset%100 == 13 {
			panic("unlucky offset")
		}
		fmt.Printf("handled %d/%d\n", r.Partition, r.Offset)
		return nil
	}))
}
