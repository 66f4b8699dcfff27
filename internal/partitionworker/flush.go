package partitionworker

import (
	"context"
	"slices"

	"github.com/troupe-go/troupe/internal/partitionworker/core"
	"github.com/troupe-go/troupe/internal/wire"
)

// flush calls the application's function, and acks what it was given.
func (c *Collector) flush(items []collected) {
	var o *core.Outcome
	switch {
	case len(items) == 0:
	case items[0].from.r.p.workers.Flow.outages.Active() && !slices.ContainsFunc(items, func(item collected) bool { return item.probe }):
		o = core.Classify(core.ErrUntried) // they were collected before the outage, and go back to wait for its end
	default:
		o = c.call(items)
	}
	c.change(func() {
		c.flushing = false
		for _, item := range items {
			if o != nil {
				item.from.failed = true
				item.ack.finish(item.blame(*o))
			} else if !item.partial {
				item.ack.finish(nil)
			}
		}
		if o != nil {
			for _, item := range c.remove(func(from *contributor) bool { return from.failed }) {
				item.ack.Done(core.ErrUntried)
			}
		}
	})
}

// blame is the outcome that one batch gets of a failed flush. The offset keeps any
// part of the batch that an earlier flush took from being flushed again.
func (item collected) blame(o core.Outcome) *core.Outcome {
	first, last := item.batch.FirstOffset(), item.batch.LastOffset()
	o.Crashed = false // no worker has to restart
	if !item.alone {
		// RetryAfter spends no attempt, even with Poison. That only keeps the failure from the breaker.
		o.RetryAfter, o.Postponed, o.Named, o.Stage = true, false, false, ""
	}
	if !o.Named || o.Offset < first || o.Offset > last {
		o.Offset, o.Named = first, false
	}
	return &o
}

// call runs the application's flush. The runners' watchdogs would count the time that a batch waits, and blame it
// for another's hang. The context ends if any of the partitions is fenced.
func (c *Collector) call(items []collected) *core.Outcome {
	lead := items[0].from.r.p
	cfg := &lead.workers.Config
	ctx, cancel := context.WithCancelCause(cfg.Base)
	defer cancel(nil)
	timeout := cfg.HandlerTimeout
	if items[0].released && (timeout == 0 || cfg.SlowAfter < timeout) {
		timeout = cfg.SlowAfter // it is flushed alone, and must not hang again for ever
	}
	if timeout > 0 {
		var stop context.CancelFunc
		ctx, stop = context.WithTimeoutCause(ctx, timeout, ErrHandlerTimeout)
		defer stop()
	}
	batches := make([]wire.Batch, len(items))
	for i, item := range items {
		batches[i] = item.batch
		if flushing := &item.from.r.watchdog.flushing; flushing.CompareAndSwap(0, item.first+1) {
			defer flushing.Store(0)
		}
		defer context.AfterFunc(item.from.r.ctx, func() { cancel(ErrFenced) })()
	}
	return lead.workers.supervise(ctx, lead.TopicPartition, batches[0].FirstOffset(), func(ctx context.Context) error { return c.Flush(ctx, batches) })
}
