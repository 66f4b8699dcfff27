package envelope

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"strconv"
	"strings"
	"time"

	"github.com/troupe-go/troupe/internal/actors"
	"github.com/troupe-go/troupe/kafka"
)

// retentions are what a new queue asks for, in turn. The first is longer than any delay. The second is a common cap.
var retentions = []time.Duration{30 * 24 * time.Hour, 7 * 24 * time.Hour}

// Admin is what it takes to create topics.
type Admin interface {
	Metadata(ctx context.Context, topics ...string) (kafka.ClusterMetadata, error)
	CreateTopic(ctx context.Context, spec kafka.TopicSpec) error
	GrowTopic(ctx context.Context, topic string, total int32) error
	TopicConfig(ctx context.Context, topic string) (map[string]string, error)
	BrokerConfig(ctx context.Context, id int32) (map[string]string, error)
}

// Topics finds and creates the topics that entries are written to. It changes no setting of one that exists.
// Its methods take a topic's usual name, and return the one of its [Spellings] that it is stored under.
type Topics struct {
	Admin Admin
	// MaxBytes is the size of entry that a new topic takes. A broker's default would
	// refuse the entry of a record that only just fitted its own topic.
	MaxBytes int
}

// Locate finds a topic. One that does not exist has its usual name.
func (t Topics) Locate(ctx context.Context, name string) (string, kafka.ClusterMetadata, error) {
	view, err := t.Admin.Metadata(ctx, Spellings(name)...)
	return SpellingIn(view.Topics, name), view, err
}

// SpellingIn returns the first spelling that is among the topics, or else the usual one.
func SpellingIn(topics map[string]kafka.TopicMetadata, name string) string {
	for _, spelling := range Spellings(name) {
		// A topic that is still being created exists, and has no leader yet.
		if topic := topics[spelling]; len(topic.Partitions) > 0 || errors.Is(topic.Err, kafka.LeaderNotAvailable) {
			return spelling
		}
	}
	return name
}

// EnsureDeadLetters makes sure that a dead-letter topic exists.
func (t Topics) EnsureDeadLetters(ctx context.Context, name string) (string, error) {
	return t.ensure(ctx, name, 1, "compact", "")
}

// EnsureQueue makes sure that a retry or replay topic has so many partitions. Its records wait there for delay.
func (t Topics) EnsureQueue(ctx context.Context, name string, partitions int, delay time.Duration) (string, error) {
	var longEnough []string
	for _, retention := range retentions {
		if retention > delay {
			longEnough = append(longEnough, strconv.FormatInt(retention.Milliseconds(), 10))
		}
	}
	return t.ensure(ctx, name, partitions, "delete", "retention.ms", longEnough...)
}

// CheckRetention fails if a retry topic would delete its records before they are due. A topic whose settings the
// cluster does not show passes, since a consumer has no other need of that right.
func (t Topics) CheckRetention(ctx context.Context, topic string, delay time.Duration) error {
	configs, err := t.Admin.TopicConfig(ctx, topic)
	if err != nil && actors.Retriable(err) {
		return err
	}
	millis, err := strconv.ParseInt(configs["retention.ms"], 10, 64)
	if err == nil && millis >= 0 && millis <= delay.Milliseconds() {
		return actors.Final(fmt.Errorf("topic %q keeps records for %v, and would delete a retry that waits there for %v; "+
			"raise its retention.ms, or shorten failure.retry_delays", topic, time.Duration(millis)*time.Millisecond, delay))
	}
	return nil
}

// CheckCompacted returns a topic's settings, and fails if it deletes old records. One whose settings the cluster does not show passes.
func (t Topics) CheckCompacted(ctx context.Context, topic string) (map[string]string, error) {
	configs, err := t.Admin.TopicConfig(ctx, topic)
	if err != nil && actors.Retriable(err) {
		return nil, err
	}
	if strings.Contains(configs["cleanup.policy"], "delete") {
		return nil, actors.Final(fmt.Errorf("topic %q would delete its records as they age; set its cleanup.policy to compact", topic))
	}
	return configs, nil
}

// ensure gives a topic that it creates the first of a setting's values that the cluster allows, or none.
func (t Topics) ensure(ctx context.Context, name string, partitions int, policy, setting string, values ...string) (string, error) {
	stored, view, err := t.Locate(ctx, name)
	switch topic := view.Topics[stored]; {
	case err != nil, len(topic.Partitions) >= partitions:
		return stored, err
	case topic.Err == nil:
		err = t.Admin.GrowTopic(ctx, stored, int32(partitions))
	case errors.Is(topic.Err, kafka.UnknownTopicOrPartition):
		choices := withOptional([]map[string]string{{"cleanup.policy": policy}}, "max.message.bytes", strconv.Itoa(t.MaxBytes))
		choices = withOptional(choices, setting, values...)
		for _, stored = range Spellings(name) {
			err = t.create(ctx, kafka.TopicSpec{Name: stored, Partitions: int32(partitions)}, choices, view.Controller)
			if !errors.Is(err, kafka.InvalidTopicException) { // Kafka's answer to a collision
				break
			}
		}
	default:
		err = topic.Err
	}
	// Those two mean that another member was first.
	if err == nil || errors.Is(err, kafka.TopicAlreadyExists) || errors.Is(err, kafka.InvalidPartitions) && view.Topics[stored].Err == nil {
		return stored, nil
	}
	return "", fmt.Errorf("topic %q is needed, with %d or more partitions and cleanup.policy=%s; create it, or let this client do so: %w",
		stored, partitions, policy, err)
}

// withOptional extends each choice of settings by each of a setting's values, and last by none.
func withOptional(choices []map[string]string, setting string, values ...string) (extended []map[string]string) {
	for _, choice := range choices {
		for _, value := range values {
			with := maps.Clone(choice)
			with[setting] = value
			extended = append(extended, with)
		}
		extended = append(extended, choice)
	}
	return extended
}

// create makes a topic with the cluster's default replica count, and the first choice of settings that the cluster allows.
func (t Topics) create(ctx context.Context, spec kafka.TopicSpec, choices []map[string]string, controller int32) (err error) {
	for _, spec.Configs = range choices {
		err = t.Admin.CreateTopic(ctx, spec)
		if errors.As(err, new(*kafka.VersionError)) {
			// Before Kafka 2.4 the request must state the count.
			spec.Replicas, err = t.defaultReplicas(ctx, controller)
			if err != nil {
				return err
			}
			err = t.Admin.CreateTopic(ctx, spec)
		}
		if !errors.Is(err, kafka.PolicyViolation) && !errors.Is(err, kafka.InvalidConfig) && !errors.Is(err, kafka.InvalidRequest) {
			break
		}
	}
	return err
}

func (t Topics) defaultReplicas(ctx context.Context, broker int32) (int16, error) {
	const setting = "default.replication.factor"
	configs, err := t.Admin.BrokerConfig(ctx, broker)
	if err != nil {
		return 0, fmt.Errorf("before Kafka 2.4, reading %s takes DescribeConfigs on the cluster: %w", setting, err)
	}
	replicas, err := strconv.ParseInt(configs[setting], 10, 16)
	if err != nil || replicas < 1 {
		return 0, actors.Final(fmt.Errorf("broker %d does not give its %s", broker, setting))
	}
	return int16(replicas), nil
}
