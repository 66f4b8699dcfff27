package troupe

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"

	"github.com/troupe-go/troupe/internal/actors"
	"github.com/troupe-go/troupe/internal/events"
	"github.com/troupe-go/troupe/internal/producer"
	"github.com/troupe-go/troupe/internal/schema"
	"github.com/troupe-go/troupe/internal/stream"
	"github.com/troupe-go/troupe/supervisor"
	"github.com/troupe-go/troupe/telemetry"
)

// Client is a connection to a cluster, for sending, reading without a group,
// and admin requests. Consumers share it through Config.Client. Its methods are
// safe on any goroutine.
type Client struct {
	name     string
	settings *settings
	bus      *events.Bus
	cluster  *actors.Cluster
	producer *producer.Producer
	source   *stream.Source
	tree     *supervisor.Tree
	done     chan struct{} // closed once all has stopped

	mu        sync.Mutex
	consumers map[*Consumer]struct{}
	closing   bool
}

// Connect returns a client once the cluster has answered. It tries until ctx
// ends or request_timeout has passed; after that, ctx does not affect the client.
func Connect(ctx context.Context, cfg Config) (*Client, error) {
	var problems schema.Problems
	cfg.Client = nil // only consumers share a client
	s := cfg.resolved(&problems)
	if err := errors.Join(problems...); err != nil {
		return nil, err
	}
	c := startClient(s)

	// The extra tenth lets a request to a silent broker time out first, so that its error is the one reported.
	ctx, cancel := c.withDeadline(ctx, s.RequestTimeout/10)
	defer cancel()
	if err := actors.Retry(ctx, func() error {
		_, err := c.cluster.Refresh(ctx)
		return err
	}); err != nil {
		c.tree.Stop()
		<-c.done
		return nil, fmt.Errorf("connecting to %v: %w", s.Brokers, err)
	}
	return c, nil
}

// startClient returns a client that has yet to reach a broker.
func startClient(s *settings) *Client {
	c := &Client{settings: s, done: make(chan struct{}), consumers: map[*Consumer]struct{}{}}
	c.bus = s.newBus(s.Logger)
	life, end := context.WithCancelCause(context.Background())
	c.tree = s.startTree(c.assemble(life), c.bus)
	go c.watch(end, c.settings.Monitor.addClient(c))
	return c
}

// watch waits for the tree to end, and then fails whatever still depends on it.
func (c *Client) watch(end context.CancelCauseFunc, unregister func()) {
	defer close(c.done)
	defer unregister()
	<-c.tree.Done()
	cause := ErrClosed
	if err := c.tree.Err(); err != nil {
		cause = fmt.Errorf("%w: %w", ErrClosed, err)
	}
	end(cause)
	c.producer.Finish(cause)
	c.cluster.Close()
	for _, consumer := range c.takeConsumers() {
		consumer.member.Stop(cause)
	}
	c.bus.Close()
}

// Close stops the client's consumers cleanly, aborts an open transaction, flushes
// and disconnects. If ctx ends first it says so, and what is unsent fails with [ErrClosed].
func (c *Client) Close(ctx context.Context) error {
	consumers := c.takeConsumers()
	for _, consumer := range consumers {
		consumer.Stop()
	}
	var err error
	for _, consumer := range consumers {
		select {
		case <-consumer.Done():
		case <-ctx.Done():
			err = fmt.Errorf("a consumer is still stopping: %w", context.Cause(ctx))
		}
	}
	err = cmp.Or(err, c.producer.Drain(ctx))
	c.tree.Stop()
	<-c.done
	return cmp.Or(c.tree.Err(), err)
}

// takeConsumers lists the running consumers, and refuses new ones from now on.
func (c *Client) takeConsumers() []*Consumer {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.closing = true
	return slices.Collect(maps.Keys(c.consumers))
}

// attach counts a consumer as the client's until leave is called, and passes it the connections' events.
func (c *Client) attach(consumer *Consumer) (leave func(), err error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.closing {
		return nil, ErrClosed
	}
	c.consumers[consumer] = struct{}{}
	unsubscribe := c.bus.Subscribe(func(e telemetry.Event) {
		switch e.(type) {
		case telemetry.Connected, telemetry.Disconnected, telemetry.ConnectionFailed, telemetry.Throttled:
			consumer.bus.Relay(e)
		}
	})
	return func() {
		unsubscribe()
		c.mu.Lock()
		defer c.mu.Unlock()
		delete(c.consumers, consumer)
	}, nil
}

// Observe calls subscriber with each later event, as for Config.Subscribers, until cancel is called.
func (c *Client) Observe(subscriber func(telemetry.Event)) (cancel func()) {
	return c.bus.Subscribe(subscriber)
}

// Tree returns the state of the client's actors.
func (c *Client) Tree() supervisor.Node { return c.tree.Snapshot() }

// Kill crashes the actor at a path of the Tree, such as "client/producer", to
// test recovery. It reports whether there was one.
func (c *Client) Kill(path string) bool { return c.tree.Kill(path) }
