package partitionworker

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/troupe-go/troupe/internal/partitionworker/core"
	"github.com/troupe-go/troupe/internal/wire"
)

// Limits says when a collection is flushed: as soon as any one is reached. Zero Records or Bytes is no limit.
type Limits struct {
	Records int
	// Bytes is about the size of the keys, values and headers.
	Bytes int
	// Wait is how long the oldest record may wait.
	Wait time.Duration
}

// Collector gathers the batches of all of one consumer's partitions, and acks them
// after their flush. Flushes run one at a time.
//
// A flush that fails cannot tell whose record is at fault, so it spends nobody's
// attempts. Its batches come back as retries, and each of those is flushed alone.
type Collector struct {
	Limits Limits
	Flush  func(context.Context, []wire.Batch) error

	mu             sync.Mutex
	pending        []collected
	records, bytes int
	// urgent is how many of pending must be flushed without waiting for a limit.
	urgent   int
	flushing bool
	timer    *time.Timer
}

// contributor is one handler's part in a collector.
type contributor struct {
	r *runner
	// failed keeps a partition in order after a failed flush: only its oldest batch is taken next.
	failed bool
}

type collected struct {
	batch wire.Batch
	// first is the offset of the batch's task, which stays as parts of the batch are flushed.
	first int64
	from  *contributor
	ack   *Ack
	at    time.Time
	alone bool
	// released marks part of a batch that an operator has released.
	released bool
	// probe marks a batch that was admitted during an outage.
	probe bool
	// partial marks the front of a batch whose rest is still pending.
	partial bool
}

// Actor returns the handler of one partition.
func (c *Collector) Actor(p Control) Actor {
	from := &contributor{r: p.r}
	return Actor{
		Batch: func(ctx context.Context, b wire.Batch) error { return c.add(ctx, from, b) },
		Flush: func(context.Context, bool) { c.change(func() { c.urgent = len(c.pending) }) },
		Terminate: func(context.Context, Reason) {
			c.change(func() { c.remove(func(other *contributor) bool { return other == from }) })
		},
	}
}

func (c *Collector) add(ctx context.Context, from *contributor, b wire.Batch) (err error) {
	call := callOf(ctx)
	c.change(func() {
		// If an ack was outstanding when this call was allowed, the runner did not yet know of the failure.
		if from.failed && !call.task.Alone && call.session.tickets == nil {
			err = core.ErrUntried
			return
		}
		from.failed = false
		call.set(unwatched, 0)
		item := collected{batch: b, first: call.task.First, from: from, ack: Defer(ctx), at: time.Now(), alone: call.task.Retries > 0}
		item.released, item.alone = call.task.Released, item.alone || call.session.tickets != nil
		item.probe = call.state.Load()&probing != 0
		c.pending = append(c.pending, item)
		c.records, c.bytes = c.records+b.Len(), c.bytes+b.Bytes()
		if item.alone {
			c.urgent = len(c.pending)
		}
	})
	return err
}

// change runs edit under the lock, and then starts a flush or the timer for one.
func (c *Collector) change(edit func()) {
	c.mu.Lock()
	defer c.mu.Unlock()
	edit()
	if c.timer != nil {
		c.timer.Stop()
	}
	if c.flushing || len(c.pending) == 0 {
		return
	}
	wait := time.Until(c.pending[0].at.Add(c.Limits.Wait))
	if wait > 0 && c.urgent == 0 && !reached(c.records, c.Limits.Records) && !reached(c.bytes, c.Limits.Bytes) {
		c.timer = time.AfterFunc(wait, func() { c.change(func() {}) })
		return
	}
	c.flushing = true
	go c.flush(c.take())
}

func reached(n, limit int) bool { return limit > 0 && n >= limit }

// take removes one flush's worth from the front of pending.
func (c *Collector) take() (items []collected) {
	records, bytes := 0, 0
	for len(c.pending) > 0 && !reached(records, c.Limits.Records) && !reached(bytes, c.Limits.Bytes) {
		item := c.pending[0]
		if len(items) > 0 && (item.alone || items[0].alone) {
			break
		}
		fit := item.batch.Len()
		if c.Limits.Records > 0 {
			fit = min(fit, c.Limits.Records-records)
		}
		if c.Limits.Bytes > 0 {
			fit = min(fit, max(1, (c.Limits.Bytes-bytes)*item.batch.Len()/max(1, item.batch.Bytes())))
		}
		c.records, c.bytes = c.records-fit, c.bytes-item.batch.Bytes()
		item.partial = fit < item.batch.Len()
		if item.partial {
			item.batch, c.pending[0].batch = wire.Split(item.batch, fit)
			c.bytes += c.pending[0].batch.Bytes()
		} else {
			c.pending[0], c.pending, c.urgent = collected{}, c.pending[1:], max(0, c.urgent-1)
		}
		if !item.ack.session.epoch.Stale() {
			items, records, bytes = append(items, item), records+fit, bytes+item.batch.Bytes()
			if item.partial {
				break
			}
		}
	}
	return items
}

// remove takes the picked contributors' batches out of pending, and returns them.
func (c *Collector) remove(pick func(*contributor) bool) (removed []collected) {
	c.pending = slices.DeleteFunc(c.pending, func(item collected) bool {
		if pick(item.from) {
			removed = append(removed, item)
			c.records, c.bytes = c.records-item.batch.Len(), c.bytes-item.batch.Bytes()
		}
		return pick(item.from)
	})
	c.urgent = min(c.urgent, len(c.pending))
	return removed
}
