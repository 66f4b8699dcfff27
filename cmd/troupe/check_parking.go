package main

import (
	"context"
	"errors"
	"strings"

	"github.com/troupe-go/troupe"
	"github.com/troupe-go/troupe/internal/committer"
	"github.com/troupe-go/troupe/internal/envelope"
	"github.com/troupe-go/troupe/kafka"
)

func configuredToPark(f troupe.FailureConfig) bool {
	return strings.EqualFold(string(f.Then), string(troupe.Park)) || strings.EqualFold(string(f.OnDecode), string(troupe.Park))
}

// parkedTopic covers a source's parked topic, and reports whether the consumer will use it. It drains one that exists,
// whatever its policy.
func (c *checker) parkedTopic(ctx context.Context, s *session, source string, partitions int) (used bool) {
	topics, usual := envelope.Topics{Admin: s.Client}, envelope.ParkedTopic(s.app.Group, source)
	name, view, err := topics.Locate(ctx, usual)
	exists, parks := len(view.Topics[name].Partitions) > 0, configuredToPark(s.app.Failure)
	if exists {
		_, err = topics.CheckCompacted(ctx, name)
	}
	switch {
	case err != nil:
		c.report(failed("topic", name, err, ""))
	case parks:
		c.ownTopicRights(ctx, s, "parking", usual, partitions, 0, kafka.Read, kafka.Write)
	case exists:
		c.ownTopicRights(ctx, s, "draining the keys that an earlier config parked", usual, 0, 0, kafka.Read, kafka.Write)
	}
	return exists || parks
}

// ownID covers the transactional id that a consumer makes for itself, if its config has none.
func (c *checker) ownID(ctx context.Context, s *session, feature string) {
	prefix := s.app.Group + ".troupe."
	if instance := s.app.Membership.InstanceID; instance != "" {
		c.need(ctx, s, feature, kafka.TransactionalIDResource, prefix+instance, kafka.Write)
		return
	}
	c.need(ctx, s, feature+", on every id with the prefix "+prefix, kafka.TransactionalIDResource, prefix+"*", kafka.Write)
}

// checkTransactions finds whether the broker can commit a consumer's offsets in a transaction.
func checkTransactions(ctx context.Context, s *session) finding {
	const step, subject = "versions", "transactions"
	served, err := s.APIVersions(ctx)
	if err != nil {
		return failed(step, subject, err, "look at the broker's log")
	}
	for api, least := range committer.TransactionVersions {
		if served[api.Name()].Max < least {
			return failed(step, subject, errors.New("park, keyed actors and exactly-once need Kafka 2.5 or later"), "upgrade the brokers, or do without those")
		}
	}
	return passed(step, subject, "the broker can commit offsets in them")
}
