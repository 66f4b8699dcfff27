// Package admin asks a cluster about itself, and changes its topics, groups and offsets.
//
// Every function blocks, and tries again after a transient fault until its context ends.
package admin

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/troupe-go/troupe/internal/actors"
	"github.com/troupe-go/troupe/kafka"
)

// Describe returns the brokers and the given topics, or all topics if none is given. A missing topic has an Err.
func Describe(ctx context.Context, c *actors.Cluster, topics ...string) (kafka.ClusterMetadata, error) {
	refresh := c.Refresh
	if len(topics) == 0 {
		refresh = c.RefreshAll
	}
	var view *actors.View
	if err := actors.Retry(ctx, func() (err error) {
		err = checkNames(topics)
		if err == nil {
			view, err = refresh(ctx, topics...)
		}
		return err
	}); err != nil {
		return kafka.ClusterMetadata{}, fmt.Errorf("reading metadata: %w", err)
	}
	// The cluster's own view is shared, so the caller gets a copy.
	own := view.ClusterMetadata
	own.Brokers, own.Topics = maps.Clone(view.Brokers), map[string]kafka.TopicMetadata{}
	if len(topics) == 0 {
		topics = slices.DeleteFunc(slices.Collect(maps.Keys(view.Topics)), func(name string) bool { return view.Topics[name].Err != nil })
	}
	for _, name := range topics {
		topic := view.Topics[name]
		topic.Partitions = slices.Clone(topic.Partitions)
		for i := range topic.Partitions {
			p := &topic.Partitions[i]
			p.Replicas, p.InSync = slices.Clone(p.Replicas), slices.Clone(p.InSync)
		}
		own.Topics[name] = topic
	}
	return own, nil
}

func checkNames(topics []string) error {
	for _, topic := range topics {
		if err := kafka.CheckTopic(topic); err != nil {
			return err
		}
	}
	return nil
}

// Locate returns a fresh view that has the partitions. One that stays unknown is an error, and not a transient one.
func Locate(ctx context.Context, c *actors.Cluster, partitions ...kafka.TopicPartition) (view *actors.View, err error) {
	topics := slices.Collect(maps.Keys(actors.ByTopic(slices.Values(partitions))))
	if err := checkNames(topics); err != nil {
		return nil, err
	}
	var missingSince time.Time
	err = actors.Retry(ctx, func() (err error) {
		view, err = c.Refresh(ctx, topics...)
		if err != nil {
			return err
		}
		for _, tp := range partitions {
			err = view.Has(tp)
			if err != nil {
				break
			}
		}
		if errors.Is(err, kafka.UnknownTopicOrPartition) {
			if missingSince.IsZero() {
				missingSince = time.Now()
			} else if time.Since(missingSince) >= actors.MissingGrace {
				return actors.Final(err)
			}
		}
		return err
	})
	return view, err
}

// Partitions lists the partitions of the topics, in order.
func Partitions(ctx context.Context, c *actors.Cluster, topics ...string) (partitions []kafka.TopicPartition, _ error) {
	firsts := make([]kafka.TopicPartition, len(topics))
	for i, topic := range topics {
		firsts[i].Topic = topic
	}
	view, err := Locate(ctx, c, firsts...)
	if err != nil {
		return nil, err
	}
	for _, topic := range topics {
		for number := range view.Topics[topic].Partitions {
			partitions = append(partitions, kafka.TopicPartition{Topic: topic, Partition: int32(number)})
		}
	}
	return partitions, nil
}

// Versions returns what one of the brokers serves, by the name of the API.
func Versions(ctx context.Context, c *actors.Cluster) (map[string]kafka.VersionRange, error) {
	versions := map[string]kafka.VersionRange{}
	err := actors.Retry(ctx, func() error {
		served, err := actors.Versions(ctx, c.Any())
		if err != nil {
			return fmt.Errorf("asking for API versions: %w", err)
		}
		for key, span := range served.APIs {
			if kmsg.RequestForKey(key.Int16()) != nil {
				versions[key.Name()] = span
			}
		}
		return nil
	})
	return versions, err
}
