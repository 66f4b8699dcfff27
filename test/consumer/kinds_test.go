package consumer_test

import (
	"context"
	"slices"
	"testing"
	"time"

	"github.com/troupe-go/troupe"
	"github.com/troupe-go/troupe/internal/rig"
)

type judgeFunc = func(context.Context, troupe.Record) error

// handlerKind is one way to take records. Its handler gives the sink those that the judge passes.
type handlerKind struct {
	name        string
	concurrency int
	handler     func(*rig.Sink, judgeFunc) troupe.Handler
}

var handlerKinds = []handlerKind{
	{"each", 1, judged},
	{"each by key", 4, judged},
	{"batches", 1, allOrNothing},
	{"batches by key", 4, allOrNothing},
	{"actors", 1, func(sink *rig.Sink, judge judgeFunc) troupe.Handler {
		return troupe.Actors(func(troupe.Partition) troupe.Actor {
			return troupe.Actor{Record: func(ctx context.Context, r troupe.Record) error {
				return store(ctx, sink, slices.Values([]troupe.Record{r}), judge)
			}}
		})
	}},
	{"collect", 1, func(sink *rig.Sink, judge judgeFunc) troupe.Handler {
		return troupe.Collect(troupe.Limits{Wait: 100 * time.Millisecond}, func(ctx context.Context, c troupe.Collection) error {
			return store(ctx, sink, c.All(), judge)
		})
	}},
}

// forEachKind runs a test on a fake clock for each kind of handler, but for those that are named.
func forEachKind(t *testing.T, partitions, n int, test func(*testing.T, *rig.Rig, troupe.Config, handlerKind), except ...string) {
	t.Parallel()
	for _, kind := range handlerKinds {
		if slices.Contains(except, kind.name) {
			continue
		}
		t.Run(kind.name, func(t *testing.T) {
			virtual(t, partitions, n, func(t *testing.T, r *rig.Rig) {
				cfg := r.Config()
				cfg.Concurrency = kind.concurrency
				test(t, r, cfg, kind)
			})
		})
	}
}

func sorted(offsets []int64) []int64 { return slices.Sorted(slices.Values(offsets)) }
