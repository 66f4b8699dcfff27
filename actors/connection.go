package actors

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/asynkron/protoactor-go/actor"

	"github.com/troupe-go/troupe/supervisor"
	"github.com/troupe-go/troupe/telemetry"
	"github.com/troupe-go/troupe/wire"
)

var dialBackoff = supervisor.Backoff{Min: 50 * time.Millisecond, Max: 5 * time.Second}

// connection owns the sockets to one broker. It dials on demand; after a failed
// dial it fails calls at once until the backoff has passed, so that callers can
// turn to another broker.
type connection struct {
	cluster *Cluster
	broker  *broker

	sockets  map[*Lane]*laneSocket
	reached  bool // a dial has succeeded at some time
	failures int
	dialAt   time.Time
	lastErr  error
}

type laneSocket struct {
	*wire.Conn
	open bool
}

func (c *connection) Receive(ctx actor.Context) {
	switch msg := ctx.Message().(type) {
	case *actor.Started:
		c.sockets = map[*Lane]*laneSocket{}
		c.dispatch(ctx)
	case wake:
		c.dispatch(ctx)
	case socketOpened:
		c.opened(msg)
	case socketClosed:
		c.closed(msg)
	case *actor.Stopping:
		for _, s := range c.sockets {
			s.Close()
		}
	}
}

func (c *connection) dispatch(ctx actor.Context) {
	for _, out := range c.cluster.takeQueue(c.broker) {
		s := c.sockets[out.lane]
		if s == nil && time.Now().Before(c.dialAt) {
			out.call.Done(wire.Reply{Err: c.lastErr})
			continue
		}
		if s == nil {
			s = c.open(ctx, out.lane)
		}
		s.Send(out.call)
	}
}

func (c *connection) open(ctx actor.Context, lane *Lane) *laneSocket {
	self, addr := supervisor.Self(ctx), c.broker.addr
	s := &laneSocket{Conn: wire.Open(lane.ctx, addr, &c.cluster.cfg.Dial, wire.Hooks{
		Opened: func() { self(socketOpened{lane}) },
		Closed: func(err error) { self(socketClosed{lane, err}) },
		Throttled: func(pause time.Duration) {
			c.cluster.cfg.Bus.Emit(telemetry.Throttled{Addr: addr, Pause: pause})
		},
	})}
	c.sockets[lane] = s
	return s
}

func (c *connection) opened(msg socketOpened) {
	c.sockets[msg.lane].open = true
	c.reached, c.failures, c.dialAt = true, 0, time.Time{}
	c.broker.failing.Store(false)
	c.cluster.cfg.Bus.Emit(telemetry.Connected{Addr: c.broker.addr})
}

func (c *connection) closed(msg socketClosed) {
	wasOpen := c.sockets[msg.lane].open
	delete(c.sockets, msg.lane)
	if msg.lane.ctx.Err() != nil || errors.Is(msg.err, wire.ErrIdleClosed) {
		c.cluster.cfg.Bus.Emit(telemetry.Disconnected{Addr: c.broker.addr})
		return
	}
	c.broker.failing.Store(true)
	c.lastErr = msg.err
	if !c.reached && !slices.Contains(c.cluster.cfg.Seeds, c.broker.addr) {
		c.lastErr = fmt.Errorf("%w (the cluster advertises %s; if that is not reachable from here, correct the broker's advertised.listeners)",
			msg.err, c.broker.addr)
	}
	if now := time.Now(); !wasOpen && !now.Before(c.dialAt) {
		c.failures++
		c.dialAt = now.Add(dialBackoff.Delay(c.failures))
	}
	c.cluster.cfg.Bus.Emit(telemetry.ConnectionFailed{Addr: c.broker.addr, Err: c.lastErr})
}
