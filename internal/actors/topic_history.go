package actors

import (
	"encoding/binary"
	"errors"
	"slices"
	"time"

	"github.com/troupe-go/troupe/kafka"
)

const (
	// rollbackGrace is how long brokers must report an older leader epoch before it is believed. A broker
	// that lags catches up sooner than that, and a cluster that was restored from a backup never does.
	rollbackGrace = 5 * time.Second
	// forgetAfter is how long a topic's history is kept once listings leave the topic out.
	forgetAfter = time.Hour
)

// topicHistory is what earlier answers said of a topic. It tells a lagging broker from
// a restored one and, before Kafka 2.8 gave topics ids, a topic from its successor.
type topicHistory struct {
	// last is the latest answer that had no error, and cluster the id of the cluster that gave it.
	last    Topic
	cluster string
	// created is when this client first saw the present topic of that name, in Unix nanoseconds.
	created int64
	// missingSince and behindSince are zero unless every answer since then had no such topic, or was older than last.
	missingSince, behindSince time.Time
}

// take returns what to believe of a new answer, and the history after it.
func (h topicHistory) take(answer Topic, cluster string, now time.Time) (Topic, topicHistory) {
	if answer.Err != nil {
		if errors.Is(answer.Err, kafka.UnknownTopicOrPartition) && h.missingSince.IsZero() {
			h.missingSince = now
		}
		return answer, h
	}
	next := topicHistory{last: answer, cluster: cluster, created: h.created}
	switch {
	case h.created == 0 || h.replacedBy(answer, cluster):
		next.created = max(now.UnixNano(), h.created+1)
	case answer.ID == kafka.TopicID{}:
		// One caller's pin, or one old broker, must not make the others forget the id.
		next.last.ID = h.last.ID
	case h.aheadOf(answer) && (h.behindSince.IsZero() || now.Sub(h.behindSince) < rollbackGrace):
		next.last.Partitions, next.behindSince = newest(h.last.Partitions, answer.Partitions), h.behindSince
		if next.behindSince.IsZero() {
			next.behindSince = now
		}
	}
	return next.last, next
}

// replacedBy reports whether an answer is about a later topic of the same name.
func (h topicHistory) replacedBy(answer Topic, cluster string) bool {
	switch {
	case answer.ID != kafka.TopicID{} && h.last.ID != kafka.TopicID{}:
		return answer.ID != h.last.ID
	case h.cluster != "" && h.cluster != cluster:
		return true
	case h.missingSince.IsZero():
		return false
	}
	// A broker that has just started may not know a topic either. But a new topic's epochs start again from 0.
	return h.aheadOf(answer) || !slices.ContainsFunc(answer.Partitions, func(p Partition) bool { return p.LeaderEpoch > 0 })
}

// aheadOf reports whether an answer has fewer partitions than were known, or an older leader epoch.
func (h topicHistory) aheadOf(answer Topic) bool {
	for i, known := range h.last.Partitions {
		if i >= len(answer.Partitions) || older(answer.Partitions[i], known) {
			return true
		}
	}
	return false
}

func older(p, than Partition) bool {
	return p.LeaderEpoch != kafka.NoEpoch && p.LeaderEpoch < than.LeaderEpoch
}

// newest puts into answer what is known to be more recent.
func newest(known, answer []Partition) []Partition {
	for i, p := range known {
		if i >= len(answer) {
			answer = append(answer, p)
		} else if older(answer[i], p) {
			answer[i] = p
		}
	}
	return answer
}

// localID stands in for the id that an old broker does not give. It is zero for a topic that was never seen.
func (h topicHistory) localID() (id kafka.TopicID) {
	if h.created != 0 {
		copy(id[:], localIDPrefix)
		binary.BigEndian.PutUint64(id[len(localIDPrefix):], uint64(h.created))
	}
	return id
}

// localIDPrefix starts no id of Kafka's, which are UUIDs of version 4.
const localIDPrefix = "local-id"

// IsLocalID reports whether an id is this client's own. It means nothing to a broker or to another process.
func IsLocalID(id kafka.TopicID) bool { return string(id[:len(localIDPrefix)]) == localIDPrefix }

// DifferentTopics reports whether two ids prove that their topics differ.
func DifferentTopics(a, b kafka.TopicID) bool {
	return a != b && a != kafka.TopicID{} && b != kafka.TopicID{} && IsLocalID(a) == IsLocalID(b)
}
