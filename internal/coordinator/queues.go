package coordinator

import (
	"context"
	"maps"
	"slices"

	"github.com/troupe-go/troupe/internal/envelope"
)

// complete resolves the subscription against its view, and adds the queues. A
// manual assignment takes the partitions that mirror its own, so that consumers
// that share a group's name never read the same one.
func (s *subscribed) complete(ctx context.Context, queues *envelope.Queues) error {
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
