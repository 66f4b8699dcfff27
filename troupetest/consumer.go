package troupetest

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"

	"github.com/troupe-go/troupe"
	"github.com/troupe-go/troupe/telemetry"
)

// Consumer is a running [troupe.Consumer], with ways to wait for it, look at its work, and disturb it.
type Consumer struct {
	*troupe.Consumer
	k            *Cluster
	cfg          troupe.Config
	handler      troupe.Handler
	subscription troupe.Subscription
	// endExpected says that the test has seen how it ended, or has ended it on purpose.
	endExpected bool

	mu     sync.Mutex
	events []telemetry.Event
}

// Start runs a consumer with [Cluster.Config] of cfg, creating the topics that it names.
// Without a group it joins DefaultGroup, and with nothing to read, reads DefaultTopic.
// If it ends with an error, the test fails, unless the test has called WaitStopped.
func (k *Cluster) Start(cfg troupe.Config, handler troupe.Handler) *Consumer {
	k.t.Helper()
	cfg.Group = cmp.Or(cfg.Group, DefaultGroup)
	if len(cfg.Topics)+len(cfg.TopicPattern)+len(cfg.Assign) == 0 {
		cfg.Topics = []string{DefaultTopic}
	}
	for _, topic := range slices.AppendSeq(slices.Clone(cfg.Topics), maps.Keys(cfg.Assign)) {
		k.ensureTopic(topic)
	}
	c := &Consumer{k: k, cfg: k.Config(cfg), handler: handler}
	c.subscription = troupe.Subscription{Topics: cfg.Topics, TopicPattern: cfg.TopicPattern, Assign: cfg.Assign}
	c.start()
	k.consumers = append(k.consumers, c)
	k.t.Cleanup(func() {
		if !c.endExpected {
			c.Close()
		}
	})
	return c
}

func (c *Consumer) start() {
	c.k.t.Helper()
	cfg := c.cfg
	cfg.Subscribers = append(slices.Clone(cfg.Subscribers), func(e telemetry.Event) {
		c.mu.Lock()
		defer c.mu.Unlock()
		c.events = append(c.events, e)
	})
	var err error
	c.Consumer, err = troupe.Start(context.Background(), cfg, c.handler)
	c.k.must("starting a consumer", err)
}

// Close stops the consumer, and fails the test unless it drains, commits and leaves.
func (c *Consumer) Close() {
	c.k.t.Helper()
	c.Stop()
	if err := c.WaitStopped(); err != nil {
		c.k.t.Errorf("the consumer stopped with an error: %v", err)
	}
}

// WaitStopped waits for the consumer to end, and returns what Run would.
func (c *Consumer) WaitStopped() error {
	c.k.t.Helper()
	ctx, cancel := c.k.waitContext()
	defer cancel()
	select {
	case <-c.Done():
	case <-ctx.Done():
		c.k.must("waiting for the consumer to stop", context.Cause(ctx))
	}
	c.endExpected = true
	return c.Wait()
}

func (c *Consumer) stopped() bool {
	select {
	case <-c.Done():
		return true
	default:
		return false
	}
}

// await is Cluster.await, but fails at once if the consumer stops.
func (c *Consumer) await(what string, pending func() error) {
	c.k.t.Helper()
	var last error
	_ = c.k.await(func() error {
		ended := c.stopped()
		last = pending()
		if last != nil && ended {
			last, c.endExpected = fmt.Errorf("the consumer has stopped: %w", cmp.Or(c.Wait(), errors.New("it was asked to"))), true
			return nil
		}
		return last
	})
	c.k.must("waiting for "+what, last)
}

// members lists the consumers of the same group that still run.
func (c *Consumer) members() []*Consumer {
	return slices.DeleteFunc(slices.Clone(c.k.consumers), func(m *Consumer) bool { return m.cfg.Group != c.cfg.Group || m.stopped() })
}

// WaitHandled waits until the consumer's group has handled or set aside every record, those in retry and replay topics
// too, and has run a keyed actor's timers that are due. Then it commits, unless commit.manual is set.
func (c *Consumer) WaitHandled() {
	c.k.t.Helper()
	c.await("all records to be handled", func() error {
		if err := c.backlog(); err != nil {
			return err
		}
		ctx, cancel := c.k.waitContext()
		defer cancel()
		for _, member := range c.members() {
			if member.cfg.Commit.Manual {
				continue
			} else if err := member.Commit(ctx); err != nil {
				return fmt.Errorf("committing: %w", err)
			}
		}
		return c.backlog() // a commit may have shown that the partitions were lost
	})
}

// WaitHeld waits until one of the consumer's partitions is held. Its Failure names the record.
func (c *Consumer) WaitHeld() (held telemetry.Partition) {
	c.k.t.Helper()
	c.await("a partition to be held", func() error {
		var found bool
		held, found = c.held()
		if !found {
			return errors.New("none is")
		}
		return nil
	})
	return held
}

func (c *Consumer) held() (telemetry.Partition, bool) {
	for _, p := range c.Snapshot().Partitions {
		if p.State == telemetry.Held {
			return p, true
		}
	}
	return telemetry.Partition{}, false
}

// Events returns the consumer's events of one type. They arrive a moment after
// they occur: the list is whole once the consumer has stopped.
func Events[E telemetry.Event](c *Consumer) (events []E) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, event := range c.events {
		if e, ok := event.(E); ok {
			events = append(events, e)
		}
	}
	return events
}

// WaitEvent waits for the consumer's first event of a type, and returns it.
func WaitEvent[E telemetry.Event](c *Consumer) E {
	c.k.t.Helper()
	c.await(fmt.Sprintf("a %T", *new(E)), func() error {
		if len(Events[E](c)) == 0 {
			return errors.New("there was none")
		}
		return nil
	})
	return Events[E](c)[0]
}
