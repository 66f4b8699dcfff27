package pipeline_test

import (
	"context"
	"encoding/json"
	"flag"
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"os/exec"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/troupe-go/troupe"
	"github.com/troupe-go/troupe/internal/rig"
	"github.com/troupe-go/troupe/internal/testcluster"
	"github.com/troupe-go/troupe/pipeline"
	"github.com/troupe-go/troupe/serde"
)

var (
	killInputs = flag.Int("kill.inputs", 24_000, "how many records the pipeline gets while its members are killed")
	killRounds = flag.Int("kill.rounds", 4, "how many times a member is killed")
	killSeed   = flag.Uint64("kill.seed", 1, "chooses the victims")
)

// memberVariable makes the test binary a member of a pipeline. Its value is a memberSpec.
const memberVariable = "TROUPE_TEST_PIPELINE_MEMBER"

type memberSpec struct {
	Brokers            []string
	Group, In, Out, ID string
	Protocol           troupe.Protocol
}

// runMember copies records, and dead-letters one in 5,000. It is slow enough to be killed in the middle of its work.
func runMember(encoded string) error {
	var spec memberSpec
	if err := json.Unmarshal([]byte(encoded), &spec); err != nil {
		return err
	}
	cfg := troupe.Config{Brokers: spec.Brokers, Group: spec.Group, Topics: []string{spec.In}, StartAt: troupe.Earliest}
	cfg.Membership = troupe.MembershipConfig{Protocol: spec.Protocol, SessionTimeout: 3 * time.Second, HeartbeatInterval: 200 * time.Millisecond}
	cfg.Producer.TransactionalID, cfg.Failure.Then = spec.ID, troupe.DeadLetter
	checked := pipeline.Filter(pipeline.From(serde.Bytes()), func(_ context.Context, r serde.Record[[]byte]) (bool, error) {
		if poisonous(r.Offset) {
			return false, troupe.Poison(errBoom)
		} else if r.Offset%100 == 0 {
			time.Sleep(10 * time.Millisecond)
		}
		return true, nil
	})
	_, err := pipeline.To(checked, pipeline.Sink[[]byte]{
		Values: serde.Bytes(),
		Route: func(_ context.Context, r serde.Record[[]byte], out *pipeline.Output[[]byte]) error {
			out.To = troupe.To(spec.Out).Partition(r.Partition)
			return nil
		},
	}).Run(context.Background(), cfg)
	return err
}

func poisonous(offset int64) bool { return offset%5000 == 1234 }

// keepRunning runs a member's process until the test ends, and starts it again after each kill.
func keepRunning(t *testing.T, spec memberSpec) (kill chan<- struct{}) {
	encoded, err := json.Marshal(spec)
	rig.Is(t, err, nil)
	kills := make(chan struct{})
	var running sync.WaitGroup
	running.Go(func() {
		for t.Context().Err() == nil {
			cmd := exec.CommandContext(t.Context(), os.Args[0])
			cmd.Env, cmd.Stderr = append(os.Environ(), memberVariable+"="+string(encoded)), t.Output()
			if err := cmd.Start(); err != nil {
				return
			}
			exited := make(chan struct{})
			go func() { _ = cmd.Wait(); close(exited) }()
			select {
			case <-kills:
				_ = cmd.Process.Kill()
				<-exited
			case <-exited:
				if t.Context().Err() == nil {
					t.Errorf("member %s ended by itself: %v", spec.ID, cmd.ProcessState)
				}
			}
		}
	})
	t.Cleanup(running.Wait)
	return kills
}

// On real Kafka a broker is killed too, in every fourth round. The full size is -kill.inputs=1000000 -kill.rounds=16.
func TestThreeMembersThatAreKilledAtRandomGiveEachInputOnce(t *testing.T) {
	const partitions = 6
	var kafka *testcluster.Kafka
	var cluster *testcluster.Cluster
	if os.Getenv("TROUPE_TEST_BROKERS") == "" {
		cluster = testcluster.Fake(t, testcluster.TimeDeadMembers(), kfake.BrokerConfigs(map[string]string{"group.consumer.heartbeat.interval.ms": "250", "group.consumer.session.timeout.ms": "3000"}))
	} else {
		kafka = testcluster.StartKafka(t, 3, "group.consumer.session.timeout.ms=3000\n")
		cluster = kafka.Cluster
	}
	// A group of each protocol reads the same input, so that both meet the same faults.
	source := newScene(t, cluster, partitions, 0)
	scenes, members := map[troupe.Protocol]*scene{}, map[troupe.Protocol][]chan<- struct{}{}
	for _, protocol := range rig.Protocols(cluster) {
		s := &scene{Rig: new(*source.Rig), out: cluster.Topic(partitions)}
		s.Group, scenes[protocol] = s.Name("group"), s
		for i := range 3 {
			members[protocol] = append(members[protocol], keepRunning(t, memberSpec{s.Brokers(), s.Group, s.Topic, s.out, fmt.Sprint(s.Group, "-", i), protocol}))
		}
	}

	random, client := rand.New(rand.NewPCG(*killSeed, 0)), cluster.Client(kgo.UnknownTopicRetries(-1))
	perRound, fed := int64(*killInputs / *killRounds / partitions + 1), int64(0)
	for round := range *killRounds {
		var records []*kgo.Record
		for i := range partitions * perRound {
			partition := int32(i % partitions)
			records = append(records, &kgo.Record{Topic: source.Topic, Partition: partition, Value: testcluster.Value(partition, fed+i/partitions)})
		}
		rig.Is(t, client.ProduceSync(t.Context(), records...).FirstErr(), nil)
		fed += perRound
		time.Sleep(time.Duration(random.Int64N(int64(200 * time.Millisecond)))) // the moment of the kill
		node := 1 + random.IntN(3)
		if kafka != nil && round%4 == 1 {
			kafka.Kill(node)
		}
		for _, group := range members {
			group[random.IntN(len(group))] <- struct{}{}
		}
		if kafka != nil && round%4 == 1 {
			kafka.Up(node)
		}
		// With no backlog, the next kill finds the members at work and not in a rebalance. Every other one does not wait.
		for _, s := range scenes {
			if round%2 == 0 || round == *killRounds-1 {
				s.finish()
			}
		}
	}

	var poison []int64
	wantDead := map[string]int{}
	for offset := range fed {
		if poisonous(offset) {
			poison = append(poison, offset)
			for partition := range int32(partitions) {
				wantDead[string(testcluster.Value(partition, offset))] = 1
			}
		}
	}
	want := source.inputs(int(fed), poison...)
	for protocol, s := range scenes {
		got, dead := s.values(s.out), map[string]int{}
		for _, e := range s.deadLetters() {
			dead[string(e.Value)]++
		}
		if !slices.Equal(got, want) || !maps.Equal(dead, wantDead) {
			t.Errorf("seed %d, %s: %d records of output for %d, and the dead letters %v", *killSeed, protocol, len(got), len(want), dead)
		}
		var written int64
		for _, end := range s.Ends(s.out) {
			written += end
		}
		t.Logf("%s: %d inputs gave %d records and %d dead letters; %d more were aborted, or are markers", protocol, fed*partitions, len(got), len(dead), written-int64(len(got)))
	}
}
