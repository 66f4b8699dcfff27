package troupe

// A consumer's tree. It starts from the top down, and stops from the bottom up.
//
//	consumer                      one_for_one
//	├── cluster                   unless it is a client's
//	│   ├── metadata
//	│   └── connection × broker
//	├── set-aside                 the producer of retries and dead letters
//	├── producer                  of handlers' output, once there is some, unless it is a client's
//	├── parking                   the producer of parked records, if there are any and no transactional id
//	├── control                   reports to the group and takes its orders, under group_control
//	├── committer
//	├── fetchers
//	│   ├── router
//	│   └── fetcher × broker
//	├── shares                    in place of the fetchers, in a share group
//	│   ├── router
//	│   └── session × broker
//	└── member                    one_for_all
//	    ├── partitions
//	    │   └── worker × partition
//	    └── manager
//
// A client's tree.
//
//	client                        one_for_one
//	├── cluster
//	├── producer
//	└── streams
//	    └── fetchers × stream

import (
	"context"
	"sync"

	"github.com/asynkron/protoactor-go/actor"

	"github.com/troupe-go/troupe/internal/actors"
	"github.com/troupe-go/troupe/internal/committer"
	"github.com/troupe-go/troupe/internal/coordinator"
	"github.com/troupe-go/troupe/internal/coordinator/assignor"
	"github.com/troupe-go/troupe/internal/events"
	"github.com/troupe-go/troupe/internal/output"
	"github.com/troupe-go/troupe/internal/producer"
	"github.com/troupe-go/troupe/internal/stream"
	"github.com/troupe-go/troupe/internal/wire"
	"github.com/troupe-go/troupe/supervisor"
	"github.com/troupe-go/troupe/telemetry"
)

// neverRestart is the policy of a subtree. Its own actors have had their restarts, so its failure is the whole tree's.
var neverRestart = supervisor.Policy{Type: supervisor.Temporary}

// assemble builds the consumer's parts and returns the root that runs them. Its own sockets close when sockets ends.
func (c *Consumer) assemble(sockets, base context.Context, sub coordinator.Subscription, handlers route) *supervisor.Supervisor {
	s := c.settings
	var children []supervisor.Child
	if s.Client != nil {
		c.cluster = s.Client.cluster
	} else {
		c.cluster = s.newCluster(c.bus)
		children = append(children, c.cluster.Supervisor().Child(neverRestart))
	}
	base = actors.WithCluster(base, c.cluster)
	c.aside = s.newAside(c.cluster, c.bus)
	children = append(children, c.aside.child(s.Restart.Connection))
	var awaitPauses func(context.Context)
	if s.GroupControl {
		c.control = newControlAgent(sockets, c)
		children, awaitPauses = append(children, c.control.Child(s.Restart.Connection)), c.control.AwaitPauses
	}
	c.budget = actors.NewBudget(int(s.MemoryLimit))
	c.outputRoom = output.NewRoom(int(s.Producer.BufferLimit))
	fetchers := actors.NewFetchers(c.cluster, s.fetchConfig(c.budget, c.bus))
	group, joinLane := c.cluster.GroupCoordinator(s.Group), actors.NewLane(sockets)
	var root *supervisor.Supervisor
	rootOnceBuilt := func() *supervisor.Supervisor { return root }
	startProducer := c.chooseProducer(rootOnceBuilt)

	commits := committer.Config{
		Group:    s.Group,
		Store:    &committer.KafkaStore{Group: s.Group, Cluster: c.cluster, Coordinator: group, Lane: joinLane},
		Interval: s.Commit.Interval,
		Every:    s.Commit.Every,
		Manual:   s.Commit.Manual,
		Cluster:  c.cluster,
		Bus:      c.bus,
		Rejoin:   func(r committer.RejoinRequired) { c.member.RejoinRequired(r) },
		Reload:   func(cause error) { c.member.Reload(cause) },
		Fail:     c.fail,
	}
	if s.Commit.Store != nil {
		commits.Store = committer.NewAppStore(s.Commit.Store, s.RequestTimeout)
	} else if s.Group == "" {
		commits.Store = &committer.MemoryStore{}
	}
	if s.start.Upgrade {
		commits.MetadataPrefix = assignor.BrodPrefix
	}
	commits.Transactions = c.transactions(sockets, group, startProducer, rootOnceBuilt)
	c.ledger = committer.NewLedger(commits)

	c.tables = newTables(c, fetchers)
	workers := c.newWorkers(base, handlers, fetchers, startProducer)
	c.flow = &workers.Flow
	reading := fetchers.Supervisor()
	if c.shares = newShares(c, fetchers.Config()); c.shares != nil {
		reading = c.shares.Supervisor()
	}
	c.member = coordinator.NewMember(coordinator.Config{
		Group: coordinator.Group{
			Name:              s.Group,
			InstanceID:        s.Membership.InstanceID,
			Rack:              s.Rack,
			Consumer:          s.Membership.Protocol == ConsumerProtocol,
			Share:             s.shares(),
			Assignors:         s.assignors,
			SessionTimeout:    s.Membership.SessionTimeout,
			HeartbeatInterval: s.Membership.HeartbeatInterval,
			RebalanceTimeout:  s.Membership.RebalanceTimeout,
			RequestTimeout:    s.RequestTimeout,
		},
		Subscription:     sub,
		Start:            s.start,
		AwaitPauses:      awaitPauses,
		Queues:           c.aside.queues,
		DrainTimeout:     s.DrainTimeout,
		MetadataInterval: s.MetadataInterval,
		Assigned:         s.Listeners.Assigned,
		Revoked:          s.Listeners.Revoked,
		Lost:             s.Listeners.Lost,
		Restart:          s.Restart.Manager,
		Coordinator:      group,
		JoinLane:         joinLane,
		HeartbeatLane:    actors.NewLane(sockets),
		Workers:          workers,
		Shares:           c.shares,
	})
	root = supervisor.New("consumer", supervisor.OneForOne, append(children,
		c.ledger.Child(s.Restart.Committer),
		reading.Child(neverRestart),
		c.member.Supervisor().Child(neverRestart),
	)...)
	return root
}

// borrowsProducer reports whether the consumer sends through its client. A transactional id is never shared.
func (s *settings) borrowsProducer() bool {
	return s.Client != nil && !s.ownProducer && !s.exactlyOnce() && !s.Client.settings.exactlyOnce()
}

// chooseProducer sets the consumer's producer, and returns what adds its actor to the tree. Most consumers never need one.
func (c *Consumer) chooseProducer(root func() *supervisor.Supervisor) (start func()) {
	s := c.settings
	if s.borrowsProducer() {
		c.producer = s.Client.producer
		return func() {}
	}
	c.producer = s.newProducer(c.cluster, c.bus)
	return sync.OnceFunc(func() { root().Add(c.producer.Child(s.Restart.Connection)) })
}

// assemble builds the client's parts and returns the root that runs them. Its own sockets close when life ends.
func (c *Client) assemble(life context.Context) *supervisor.Supervisor {
	s := c.settings
	c.cluster = s.newCluster(c.bus)
	c.producer = s.newProducer(c.cluster, c.bus)
	c.source = &stream.Source{
		Life:           life,
		Cluster:        c.cluster,
		Fetching:       s.fetchConfig(nil, c.bus),
		MemoryLimit:    int(s.MemoryLimit),
		Supervisor:     supervisor.New("streams", supervisor.OneForOne),
		CommitInterval: s.Commit.Interval,
		RequestTimeout: s.RequestTimeout,
	}
	return supervisor.New("client", supervisor.OneForOne,
		c.cluster.Supervisor().Child(neverRestart),
		c.producer.Child(s.Restart.Connection),
		c.source.Supervisor.Child(neverRestart),
	)
}

func (s *settings) newCluster(bus *events.Bus) *actors.Cluster {
	return actors.NewCluster(actors.ClusterConfig{
		Seeds:   s.Brokers,
		Dial:    s.dial,
		Restart: s.Restart.Connection,
		Bus:     bus,
		Probe:   s.Monitor != nil,
	})
}

func (s *settings) newProducer(cluster *actors.Cluster, bus *events.Bus) *producer.Producer {
	return producer.New(s.producerConfig(cluster, bus))
}

func (s *settings) producerConfig(cluster *actors.Cluster, bus *events.Bus) producer.Config {
	c := s.Producer
	idempotence := producer.Idempotent
	switch {
	case c.Acks != AcksAll || c.Idempotent == NotIdempotent:
		idempotence = producer.NotIdempotent
	case c.Idempotent == IdempotentIfGranted:
		idempotence = producer.IdempotentIfGranted
	}
	codec, _ := wire.ParseCodec(string(c.Compression)) // it has been checked
	return producer.Config{
		Cluster:            cluster,
		Bus:                bus,
		Pins:               s.dial.Pins,
		Acks:               map[Acks]int16{AcksAll: producer.AllReplicas, AcksLeader: 1, AcksNone: 0}[c.Acks],
		Idempotence:        idempotence,
		Codec:              codec,
		DefaultCodec:       s.defaultCodec,
		MaxRequestBytes:    int(c.MaxRequestBytes),
		BatchSize:          int(c.BatchSize),
		MaxRecordBytes:     int(c.MaxRecordBytes),
		BufferLimit:        int(c.BufferLimit),
		Linger:             c.Linger,
		DeliveryTimeout:    c.DeliveryTimeout,
		TimeoutSetting:     "producer.delivery_timeout",
		RequestTimeout:     s.RequestTimeout,
		MetadataInterval:   s.MetadataInterval,
		TransactionalID:    c.TransactionalID,
		TransactionTimeout: c.TransactionTimeout,
		Partitioner:        producer.Partitioner(c.Partitioner),
		Middleware:         producerMiddleware(c.Middleware, cluster),
	}
}

func (s *settings) fetchConfig(budget *actors.Budget, bus *events.Bus) actors.FetchConfig {
	return actors.FetchConfig{
		MaxWait:       s.Fetch.MaxWait,
		MinBytes:      int(s.Fetch.MinBytes),
		MaxBatchBytes: int(s.MaxBatchBytes),
		ReadCommitted: s.readCommitted(),
		ReuseBuffers:  s.ReuseBuffers,
		Rack:          s.Rack,
		Budget:        budget,
		Restart:       s.Restart.Connection,
		Bus:           bus,
	}
}

// sharedSystem runs every tree that is given no system, since making one takes milliseconds. It has no goroutine,
// and nothing to log: a tree logs through its own bus.
var sharedSystem = sync.OnceValue(func() *actor.ActorSystem { return supervisor.NewSystem(nil) })

// startTree is launchTree, and waits for the tree to start.
func (s *settings) startTree(root *supervisor.Supervisor, bus *events.Bus) *supervisor.Tree {
	tree := s.launchTree(root, bus)
	<-tree.Started()
	return tree
}

// launchTree runs a tree, with what its supervisors do reported on the bus.
func (s *settings) launchTree(root *supervisor.Supervisor, bus *events.Bus) *supervisor.Tree {
	system := s.ActorSystem
	if system == nil {
		system = sharedSystem()
	}
	return supervisor.Launch(system, root, func(e supervisor.Event) {
		switch err, stack := e.Reason.Err, string(e.Reason.Stack); e.Kind {
		case supervisor.ChildRestarting, supervisor.ChildHeld:
			bus.Emit(telemetry.ActorRestarted{Path: e.Path, Restarts: e.Restarts, Delay: e.Delay, Exhausted: e.Kind == supervisor.ChildHeld, Err: err, Stack: stack})
		case supervisor.ChildAbandoned:
			bus.Emit(telemetry.ActorAbandoned{Path: e.Path})
		case supervisor.ChildEscalated, supervisor.ChildEnded:
			if err != nil {
				bus.Emit(telemetry.ActorGaveUp{Path: e.Path, Err: err, Stack: stack})
			}
		}
	}, bus.Log())
}
