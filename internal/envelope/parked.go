package envelope

import (
	"context"
	"errors"
	"fmt"

	"github.com/troupe-go/troupe/internal/actors"
	"github.com/troupe-go/troupe/kafka"
)

// ParkedNames lists the names that the sources' parked topics may have. A view for Parked must have been asked for them.
func (qs *Queues) ParkedNames(sources []string) (names []string) {
	for _, source := range sources {
		usual := ParkedTopic(qs.Group, source)
		if _, isQueue := qs.Lookup(source); qs.Group != "" && !isQueue && !qs.denied.recent(usual) {
			names = append(names, Spellings(usual)...)
		}
	}
	return names
}

// Parked returns a source's parked topic, which has no Partitions if it does not exist. It creates or grows one that
// the config asks for.
func (qs *Queues) Parked(ctx context.Context, view *actors.View, source string) (q Queue, err error) {
	if _, isQueue := qs.Lookup(source); qs.Group == "" || isQueue {
		return q, nil
	}
	usual := ParkedTopic(qs.Group, source)
	q = Queue{Topic: SpellingIn(view.Topics, usual), Source: source, Parked: true}
	topic, needed := view.Topics[q.Topic], len(view.Topics[source].Partitions)
	q.Partitions = len(topic.Partitions)
	switch {
	case qs.Parks && q.Partitions < needed:
		q.Partitions = needed
		q.Topic, err = qs.Topics.ensure(ctx, usual, needed, "compact", "")
	case errors.Is(topic.Err, kafka.TopicAuthorizationFailed) && !qs.denied.recent(usual):
		qs.denied.add(usual)
	case errors.Is(topic.Err, kafka.LeaderNotAvailable):
		err = topic.Err
	}
	if err != nil || q.Partitions == 0 {
		return q, err
	}
	if qs.NoParking != nil {
		return q, actors.Final(fmt.Errorf("topic %q may have parked records, and %w; let them drain under the earlier config, and then delete it", q.Topic, qs.NoParking))
	}
	if _, seen := qs.Lookup(q.Topic); !seen {
		_, err = qs.Topics.CheckCompacted(ctx, q.Topic)
	}
	if err == nil {
		qs.found.Store(q.Topic, q)
	}
	return q, err
}

var errLookAgain = errors.New("a parked topic has only now come into view")

// CheckParkedIsGone is for a source whose commit says that it had a parked topic, where Parked has found none. Kafka
// gives one answer for a topic that the client may not see, whether it exists or not. If it does, going on would deliver
// a parked key's new records ahead of its old ones.
func (qs *Queues) CheckParkedIsGone(ctx context.Context, source string) error {
	usual := ParkedTopic(qs.Group, source)
	view, err := qs.Cluster.Refresh(ctx, Spellings(usual)...)
	if err != nil {
		return err
	}
	name := SpellingIn(view.Topics, usual)
	switch topic := view.Topics[name]; {
	case errors.Is(topic.Err, kafka.TopicAuthorizationFailed):
		return actors.Final(actors.Advise(fmt.Errorf("the group may have parked records in topic %q: %w", name, topic.Err), "grant this principal Read and Write on it"))
	case errors.Is(topic.Err, kafka.UnknownTopicOrPartition):
		return nil
	}
	qs.denied.forget(usual)
	return errLookAgain
}

func (qs *Queues) ensureParked(ctx context.Context, sources []string) error {
	view, err := qs.Cluster.Refresh(ctx, qs.ParkedNames(sources)...)
	for i := 0; i < len(sources) && err == nil; i++ {
		_, err = qs.Parked(ctx, view, sources[i])
	}
	return err
}
