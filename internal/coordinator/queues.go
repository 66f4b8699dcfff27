package coordinator

import (
	"context"
	"maps"
	"slices"

	"github.com/troupe-go/troupe/internal/actors"
)

// Queues finds the topics that are read along with a subscription: the group's
// retry and replay topics. Each is read from its beginning.
type Queues interface {
	// Find lists those of the topics in sources, creating any that must exist.
	Find(ctx context.Context, view *actors.View, sources []string) ([]Queue, error)
	// Reserved reports whether a topic holds entries, so that no pattern may match it.
	Reserved(topic string) bool
}

// Queue is a topic whose partitions mirror those of Source.
type Queue struct {
	Topic, Source string
	Partitions    int
}

// complete resolves the subscription against its view, and adds the queues. A
// manual assignment takes the partitions that mirror its own, so that consumers
// that share a group's name never read the same one.
func (s *subscribed) complete(ctx context.Context, queues Queues) error {
	s.topics = s.resolve(s.view, queues.Reserved)
	found, err := queues.Find(ctx, s.view, s.topics)
	s.Assign, s.queues = maps.Clone(s.Assign), map[string]bool{}
	for _, q := range found {
		s.topics, s.queues[q.Topic] = append(s.topics, q.Topic), true
		if s.Assign != nil {
			s.Assign[q.Topic] = slices.DeleteFunc(slices.Clone(s.Assign[q.Source]), func(n int32) bool { return int(n) >= q.Partitions })
		}
	}
	slices.Sort(s.topics)
	s.topics = slices.Compact(s.topics)
	return err
}
