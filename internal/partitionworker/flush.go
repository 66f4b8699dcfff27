package partitionworker

import (
	"context"
	"runtime/pprof"
	"time"

	"github.com/troupe-go/troupe/internal/wire"
	"github.com/troupe-go/troupe/supervisor"
	"github.com/troupe-go/troupe/telemetry"
)

// flush calls the application's function, and acks what it was given.
func (c *Collector) flush(items []collected) {
	var err error
	if len(items) > 0 {
		err = c.call(items)
	}
	c.change(func() {
		c.flushing = false
		for _, item := range items {
			if err != nil {
				item.from.blocked = true
				item.ack.Done(item.blame(err))
			} else if !item.partial {
				item.ack.Done(nil)
			}
		}
		if err != nil {
			for _, item := range c.evict(func(s *source) bool { return s.blocked }) {
				item.ack.Done(errOutOfTurn)
			}
		}
	})
}

// blame is the error that one batch gets of a failed flush. The offset keeps any
// part of the batch that an earlier flush took from being flushed again.
func (item collected) blame(err error) error {
	first, last := item.batch.FirstOffset(), item.batch.LastOffset()
	switch named, wait := find(err, failedAt), find(err, retryAfter); {
	case item.alone && named != nil && first <= named.offset && named.offset <= last:
		return err
	case item.alone:
	case find(err, terminal) != nil:
		err = Terminal(opaque{err})
	case wait != nil:
		err = RetryAfter(wait.delay, opaque{err})
	default:
		err = RetryAfter(0, opaque{err})
	}
	return &verdict{kind: doneBefore, err: err, offset: first}
}

// call runs the application's flush, and is its watchdog: the workers' own would
// count the time that a batch waits, and blame it for another's hang. The context
// ends if any of the partitions is fenced, and a flush that ignores it is abandoned.
func (c *Collector) call(items []collected) error {
	lead := &items[0]
	cfg, tp := lead.from.r.p.cfg, lead.from.TopicPartition
	ctx, cancel := context.WithCancelCause(labelled(cfg.Base, tp, lead))
	defer cancel(nil)
	if cfg.HandlerTimeout > 0 {
		defer time.AfterFunc(cfg.HandlerTimeout, func() { cancel(ErrHandlerTimeout) }).Stop()
	}
	batches := make([]wire.Batch, len(items))
	for i, item := range items {
		batches[i] = item.batch
		defer context.AfterFunc(item.from.r.ctx, func() { cancel(ErrFenced) })()
	}
	outcome := supervisor.Contain(func() error {
		pprof.SetGoroutineLabels(ctx)
		return c.Flush(ctx, batches)
	})

	began := time.Now()
	for wait := cfg.SlowAfter; ctx.Err() == nil; {
		select {
		case err := <-outcome:
			return causeOf(ctx, err)
		case <-time.After(wait):
			wait = time.Since(began)
			cfg.Bus.Emit(telemetry.HandlerSlow{TopicPartition: tp, Offset: lead.batch.FirstOffset(), Running: wait, Stack: stacksOf(lead)})
		case <-ctx.Done():
		}
	}
	select {
	case err := <-outcome:
		return causeOf(ctx, err)
	case <-time.After(abandonAfter):
		cfg.Bus.Emit(telemetry.HandlerAbandoned{TopicPartition: tp, Stack: stacksOf(lead)})
		return context.Cause(ctx)
	}
}

// causeOf names why a flush was cancelled, in place of whatever error that led to.
func causeOf(ctx context.Context, err error) error {
	if err != nil && ctx.Err() != nil {
		return context.Cause(ctx)
	}
	return err
}
