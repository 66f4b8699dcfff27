package troupetest

import (
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/troupe-go/troupe"
	"github.com/troupe-go/troupe/internal/envelope"
	"github.com/troupe-go/troupe/internal/schema"
	"github.com/troupe-go/troupe/telemetry"
)

// backlog describes work that the group has yet to do, or is nil. It reads every position before any log's end:
// a record that moves to a retry topic meanwhile is written there before its position passes it, so is not missed.
func (c *Consumer) backlog() error {
	if c.stopped() {
		return troupe.ErrStopped
	}
	owned, wanted := map[troupe.TopicPartition]telemetry.Partition{}, []troupe.TopicPartition{}
	for _, member := range c.members() {
		snapshot := member.Snapshot()
		if !snapshot.Member.Settled {
			return errors.New("the group is rebalancing")
		}
		for _, p := range snapshot.Partitions {
			owned[p.TopicPartition] = p
		}
		wanted = append(wanted, member.subscribed()...)
	}
	slices.SortFunc(wanted, troupe.TopicPartition.Compare)
	for _, tp := range wanted {
		if _, ok := owned[tp]; !ok {
			return fmt.Errorf("%v has no owner", tp)
		}
	}
	if shares(&c.cfg) {
		return c.sharedBacklog(slices.Compact(wanted))
	}
	for _, tp := range slices.SortedFunc(maps.Keys(owned), troupe.TopicPartition.Compare) {
		p, log := owned[tp], c.k.broker.PartitionInfo(tp.Topic, tp.Partition)
		if t := p.Timers; t != nil && t.Failure != nil {
			return fmt.Errorf("a timer of %v last failed with: %s", tp, t.Failure.Error)
		} else if t != nil && t.Overdue && log != nil && p.Position >= log.LastStableOffset {
			return fmt.Errorf("a timer of %v is due", tp)
		}
		if log == nil || p.Position >= log.LastStableOffset && p.State != telemetry.Starting && p.State != telemetry.Restoring && p.State != telemetry.Restarting {
			continue
		}
		err := fmt.Errorf("%v is %s at offset %d of %d", tp, p.State, p.Position, log.LastStableOffset)
		if f := p.Failure; f != nil && f.Offset < 0 {
			err = fmt.Errorf("%w: %s", err, f.Error)
		} else if f != nil {
			err = fmt.Errorf("%w; offset %d last failed with: %s", err, f.Offset, f.Error)
		}
		return err
	}
	return nil
}

// sharedBacklog asks the broker, since a member hears of the group's progress only every few seconds.
func (c *Consumer) sharedBacklog(partitions []troupe.TopicPartition) error {
	lags, err := c.k.client.Lag(c.k.t.Context(), c.cfg.Group, partitions...)
	for _, lag := range lags {
		if lag.Lag > 0 {
			return fmt.Errorf("%v has %d unfinished records", lag.TopicPartition, lag.Lag)
		}
	}
	return err
}

// subscribed lists the partitions that the consumer's group is to read on its account, known to it yet or not.
func (c *Consumer) subscribed() (partitions []troupe.TopicPartition) {
	sources := map[string]troupe.Partitions{}
	maps.Copy(sources, c.subscription.Assign)
	for _, topic := range c.subscription.Topics {
		sources[topic] = nil
	}
	if pattern, err := schema.CompilePattern(c.subscription.TopicPattern); err == nil && c.subscription.TopicPattern != "" {
		view, err := c.k.client.Metadata(c.k.t.Context())
		c.k.must("listing the topics", err)
		for topic := range view.Topics {
			if pattern.MatchString(topic) && !envelope.HoldsEntries(topic, c.cfg.Failure.DeadLetterTopic) {
				sources[topic] = nil
			}
		}
	}
	for source, numbers := range sources {
		topics := append(envelope.Spellings(envelope.ReplayTopic(c.cfg.Group, source)), source)
		for n := range c.cfg.Failure.RetryDelays {
			topics = append(topics, envelope.Spellings(envelope.RetryTopic(c.cfg.Group, source, n+1))...)
		}
		for _, topic := range topics {
			for _, log := range c.k.broker.PartitionInfos(topic) {
				if numbers == nil || slices.Contains(numbers, log.Partition) {
					partitions = append(partitions, troupe.TopicPartition{Topic: topic, Partition: log.Partition})
				}
			}
		}
	}
	return partitions
}

// Subscribe is [troupe.Consumer.Subscribe], and tells WaitHandled what to wait for from now on.
func (c *Consumer) Subscribe(s troupe.Subscription) error {
	err := c.Consumer.Subscribe(s)
	if err == nil {
		c.subscription = s
	}
	return err
}
