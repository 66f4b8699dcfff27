package client_test

import (
	"errors"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/troupe-go/troupe"
	"github.com/troupe-go/troupe/kafka"
)

func TestAChangeWhoseAnswerIsLostIsNotReportedAsRefused(t *testing.T) {
	virtually(t, func(t *testing.T, s *stage) {
		var l link
		client, spec := s.connect(l.attach), troupe.TopicSpec{Name: s.Name("made"), Partitions: 1, Replicas: 1}
		loseAnswerTo := func(api kmsg.Key) {
			s.Fake.ControlKey(api.Int16(), func(kmsg.Request) (kmsg.Response, error, bool) {
				s.Fake.DropControl()
				l.lose.Store(1)
				return nil, nil, false
			})
		}

		// The topic may as well be another's, with other settings, so these two cannot claim success.
		loseAnswerTo(kmsg.CreateTopics)
		err := client.CreateTopic(s.ctx, spec)
		is(t, err, troupe.ErrOutcomeUnknown)
		is(t, err, kafka.TopicAlreadyExists)
		equal(t, "a plain refusal is in doubt", errors.Is(client.CreateTopic(s.ctx, spec), troupe.ErrOutcomeUnknown), false)
		// Kafka refuses the count that a topic has, as it does a lower one. kfake refuses only the lower.
		is(t, client.GrowTopic(s.ctx, spec.Name, 3), nil)
		loseAnswerTo(kmsg.CreatePartitions)
		is(t, client.GrowTopic(s.ctx, spec.Name, 2), troupe.ErrOutcomeUnknown)

		is(t, client.CommitOffsets(s.ctx, s.Group, map[troupe.TopicPartition]troupe.Offset{s.TP(0): troupe.OffsetAt(0)}), nil)
		loseAnswerTo(kmsg.DeleteGroups)
		is(t, client.DeleteGroup(s.ctx, s.Group), nil)
		is(t, client.DeleteGroup(s.ctx, s.Group), kafka.GroupIDNotFound)
		loseAnswerTo(kmsg.DeleteTopics)
		is(t, client.DeleteTopic(s.ctx, spec.Name), nil)
		is(t, client.DeleteTopic(s.ctx, spec.Name), kafka.UnknownTopicOrPartition)
	})
}

func TestAFailedCoordinatorLookupDoesNotPassForTheDeletionOfAnUnknownGroup(t *testing.T) {
	virtually(t, func(t *testing.T, s *stage) {
		client := s.connect()
		s.Fake.ControlKey(kmsg.FindCoordinator.Int16(), func(req kmsg.Request) (kmsg.Response, error, bool) {
			resp := req.ResponseKind().(*kmsg.FindCoordinatorResponse)
			resp.ErrorCode = int16(kafka.CoordinatorNotAvailable)
			return resp, nil, true
		})
		is(t, client.DeleteGroup(s.ctx, s.Group), kafka.GroupIDNotFound)
	})
}
