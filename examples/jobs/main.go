// Command jobs works on long jobs from a share group. Start as many copies as you like, however few partitions the
// topic has. A record's value says how long its job takes, such as 90s.
//
//	go run ./examples/jobs -broker localhost:9092 -topic jobs
//
// On the broker of `troupe dev`, add -allow-drops.
package main

import (
	"context"
	"flag"
	"fmt"
	"time"

	"github.com/troupe-go/troupe"
	"github.com/troupe-go/troupe/examples/internal/example"
)

const longestJob = 10 * time.Minute

func main() {
	allowDrops := flag.Bool("allow-drops", false, "run on a cluster that has no backstop topics")
	example.Main("jobs", func(ctx context.Context, cfg troupe.Config) error {
		cfg.Share.AllowDrops = *allowDrops
		return troupe.Run(ctx, configure(cfg), troupe.Each(work))
	})
}

func configure(cfg troupe.Config) troupe.Config {
	cfg.Membership.Protocol = troupe.ShareProtocol
	cfg.MaxConcurrency = 1 // one job for each process, whichever partition it comes from
	cfg.SlowHandlerAfter = longestJob
	cfg.DrainTimeout = longestJob + time.Minute // so that a stop lets the job finish
	return cfg
}

func work(ctx context.Context, r troupe.Record) error {
	takes, err := time.ParseDuration(string(r.Value))
	if err != nil || takes <= 0 || takes > longestJob {
		return troupe.Poison(fmt.Errorf("the value is no duration of up to %v", longestJob))
	}
	select {
	case <-time.After(takes): // stands for the work
	case <-ctx.Done():
		return context.Cause(ctx) // the lock was lost, and another worker gets the job
	}
	fmt.Printf("finished job %d/%d, after %d earlier tries\n", r.Partition, r.Offset, troupe.Retries(ctx))
	return nil
}
