package troupe

import (
	"context"
	"fmt"
	"time"

	"github.com/troupe-go/troupe/internal/admin"
	"github.com/troupe-go/troupe/internal/wire"
	"github.com/troupe-go/troupe/kafka"
)

type (
	// ClusterMetadata is a cluster's ClusterID, Controller, Brokers and Topics.
	ClusterMetadata = kafka.ClusterMetadata
	// VersionRange is the Min and Max version of an API.
	VersionRange = kafka.VersionRange
	// TopicSpec is a topic to create: Name, Partitions, Replicas and Configs.
	TopicSpec = kafka.TopicSpec
	// GroupSummary is a group's Name, State and Type.
	GroupSummary = kafka.GroupSummary
	// GroupDescription is a GroupSummary with the Protocol, the Assignor and the Members.
	GroupDescription = kafka.GroupDescription
	// GroupMember is one member's ids, Host and Partitions.
	GroupMember = kafka.GroupMember
	// PartitionLag is a group's Committed offset in a partition, its End, and the Lag between them.
	PartitionLag = kafka.PartitionLag
)

// WithAPIVersions returns a context whose calls use these versions, by the API's
// name as in api_versions, ahead of the config's pins and the negotiated ones.
func WithAPIVersions(ctx context.Context, versions map[string]int16) (context.Context, error) {
	pins := wire.Pins{}
	for api, version := range versions {
		if err := pins.Set(api, version); err != nil {
			return ctx, err
		}
	}
	return wire.WithPins(ctx, pins), nil
}

// withDeadline ends a call's retries once request_timeout has passed, beyond the time that the call is expected to wait.
func (c *Client) withDeadline(ctx context.Context, expected time.Duration) (context.Context, context.CancelFunc) {
	return c.settings.withDeadline(ctx, expected)
}

func (s *settings) withDeadline(ctx context.Context, expected time.Duration) (context.Context, context.CancelFunc) {
	limit := s.RequestTimeout
	return context.WithTimeoutCause(ctx, expected+limit, fmt.Errorf("no success within request_timeout (%v): %w", limit, context.DeadlineExceeded))
}

// Metadata returns the brokers and the given topics, or all topics if none is given. A missing topic has an Err.
func (c *Client) Metadata(ctx context.Context, topics ...string) (ClusterMetadata, error) {
	ctx, cancel := c.withDeadline(ctx, 0)
	defer cancel()
	return admin.Describe(ctx, c.cluster, topics...)
}

// Partitions lists the partitions of the topics, in order.
func (c *Client) Partitions(ctx context.Context, topics ...string) ([]TopicPartition, error) {
	ctx, cancel := c.withDeadline(ctx, 0)
	defer cancel()
	return admin.Partitions(ctx, c.cluster, topics...)
}

// APIVersions returns the versions that one of the brokers serves, by the API's name.
func (c *Client) APIVersions(ctx context.Context) (map[string]VersionRange, error) {
	ctx, cancel := c.withDeadline(ctx, 0)
	defer cancel()
	return admin.Versions(ctx, c.cluster)
}

// CreateTopic creates a topic, and waits for the brokers to know of it. One that exists is a kafka.TopicAlreadyExists.
func (c *Client) CreateTopic(ctx context.Context, spec TopicSpec) error {
	ctx, cancel := c.withDeadline(ctx, 0)
	defer cancel()
	defer c.producer.Refresh(spec.Name) // it may know an earlier topic of that name
	return admin.CreateTopic(ctx, c.cluster, spec)
}

// TopicConfig returns a topic's settings by name, such as "retention.ms", with those that it takes from the broker.
func (c *Client) TopicConfig(ctx context.Context, topic string) (map[string]string, error) {
	ctx, cancel := c.withDeadline(ctx, 0)
	defer cancel()
	return admin.TopicConfig(ctx, c.cluster, topic)
}

// BrokerConfig returns a broker's settings by name, apart from those that Kafka keeps secret.
func (c *Client) BrokerConfig(ctx context.Context, id int32) (map[string]string, error) {
	ctx, cancel := c.withDeadline(ctx, 0)
	defer cancel()
	return admin.BrokerConfig(ctx, c.cluster, id)
}

// GroupConfig returns the settings that the brokers keep for a group, which need not exist. It needs Kafka 4.0.
func (c *Client) GroupConfig(ctx context.Context, group string) (map[string]kafka.GroupSetting, error) {
	ctx, cancel := c.withDeadline(ctx, 0)
	defer cancel()
	return admin.GroupConfig(ctx, c.cluster, group)
}

// Allowed asks whether the client's user has a right, and changes nothing. Where Kafka cannot say, the error is
// [errors.ErrUnsupported]. IdempotentWrite is whether a producer id is granted, which from Kafka 2.8 Write on any topic does too.
func (c *Client) Allowed(ctx context.Context, right kafka.Right) (bool, error) {
	ctx, cancel := c.withDeadline(ctx, 0)
	defer cancel()
	return admin.Allowed(ctx, c.cluster, right)
}

// GrowTopic raises a topic's partition count to total. Keys then hash to other partitions than before.
func (c *Client) GrowTopic(ctx context.Context, topic string, total int32) error {
	ctx, cancel := c.withDeadline(ctx, 0)
	defer cancel()
	defer c.producer.Refresh(topic)
	return admin.GrowTopic(ctx, c.cluster, topic, total)
}

// DeleteTopic deletes a topic and its records.
func (c *Client) DeleteTopic(ctx context.Context, topic string) error {
	ctx, cancel := c.withDeadline(ctx, 0)
	defer cancel()
	return admin.DeleteTopic(ctx, c.cluster, topic)
}

// Groups lists every group, by name.
func (c *Client) Groups(ctx context.Context) ([]GroupSummary, error) {
	ctx, cancel := c.withDeadline(ctx, 0)
	defer cancel()
	return admin.Groups(ctx, c.cluster)
}

// DescribeGroup describes a group of any protocol. An unknown one is a kafka.GroupIDNotFound.
func (c *Client) DescribeGroup(ctx context.Context, group string) (GroupDescription, error) {
	ctx, cancel := c.withDeadline(ctx, 0)
	defer cancel()
	return admin.DescribeGroup(ctx, c.cluster, group)
}

// DeleteGroup deletes a group that has no members, and its offsets.
func (c *Client) DeleteGroup(ctx context.Context, group string) error {
	ctx, cancel := c.withDeadline(ctx, 0)
	defer cancel()
	return admin.DeleteGroup(ctx, c.cluster, group)
}

// Offsets returns where an origin lies in each partition: Earliest, Latest, or
// [At] a time. A time after every record gives the end.
func (c *Client) Offsets(ctx context.Context, at Origin, partitions ...TopicPartition) (map[TopicPartition]int64, error) {
	timestamp, err := at.timestamp()
	if err != nil {
		return nil, err
	}
	ctx, cancel := c.withDeadline(ctx, 0)
	defer cancel()
	return admin.Offsets(ctx, c.cluster, timestamp, c.settings.readCommitted(), partitions...)
}

// OffsetAt returns the Offset at which a group resumes with the record at offset.
func OffsetAt(offset int64) Offset { return Offset{Position: kafka.At(offset)} }

// CommitOffsets stores offsets for a group that has no members. What it refuses is in an [*OffsetsError].
func (c *Client) CommitOffsets(ctx context.Context, group string, offsets map[TopicPartition]Offset) error {
	ctx, cancel := c.withDeadline(ctx, 0)
	defer cancel()
	return admin.Commit(ctx, c.cluster, group, offsets)
}

// CommittedOffsets returns a group's offsets for the partitions, or all that it has if none is given.
func (c *Client) CommittedOffsets(ctx context.Context, group string, partitions ...TopicPartition) (map[TopicPartition]Offset, error) {
	ctx, cancel := c.withDeadline(ctx, 0)
	defer cancel()
	return admin.Committed(ctx, c.cluster, group, partitions...)
}

// Lag returns a group's lag on the partitions, or if none is given on all of each topic that it has an offset in.
func (c *Client) Lag(ctx context.Context, group string, partitions ...TopicPartition) ([]PartitionLag, error) {
	ctx, cancel := c.withDeadline(ctx, 0)
	defer cancel()
	return admin.Lag(ctx, c.cluster, group, c.settings.readCommitted(), partitions...)
}
