package troupe

import (
	"context"

	"github.com/troupe-go/troupe/internal/actors"
	"github.com/troupe-go/troupe/internal/envelope"
	"github.com/troupe-go/troupe/internal/events"
	"github.com/troupe-go/troupe/internal/partitionworker"
	"github.com/troupe-go/troupe/internal/producer"
	"github.com/troupe-go/troupe/supervisor"
)

// workerConfig is what the consumer's partition workers are given.
func (c *Consumer) workerConfig(base context.Context, handlers route, fetchers *actors.Fetchers, startProducer func()) *partitionworker.Config {
	s, f := c.settings, &c.settings.Failure
	outOfRange, _ := s.OutOfRange.timestamp() // zero for none
	return &partitionworker.Config{
		Base:    base,
		Handler: func(topic string) partitionworker.Handler { return handlers(topic).forWorker() },
		Failure: partitionworker.FailurePolicy{
			Attempts: f.Attempts,
			Backoff:  f.Backoff,
			Then:     partitionworker.Action(f.Then),
			OnDecode: partitionworker.Action(f.OnDecode),
		},
		Aside: partitionworker.Aside{
			Group:       s.Group,
			Delays:      f.RetryDelays,
			Topic:       f.DeadLetterTopic,
			Sink:        f.DeadLetterSink,
			EnsureTopic: c.aside.queues.EnsureDeadLetters,
			Protection:  s.protection,
			QueueOf: func(topic string) (partitionworker.Queue, bool) {
				q, ok := c.aside.queues.Lookup(topic)
				return partitionworker.Queue{Source: q.Source, Retry: q.Retry}, ok
			},
			Grace: s.DrainTimeout / 2,
		},
		Write:          c.writeEntry,
		OutOfRange:     outOfRange,
		Concurrency:    s.Concurrency,
		MaxConcurrency: s.MaxConcurrency,
		HandlerTimeout: s.HandlerTimeout,
		SlowAfter:      s.SlowHandlerAfter,
		CallTimeout:    s.RequestTimeout,
		Supervisor:     supervisor.New("partitions", supervisor.OneForOne),
		Restart:        s.Restart.Partition,
		Cluster:        c.cluster,
		Fetchers:       fetchers,
		Ledger:         c.ledger,
		Bus:            c.bus,
		Producer:       c.producer,
		StartProducer:  startProducer,
		Fail:           c.fail,
	}
}

// writeEntry stores a retry or a dead letter. A dead letter is placed by its key.
// A retry has none, and goes to the partition with the number of its own.
func (c *Consumer) writeEntry(ctx context.Context, from partitionworker.Control, offset int64, topic string, m Message) error {
	to := producer.To(c.aside.queues.StoredName(topic))
	if m.Key == nil {
		to = to.Partition(from.Partition)
	}
	if c.settings.exactlyOnce() {
		return partitionworker.StageEntry(from, offset, to, &m)
	}
	_, err := c.aside.producer.SendSync(ctx, to, m)
	return err
}

// aside is a consumer's retry, replay and dead-letter topics, and their producer.
type aside struct {
	queues *envelope.Queues
	// producer is never the application's, which may be transactional, ask for fewer acks, or rewrite messages.
	producer *producer.Producer
}

func (s *settings) newAside(cluster *actors.Cluster, bus *events.Bus) aside {
	own := *s
	p, f := &own.Producer, &s.Failure
	p.Acks, p.TransactionalID, p.Partitioner, p.Middleware = AcksAll, "", nil, nil
	// The worker tries again after request_timeout, and must not find its last try still under way.
	p.DeliveryTimeout = min(p.DeliveryTimeout, s.RequestTimeout)
	client := &Client{settings: &own, cluster: cluster, producer: own.newProducer(cluster, bus)}
	return aside{producer: client.producer, queues: &envelope.Queues{
		Cluster:          cluster,
		Topics:           envelope.Topics{Admin: client, MaxBytes: int(p.MaxRecordBytes)},
		Group:            s.Group,
		Delays:           f.RetryDelays,
		DeadLetterTopic:  f.DeadLetterTopic,
		NeedsDeadLetters: f.makesDeadLetters() && f.DeadLetterSink == nil,
	}}
}

func (a aside) child(policy supervisor.Policy) supervisor.Child {
	child := a.producer.Child(policy)
	child.Name = "set-aside"
	return child
}
