package envelope

import (
	"context"
	"sync"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/troupe-go/troupe/internal/actors"
	"github.com/troupe-go/troupe/internal/wire"
	"github.com/troupe-go/troupe/kafka"
)

// Queue is a retry or replay topic. Each of its partitions holds the records of the same partition of Source.
type Queue struct {
	Topic, Source string
	// Retry counts the retry topics from 1, and is 0 for the replay topic.
	Retry      int
	Partitions int
}

// Queues finds one group's retry, replay and dead-letter topics, and creates
// those that its config needs. Its methods are safe on any goroutine.
type Queues struct {
	Cluster *actors.Cluster
	// Pins are the API versions that the config fixes.
	Pins   wire.Pins
	Topics Topics
	// Group is empty for a consumer that has none, and so has no queues.
	Group string
	// Retries is the number of retry topics that each source needs.
	Retries         int
	DeadLetterTopic string
	// NeedsDeadLetters says that the failure policy writes to DeadLetterTopic.
	NeedsDeadLetters bool

	found sync.Map // of Queue, by topic
}

// Reserved reports whether a topic holds entries, so that no pattern may match it.
func (qs *Queues) Reserved(topic string) bool { return HoldsEntries(topic, qs.DeadLetterTopic) }

// Lookup returns the queue of that name, if Find has found one.
func (qs *Queues) Lookup(topic string) (Queue, bool) {
	value, ok := qs.found.Load(topic)
	q, _ := value.(Queue)
	return q, ok
}

// EnsureDeadLetters makes sure that DeadLetterTopic exists.
func (qs *Queues) EnsureDeadLetters(ctx context.Context) error {
	if qs.Cluster.View().Has(kafka.TopicPartition{Topic: qs.DeadLetterTopic}) == nil {
		return nil
	}
	return qs.Topics.EnsureDeadLetters(ctx, qs.DeadLetterTopic)
}

// Find lists the queues of the sources, whose partitions are in view. It creates the retry
// topics that the config asks for. Of the others it lists only those that exist: the replay
// topic, and any that a longer retry_delays has left. The group thus subscribes to no missing
// topic, which another client, as its leader, might create or fail on.
func (qs *Queues) Find(ctx context.Context, view *actors.View, sources []string) (found []Queue, _ error) {
	if qs.NeedsDeadLetters {
		if err := qs.EnsureDeadLetters(ctx); err != nil {
			return nil, err
		}
	}
	if qs.Group == "" {
		return nil, nil
	}
	var candidates []Queue
	for _, source := range sources {
		// The replay topic, the configured retry topics, and one more.
		for retry := range qs.Retries + 2 {
			candidates = append(candidates, qs.candidate(source, retry))
		}
	}
	for len(candidates) > 0 {
		existing, err := qs.resolve(ctx, view, candidates)
		if err != nil {
			return nil, err
		}
		found, candidates = append(found, existing...), nil
		for _, q := range existing {
			qs.found.Store(q.Topic, q)
			if q.Retry > qs.Retries {
				candidates = append(candidates, qs.candidate(q.Source, q.Retry+1))
			}
		}
	}
	return found, nil
}

func (qs *Queues) candidate(source string, retry int) Queue {
	if retry == 0 {
		return Queue{Topic: ReplayTopic(qs.Group, source), Source: source}
	}
	return Queue{Topic: RetryTopic(qs.Group, source, retry), Source: source, Retry: retry}
}

// resolve creates or grows the candidates that the config asks for, and returns all that then exist.
func (qs *Queues) resolve(ctx context.Context, view *actors.View, candidates []Queue) (existing []Queue, _ error) {
	current, err := qs.metadata(ctx, candidates)
	if err != nil {
		return nil, err
	}
	for _, q := range candidates {
		q.Partitions = len(current.Topics[q.Topic].Partitions)
		configured, needed := q.Retry > 0 && q.Retry <= qs.Retries, len(view.Topics[q.Source].Partitions)
		if configured && q.Partitions < needed {
			if err := qs.Topics.EnsureQueue(ctx, q.Topic, needed); err != nil {
				return nil, err
			}
			q.Partitions = needed
		}
		if q.Partitions > 0 {
			existing = append(existing, q)
		}
	}
	return existing, nil
}

// metadata creates none of the topics. Before Metadata v4, asking for one by name may.
func (qs *Queues) metadata(ctx context.Context, queues []Queue) (*actors.View, error) {
	if version, pinned := qs.Pins[kmsg.Metadata]; pinned && version < 4 {
		return qs.Cluster.RefreshAll(ctx)
	}
	names := make([]string, len(queues))
	for i, q := range queues {
		names[i] = q.Topic
	}
	return qs.Cluster.Refresh(ctx, names...)
}
