package assignor

import (
	"encoding/binary"
	"fmt"
	"slices"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/troupe-go/troupe/kafka"
)

// dialect is what the other clients that run an assignor expect on the wire.
type dialect uint8

const (
	// noData has no user data. It is the dialect of users' own assignors.
	noData dialect = iota
	// topicsOnly leaves out even the rack, to stay at version 0: as leaders,
	// kafka-go and brod refuse any byte after the user data.
	topicsOnly
	// stickyData has the last assignment and its generation as user data.
	stickyData
	// generationData has the generation as user data, for leaders that do not
	// read subscriptions past version 1.
	generationData
)

const (
	latestSubscription = 3
	noGeneration       = -1
)

// Subscription is what this member tells the leader.
type Subscription struct {
	// Topics are the topics to consume.
	Topics []string
	// Rack is where the member runs, or empty.
	Rack string
	// Owned is what the member holds now. It is empty under an eager assignor.
	Owned []kafka.TopicPartition
	// Previous is the last assignment, which the sticky assignor tries to keep.
	Previous []kafka.TopicPartition
	// Generation is that of the last assignment, or -1.
	Generation int32
}

// Subscribe returns the member's JoinGroup metadata for one assignor. It uses
// version 0, which every client reads, unless there is more to say.
func Subscribe(a Assignor, s Subscription) []byte {
	meta := kmsg.ConsumerMemberMetadata{
		Topics:     slices.Compact(slices.Sorted(slices.Values(s.Topics))),
		Generation: s.Generation,
	}
	if s.Rack != "" && a.dialect != topicsOnly {
		meta.Version, meta.Rack = latestSubscription, &s.Rack
	}
	if a.Cooperative {
		meta.Version = latestSubscription
		meta.OwnedPartitions = byTopic[kmsg.ConsumerMemberMetadataOwnedPartition](s.Owned)
	}
	switch a.dialect {
	case stickyData:
		meta.UserData = encodeSticky(s.Previous, s.Generation)
	case generationData:
		meta.UserData = binary.BigEndian.AppendUint32(nil, uint32(s.Generation))
	case noData, topicsOnly:
	}
	return meta.AppendTo(nil)
}

// Members decodes the members of a join response, in their order. Fields that
// follow those of version 3 are ignored, as the protocol asks. The result
// shares no memory with the members' metadata.
func Members(a Assignor, joined []kmsg.JoinGroupResponseMember) ([]Member, error) {
	members := make([]Member, len(joined))
	for i, j := range joined {
		meta, err := decodeSubscription(j.ProtocolMetadata)
		if err != nil {
			return nil, fmt.Errorf("member %q joined with metadata that is not a consumer's subscription: %w", j.MemberID, err)
		}
		m := Member{ID: j.MemberID, Topics: meta.Topics}
		m.Owned, m.Generation = claim(a, meta)
		if j.InstanceID != nil {
			m.InstanceID = *j.InstanceID
		}
		if meta.Rack != nil {
			m.Rack = *meta.Rack
		}
		members[i] = m
	}
	return members, nil
}

func decodeSubscription(data []byte) (kmsg.ConsumerMemberMetadata, error) {
	// Strings point into one private copy, which saves an allocation per topic.
	data = slices.Clone(data)
	var meta kmsg.ConsumerMemberMetadata
	err := meta.UnsafeReadFrom(data)
	if meta.Version < 0 {
		return meta, fmt.Errorf("version %d is negative", meta.Version)
	}
	if err != nil && meta.Version == 1 {
		// kafka-go labels the fields of version 0 as version 1. Only that exact
		// shape passes: a cut list of owned partitions must not read as none.
		data[1] = 0
		meta = kmsg.ConsumerMemberMetadata{}
		if meta.UnsafeReadFrom(data) == nil && len(meta.AppendTo(nil)) == len(data) {
			return meta, nil
		}
	}
	return meta, err
}

// claim returns the partitions that a member calls its own, and since when.
func claim(a Assignor, meta kmsg.ConsumerMemberMetadata) ([]kafka.TopicPartition, int32) {
	if a.dialect == stickyData && !a.Cooperative {
		return decodeSticky(meta.UserData)
	}
	generation := meta.Generation
	if a.dialect == generationData && generation < 0 {
		// Java and sarama write the bare number; franz-go and librdkafka write
		// the sticky assignor's user data.
		if len(meta.UserData) == 4 {
			generation = int32(binary.BigEndian.Uint32(meta.UserData))
		} else {
			_, generation = decodeSticky(meta.UserData)
		}
	}
	return flatten(meta.OwnedPartitions), generation
}

func encodeSticky(partitions []kafka.TopicPartition, generation int32) []byte {
	data := kmsg.StickyMemberMetadata{
		CurrentAssignment: byTopic[kmsg.StickyMemberMetadataCurrentAssignment](partitions),
		Generation:        generation,
	}
	return data.AppendTo(nil)
}

// decodeSticky takes unreadable user data as no history, as Java does. That
// costs only stickiness, and sarama sends its application's own bytes here
// until it has had an assignment.
func decodeSticky(userData []byte) ([]kafka.TopicPartition, int32) {
	var data kmsg.StickyMemberMetadata
	if data.ReadFrom(userData) != nil {
		return nil, noGeneration
	}
	return flatten(data.CurrentAssignment), data.Generation
}
