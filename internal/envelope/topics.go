package envelope

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/troupe-go/troupe/kafka"
)

const (
	infix = ".troupe."
	// maxPart lets a group's name and a topic's fit in one name of 249 characters.
	maxPart = 110
	// retention is longer than any delay.
	retention = 30 * 24 * time.Hour
	replicas  = 3
)

var (
	illegal  = regexp.MustCompile(`[^a-zA-Z0-9._-]`)
	reserved = regexp.MustCompile(`\.troupe\.(dlq|.+\.replay|.+\.retry\.[0-9]+)$`)
)

// namePart makes a name fit into a topic's, such that different names stay different.
func namePart(name string) string {
	if len(name) <= maxPart && !illegal.MatchString(name) && !strings.Contains("."+name+".", infix) {
		return name
	}
	sum, legal := sha256.Sum256([]byte(name)), strings.ReplaceAll(illegal.ReplaceAllString(name, "-"), ".", "-")
	return fmt.Sprintf("%.*s-%x", maxPart-17, legal, sum[:8])
}

// DeadLetterTopic is a group's dead-letter topic, unless its config names another.
func DeadLetterTopic(group string) string { return namePart(group) + infix + "dlq" }

// RetryTopic is where a group's records of source wait for their nth retry, counted from 1.
func RetryTopic(group, source string, n int) string {
	return namePart(group) + infix + namePart(source) + ".retry." + strconv.Itoa(n)
}

// ReplayTopic is where a group's dead letters of source are replayed to.
func ReplayTopic(group, source string) string {
	return namePart(group) + infix + namePart(source) + ".replay"
}

// Reserved reports whether a topic's name is one that this package makes, for any group.
func Reserved(topic string) bool { return reserved.MatchString(topic) }

// HoldsEntries reports whether a topic is Reserved or is the configured dead-letter topic. No topic_pattern matches those.
func HoldsEntries(topic, deadLetterTopic string) bool {
	return topic == deadLetterTopic || Reserved(topic)
}

// Admin is what it takes to create topics.
type Admin interface {
	Metadata(ctx context.Context, topics ...string) (kafka.ClusterMetadata, error)
	CreateTopic(ctx context.Context, spec kafka.TopicSpec) error
	GrowTopic(ctx context.Context, topic string, total int32) error
}

// Topics creates the topics that entries are written to. It changes no setting of one that exists.
type Topics struct {
	Admin Admin
	// MaxBytes is the size of entry that a new topic takes. A broker's default would
	// refuse the entry of a record that only just fitted its own topic.
	MaxBytes int
}

// EnsureDeadLetters makes sure that a dead-letter topic exists.
func (t Topics) EnsureDeadLetters(ctx context.Context, name string) error {
	return t.ensure(ctx, name, 1, map[string]string{"cleanup.policy": "compact"})
}

// EnsureQueue makes sure that a retry or replay topic has so many partitions.
func (t Topics) EnsureQueue(ctx context.Context, name string, partitions int) error {
	return t.ensure(ctx, name, partitions, map[string]string{"cleanup.policy": "delete", "retention.ms": strconv.FormatInt(retention.Milliseconds(), 10)})
}

func (t Topics) ensure(ctx context.Context, name string, partitions int, configs map[string]string) error {
	view, err := t.Admin.Metadata(ctx, name)
	switch topic := view.Topics[name]; {
	case err != nil, len(topic.Partitions) >= partitions:
		return err
	case topic.Err == nil:
		err = t.Admin.GrowTopic(ctx, name, int32(partitions))
		if errors.Is(err, kafka.InvalidPartitions) {
			return nil // another member was first
		}
	case errors.Is(topic.Err, kafka.UnknownTopicOrPartition):
		configs["max.message.bytes"] = strconv.Itoa(t.MaxBytes)
		spec := kafka.TopicSpec{Name: name, Partitions: int32(partitions), Replicas: int16(min(replicas, len(view.Brokers))), Configs: configs}
		err = t.Admin.CreateTopic(ctx, spec)
		if errors.Is(err, kafka.TopicAlreadyExists) {
			return nil
		}
	default:
		err = topic.Err
	}
	if err != nil {
		return fmt.Errorf("topic %q is needed, with %d or more partitions and cleanup.policy=%s; create it, or let this client do so: %w",
			name, partitions, configs["cleanup.policy"], err)
	}
	return nil
}
