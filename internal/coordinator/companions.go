package coordinator

import (
	"context"
	"maps"
	"slices"

	"github.com/asynkron/protoactor-go/actor"

	"github.com/troupe-go/troupe/internal/envelope"
	"github.com/troupe-go/troupe/internal/state"
	"github.com/troupe-go/troupe/kafka"
)

// Partition N of a retry or replay topic is a companion of partition N of its source, and whoever owns the one owns
// the other. The group knows nothing of companions, so they need nothing of its leader or its assignor.
// A keyed actor's further topics, and their queues, are companions of its first.

// complete resolves the subscription against its view, and finds the queues.
func (s *subscribed) complete(ctx context.Context, queues *envelope.Queues, tables *state.Tables) (err error) {
	s.topics, s.joined = s.resolve(s.view, queues.Reserved), tables.Joined()
	if err := tables.Prepare(ctx, s.view); err != nil {
		return err
	}
	s.queues, err = queues.Find(ctx, s.view, s.read())
	s.Assign = maps.Clone(s.Assign)
	names := map[string]bool{}
	for _, q := range s.queues {
		names[q.Topic] = true
		delete(s.Assign, q.Topic)
	}
	s.topics = slices.DeleteFunc(s.topics, func(name string) bool { return names[name] })
	return err
}

// read lists the topics whose records the handler is given.
func (s *subscribed) read() []string { return slices.Concat(s.topics, s.joined) }

// companions holds the topics that exist and are read along with another, by that one.
type companions map[string][]envelope.Queue

func companionsOf(s subscribed) companions {
	c := companions{}
	for _, q := range s.queues {
		source := q.Source
		if slices.Contains(s.joined, source) {
			source = s.topics[0]
		}
		c[source] = append(c[source], q)
	}
	for _, topic := range s.joined {
		c[s.topics[0]] = append(c[s.topics[0]], envelope.Queue{Topic: topic, Partitions: len(s.view.Topics[topic].Partitions)})
	}
	return c
}

func (c companions) of(source kafka.TopicPartition) (partitions []kafka.TopicPartition) {
	for _, q := range c[source.Topic] {
		if int(source.Partition) < q.Partitions {
			partitions = append(partitions, kafka.TopicPartition{Topic: q.Topic, Partition: source.Partition})
		}
	}
	return partitions
}

// gain starts the partitions that the group has assigned, and the companions that any of the member's lack.
func (m *manager) gain(ctx actor.Context, assigned []kafka.TopicPartition) {
	sources := map[kafka.TopicPartition]*ownership{}
	for tp, o := range m.ownerships {
		if o.source == nil && !o.revoking {
			sources[tp] = o
		}
	}
	var gained []*ownership
	for _, tp := range assigned {
		// A static member that has been upgraded may still be assigned a queue.
		if q, isQueue := m.member.cfg.Queues.Lookup(tp.Topic); !isQueue || m.companions[q.Source] == nil {
			sources[tp] = &ownership{partition: tp, table: m.member.cfg.Workers.Tables.Open(tp)}
			gained = append(gained, sources[tp])
		}
	}
	for tp, source := range sources {
		for _, companion := range m.companions.of(tp) {
			if m.ownerships[companion] == nil {
				gained = append(gained, &ownership{partition: companion, source: source, table: source.table})
			}
		}
	}
	if len(gained) > 0 {
		m.assign(ctx, gained)
	}
}

// withCompanions returns the ownerships that end when the group revokes partitions.
func (m *manager) withCompanions(revoked []kafka.TopicPartition) (ending []*ownership) {
	set := map[kafka.TopicPartition]bool{}
	for _, tp := range revoked {
		set[tp] = true
	}
	for tp, o := range m.ownerships {
		if o.source != nil {
			tp = o.source.partition
		}
		if set[tp] && !o.revoking {
			ending = append(ending, o)
		}
	}
	return ending
}

// followQueues starts the companions in queues that are new or have grown, and ends those in queues that are gone.
func (m *manager) followQueues(ctx actor.Context, found subscribed) {
	m.companions = companionsOf(found)
	m.member.update(func() { m.member.queues = found.queues })
	var gone []*ownership
	for tp, o := range m.ownerships {
		if o.source != nil && !o.revoking && !slices.Contains(m.companions.of(o.source.partition), tp) {
			gone = append(gone, o)
		}
	}
	if len(gone) > 0 {
		m.session.revoking++ // no rebalance or stop may overtake their last commit
		m.revoke(ctx, gone)
	}
	m.gain(ctx, nil)
}
