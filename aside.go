package troupe

import (
	"context"
	"sync"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/troupe-go/troupe/internal/actors"
	"github.com/troupe-go/troupe/internal/coordinator"
	"github.com/troupe-go/troupe/internal/envelope"
	"github.com/troupe-go/troupe/internal/events"
	"github.com/troupe-go/troupe/internal/partitionworker"
	"github.com/troupe-go/troupe/supervisor"
)

// aside is a consumer's retry, replay and dead-letter topics.
type aside struct {
	*settings
	// client has a producer of its own, even beside a shared Client: the
	// application's may be transactional, ask for fewer acks, or rewrite messages.
	client *Client
	topics envelope.Topics
	queues sync.Map // of partitionworker.Queue, by topic
}

func (s *settings) newAside(cluster *actors.Cluster, bus *events.Bus) *aside {
	own := *s
	p := &own.Producer
	p.Acks, p.TransactionalID, p.Partitioner, p.Middleware = AcksAll, "", nil, nil
	// The worker tries again after request_timeout, and must not find its last try still under way.
	p.DeliveryTimeout = min(p.DeliveryTimeout, s.RequestTimeout)
	client := &Client{settings: &own, cluster: cluster, producer: own.newProducer(cluster, bus)}
	return &aside{settings: s, client: client, topics: envelope.Topics{Admin: client, MaxBytes: int(p.MaxRecordBytes)}}
}

func (a *aside) child() supervisor.Child {
	child := a.client.producer.Child(a.Restart.Connection)
	child.Name = "set-aside"
	return child
}

func (a *aside) workerConfig() partitionworker.Aside {
	return partitionworker.Aside{
		Group: a.Group, Delays: a.Failure.RetryDelays, Topic: a.Failure.DeadLetterTopic, Sink: a.Failure.DeadLetterSink,
		EnsureTopic: a.ensureDeadLetters, Protection: a.protection, QueueOf: a.queueOf, Grace: a.DrainTimeout / 2,
	}
}

// write is a partitionworker.Write.
func (a *aside) write(ctx context.Context, from partitionworker.Control, offset int64, topic string, m Message) error {
	to := entryTarget(from.Partition, topic, m)
	if a.exactlyOnce() {
		return partitionworker.StageEntry(from, offset, to.target, &m)
	}
	_, err := a.client.SendSync(ctx, to, m)
	return err
}

// entryTarget places a dead letter by its key, and a retry, which has none, in the partition that mirrors its own.
func entryTarget(partition int32, topic string, m Message) Target {
	if m.Key == nil {
		return To(topic).Partition(partition)
	}
	return To(topic)
}

func (a *aside) ensureDeadLetters(ctx context.Context) error {
	if a.client.cluster.View().Has(TopicPartition{Topic: a.Failure.DeadLetterTopic}) == nil {
		return nil
	}
	return a.topics.EnsureDeadLetters(ctx, a.Failure.DeadLetterTopic)
}

func (a *aside) queueOf(topic string) (partitionworker.Queue, bool) {
	found, ok := a.queues.Load(topic)
	q, _ := found.(partitionworker.Queue)
	return q, ok
}

// Reserved implements coordinator.Queues.
func (a *aside) Reserved(topic string) bool {
	return envelope.HoldsEntries(topic, a.Failure.DeadLetterTopic)
}

// Find implements coordinator.Queues. Beside the retry topics that the config
// asks for, it takes those that merely exist: the replay topic, and any that a
// longer retry_delays has left. The group so subscribes to no missing topic,
// which another client, as its leader, might create or fail on.
func (a *aside) Find(ctx context.Context, view *actors.View, sources []string) (found []coordinator.Queue, err error) {
	f := &a.Failure
	if (deadLetters(f.Then) || deadLetters(f.OnDecode)) && f.DeadLetterSink == nil {
		if err := a.ensureDeadLetters(ctx); err != nil {
			return nil, err
		}
	}
	if a.Group == "" {
		return nil, nil
	}
	var candidates []partitionworker.Queue
	for _, source := range sources {
		for retry := range len(f.RetryDelays) + 2 {
			candidates = append(candidates, partitionworker.Queue{Source: source, Retry: retry})
		}
	}
	for len(candidates) > 0 {
		names := make([]string, len(candidates))
		for i, q := range candidates {
			if names[i] = envelope.ReplayTopic(a.Group, q.Source); q.Retry > 0 {
				names[i] = envelope.RetryTopic(a.Group, q.Source, q.Retry)
			}
		}
		now, err := a.lookFor(ctx, names)
		if err != nil {
			return nil, err
		}
		var further []partitionworker.Queue
		for i, q := range candidates {
			has, needs := len(now.Topics[names[i]].Partitions), 0
			if q.Retry > 0 && q.Retry <= len(f.RetryDelays) {
				needs = len(view.Topics[q.Source].Partitions)
			}
			if has < needs {
				if err := a.topics.EnsureQueue(ctx, names[i], needs); err != nil {
					return nil, err
				}
			}
			if has = max(has, needs); has == 0 {
				continue
			}
			a.queues.Store(names[i], q)
			if found = append(found, coordinator.Queue{Topic: names[i], Source: q.Source, Partitions: has}); q.Retry > len(f.RetryDelays) {
				further = append(further, partitionworker.Queue{Source: q.Source, Retry: q.Retry + 1})
			}
		}
		candidates = further
	}
	return found, nil
}

// lookFor creates none of the topics. Before version 4, asking for one by name may.
func (a *aside) lookFor(ctx context.Context, topics []string) (*actors.View, error) {
	if version, pinned := a.dial.Pins[kmsg.Metadata]; pinned && version < 4 {
		return a.client.cluster.RefreshAll(ctx)
	}
	return a.client.cluster.Refresh(ctx, topics...)
}
