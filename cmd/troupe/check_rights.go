package main

import (
	"cmp"
	"context"
	"errors"
	"strings"
	"time"

	"github.com/troupe-go/troupe"
	"github.com/troupe-go/troupe/internal/control"
	"github.com/troupe-go/troupe/internal/envelope"
	"github.com/troupe-go/troupe/kafka"
)

// rights reports on each right that the config's features need, beyond reading the sources.
func (c *checker) rights(ctx context.Context, s *session, sources []string) {
	app, p := &s.app, &s.app.Producer
	parks := configuredToPark(app.Failure)
	if app.Group != "" {
		c.need(ctx, s, "the consumer", kafka.GroupResource, app.Group, kafka.Read)
		if s.shares() {
			c.need(ctx, s, "a share group", kafka.GroupResource, app.Group, kafka.DescribeConfigs)
			c.shareSetup(ctx, s)
		}
		for _, source := range sources {
			view, _ := s.Metadata(ctx, source) // the source's own step has reported any fault
			partitions := len(view.Topics[source].Partitions)
			c.queueRights(ctx, s, source, partitions)
			parks = c.parkedTopic(ctx, s, source, partitions) || parks
		}
	}
	if app.GroupControl && app.Group != "" {
		c.ownTopicRights(ctx, s, "group_control", envelope.ControlTopic(app.Group), int(control.Partitions), 0, kafka.Read, kafka.Write)
	}
	deadLetters := func(a troupe.Action) bool {
		return strings.HasPrefix(strings.ToLower(string(a)), string(troupe.DeadLetter))
	}
	if (deadLetters(app.Failure.Then) || s.shares() && app.Failure.Then == "" || deadLetters(app.Failure.OnDecode)) && app.Group+app.Failure.DeadLetterTopic != "" {
		c.ownTopicRights(ctx, s, "dead letters", cmp.Or(app.Failure.DeadLetterTopic, envelope.DeadLetterTopic(app.Group)), 1, 0, kafka.Write)
	}
	for _, topic := range c.written {
		if view, _ := s.Metadata(ctx, topic); errors.Is(view.Topics[topic].Err, kafka.UnknownTopicOrPartition) {
			c.report(failed("topic", topic, view.Topics[topic].Err, missingTopicFix))
		}
		c.need(ctx, s, "sends", kafka.TopicResource, topic, kafka.Write)
	}
	acksAll := p.Acks == "" || strings.EqualFold(string(p.Acks), string(troupe.AcksAll))
	idempotent := p.Idempotent == "" || strings.EqualFold(string(p.Idempotent), string(troupe.Idempotent))
	if app.Group != "" && (parks || c.actor != "" || p.TransactionalID != "") {
		c.report(checkTransactions(ctx, s))
	}
	if parks && c.actor == "" && p.TransactionalID == "" && app.Group != "" {
		c.ownID(ctx, s, "parking")
	}
	switch {
	case p.TransactionalID != "":
		c.need(ctx, s, "transactions", kafka.TransactionalIDResource, p.TransactionalID, kafka.Write)
	case c.actor != "" && app.Group != "":
		c.ownID(ctx, s, "the keyed actor")
	case len(c.written) > 0 && acksAll && idempotent:
		c.need(ctx, s, "sends, unless producer.idempotent is false", kafka.ClusterResource, "", kafka.IdempotentWrite)
	}
}

// queueRights covers the retry and replay topics of one source.
func (c *checker) queueRights(ctx context.Context, s *session, source string, partitions int) {
	for i, delay := range s.app.Failure.RetryDelays {
		c.ownTopicRights(ctx, s, "retries", envelope.RetryTopic(s.app.Group, source, i+1), partitions, delay, kafka.Read, kafka.Write)
	}
	if s.shares() {
		c.ownTopicRights(ctx, s, "a share group", envelope.ReplayTopic(s.app.Group, source), partitions, 0, kafka.Read)
		return
	}
	// A consumer reads its replay topic if it can see one, and does without otherwise.
	replays, view, err := envelope.Topics{Admin: s.Client}.Locate(ctx, envelope.ReplayTopic(s.app.Group, source))
	if err != nil {
		c.report(failed("topic", replays, err, ""))
	} else if topic := view.Topics[replays]; topic.Err == nil {
		c.need(ctx, s, "replays", kafka.TopicResource, replays, kafka.Read)
	} else if errors.Is(topic.Err, kafka.TopicAuthorizationFailed) {
		c.report(unproven("right", kafka.Right{Operation: kafka.Read, Resource: kafka.TopicResource, Name: replays}.String(), "not granted, so no dead letter of this topic can be replayed"))
	}
}

// ownTopicRights covers a topic that the consumer creates or grows if it must, and whose records wait for delay.
func (c *checker) ownTopicRights(ctx context.Context, s *session, feature, usual string, partitions int, delay time.Duration, operations ...kafka.Operation) {
	topics := envelope.Topics{Admin: s.Client}
	name, view, err := topics.Locate(ctx, usual)
	has := len(view.Topics[name].Partitions)
	if err == nil && has > 0 && delay > 0 {
		err = topics.CheckRetention(ctx, name, delay)
	}
	if err != nil {
		c.report(failed("topic", name, err, ""))
		return
	}
	if errors.Is(view.Topics[name].Err, kafka.UnknownTopicOrPartition) {
		c.need(ctx, s, feature+", unless you create the topic", kafka.TopicResource, name, kafka.Create)
	} else if has > 0 && has < partitions {
		c.need(ctx, s, feature+", unless you give the topic as many partitions as its source", kafka.TopicResource, name, kafka.Alter)
	}
	for _, operation := range operations {
		c.need(ctx, s, feature, kafka.TopicResource, name, operation)
	}
}

// need reports whether the user has a right that a feature needs.
func (c *checker) need(ctx context.Context, s *session, feature string, resource kafka.ResourceType, name string, operation kafka.Operation) {
	right := kafka.Right{Operation: operation, Resource: resource, Name: name}
	switch allowed, err := s.Allowed(ctx, right); {
	case errors.Is(err, errors.ErrUnsupported):
		c.report(unproven("right", right.String(), "needed for "+feature+"; the broker cannot say whether it is granted"))
	case err != nil:
		c.report(failed("right", right.String(), err, "look at the broker's log"))
	case allowed:
		c.report(passed("right", right.String(), "granted"))
	default:
		c.report(failed("right", right.String(), errors.New("not granted, and needed for "+feature), "grant this user "+right.String()))
	}
}
