package wire

import (
	"cmp"
	"slices"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// A need narrows the versions that can carry one request. An encoder drops the
// fields that its version lacks, and the broker would then do something else
// than was asked.
type need struct {
	// least and most are zero where they set no bound.
	least, most int16
	// of names what has the need, in the user's terms.
	of string
}

func needOf(call *Call) need {
	n := need{most: call.Ceiling}
	switch req := call.Request.(type) {
	case *kmsg.JoinGroupRequest:
		if req.InstanceID != nil {
			n.least, n.of = 5, "membership.instance_id (Kafka 2.3)"
		}
	case *kmsg.CreateTopicsRequest:
		if slices.ContainsFunc(req.Topics, leavesCountsOpen) {
			n.least, n.of = 4, "a topic with no stated Partitions or Replicas (Kafka 2.4)"
		}
	case *kmsg.ProduceRequest:
		if slices.ContainsFunc(req.Topics, holdsZstd) {
			n.least, n.of = 7, NeedOfZstd
		}
		if slices.ContainsFunc(req.Topics, lacksID) && (n.most == 0 || n.most >= ProduceByID) {
			n.most, n.of = ProduceByID-1, cmp.Or(n.of, "a topic whose id is not known")
		}
	}
	return n
}

func leavesCountsOpen(t kmsg.CreateTopicsRequestTopic) bool {
	return t.NumPartitions == -1 || t.ReplicationFactor == -1
}

// NeedOfZstd is the For of the VersionError that a batch in zstd gets from an old broker.
const NeedOfZstd = "zstd compression (Kafka 2.1)"

// ProduceByID is the first version of Produce that has a topic's id in place of its name.
const ProduceByID = 13

func lacksID(t kmsg.ProduceRequestTopic) bool { return t.TopicID == [16]byte{} }

func holdsZstd(t kmsg.ProduceRequestTopic) bool {
	return slices.ContainsFunc(t.Partitions, func(p kmsg.ProduceRequestTopicPartition) bool {
		return len(p.Records) >= headerSize && (*header)(p.Records).codec() == Zstd
	})
}
