package committer

import (
	"context"
	"errors"
	"maps"
	"slices"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/troupe-go/troupe/actors"
	"github.com/troupe-go/troupe/kafka"
)

// KafkaStore keeps offsets with the group's coordinator.
type KafkaStore struct {
	Group       string
	Cluster     *actors.Cluster
	Coordinator *actors.Coordinator
	// Lane carries the commits. It is the one that joins use, which orders the two.
	Lane *actors.Lane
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
			l := Loaded{Err: kafka.ErrorFor(p.ErrorCode)}
			s.Coordinator.Observe(l.Err)
			if l.Found = l.Err == nil && p.Offset >= 0; l.Found {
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

// Save commits all the offsets in one request.
func (s *KafkaStore) Save(ctx context.Context, as Identity, offsets map[kafka.TopicPartition]Offset) map[kafka.TopicPartition]error {
	req := kmsg.NewPtrOffsetCommitRequest()
	req.Group, req.MemberID, req.Generation = s.Group, as.MemberID, as.Generation
	if as.InstanceID != "" {
		req.InstanceID = &as.InstanceID
	}
	for topic, numbers := range actors.ByTopic(maps.Keys(offsets)) {
		t := kmsg.OffsetCommitRequestTopic{Topic: topic}
		for _, number := range numbers {
			offset := offsets[kafka.TopicPartition{Topic: topic, Partition: number}]
			p := kmsg.NewOffsetCommitRequestTopicPartition()
			p.Partition, p.Offset, p.LeaderEpoch, p.Metadata = number, offset.Offset, offset.LeaderEpoch, &offset.Metadata
			t.Partitions = append(t.Partitions, p)
		}
		req.Topics = append(req.Topics, t)
	}
	lane := s.Lane
	if as.Joining {
		lane = nil
	}
	resp, err := actors.Ask[*kmsg.OffsetCommitResponse](ctx, s.Coordinator.On(lane), req)
	if err != nil {
		return failAll(offsets, err)
	}
	errs := failAll(offsets, actors.ErrUnanswered)
	var unknown []string
	for _, t := range resp.Topics {
		for _, p := range t.Partitions {
			tp := kafka.TopicPartition{Topic: t.Topic, Partition: p.Partition}
			if errs[tp] = kafka.ErrorFor(p.ErrorCode); errs[tp] == nil {
				delete(errs, tp)
			} else if s.Coordinator.Observe(errs[tp]); errors.Is(errs[tp], kafka.UnknownTopicOrPartition) {
				unknown = append(unknown, t.Topic)
			}
		}
	}
	if len(unknown) > 0 {
		// The next round then knows whether the topic is gone. If this fails, so be it.
		_, _ = s.Cluster.Refresh(ctx, unknown...)
	}
	return errs
}
