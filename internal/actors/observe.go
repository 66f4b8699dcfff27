package actors

import (
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/troupe-go/troupe/internal/wire"
	"github.com/troupe-go/troupe/telemetry"
)

// observed returns the call, made to report its start and its end if anyone wants to know.
func (c *Cluster) observed(addr string, call *wire.Call) *wire.Call {
	bus := c.cfg.Bus
	if _, local := call.Request.(*wire.VersionsQuery); local || !bus.Detailed() {
		return call
	}
	started := telemetry.RequestStarted{ID: c.requests.Add(1), API: kmsg.NameForKey(call.Request.Key()), Addr: addr}
	bus.Detail(started)
	timed, began, done := *call, time.Now(), call.Done
	timed.Done = func(reply wire.Reply) {
		bus.Detail(telemetry.RequestFinished{RequestStarted: started, Took: time.Since(began), Err: reply.Failure()})
		done(reply)
	}
	return &timed
}

// Reachable reports whether there is a broker whose latest dial succeeded, and whose sockets have not broken since.
func (c *Cluster) Reachable() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, b := range c.brokers {
		if b.reached.Load() && !b.failing.Load() && !b.unanswered.Load() {
			return true
		}
	}
	return false
}
