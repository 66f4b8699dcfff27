package actors

import (
	"context"
	"errors"
	"maps"
	"math"
	"slices"
	"time"

	"github.com/asynkron/protoactor-go/actor"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/troupe-go/troupe/internal/wire"
	"github.com/troupe-go/troupe/kafka"
	"github.com/troupe-go/troupe/supervisor"
	"github.com/troupe-go/troupe/telemetry"
)

// refresh is one metadata request, shared by everyone who asked before it went out.
type refresh struct {
	topics map[string]bool
	all    bool
	done   chan struct{}
	refreshed
}

// View returns the latest view, without waiting.
func (c *Cluster) View() *View { return c.view.Load() }

// Refresh returns a view whose brokers and given topics were read after the call began.
func (c *Cluster) Refresh(ctx context.Context, topics ...string) (*View, error) {
	return c.refresh(ctx, topics, false)
}

// RefreshAll is Refresh for every topic that the client may see, beside those given.
func (c *Cluster) RefreshAll(ctx context.Context, topics ...string) (*View, error) {
	return c.refresh(ctx, topics, true)
}

func (c *Cluster) refresh(ctx context.Context, topics []string, all bool) (*View, error) {
	if slices.ContainsFunc(topics, func(t string) bool { return len(t) > math.MaxInt16 }) {
		return nil, wire.ErrNameTooLong // before it can spoil a request that others share
	}
	if _, pinned := wire.PinsOf(ctx)[kmsg.Metadata]; pinned {
		// A pin is its caller's alone, so this request cannot be shared.
		return c.describe(ctx, topics, all)
	}
	for {
		if view, err := c.joinRefresh(ctx, topics, all); !errors.Is(err, errRestarted) {
			return view, err
		}
	}
}

// joinRefresh adds to the next request, and waits for its outcome.
func (c *Cluster) joinRefresh(ctx context.Context, topics []string, all bool) (*View, error) {
	c.mu.Lock()
	if c.waiting == nil {
		c.waiting = &refresh{topics: map[string]bool{}, done: make(chan struct{})}
	}
	r := c.waiting
	r.all = r.all || all
	for _, topic := range topics {
		r.topics[topic] = true
	}
	c.mu.Unlock()
	c.metadata.Send(wake{})

	select {
	case <-r.done:
		return r.view, r.err
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	case <-c.life.Done():
		return nil, ErrClosed
	}
}

// describe asks the cluster, and installs what it learns.
func (c *Cluster) describe(ctx context.Context, topics []string, all bool) (*View, error) {
	if all {
		if _, err := c.askMetadata(ctx, nil); err != nil {
			return nil, err
		}
		// A full listing leaves out, with no reason given, those that are missing or forbidden.
		view := c.View()
		topics = slices.DeleteFunc(slices.Clone(topics), func(t string) bool { return view.Topics[t].Partitions != nil })
		if len(topics) == 0 {
			return view, nil
		}
	}
	named := make([]kmsg.MetadataRequestTopic, len(topics)) // not nil, which would mean all
	for i := range topics {
		named[i].Topic = &topics[i]
	}
	return c.askMetadata(ctx, named)
}

func (c *Cluster) askMetadata(ctx context.Context, topics []kmsg.MetadataRequestTopic) (*View, error) {
	req := kmsg.NewPtrMetadataRequest()
	req.Topics = topics
	resp, err := Ask[*kmsg.MetadataResponse](ctx, c.Any(), req)
	if err != nil {
		return nil, err
	}
	if len(resp.Brokers) == 0 {
		return nil, kafka.LeaderNotAvailable // from a broker that is still starting
	}
	for {
		old := c.View()
		if next := old.updated(resp, topics == nil, time.Now()); c.view.CompareAndSwap(old, next) {
			return next, nil
		}
	}
}

// metadata sends one request at a time, for all that was asked meanwhile.
type metadata struct {
	cluster *Cluster
	current *refresh
}

var errRestarted = errors.New("the actor that had the request was restarted")

func (m *metadata) Receive(ctx actor.Context) {
	switch msg := ctx.Message().(type) {
	case *actor.Started:
		if c := m.cluster; c.cfg.Probe {
			supervisor.Go(ctx, func(ctx context.Context) error {
				c.probe(ctx)
				return nil
			})
		}
		m.begin(ctx)
	case wake:
		m.begin(ctx)
	case refreshed:
		m.finish(msg)
		m.begin(ctx)
	case *actor.Stopping:
		m.finish(refreshed{err: errRestarted})
	}
}

func (m *metadata) begin(ctx actor.Context) {
	if m.current != nil {
		return
	}
	c := m.cluster
	c.mu.Lock()
	m.current, c.waiting = c.waiting, nil
	c.mu.Unlock()
	if r := m.current; r != nil {
		supervisor.Go(ctx, func(ctx context.Context) refreshed {
			view, err := c.describe(ctx, slices.Collect(maps.Keys(r.topics)), r.all)
			return refreshed{view, err}
		})
	}
}

func (m *metadata) finish(outcome refreshed) {
	if m.current == nil {
		return
	}
	m.current.refreshed = outcome
	close(m.current.done)
	m.current = nil
	if view := outcome.view; view != nil {
		c := m.cluster
		known := append(view.addrs(), c.cfg.Seeds...)
		c.dropBrokers(func(b *broker) bool { return (b.failing.Load() || b.idle.Load()) && !slices.Contains(known, b.addr) })
		c.cfg.Bus.Emit(telemetry.MetadataUpdated{Brokers: len(view.Brokers), Topics: len(view.Topics)})
	}
}
