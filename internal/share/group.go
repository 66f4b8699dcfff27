package share

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/base64"
	"fmt"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"github.com/asynkron/protoactor-go/actor"

	"github.com/troupe-go/troupe/internal/actors"
	"github.com/troupe-go/troupe/kafka"
	"github.com/troupe-go/troupe/supervisor"
)

// Config is what a member of a share group needs.
type Config struct {
	Group   string
	Setup   Setup
	Cluster *actors.Cluster
	Fetch   actors.FetchConfig
	// Limits returns max_concurrency and rate_limit as they are now. Zero is no limit. It must not block.
	Limits func() (calls int, perSecond float64)
	// Fail stops the consumer cleanly, with an error. It must not block.
	Fail func(error)
}

// Group is the stable handle to a member's share sessions. Any goroutine may call its methods.
type Group struct {
	// MemberID is the same in heartbeats and in share sessions.
	MemberID string

	cfg     Config
	tree    *supervisor.Supervisor
	router  supervisor.Handle
	account *actors.Account
	// rules is nil until Prepare has succeeded.
	rules    atomic.Pointer[rules]
	anchored atomic.Bool

	mu         sync.Mutex
	partitions map[key]*Partition
	brokers    map[int32]*broker
	// line has the brokers that wait for max_concurrency to let them fetch, the next one first.
	line []*broker
	// isolated is the partition whose call for a suspect is the only one that the member makes, or nil.
	isolated *Partition
	// emptyFetches counts the fetches in a row that have brought nothing.
	emptyFetches int
	// starved is set while fetches wait for memory.
	starved bool
	// acknowledged, unless nil, is closed when a request has ended. Until then, no ack waits for a fetch to go with.
	acknowledged chan struct{}
}

// key names a partition as the share protocol does.
type key struct {
	topic     kafka.TopicID
	partition int32
}

// broker is the part of a session that others reach.
type broker struct {
	node   int32
	handle supervisor.Handle
	// woken is set while a wake is in the session's mailbox.
	woken atomic.Bool
	// asking is the calls that the fetch in flight may bring work for.
	asking int
	// probed is set if the latest fetch left out the partitions that have a backlog.
	probed bool
}

func (b *broker) wake() {
	if b != nil && !b.woken.Swap(true) {
		b.handle.Send(wake{})
	}
}

// NewGroup returns a group whose actors are yet to be started.
func NewGroup(cfg Config) *Group {
	var id [16]byte
	rand.Read(id[:])
	g := &Group{
		MemberID: base64.RawURLEncoding.EncodeToString(id[:]), // Kafka's form of a UUID
		cfg:      cfg, account: cfg.Fetch.Budget.Open(), partitions: map[key]*Partition{}, brokers: map[int32]*broker{},
	}
	g.tree = supervisor.New("shares", supervisor.OneForOne, supervisor.Child{
		Name: "router", New: func() actor.Actor { return &router{g: g} }, Policy: cfg.Fetch.Restart, Handle: &g.router,
	})
	return g
}

// Supervisor returns the subtree to run. It must not be restarted as a whole.
func (g *Group) Supervisor() *supervisor.Supervisor { return g.tree }

// Open returns a partition that has been assigned. Nothing is acquired for it before it has a Reader.
func (g *Group) Open(tp kafka.TopicPartition) *Partition {
	k := key{g.cfg.Cluster.View().Identity(tp.Topic), tp.Partition}
	g.mu.Lock()
	defer g.mu.Unlock()
	p := g.partitions[k]
	if p == nil {
		p = &Partition{TopicPartition: tp, g: g, key: k, ackLimit: maxAckRanges}
		g.partitions[k] = p
		g.router.Send(wake{})
	}
	p.assigned, p.leavingSince = true, time.Time{}
	return p
}

// place gives a partition to a broker's session, which it starts if there is none. It needs the lock.
func (g *Group) place(p *Partition, node int32) {
	b := g.brokers[node]
	if b == nil {
		b = &broker{node: node}
		g.brokers[node] = b
		g.tree.Add(supervisor.Child{
			Name: "session " + strconv.Itoa(int(node)), New: func() actor.Actor { return &session{g: g, broker: b} },
			Policy: g.cfg.Fetch.Restart, Handle: &b.handle,
		})
	}
	p.broker = b
	b.wake()
}

// changed follows a change of p that may let something else happen: a request, or a suspect's call. It needs the lock.
func (g *Group) changed(p *Partition) {
	if calls, _ := g.cfg.Limits(); calls == 0 && !g.starved && g.isolated == nil && !g.hasSuspects() {
		p.broker.wake()
		return
	}
	g.wakeAll()
}

// wakeAll needs the lock.
func (g *Group) wakeAll() {
	for _, b := range g.brokers {
		b.wake()
	}
	if p, _ := g.nextSuspect(); p != nil {
		p.reader.wake()
	}
}

// requestEnded tells those who wait for acknowledgements, and forgets the partitions that are done with. It needs the lock.
func (g *Group) requestEnded() {
	for k, p := range g.partitions {
		if !p.assigned && p.done() {
			delete(g.partitions, k)
		}
	}
	if g.acknowledged != nil {
		close(g.acknowledged)
		g.acknowledged = nil
	}
}

// Flush waits until the broker has heard of the records that are finished now. It fails if their locks are lost.
func (g *Group) Flush(ctx context.Context) error {
	now := time.Now()
	var lost error
	err := g.await(ctx, func(p *Partition) bool {
		lost = cmp.Or(lost, p.lostAcksSince(now))
		return p.locks.count(accepted) == 0 || p.flushedTo.After(now)
	})
	return cmp.Or(err, lost)
}

// Leave hands back all that is unfinished in the partitions, and waits until the brokers have heard of everything.
func (g *Group) Leave(ctx context.Context, partitions []kafka.TopicPartition) error {
	var lost error
	err := g.await(ctx, func(p *Partition) bool {
		if !slices.Contains(partitions, p.TopicPartition) {
			return true
		}
		p.leave(time.Now())
		lost = cmp.Or(lost, p.lostAcksSince(p.leavingSince))
		return p.done()
	})
	return cmp.Or(err, lost)
}

// await blocks until done, which runs under the lock, reports true for every partition.
func (g *Group) await(ctx context.Context, done func(*Partition) bool) error {
	for {
		var pending *Partition
		g.mu.Lock()
		for _, p := range g.partitions {
			if !done(p) {
				pending = p
				p.broker.wake()
			}
		}
		if pending != nil && g.acknowledged == nil {
			g.acknowledged = make(chan struct{})
		}
		acknowledged := g.acknowledged
		g.mu.Unlock()
		if pending == nil {
			return nil
		}
		select {
		case <-acknowledged:
		case <-ctx.Done():
			return fmt.Errorf("acknowledging records of %v: %w", pending.TopicPartition, context.Cause(ctx))
		}
	}
}

// Close ends the assignment of partitions. What they still owe the broker is sent in the background.
func (g *Group) Close(partitions []kafka.TopicPartition) {
	g.mu.Lock()
	defer g.mu.Unlock()
	for _, p := range g.partitions {
		if slices.Contains(partitions, p.TopicPartition) {
			p.assigned = false
			p.leave(time.Now())
		}
	}
	g.requestEnded()
	g.wakeAll()
}
