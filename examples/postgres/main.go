// Command postgres copies a topic into a PostgreSQL table, each record exactly once, however it is stopped. It keeps
// its offsets in the database, and moves them in the same transaction as it inserts the rows.
//
//	go run . -broker localhost:9092 -topic orders -database postgres://localhost/shop
package main

import (
	"context"
	"flag"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/troupe-go/troupe"
	"github.com/troupe-go/troupe/examples/internal/example"
)

var (
	database = flag.String("database", "", "a PostgreSQL connection string")
	instance = flag.String("instance", "", "a name that this process keeps across restarts, so that it gets its partitions back at once")
)

func main() { example.Main("postgres", run) }

func run(ctx context.Context, cfg troupe.Config) error {
	pool, err := pgxpool.New(ctx, *database)
	if err != nil {
		return err
	}
	defer pool.Close()
	if _, err := pool.Exec(ctx, schema); err != nil {
		return err
	}
	s := store{pool, cfg.Group}
	cfg.Commit.Store, cfg.Commit.AcceptRequeued = s, true
	cfg.Membership.InstanceID, cfg.HandlerTimeout = *instance, time.Minute
	return troupe.Run(ctx, cfg, troupe.Batches(s.insert))
}
