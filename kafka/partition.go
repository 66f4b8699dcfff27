package kafka

import (
	"cmp"
	"strconv"
)

// TopicPartition names one partition of one topic.
type TopicPartition struct {
	Topic     string `json:"topic"`
	Partition int32  `json:"partition"`
}

// String returns the form that Kafka's tools print, such as "orders-3".
func (tp TopicPartition) String() string {
	return tp.Topic + "-" + strconv.Itoa(int(tp.Partition))
}

// Compare orders partitions by topic, then by number.
func (tp TopicPartition) Compare(other TopicPartition) int {
	return cmp.Or(cmp.Compare(tp.Topic, other.Topic), cmp.Compare(tp.Partition, other.Partition))
}

// TopicID tells a topic from an earlier one of the same name. It is zero on
// brokers older than Kafka 2.8.
type TopicID [16]byte

// NoEpoch stands for a leader epoch that is not known.
const NoEpoch int32 = -1

// Position is a place in a partition's log.
type Position struct {
	// Offset is the next offset to read.
	Offset int64
	// LeaderEpoch is the epoch of the record before Offset, or NoEpoch. It is
	// what reveals a log that was truncated after a change of leader.
	LeaderEpoch int32
}

// At returns the position of an offset whose leader epoch is not known.
func At(offset int64) Position { return Position{Offset: offset, LeaderEpoch: NoEpoch} }
