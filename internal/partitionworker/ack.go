package partitionworker

import (
	"context"
	"errors"

	"github.com/troupe-go/troupe/internal/partitionworker/core"
)

// Ack finishes a record, or a batch, after its handler call has returned.
type Ack call

var errDeferWithReuse = core.Terminal(errors.New("reuse_buffers: records would be overwritten before a deferred ack; set it to false"))

// Defer makes the handler call in progress finish by the Ack, not by returning nil.
func Defer(ctx context.Context) *Ack {
	const misuse = "troupe: Defer must be called during a Record or Batch call, with that call's context"
	c := callOf(ctx)
	if c == nil || c.session == nil {
		panic(misuse)
	}
	if c.r.p.workers.fetch.ReuseBuffers {
		panic(errDeferWithReuse)
	}
	if _, state := c.set(deferred, returned); state&returned != 0 {
		panic(misuse)
	}
	if c.stream != nil {
		c.stream.Pin(c.stream.Next())
	}
	return (*Ack)(c)
}

// Done reports the outcome: nil, or any error that a handler may return. Any
// goroutine may call it, and it never blocks. Only the first call counts, and
// none does once the partition has been lost, restarted or moved.
func (a *Ack) Done(err error) { a.finish(core.Classify(err)) }

func (a *Ack) finish(o *core.Outcome) {
	c := (*call)(a)
	var before, after uint32
	if o == nil {
		before, after = c.set(acking|acked, acking|over)
	} else if before, _ = c.set(acking, acking|over); before&(acking|over) == 0 {
		c.ackOutcome = o
		before, after = c.set(acked, over)
	}
	if before&over == 0 && after&over != 0 && !c.session.epoch.Stale() {
		c.chargeOutput()
		c.r.report(message{result: result{call: c, outcome: o}}, o != nil)
	}
}
