package actors

import (
	"context"
	"errors"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/asynkron/protoactor-go/actor"

	"github.com/troupe-go/troupe/internal/events"
	"github.com/troupe-go/troupe/internal/inbox"
	"github.com/troupe-go/troupe/internal/wire"
	"github.com/troupe-go/troupe/kafka"
	"github.com/troupe-go/troupe/supervisor"
)

// ErrClosed is the error of a request made after its client has stopped.
var ErrClosed = errors.New("the client is closed")

// ClusterConfig says how to reach a cluster.
type ClusterConfig struct {
	Seeds   []string
	Dial    wire.DialConfig
	Restart supervisor.Policy
	Bus     *events.Bus
	// Probe has the brokers asked for a sign of life, for when somebody watches their state.
	Probe bool
}

// Cluster is the stable handle to the metadata and connection actors.
type Cluster struct {
	cfg      ClusterConfig
	tree     *supervisor.Supervisor
	metadata supervisor.Handle
	view     atomic.Pointer[View]
	requests atomic.Uint64
	shared   *Lane
	life     context.Context
	end      context.CancelCauseFunc

	mu      sync.Mutex
	brokers map[string]*broker
	waiting *refresh // what the next metadata request must cover
}

// Lane is a set of sockets, one per broker. A broker serves one request at a
// time on a socket, so a request that may wait there needs a lane of its own.
type Lane struct{ ctx context.Context }

// NewLane returns a lane whose sockets close when ctx ends.
func NewLane(ctx context.Context) *Lane { return &Lane{ctx} }

// NewCluster returns a cluster whose actors are yet to be started.
func NewCluster(cfg ClusterConfig) *Cluster {
	c := &Cluster{cfg: cfg, brokers: map[string]*broker{}}
	c.life, c.end = context.WithCancelCause(context.Background())
	c.shared = NewLane(c.life)
	c.view.Store(&View{ClusterMetadata: kafka.ClusterMetadata{Controller: -1}})
	c.tree = supervisor.New("cluster", supervisor.OneForOne, supervisor.Child{
		Name:   "metadata",
		New:    func() actor.Actor { return &metadata{cluster: c} },
		Policy: cfg.Restart,
		Handle: &c.metadata,
	})
	return c
}

// ClientID returns the client id that each request carries.
func (c *Cluster) ClientID() string { return c.cfg.Dial.ClientID }

// Supervisor returns the subtree to run. It must not be restarted as a whole.
func (c *Cluster) Supervisor() *supervisor.Supervisor { return c.tree }

// Close fails every waiting and later request. Call it once the subtree has stopped.
func (c *Cluster) Close() {
	c.end(ErrClosed)
	c.dropBrokers(func(*broker) bool { return true })
}

// Send queues a call for the broker at addr, without blocking. Calls from one
// goroutine on one lane are written in order. A nil lane is the shared one.
func (c *Cluster) Send(addr string, lane *Lane, call *wire.Call) {
	if lane == nil {
		lane = c.shared
	}
	call = c.observed(addr, call)
	c.mu.Lock()
	if c.life.Err() != nil {
		c.mu.Unlock()
		call.Done(wire.Reply{Err: ErrClosed})
		return
	}
	b := c.brokers[addr]
	if b == nil {
		b = &broker{addr: addr}
		c.brokers[addr] = b
		c.tree.Add(supervisor.Child{
			Name:   b.name(),
			New:    func() actor.Actor { return &connection{cluster: c, broker: b} },
			Policy: c.cfg.Restart,
			Handle: &b.handle,
		})
	}
	b.queue.Put(outgoing{lane, call})
	c.mu.Unlock()
	b.handle.Send(wake{})
}

// broker is the part of a connection that outlives its restarts. Calls wait
// here and not in the mailbox, where a crash would lose them unanswered.
type broker struct {
	addr    string
	handle  supervisor.Handle
	failing atomic.Bool // its latest dial or socket failed
	reached atomic.Bool // a dial has succeeded at some time
	idle    atomic.Bool // its last socket has closed
	// dialFailed and unanswered are the outcomes of its latest dial and its latest probe.
	dialFailed, unanswered atomic.Bool
	probing                atomic.Bool // a probe is under way
	// queue is added to under Cluster.mu, so that nothing is added once the broker has been dropped.
	queue inbox.Inbox[outgoing]
}

type outgoing struct {
	lane *Lane
	call *wire.Call
}

func (b *broker) name() string { return "connection " + b.addr }

// dropBrokers stops the connections to the brokers that gone picks.
func (c *Cluster) dropBrokers(gone func(*broker) bool) {
	var dropped []*broker
	c.mu.Lock()
	for addr, b := range c.brokers {
		if gone(b) {
			delete(c.brokers, addr)
			c.tree.Remove(b.name(), nil)
			dropped = append(dropped, b)
		}
	}
	c.mu.Unlock()
	for _, b := range dropped {
		for _, out := range b.queue.Take(nil) {
			out.call.Done(wire.Reply{Err: &wire.ConnError{Addr: b.addr, Err: errors.New("no longer in use")}})
		}
	}
}

// candidates lists every address that could answer a request, the likeliest
// first. The bootstrap list is always among them, since all known brokers may be gone.
func (c *Cluster) candidates() []string {
	addrs := c.View().addrs()
	for _, seed := range c.cfg.Seeds {
		if !slices.Contains(addrs, seed) {
			addrs = append(addrs, seed)
		}
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	var sound, untried, failing []string
	for _, addr := range addrs {
		switch b := c.brokers[addr]; {
		case b == nil:
			untried = append(untried, addr)
		case b.failing.Load():
			failing = append(failing, addr)
		default:
			sound = append(sound, addr)
		}
	}
	return slices.Concat(sound, untried, failing)
}
