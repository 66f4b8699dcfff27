//go:build unix

// Package queue_test runs a share group on real Kafka, while members are killed, leaders move and brokers are killed.
package queue_test

import (
	"encoding/binary"
	"flag"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/troupe-go/troupe/conformance/internal/fleet"
	"github.com/troupe-go/troupe/internal/envelope"
	"github.com/troupe-go/troupe/internal/rig"
	"github.com/troupe-go/troupe/internal/testcluster"
)

var full = flag.Bool("full", false, "send a million records, and also kill the three brokers that scripts/kafka has started in TROUPE_KAFKA_DIR")

// scene is a share group of four. A member is killed in each round of input.
type scene struct {
	*testcluster.Cluster
	*fleet.Fleet[memberSpec]
	t                *testing.T
	spec             memberSpec
	rounds, perRound int
	partitions       int
	client           *kgo.Client
	feeding          sync.WaitGroup

	moves, brokerKills int
}

func TestNoRecordIsDroppedAsMembersAreKilledAndLeadersMove(t *testing.T) {
	c := testcluster.Real(t)
	if c.FeatureLevel("share.version") < 2 {
		t.Skip("the brokers lack share groups with dead-letter topics")
	}
	// A partition that only dead members are assigned waits 45 s for their sessions to end. With one, all members have it.
	s := &scene{Cluster: c, t: t, client: c.Client(), rounds: 3, perRound: 1300, partitions: 1}
	s.spec = memberSpec{Brokers: c.Brokers(), Group: c.Name("group")}
	if *full {
		rig.Equal(t, "TROUPE_KAFKA_DIR is set", os.Getenv("TROUPE_KAFKA_DIR") != "", true)
		s.rounds, s.perRound, s.partitions = 20, 50_000, 3
	} else {
		// Some of a dead member's records come back only when their locks run out.
		c.SetGroupConfig(s.spec.Group, "share.record.lock.duration.ms", "3000")
		// After a change of leader, Kafka 4.4.0 may never move its window past finished records. All of these fit in one.
		c.SetGroupConfig(s.spec.Group, "share.partition.max.record.locks", "4000")
		// Faults that come this close together would have records run one at a time, which takes long.
		c.SetGroupConfig(s.spec.Group, "share.delivery.count.limit", "10")
	}
	s.spec.In, s.spec.Out = c.Topic(s.partitions), c.Topic(s.partitions)
	s.Fleet = fleet.New(t, func(string) memberSpec { return s.spec })
	t.Cleanup(s.feeding.Wait)
	s.play()
	s.judge()
}

// feed begins to send a round.
func (s *scene) feed() {
	var failed sync.Once
	done := func(_ *kgo.Record, err error) {
		if err != nil {
			failed.Do(func() { s.t.Errorf("sending the input: %v", err) })
		}
	}
	s.feeding.Go(func() {
		value := make([]byte, 100)
		for n := range s.perRound {
			s.client.Produce(s.t.Context(), &kgo.Record{Topic: s.spec.In, Partition: int32(n % s.partitions), Value: value}, done)
		}
		_ = s.client.Flush(s.t.Context()) // it fails only once the test has
	})
}

// play strikes only once a member has said that it is at work.
func (s *scene) play() {
	for _, slot := range []string{"a", "b", "c", "d"} {
		s.Start(slot)
	}
	began := time.Now()
	for round := range s.rounds {
		victim, down := s.Next(busy, s.feed), ""
		if *full && round%6 == 4 {
			s.brokerKills++
			down = strconv.Itoa(s.brokerKills)
			s.node("kill", down)
		} else if round%2 == 1 {
			s.moveLeaders()
		}
		s.Restart(victim)
		s.feeding.Wait()
		if down != "" {
			s.awaitAcks()
			s.node("up", down)
		}
		s.t.Logf("round %d was over after %v", round, time.Since(began).Round(time.Second))
	}
	s.awaitAcks()
	s.t.Logf("the lag was zero after %v", time.Since(began).Round(time.Second))
	s.KillAll()
}

func (s *scene) node(command, number string) {
	if said, err := exec.CommandContext(s.t.Context(), "../../scripts/kafka", command, number).CombinedOutput(); err != nil {
		s.t.Fatalf("scripts/kafka %s %s: %v\n%s", command, number, err, said)
	}
}

// layout returns the input's partitions, or nil if a broker cannot say.
func (s *scene) layout() []kmsg.MetadataResponseTopicPartition {
	resp, err := (&kmsg.MetadataRequest{Topics: []kmsg.MetadataRequestTopic{{Topic: &s.spec.In}}}).RequestWith(s.t.Context(), s.client)
	if err != nil {
		return nil
	}
	return resp.Topics[0].Partitions
}

// moveLeaders gives each partition of the input another leader, if it has more than one replica.
func (s *scene) moveLeaders() {
	var was []kmsg.MetadataResponseTopicPartition
	fleet.Eventually(s.t, "the input's leaders", func() bool { was = s.layout(); return len(was) == s.partitions })
	if len(was[0].Replicas) == 1 {
		return
	}
	reorder := kmsg.AlterPartitionAssignmentsRequestTopic{Topic: s.spec.In}
	elect, leaders := kmsg.ElectLeadersRequestTopic{Topic: s.spec.In}, map[int32]int32{}
	for _, p := range was {
		next := slices.Index(p.Replicas, p.Leader) + 1
		replicas := slices.Concat(p.Replicas[next:], p.Replicas[:next])
		reorder.Partitions = append(reorder.Partitions, kmsg.AlterPartitionAssignmentsRequestTopicPartition{Partition: p.Partition, Replicas: replicas})
		elect.Partitions, leaders[p.Partition] = append(elect.Partitions, p.Partition), replicas[0]
	}
	fleet.Eventually(s.t, "the leaders to move", func() bool {
		// Whatever fails is tried again, until the metadata shows the result.
		_, _ = s.client.Request(s.t.Context(), &kmsg.AlterPartitionAssignmentsRequest{TimeoutMillis: 5000, Topics: []kmsg.AlterPartitionAssignmentsRequestTopic{reorder}})
		_, _ = s.client.Request(s.t.Context(), &kmsg.ElectLeadersRequest{TimeoutMillis: 5000, Topics: []kmsg.ElectLeadersRequestTopic{elect}})
		is := s.layout()
		return is != nil && !slices.ContainsFunc(is, func(p kmsg.MetadataResponseTopicPartition) bool { return p.Leader != leaders[p.Partition] })
	})
	s.moves++
}

// awaitAcks waits until the brokers have no record left for the group, whatever has become of them.
func (s *scene) awaitAcks() {
	s.t.Helper()
	fleet.Eventually(s.t, "the group's lag to be zero", func() bool {
		time.Sleep(200 * time.Millisecond) // each question costs the brokers several requests
		return s.ShareGroupIsDone(s.spec.Group, s.spec.In, s.partitions)
	})
}

func (s *scene) judge() {
	type place struct {
		partition int32
		offset    int64
	}
	outputs, letters := map[place]int{}, map[place]int{}
	for _, r := range s.ReadAll(s.spec.Out) {
		offset, _ := binary.Varint(r.Value)
		outputs[place{r.Partition, offset}]++
	}
	for _, r := range s.ReadAll(envelope.DeadLetterTopic(s.spec.Group)) {
		entry, err := envelope.Decode(r.Value)
		rig.Is(s.t, err, nil)
		letters[place{entry.Partition, entry.Offset}]++
	}
	var records, handled, repeated, poisonDead, healthyDead, dropped int
	for partition, end := range s.Ends(s.spec.In) {
		for offset := range end {
			p := place{partition, offset}
			records, repeated = records+1, repeated+max(0, outputs[p]+letters[p]-1)
			switch {
			case outputs[p] > 0:
				handled++
			case letters[p] == 0:
				dropped++
			case poison(offset):
				poisonDead++
			default:
				healthyDead++
			}
		}
	}
	backstopped := len(s.ReadAll(envelope.BackstopTopic(s.spec.Group)))
	s.t.Logf("%d kills of members, %d moves of all leaders and %d kills of brokers; members reported lost locks %d times",
		s.rounds, s.moves, s.brokerKills, s.Count(locksLost))
	s.t.Logf("of %d records, %d were handled, %d poison and %d healthy ones are dead letters, and %d were dropped; %d repeats, %d in the backstop topic",
		records, handled, poisonDead, healthyDead, dropped, repeated, backstopped)
	rig.Equal(s.t, "records", records, s.rounds*s.perRound)
	rig.Equal(s.t, "records dropped", dropped, 0)
	rig.Equal(s.t, "records in the backstop topic", backstopped, 0)
	rig.Equal(s.t, "some are poison, and most were handled", poisonDead > 0 && handled > records*9/10, true)
}
