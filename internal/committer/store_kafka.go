package committer

import (
	"context"
	"errors"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/troupe-go/troupe/internal/actors"
	"github.com/troupe-go/troupe/internal/wire"
	"github.com/troupe-go/troupe/kafka"
)

// KafkaStore keeps offsets with the group's coordinator.
type KafkaStore struct {
	Group       string
	Cluster     *actors.Cluster
	Coordinator *actors.Coordinator
	// Lane carries the commits. It is the one that joins use, which orders the two.
	Lane *actors.Lane

	mu sync.Mutex
	// unanswered counts the commits that are on Lane, withdrawn or not. answered is closed when none is.
	unanswered int
	answered   chan struct{}
}

// Load asks for stable offsets, so that none is read while a transaction is about to change it.
func (s *KafkaStore) Load(ctx context.Context, partitions []kafka.TopicPartition) map[kafka.TopicPartition]Loaded {
	req := kmsg.NewPtrOffsetFetchRequest()
	req.Group, req.RequireStable = s.Group, true
	req.Topics = []kmsg.OffsetFetchRequestTopic{} // not nil, which would mean all
	for topic, numbers := range actors.ByTopic(slices.Values(partitions)) {
		req.Topics = append(req.Topics, kmsg.OffsetFetchRequestTopic{Topic: topic, Partitions: numbers})
	}
	resp, err := actors.Ask[*kmsg.OffsetFetchResponse](ctx, s.Coordinator.On(nil), req)
	if errors.Is(err, kafka.GroupIDNotFound) {
		return loadAll(partitions, Loaded{}) // how some servers say that nothing was ever committed
	} else if err != nil {
		return loadAll(partitions, Loaded{Err: err})
	}
	loaded := loadAll(partitions, Loaded{Err: actors.ErrUnanswered})
	for _, t := range resp.Topics {
		for _, p := range t.Partitions {
			l := Loaded{Err: wire.ErrorFor(p.ErrorCode)}
			s.Coordinator.Observe(l.Err)
			l.Found = l.Err == nil && p.Offset >= 0
			if l.Found {
				l.Position = kafka.Position{Offset: p.Offset, LeaderEpoch: p.LeaderEpoch}
			}
			if p.Metadata != nil {
				l.Metadata = *p.Metadata
			}
			loaded[kafka.TopicPartition{Topic: t.Topic, Partition: p.Partition}] = l
		}
	}
	return loaded
}

// overtakeAfter is how long a commit beside a join waits for an older one, which
// could land on top of it. That leaves most of a stop's time for the commit itself.
const overtakeAfter = 2 * time.Second

// Save commits the offsets in one request, or in turn if they are too many for one.
func (s *KafkaStore) Save(ctx context.Context, r Request) map[kafka.TopicPartition]error {
	if !r.Joining {
		return s.save(ctx, s.onLane, r.Identity, r.Offsets)
	}
	s.mu.Lock()
	earlier, answered := s.unanswered > 0, s.answered
	s.mu.Unlock()
	if earlier {
		select {
		case <-answered:
		case <-time.After(overtakeAfter):
		case <-ctx.Done():
		}
	}
	return s.save(ctx, s.Coordinator.On(nil), r.Identity, r.Offsets)
}

// onLane is the coordinator on Lane, with its commits counted.
func (s *KafkaStore) onLane(ctx context.Context, call wire.Call) wire.Reply {
	s.mu.Lock()
	s.unanswered++
	if s.unanswered == 1 {
		s.answered = make(chan struct{})
	}
	s.mu.Unlock()
	call.Done = func(wire.Reply) {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.unanswered--
		if s.unanswered == 0 {
			close(s.answered)
		}
	}
	return s.Coordinator.On(s.Lane)(ctx, call)
}

func (s *KafkaStore) save(ctx context.Context, to actors.Destination, as Identity, offsets map[kafka.TopicPartition]kafka.Offset) map[kafka.TopicPartition]error {
	errs := failAll(offsets, actors.ErrUnanswered)
	unknown := map[string]bool{}
	for part := range actors.CommitParts(s.Group, offsets, func(o kafka.Offset) string { return o.Metadata }) {
		resp, err := actors.Ask[*kmsg.OffsetCommitResponse](ctx, to, s.commitRequest(as, part, offsets))
		if err != nil {
			return failAll(offsets, err)
		}
		for _, t := range resp.Topics {
			for _, p := range t.Partitions {
				tp := kafka.TopicPartition{Topic: t.Topic, Partition: p.Partition}
				err := wire.ErrorFor(p.ErrorCode)
				if err == nil {
					delete(errs, tp)
					continue
				}
				errs[tp] = err
				s.Coordinator.Observe(err)
				if errors.Is(err, kafka.UnknownTopicOrPartition) {
					unknown[t.Topic] = true
				}
			}
		}
	}
	if len(unknown) > 0 {
		// The next round then knows whether the topic is gone. If this fails, so be it.
		_, _ = s.Cluster.Refresh(ctx, slices.Collect(maps.Keys(unknown))...)
	}
	return errs
}

func (s *KafkaStore) commitRequest(as Identity, part map[string][]int32, offsets map[kafka.TopicPartition]kafka.Offset) *kmsg.OffsetCommitRequest {
	req := kmsg.NewPtrOffsetCommitRequest()
	req.Group, req.MemberID, req.Generation = s.Group, as.MemberID, as.Generation
	if as.InstanceID != "" {
		req.InstanceID = &as.InstanceID
	}
	for topic, numbers := range part {
		t := kmsg.OffsetCommitRequestTopic{Topic: topic, Partitions: make([]kmsg.OffsetCommitRequestTopicPartition, 0, len(numbers))}
		for _, number := range numbers {
			offset := offsets[kafka.TopicPartition{Topic: topic, Partition: number}]
			p := kmsg.NewOffsetCommitRequestTopicPartition()
			p.Partition, p.Offset, p.LeaderEpoch, p.Metadata = number, offset.Offset, offset.LeaderEpoch, &offset.Metadata
			t.Partitions = append(t.Partitions, p)
		}
		req.Topics = append(req.Topics, t)
	}
	return req
}
