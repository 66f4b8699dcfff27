package actors

import (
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
type View kafka.ClusterMetadata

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

// Has returns nil if the partition exists, and otherwise says what is missing.
func (v *View) Has(tp kafka.TopicPartition) error { return (*kafka.ClusterMetadata)(v).Has(tp) }

// Replaced reports whether the topic of that name is known to be another than the one with this id.
func (v *View) Replaced(topic string, id kafka.TopicID) bool {
	now := v.Topics[topic].ID
	return id != kafka.TopicID{} && now != kafka.TopicID{} && now != id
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
func (v *View) updated(resp *kmsg.MetadataResponse, complete bool) *View {
	next := &View{Controller: resp.ControllerID, Brokers: map[int32]Broker{}, Topics: map[string]Topic{}}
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
	for _, t := range resp.Topics {
		if t.Topic != nil {
			next.Topics[*t.Topic] = updatedTopic(v.Topics[*t.Topic], t)
		}
	}
	return next
}

// updatedTopic takes in a topic's new metadata, except what a lagging broker has
// wrong: an older leader epoch, or fewer partitions. Only the topic's id can
// tell that from a topic created anew, so without ids the broker is believed.
func updatedTopic(old Topic, t kmsg.MetadataResponseTopic) Topic {
	if err := wire.ErrorFor(t.ErrorCode); err != nil {
		return Topic{Err: err}
	}
	next := Topic{ID: t.TopicID, Internal: t.IsInternal, Partitions: make([]Partition, len(t.Partitions))}
	for i := range next.Partitions {
		next.Partitions[i].Leader = -1
	}
	for _, p := range t.Partitions {
		if p.Partition >= 0 && int(p.Partition) < len(next.Partitions) {
			next.Partitions[p.Partition] = Partition{Leader: p.Leader, LeaderEpoch: p.LeaderEpoch, Replicas: p.Replicas, InSync: p.ISR}
		}
	}
	if next.ID == (kafka.TopicID{}) {
		// One caller's pin, or one old broker, must not make the others forget the id.
		next.ID = old.ID
		return next
	}
	if next.ID != old.ID {
		return next
	}
	for i, known := range old.Partitions {
		if i >= len(next.Partitions) {
			next.Partitions = append(next.Partitions, known)
		} else if epoch := next.Partitions[i].LeaderEpoch; epoch != kafka.NoEpoch && epoch < known.LeaderEpoch {
			next.Partitions[i] = known
		}
	}
	return next
}
