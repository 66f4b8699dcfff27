package partitionworker

import (
	"context"
	"errors"

	"github.com/troupe-go/troupe/internal/partitionworker/core"
)

// Ack finishes a record, or a batch, after its handler call has returned.
type Ack call

var errDeferWithReuse = core.Terminal(errors.New("reuse_buffers: records would be overwritten before a deferred ack; set it to false to use Defer"))

// Defer makes the handler call in progress finish by the Ack, not by returning nil.
func Defer(ctx context.Context) *Ack {
	const misuse = "troupe: Defer must be called during a Record or Batch call, with that call's context"
	c := callOf(ctx)
	if c == nil || c.session.epoch == nil {
		panic(misuse)
	}
	if c.session.r.p.workers.Tables != nil {
		panic(errKeyedDefer)
	}
	if c.session.r.p.workers.fetch.ReuseBuffers {
		panic(errDeferWithReuse)
	}
	_, state := c.set(deferred, returned)
	if state&returned != 0 {
		panic(misuse)
	}
	if counter := c.session.epoch.counter; state&shared != 0 {
		counter.Pin(counter.Next())
	}
	return (*Ack)(c)
}

// Done reports the outcome: nil, or any error that a handler may return. Any
// goroutine may call it, and it never blocks. Only the first call counts, and
// none does once the partition has been lost, restarted or moved.
func (a *Ack) Done(err error) { a.finish(core.Classify(err)) }

func (a *Ack) finish(o *core.Outcome) {
	c := (*call)(a)
	bits, unless := acking|acked, acking|over
	if o != nil {
		if before, _ := c.set(acking, unless); before&unless != 0 {
			return
		}
		c.needExtras().ackOutcome = o
		bits, unless = acked, over
	}
	if before, after := c.set(bits, unless); before&over == 0 && after&over != 0 && !c.session.epoch.Stale() {
		c.chargeOutput()
		r := c.session.r
		r.wake(r.results.Put(result{call: c, outcome: c.judge(o)}), o != nil)
	}
}
