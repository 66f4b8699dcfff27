package partitionworker

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/troupe-go/troupe/kafka"
)

// Control is a handler's hold on its own partition. It is tied to one handler:
// once that has terminated or been fenced, it does nothing.
type Control struct {
	kafka.TopicPartition
	r *runner
}

// ControlOf returns the control of the partition whose handler was given ctx.
func ControlOf(ctx context.Context) (Control, bool) {
	c := callOf(ctx)
	if c == nil {
		return Control{}, false
	}
	return Control{c.session.r.p.TopicPartition, c.session.r}, true
}

// Position returns the oldest unfinished offset. In Init, that is where reading will start.
func (c Control) Position() int64 { return c.r.p.Position() }

// SeekTo makes offset the next record to be delivered. The call in progress does not count as finished.
// In a retry or replay topic it does nothing, since the offsets that a handler sees there are the source's.
func (c Control) SeekTo(offset int64) error {
	if c.r.p.aside.isQueue {
		return nil
	}
	return c.r.p.seek(offset, c.r)
}

// CommitAfter asks for a synchronous commit: once the call in progress has
// returned, nothing more is delivered until the progress is committed. With
// concurrency, the calls below the highest that has begun are finished first.
func (c Control) CommitAfter() {
	c.r.host.commitWanted.Store(true)
	c.r.interrupt()
}

type timer struct {
	owner   *runner
	stopped atomic.Bool
}

// After sends msg to the handler's Cast after d. Once stop has been called, it is not delivered.
func (c Control) After(d time.Duration, msg any) (stop func()) {
	r := c.r.withActor()
	t := &timer{owner: r}
	clock := time.AfterFunc(d, func() {
		if r.ctx.Err() == nil {
			_ = r.p.post(letter{msg: msg, timer: t}) // refused only if the handler is gone
		}
	})
	return func() {
		t.stopped.Store(true)
		clock.Stop()
	}
}
