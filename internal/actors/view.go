package actors

import (
	"cmp"
	"fmt"
	"maps"
	"math/rand/v2"
	"net"
	"strconv"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/troupe-go/troupe/internal/wire"
	"github.com/troupe-go/troupe/kafka"
)

// View is what is known of the cluster. It never changes; a refresh makes a new one.
// Its Topics are those that have been asked about, each as of its latest refresh.
type View struct {
	kafka.ClusterMetadata
	histories map[string]topicHistory
}

// Broker is [kafka.Broker].
type Broker = kafka.Broker

// Topic is [kafka.TopicMetadata].
type Topic = kafka.TopicMetadata

// Partition is [kafka.PartitionMetadata].
type Partition = kafka.PartitionMetadata

// Leader returns the broker that leads tp, and its leader epoch.
func (v *View) Leader(tp kafka.TopicPartition) (Broker, int32, error) {
	topic := v.Topics[tp.Topic]
	err := topic.Err
	if err == nil && (tp.Partition < 0 || int(tp.Partition) >= len(topic.Partitions)) {
		err = kafka.UnknownTopicOrPartition
	}
	if err == nil {
		p := topic.Partitions[tp.Partition]
		if leader, ok := v.Brokers[p.Leader]; ok {
			return leader, p.LeaderEpoch, nil
		}
		err = kafka.LeaderNotAvailable
	}
	return Broker{}, kafka.NoEpoch, fmt.Errorf("%v: %w", tp, err)
}

// MissingGrace is how long a topic or a partition must stay unknown to count as
// missing. A new one takes a moment to reach every broker.
const MissingGrace = time.Second

// Identity returns the id that a position in the topic should carry: the broker's, or else a local one.
func (v *View) Identity(topic string) kafka.TopicID {
	return cmp.Or(v.Topics[topic].ID, v.histories[topic].localID())
}

// Replaced reports whether the topic of that name is known to be another than the one with this id.
func (v *View) Replaced(topic string, id kafka.TopicID) bool {
	return DifferentTopics(id, v.Topics[topic].ID) || DifferentTopics(id, v.histories[topic].localID())
}

// addrs lists the brokers in random order, which spreads clients over them.
func (v *View) addrs() []string {
	addrs := make([]string, 0, len(v.Brokers))
	for _, b := range v.Brokers {
		addrs = append(addrs, b.Addr)
	}
	rand.Shuffle(len(addrs), func(i, j int) { addrs[i], addrs[j] = addrs[j], addrs[i] })
	return addrs
}

func joinAddr(host string, port int32) string {
	return net.JoinHostPort(host, strconv.Itoa(int(port)))
}

// updated returns the view after a response, which lists every topic if complete.
func (v *View) updated(resp *kmsg.MetadataResponse, complete bool, now time.Time) *View {
	next := &View{
		ClusterMetadata: kafka.ClusterMetadata{ClusterID: v.ClusterID, Controller: resp.ControllerID, Brokers: map[int32]Broker{}, Topics: map[string]Topic{}},
		histories:       make(map[string]topicHistory, len(v.histories)),
	}
	if resp.ClusterID != nil {
		next.ClusterID = *resp.ClusterID
	}
	for _, b := range resp.Brokers {
		broker := Broker{ID: b.NodeID, Addr: joinAddr(b.Host, b.Port)}
		if b.Rack != nil {
			broker.Rack = *b.Rack
		}
		next.Brokers[b.NodeID] = broker
	}
	if !complete {
		maps.Copy(next.Topics, v.Topics)
	}
	maps.Copy(next.histories, v.histories)
	for _, t := range resp.Topics {
		if t.Topic != nil {
			name := *t.Topic
			next.Topics[name], next.histories[name] = v.histories[name].take(topicOf(t), next.ClusterID, now)
		}
	}
	for name, history := range next.histories {
		if _, listed := next.Topics[name]; listed {
			continue
		}
		_, history = history.take(Topic{Err: kafka.UnknownTopicOrPartition}, next.ClusterID, now)
		next.histories[name] = history
		if now.Sub(history.missingSince) > forgetAfter {
			delete(next.histories, name)
		}
	}
	return next
}

func topicOf(t kmsg.MetadataResponseTopic) Topic {
	if err := wire.ErrorFor(t.ErrorCode); err != nil {
		return Topic{Err: err}
	}
	topic := Topic{ID: t.TopicID, Internal: t.IsInternal, Partitions: make([]Partition, len(t.Partitions))}
	for i := range topic.Partitions {
		topic.Partitions[i].Leader = -1
	}
	for _, p := range t.Partitions {
		if p.Partition >= 0 && int(p.Partition) < len(topic.Partitions) {
			topic.Partitions[p.Partition] = Partition{Leader: p.Leader, LeaderEpoch: p.LeaderEpoch, Replicas: p.Replicas, InSync: p.ISR}
		}
	}
	return topic
}
