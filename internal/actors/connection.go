package actors

import (
	"context"
	"errors"
	"fmt"
	"net"
	"slices"
	"time"

	"github.com/asynkron/protoactor-go/actor"

	"github.com/troupe-go/troupe/internal/wire"
	"github.com/troupe-go/troupe/supervisor"
	"github.com/troupe-go/troupe/telemetry"
)

var dialBackoff = supervisor.Backoff{Min: 50 * time.Millisecond, Max: 5 * time.Second}

// connection owns the sockets to one broker. It dials on demand; after a failed
// dial it fails calls at once until the backoff has passed, so that callers can
// turn to another broker.
type connection struct {
	cluster *Cluster
	broker  *broker

	sockets  map[*Lane]*laneSocket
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
			if s.open {
				c.cluster.cfg.Bus.Emit(telemetry.Disconnected{Addr: c.broker.addr})
			}
		}
	}
}

func (c *connection) dispatch(ctx actor.Context) {
	for _, out := range c.broker.queue.Take(nil) {
		s := c.sockets[out.lane]
		if s == nil && out.call.NoDial {
			out.call.Done(wire.Reply{Err: wire.ErrNoSocket})
			continue
		}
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
	cfg := c.cluster.cfg.Dial
	if !c.broker.reached.Load() && !slices.Contains(c.cluster.cfg.Seeds, addr) {
		cfg.Dial = c.cluster.dialAdvertised
	}
	c.broker.idle.Store(false)
	c.cluster.cfg.Bus.Emit(telemetry.Connecting{Addr: addr})
	s := &laneSocket{Conn: wire.Open(lane.ctx, addr, &cfg, wire.Hooks{
		Opened: func() { self(socketOpened{lane}) },
		Closed: func(err error) { self(socketClosed{lane, err}) },
		Authenticated: func(s wire.Session) {
			c.cluster.cfg.Bus.Emit(telemetry.Authenticated{Addr: addr, Mechanism: cfg.SASL.Name, Lifetime: s.Lifetime, Took: s.Took, Renewed: s.Renewed})
		},
		Throttled: func(pause time.Duration) {
			c.cluster.cfg.Bus.Emit(telemetry.Throttled{Addr: addr, Pause: pause})
		},
	})}
	c.sockets[lane] = s
	return s
}

// dialAdvertised dials an address that only the cluster has named, and that has never been reached.
func (c *Cluster) dialAdvertised(ctx context.Context, network, addr string) (net.Conn, error) {
	conn, err := c.cfg.Dial.Dial(ctx, network, addr)
	if err != nil {
		return nil, fmt.Errorf("%w (the cluster advertises %s; if that is not reachable from here, correct the broker's advertised.listeners)", err, addr)
	}
	return conn, nil
}

func (c *connection) opened(msg socketOpened) {
	c.sockets[msg.lane].open = true
	c.failures, c.dialAt = 0, time.Time{}
	c.broker.reached.Store(true)
	c.broker.failing.Store(false)
	c.broker.dialFailed.Store(false)
	c.cluster.cfg.Bus.Emit(telemetry.Connected{Addr: c.broker.addr})
}

func (c *connection) closed(msg socketClosed) {
	wasOpen := c.sockets[msg.lane].open
	delete(c.sockets, msg.lane)
	c.broker.idle.Store(len(c.sockets) == 0)
	if msg.lane.ctx.Err() != nil || errors.Is(msg.err, wire.ErrIdleClosed) {
		if wasOpen {
			c.cluster.cfg.Bus.Emit(telemetry.Disconnected{Addr: c.broker.addr})
		}
		return
	}
	c.broker.failing.Store(true)
	c.lastErr = msg.err
	if now := time.Now(); !wasOpen && !now.Before(c.dialAt) {
		c.broker.dialFailed.Store(true)
		c.failures++
		c.dialAt = now.Add(dialBackoff.Delay(c.failures))
	}
	c.cluster.cfg.Bus.Emit(telemetry.ConnectionFailed{Addr: c.broker.addr, Err: c.lastErr})
}
