package actors

import (
	"reflect"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/troupe-go/troupe/internal/wire"
	"github.com/troupe-go/troupe/kafka"
	"github.com/troupe-go/troupe/telemetry"
)

// observed returns the call, made to report its start and its end if anyone wants to know.
func (c *Cluster) observed(addr string, call *wire.Call) *wire.Call {
	bus := c.cfg.Bus
	if !bus.Detailed() {
		return call
	}
	started := telemetry.RequestStarted{ID: c.requests.Add(1), API: kmsg.NameForKey(call.Request.Key()), Addr: addr}
	bus.Detail(started)
	timed, began, done := *call, time.Now(), call.Done
	timed.Done = func(reply wire.Reply) {
		bus.Detail(telemetry.RequestFinished{RequestStarted: started, Took: time.Since(began), Err: failureOf(reply)})
		done(reply)
	}
	return &timed
}

// failureOf returns the error of a reply's socket, or the code of its response as a whole.
func failureOf(reply wire.Reply) error {
	if reply.Response != nil {
		if code := reflect.ValueOf(reply.Response).Elem().FieldByName("ErrorCode"); code.IsValid() {
			return kafka.ErrorFor(int16(code.Int()))
		}
	}
	return reply.Err
}

// Reachable reports whether there is a broker whose latest dial succeeded, and whose sockets have not broken since.
func (c *Cluster) Reachable() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, b := range c.brokers {
		if b.reached.Load() && !b.failing.Load() {
			return true
		}
	}
	return false
}
