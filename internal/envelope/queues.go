package envelope

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/troupe-go/troupe/internal/actors"
	"github.com/troupe-go/troupe/kafka"
)

// Queue is a retry or replay topic. Each of its partitions holds the records of the same partition of Source.
type Queue struct {
	Topic, Source string
	// Retry counts the retry topics from 1, and is 0 for the replay topic.
	Retry int
	// Parked marks the topic of parked records, which its source's owner reads with no offset.
	Parked     bool
	Partitions int
}

// Queues finds one group's retry, replay and dead-letter topics, and creates
// those that its config needs. Its methods are safe on any goroutine.
type Queues struct {
	Cluster *actors.Cluster
	Topics  Topics
	// Group is empty for a consumer that has none, and so has no queues.
	Group string
	// Delays has an element for each retry topic that a source needs.
	Delays          []time.Duration
	DeadLetterTopic string
	// NeedsDeadLetters says that the failure policy writes to DeadLetterTopic.
	NeedsDeadLetters bool
	// Parks says that it parks. NoParking, unless nil, is why the consumer could not even read a parked topic.
	Parks     bool
	NoParking error
	// NeedsReplay has the replay topics created too. A share group must subscribe to one before anything is written to it.
	NeedsReplay bool

	found  sync.Map // of Queue, by topic
	stored sync.Map // the spelling that a topic is stored under, by its usual name
	denied denials
}

// StoredName returns the one of a topic's [Spellings] that Find or EnsureDeadLetters has found it under.
func (qs *Queues) StoredName(usual string) string {
	if name, ok := qs.stored.Load(usual); ok {
		return name.(string)
	}
	return usual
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
	if qs.Cluster.View().Has(kafka.TopicPartition{Topic: qs.StoredName(qs.DeadLetterTopic)}) == nil {
		return nil
	}
	name, err := qs.Topics.EnsureDeadLetters(ctx, qs.DeadLetterTopic)
	if err == nil {
		qs.stored.Store(qs.DeadLetterTopic, name)
	}
	return err
}

// Find lists the queues of the sources, whose partitions are in view. It creates the retry
// topics that the config asks for. Of the others it lists only those that exist: the replay
// topic, and any that a longer retry_delays has left.
func (qs *Queues) Find(ctx context.Context, view *actors.View, sources []string) (found []Queue, _ error) {
	if qs.NeedsDeadLetters {
		if err := qs.EnsureDeadLetters(ctx); err != nil {
			return nil, err
		}
	}
	if qs.Group == "" {
		return nil, nil
	}
	if qs.Parks {
		if err := qs.ensureParked(ctx, sources); err != nil {
			return nil, err
		}
	}
	var candidates []Queue
	for _, source := range sources {
		// The replay topic, the configured retry topics, and one more.
		for retry := range len(qs.Delays) + 2 {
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
			if q.Retry > len(qs.Delays) {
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

// Delay returns how long a queue's entries wait. For a retry topic that the config no longer asks for, it is a guess.
func (qs *Queues) Delay(q Queue) time.Duration {
	if q.Retry == 0 || len(qs.Delays) == 0 {
		return 0
	}
	return qs.Delays[min(q.Retry, len(qs.Delays))-1]
}

// configured reports whether the config asks for a queue.
func (qs *Queues) configured(q Queue) bool {
	return q.Retry <= len(qs.Delays) && (q.Retry > 0 || qs.NeedsReplay)
}

// resolve creates or grows the candidates that the config asks for, and returns all that then exist.
func (qs *Queues) resolve(ctx context.Context, view *actors.View, candidates []Queue) (existing []Queue, _ error) {
	candidates = slices.DeleteFunc(candidates, func(q Queue) bool { return qs.denied.recent(q.Topic) })
	current, err := qs.metadata(ctx, candidates)
	if err != nil {
		return nil, err
	}
	for _, q := range candidates {
		usual := q.Topic
		q.Topic = SpellingIn(current.Topics, usual)
		q.Partitions = len(current.Topics[q.Topic].Partitions)
		if qs.configured(q) {
			q, err = qs.prepare(ctx, q, usual, len(view.Topics[q.Source].Partitions))
			if err != nil {
				return nil, err
			}
		} else if errors.Is(current.Topics[q.Topic].Err, kafka.TopicAuthorizationFailed) {
			qs.denied.add(usual)
		}
		if q.Partitions > 0 {
			qs.stored.Store(usual, q.Topic)
			existing = append(existing, q)
		}
	}
	return existing, nil
}

// prepare gives a retry topic the partitions that it needs, and checks its retention when it is first seen.
func (qs *Queues) prepare(ctx context.Context, q Queue, usual string, needed int) (_ Queue, err error) {
	delay := qs.Delay(q)
	if q.Partitions < needed {
		q.Partitions = needed
		q.Topic, err = qs.Topics.EnsureQueue(ctx, usual, needed, delay)
	}
	if _, seen := qs.Lookup(q.Topic); err == nil && !seen && q.Partitions > 0 {
		err = qs.Topics.CheckRetention(ctx, q.Topic, delay)
	}
	return q, err
}

// metadata reads every spelling of the queues, and creates none.
func (qs *Queues) metadata(ctx context.Context, queues []Queue) (*actors.View, error) {
	if len(queues) == 0 {
		return qs.Cluster.View(), nil
	}
	var names []string
	for _, q := range queues {
		names = append(names, Spellings(q.Topic)...)
	}
	return qs.Cluster.Refresh(ctx, names...)
}
