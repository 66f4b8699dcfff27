package actors

import (
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"net"
	"strconv"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/troupe-go/troupe/kafka"
)

// View is what is known of the cluster. It never changes; a refresh makes a new one.
type View struct {
	ClusterID  string
	Controller int32
	Brokers    map[int32]Broker
	// Topics holds each topic that has been asked about, as of its latest refresh.
	Topics map[string]Topic
}

// Broker is one node of the cluster.
type Broker struct {
	ID   int32
	Addr string
	Rack string
}

// Topic is one topic's metadata. With an Err, it has no partitions.
type Topic struct {
	ID         kafka.TopicID
	Internal   bool
	Partitions []Partition // indexed by number
	Err        error
}

// Partition is where one partition lives. Leader is -1 when there is none.
type Partition struct {
	Leader      int32
	LeaderEpoch int32
	Replicas    []int32
	InSync      []int32
}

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

// Has returns nil if the partition exists, with or without a leader, and otherwise says what is missing.
func (v *View) Has(tp kafka.TopicPartition) error {
	switch topic := v.Topics[tp.Topic]; {
	case topic.Err != nil && !errors.Is(topic.Err, kafka.UnknownTopicOrPartition):
		return fmt.Errorf("topic %q: %w", tp.Topic, topic.Err)
	case len(topic.Partitions) == 0:
		return fmt.Errorf("topic %q does not exist: %w", tp.Topic, kafka.UnknownTopicOrPartition)
	case tp.Partition < 0 || int(tp.Partition) >= len(topic.Partitions):
		return fmt.Errorf("there is no partition %d, as topic %q has %d: %w", tp.Partition, tp.Topic, len(topic.Partitions), kafka.UnknownTopicOrPartition)
	}
	return nil
}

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
			next.Topics[*t.Topic] = v.Topics[*t.Topic].updated(t)
		}
	}
	return next
}

// updated takes in a topic's new metadata, except what a lagging broker has
// wrong: an older leader epoch, or fewer partitions. Only the topic's id can
// tell that from a topic created anew, so without ids the broker is believed.
func (old Topic) updated(t kmsg.MetadataResponseTopic) Topic {
	if err := kafka.ErrorFor(t.ErrorCode); err != nil {
		return Topic{Err: err}
	}
	next := Topic{ID: t.TopicID, Internal: t.IsInternal, Partitions: make([]Partition, len(t.Partitions))}
	for i := range next.Partitions {
		next.Partitions[i].Leader = -1
	}
	for _, p := range t.Partitions {
		if p.Partition >= 0 && int(p.Partition) < len(next.Partitions) {
			next.Partitions[p.Partition] = Partition{p.Leader, p.LeaderEpoch, p.Replicas, p.ISR}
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
