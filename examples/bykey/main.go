// Command bykey has a slow handler, and runs up to 64 calls per partition at once. Each tenant's records stay in order.
//
//	go run ./examples/bykey -broker localhost:9092 -topic orders
package main

import (
	"context"
	"fmt"
	"time"

	"github.com/troupe-go/troupe"
	"github.com/troupe-go/troupe/examples/internal/example"
)

func main() { example.Main("bykey", run) }

func run(ctx context.Context, cfg troupe.Config) error {
	cfg.Concurrency = 64
	cfg.MaxConcurrency = 200 // all that the downstream takes, however many partitions this member has
	cfg.HandlerTimeout = 10 * time.Second
	return troupe.Run(ctx, cfg, troupe.Each(charge).OrderedBy(tenant))
}

func tenant(r troupe.Record) []byte {
	if name, ok := r.Headers.Get("tenant"); ok {
		return name
	}
	return r.Key
}

func charge(ctx context.Context, r troupe.Record) error {
	select {
	case <-time.After(50 * time.Millisecond): // stands for a request to another service
	case <-ctx.Done():
		return ctx.Err()
	}
	fmt.Printf("charged %q for %d/%d\n", tenant(r), r.Partition, r.Offset)
	return nil
}
