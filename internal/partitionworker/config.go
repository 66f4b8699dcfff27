package partitionworker

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/troupe-go/troupe/internal/active"
	"github.com/troupe-go/troupe/internal/actors"
	"github.com/troupe-go/troupe/internal/committer"
	"github.com/troupe-go/troupe/internal/events"
	"github.com/troupe-go/troupe/internal/goroutines"
	"github.com/troupe-go/troupe/internal/output"
	"github.com/troupe-go/troupe/internal/partitionworker/core"
	"github.com/troupe-go/troupe/internal/producer"
	"github.com/troupe-go/troupe/internal/state"
	"github.com/troupe-go/troupe/kafka"
	"github.com/troupe-go/troupe/supervisor"
)

// Config is the settings of a consumer's workers, and the parts that they use.
type Config struct {
	// Base gives handlers' contexts their values. It must never end.
	Base    context.Context
	Handler func(topic string) Handler
	Failure core.Policy
	Aside   Aside
	// Breaker, unless zero, is how many different keys failing in a row are an outage.
	Breaker int
	// RateLimit, unless zero, is in records a second. It, Concurrency and MaxConcurrency are only where the Flow starts.
	RateLimit float64
	// OutOfRange is the timestamp to reset to, as ListOffsets takes it, or zero to stop.
	OutOfRange  int64
	Concurrency int
	// Unordered lets any record of a stateless handler run beside any other.
	Unordered bool
	// MaxConcurrency, unless zero, caps the calls of stateless handlers across all partitions.
	MaxConcurrency int
	// MaxBatch, unless zero, is the most records in a batch.
	MaxBatch int
	// ShowKeys puts the keys of failing records in events, and parked keys in snapshots too.
	ShowKeys       bool
	HandlerTimeout time.Duration
	// SlowAfter is how long a call may run before it is reported.
	SlowAfter time.Duration
	// RequestTimeout bounds the wait for a handler's answer to a call, for a lookup, and for a dead-letter sink.
	RequestTimeout time.Duration
	// DrainGrace is how long a drain waits for a retry or a dead letter to be stored, or for records to be read again.
	DrainGrace time.Duration

	Supervisor *supervisor.Supervisor
	Restart    supervisor.Policy
	Cluster    *actors.Cluster
	Fetchers   *actors.Fetchers
	Ledger     *committer.Ledger
	Bus        *events.Bus
	// Producer takes handlers' output, after a call of StartProducer. Room bounds that output.
	Producer      *producer.Producer
	StartProducer func()
	Room          *output.Room
	// Tables is nil unless the handler is a keyed actor.
	Tables *state.Tables
	// Owned returns one of the consumer's partitions, once its start is known.
	Owned func(context.Context, kafka.TopicPartition) (*Partition, error)
	// Goroutines runs the turns of all partitions.
	Goroutines *goroutines.Pool
	// Fail stops the consumer cleanly, with an error. It must not block.
	Fail func(error)
}

// Workers is what all of a consumer's partitions share.
type Workers struct {
	Config
	fetch actors.FetchConfig
	Flow  Flow
	// active lists the partitions that are not idle, for the reclaimer and for the sampling of lag.
	active    active.List[*Partition]
	reclaimer reclaimer
	callers   callers
	stacks    stacks
	// unfinished is about how many records are tasks, in the partitions that look far ahead.
	unfinished atomic.Int64
}

// NewWorkers returns the shared part of a consumer's partitions.
func NewWorkers(cfg Config) *Workers {
	w := &Workers{Config: cfg, fetch: cfg.Fetchers.Config()}
	w.Flow.init(w)
	w.reclaimer.workers = w
	w.fetch.Budget.OnWait, cfg.Room.OnWait = w.reclaimer.start, w.reclaimer.start
	return w
}

// TakeActive returns the partitions that have not been idle throughout since the last call. Sample each of them.
func (w *Workers) TakeActive() []*Partition {
	taken := w.active.Take()
	for _, p := range taken {
		if r := p.currentRunner(); p.isSide && r != nil && !r.idle.Load() {
			p.markActive() // nobody samples it
		}
	}
	return taken
}

func (w *Workers) exactlyOnce() bool { return w.Ledger.Config().Exact() }

// handlerStoresOffsets reports whether offsets are in the application's store, where its handler may read and move them.
func (w *Workers) handlerStoresOffsets() bool {
	_, is := w.Ledger.Config().Store.(committer.AppStore)
	return is
}
