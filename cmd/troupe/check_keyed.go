package main

import (
	"context"
	"errors"
	"fmt"

	"github.com/troupe-go/troupe/internal/envelope"
	"github.com/troupe-go/troupe/kafka"
)

// keyedActor covers the state topic, and the partitions of the topics that it is kept for.
func (c *checker) keyedActor(ctx context.Context, s *session, sources []string) {
	if s.app.Group == "" || len(sources) == 0 || len(s.app.TopicPattern)+len(s.app.Assign) > 0 || s.shares() {
		c.report(failed("actor", c.actor, errors.New("a keyed actor needs a consumer group and a fixed list of topics"), "set group and topics, and no topic_pattern, assign or share protocol"))
		return
	}
	topics, usual := envelope.Topics{Admin: s.Client}, envelope.StateTopic(s.app.Group, c.actor)
	name, view, err := topics.Locate(ctx, usual)
	if len(view.Topics[name].Partitions) > 0 {
		_, err = topics.CheckCompacted(ctx, name)
	}
	if err == nil {
		view, err = s.Metadata(ctx, append([]string{name}, sources...)...)
	}
	if err != nil {
		c.report(failed("topic", name, err, ""))
		return
	}
	partitions := len(view.Topics[sources[0]].Partitions)
	for _, topic := range append([]string{name}, sources[1:]...) {
		if n := len(view.Topics[topic].Partitions); n > 0 && partitions > 0 && n != partitions {
			c.report(failed("actor", c.actor, fmt.Errorf("%q has %s, and %q has %d", sources[0], counted(partitions, "partition"), topic, n),
				"give the actor topics that have as many as each other, and as its state; 'troupe state reset' drops the state"))
		}
	}
	c.ownTopicRights(ctx, s, "the keyed actor", usual, 0, 0, kafka.Read, kafka.Write)
}
