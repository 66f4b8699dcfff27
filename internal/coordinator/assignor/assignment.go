package assignor

import (
	"fmt"
	"slices"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/troupe-go/troupe/kafka"
)

// Assignment decodes the assignment in a SyncGroup response, sorted and without
// repeats. Empty data, which the coordinator sends to a member that the leader
// left out, is an empty assignment.
func Assignment(data []byte) ([]kafka.TopicPartition, error) {
	if len(data) == 0 {
		return nil, nil
	}
	var assignment kmsg.ConsumerMemberAssignment
	if err := assignment.ReadFrom(data); err != nil {
		return nil, fmt.Errorf("the group's leader sent an unreadable assignment: %w", err)
	}
	partitions := flatten(assignment.Topics)
	for _, tp := range partitions {
		if tp.Partition < 0 {
			return nil, fmt.Errorf("the group's leader assigned the negative partition %d of topic %q", tp.Partition, tp.Topic)
		}
	}
	return partitions, nil
}

// encodeAssignment writes version 0; the later ones add no field.
func encodeAssignment(a Assignor, partitions []kafka.TopicPartition, generation int32) []byte {
	assignment := kmsg.ConsumerMemberAssignment{Topics: byTopic[kmsg.ConsumerMemberAssignmentTopic](partitions)}
	if a.dialect == stickyData {
		// sarama keeps no history of its own: it joins with these bytes next time.
		assignment.UserData = encodeSticky(partitions, generation)
	} else if a.Name == kafkaExProtocol {
		assignment.UserData = []byte{} // KafkaEx 1.x crashes on null
	}
	return assignment.AppendTo(nil)
}

// topicEntry is the shape of each of kmsg's lists of partitions by topic.
type topicEntry = struct {
	Topic      string
	Partitions []int32
}

func byTopic[E ~topicEntry](partitions []kafka.TopicPartition) []E {
	var entries []E
	sorted := normalize(slices.Clone(partitions))
	numbers := make([]int32, len(sorted))
	start := 0
	for i, tp := range sorted {
		numbers[i] = tp.Partition
		if i+1 == len(sorted) || sorted[i+1].Topic != tp.Topic {
			entries = append(entries, E{Topic: tp.Topic, Partitions: numbers[start : i+1]})
			start = i + 1
		}
	}
	return entries
}

func flatten[E ~topicEntry](entries []E) []kafka.TopicPartition {
	var partitions []kafka.TopicPartition
	for _, e := range entries {
		entry := topicEntry(e)
		for _, p := range entry.Partitions {
			partitions = append(partitions, kafka.TopicPartition{Topic: entry.Topic, Partition: p})
		}
	}
	return normalize(partitions)
}

// normalize sorts in place and drops repeats.
func normalize(partitions []kafka.TopicPartition) []kafka.TopicPartition {
	slices.SortFunc(partitions, kafka.TopicPartition.Compare)
	return slices.Compact(partitions)
}
