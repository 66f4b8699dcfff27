package kafka

import (
	"errors"
	"fmt"
)

// ClusterMetadata is a cluster's brokers and topics at one moment.
type ClusterMetadata struct {
	ClusterID string
	// Controller is the id of the broker that takes admin requests.
	Controller int32
	Brokers    map[int32]Broker
	// Topics holds the topics that were asked for, by name.
	Topics map[string]TopicMetadata
}

// Broker is one node of the cluster.
type Broker struct {
	ID   int32
	Addr string
	Rack string
}

// TopicMetadata is one topic's metadata. With an Err, it has no partitions.
type TopicMetadata struct {
	ID         TopicID
	Internal   bool
	Partitions []PartitionMetadata // indexed by number
	Err        error
}

// PartitionMetadata is where one partition lives. Leader is -1 when there is none.
type PartitionMetadata struct {
	Leader      int32
	LeaderEpoch int32
	Replicas    []int32
	InSync      []int32
}

// Has returns nil if the partition exists, with or without a leader, and otherwise says what is missing.
func (c *ClusterMetadata) Has(tp TopicPartition) error {
	switch topic := c.Topics[tp.Topic]; {
	case topic.Err != nil && !errors.Is(topic.Err, UnknownTopicOrPartition):
		return fmt.Errorf("topic %q: %w", tp.Topic, topic.Err)
	case len(topic.Partitions) == 0:
		return fmt.Errorf("topic %q does not exist: %w", tp.Topic, UnknownTopicOrPartition)
	case tp.Partition < 0 || int(tp.Partition) >= len(topic.Partitions):
		return fmt.Errorf("there is no partition %d, as topic %q has %d: %w", tp.Partition, tp.Topic, len(topic.Partitions), UnknownTopicOrPartition)
	}
	return nil
}

// TopicSpec describes a topic to create.
type TopicSpec struct {
	Name string
	// Partitions and Replicas are the broker's defaults when zero, from Kafka 2.4.
	Partitions int32
	Replicas   int16
	// Configs holds topic settings, such as {"cleanup.policy": "compact"}.
	Configs map[string]string
}

// VersionRange is an inclusive span of API versions.
type VersionRange struct{ Min, Max int16 }

func (r VersionRange) String() string { return fmt.Sprintf("v%d to v%d", r.Min, r.Max) }

// Has reports whether version lies in the range.
func (r VersionRange) Has(version int16) bool { return r.Min <= version && version <= r.Max }
