package troupe

import (
	"context"
	"errors"

	"github.com/troupe-go/troupe/internal/actors"
	"github.com/troupe-go/troupe/internal/envelope"
	"github.com/troupe-go/troupe/internal/events"
	"github.com/troupe-go/troupe/internal/partitionworker"
	"github.com/troupe-go/troupe/internal/partitionworker/core"
	"github.com/troupe-go/troupe/internal/producer"
	"github.com/troupe-go/troupe/supervisor"
)

// newWorkers returns what the consumer's partitions share.
func (c *Consumer) newWorkers(base context.Context, handlers route, fetchers *actors.Fetchers, startProducer func()) *partitionworker.Workers {
	s, f := c.settings, &c.settings.Failure
	outOfRange, _ := s.OutOfRange.timestamp() // zero for none
	return partitionworker.NewWorkers(partitionworker.Config{
		Base:    base,
		Handler: func(topic string) partitionworker.Handler { return handlers(topic).forWorker() },
		Failure: core.Policy{Attempts: f.Attempts, Backoff: f.Backoff.Delay, Then: core.Action(f.Then), OnDecode: core.Action(f.OnDecode)},
		Aside: partitionworker.Aside{
			Queues: c.aside.queues, Sink: f.DeadLetterSink, Protection: s.protection, Producer: c.aside.producer,
			Refusal: s.Commit.refusal(),
		},
		OutOfRange:     outOfRange,
		Concurrency:    s.Concurrency,
		Unordered:      s.Ordering == Unordered,
		MaxConcurrency: s.MaxConcurrency,
		RateLimit:      s.perSecond,
		Breaker:        f.Breaker,
		HandlerTimeout: s.HandlerTimeout,
		SlowAfter:      s.SlowHandlerAfter,
		RequestTimeout: s.RequestTimeout,
		DrainGrace:     s.DrainTimeout / 2,
		Supervisor:     supervisor.New("partitions", supervisor.OneForOne),
		Restart:        s.Restart.Partition,
		Cluster:        c.cluster,
		Fetchers:       fetchers,
		Ledger:         c.ledger,
		Bus:            c.bus,
		Producer:       c.producer,
		StartProducer:  startProducer,
		Room:           c.outputRoom,
		Goroutines:     &c.runners,
		Fail:           c.fail,
		Tables:         c.tables,
		ShowKeys:       s.ShowKeys,
		MaxBatch:       s.MaxBatchRecords,
		Owned: func(ctx context.Context, tp TopicPartition) (*partitionworker.Partition, error) {
			return c.member.Partition(ctx, tp)
		},
	})
}

var errOldOffsets = errors.New("a retried or replayed record has an offset below the one in commit.store, so a handler that passes over " +
	"such offsets would drop it; have the handler check troupe.Requeued, and then set commit.accept_requeued")

// refusal returns why the handler must not be given retried or replayed records, or nil.
func (c CommitConfig) refusal() error {
	if c.Store != nil && !c.AcceptRequeued {
		return errOldOffsets
	}
	return nil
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
	// A partition may wait for its entry. Those that do not fill batches while earlier ones are on their way.
	p.Linger = 0
	if p.Idempotent != NotIdempotent {
		p.Idempotent = IdempotentIfGranted
	}
	cfg := own.producerConfig(cluster, bus)
	if p.DeliveryTimeout == s.RequestTimeout {
		cfg.TimeoutSetting = "request_timeout"
	}
	client := &Client{settings: &own, cluster: cluster, producer: producer.New(cfg)}
	return aside{producer: client.producer, queues: &envelope.Queues{
		Cluster:          cluster,
		Topics:           envelope.Topics{Admin: client, MaxBytes: int(p.MaxRecordBytes)},
		Group:            s.Group,
		Delays:           f.RetryDelays,
		DeadLetterTopic:  f.DeadLetterTopic,
		NeedsDeadLetters: f.makesDeadLetters() && f.DeadLetterSink == nil,
		Parks:            f.parks(),
		NeedsReplay:      s.shares(),
		NoParking:        s.noParking(),
	}}
}

func (a aside) child(policy supervisor.Policy) supervisor.Child {
	child := a.producer.Child(policy)
	child.Name = "set-aside"
	return child
}
