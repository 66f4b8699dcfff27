//go:build unix

// Package keyed_test runs keyed actors on real Kafka, in processes that are killed and frozen.
package keyed_test

import (
	"context"
	"encoding/binary"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/troupe-go/troupe"
	"github.com/troupe-go/troupe/conformance/internal/fleet"
	"github.com/troupe-go/troupe/internal/envelope"
	"github.com/troupe-go/troupe/internal/rig"
	"github.com/troupe-go/troupe/internal/testcluster"
	"github.com/troupe-go/troupe/keyed/store"
	"github.com/troupe-go/troupe/telemetry"
)

var full = flag.Bool("full", false, "count 10 million records, on three brokers of the test's own that are killed too")

const partitions = 6

// size is how much input there is. A member is killed in each round.
type size struct{ Keys, Rounds uint32 }

// scene is a group of three that counts.
type scene struct {
	*testcluster.Cluster
	*fleet.Fleet[memberSpec]
	t    *testing.T
	spec memberSpec
	// brokers is nil unless they may be killed.
	brokers *testcluster.Kafka
	// disks has a directory for each slot, or is empty for the memory store.
	disks string
	// identities counts the changes of each slot's instance id.
	identities map[string]int
	feeder     *kgo.Client
	feeding    sync.WaitGroup
	// sent is the end of each partition of the input, once feeding is over.
	sent [partitions]int64

	kills, brokerKills, wipes int
}

func TestTotalsAndTimersAreExactAsMembersAreKilledAndFrozen(t *testing.T) {
	for _, kind := range []string{"memory", "disk"} {
		t.Run(kind, func(t *testing.T) {
			s := &scene{Cluster: testcluster.Real(t), t: t, identities: map[string]int{}}
			s.spec.size, s.spec.Session = size{Keys: 3000, Rounds: 3}, 2*time.Second
			if *full {
				s.brokers = testcluster.StartKafka(t, 3, "log.cleaner.dedupe.buffer.size=33554432")
				s.Cluster, s.spec.size, s.spec.Session = s.brokers.Cluster, size{Keys: 500_000, Rounds: 20}, 4*time.Second
			} else {
				t.Parallel()
			}
			if kind == "disk" {
				s.disks = t.TempDir()
			}
			s.prepare()
			s.play()
			s.judge()
		})
	}
}

func (s *scene) stateTopic() string { return envelope.StateTopic(s.spec.Group, actorName) }

func (s *scene) prepare() {
	s.spec.Brokers, s.spec.Group, s.spec.In, s.spec.Out = s.Brokers(), s.Name("group"), s.Topic(partitions), s.Topic(partitions)
	s.CreateTopic(s.stateTopic(), partitions, "cleanup.policy=compact", "segment.bytes=4194304")
	s.feeder, s.Fleet = s.Client(), fleet.New(s.t, s.specOf)
	s.t.Cleanup(s.feeding.Wait)
}

func (s *scene) specOf(slot string) memberSpec {
	spec := s.spec
	spec.InstanceID = fmt.Sprint(slot, s.identities[slot])
	if s.disks != "" {
		spec.Disk = filepath.Join(s.disks, slot)
	}
	return spec
}

// feed begins to send a round.
func (s *scene) feed(round uint32) {
	value := binary.BigEndian.AppendUint32(nil, round)
	var failed sync.Once
	done := func(_ *kgo.Record, err error) {
		if err != nil {
			failed.Do(func() { s.t.Errorf("sending round %d: %v", round, err) })
		}
	}
	s.feeding.Go(func() {
		for n := range s.spec.Keys {
			key := binary.BigEndian.AppendUint32(nil, n)
			r := &kgo.Record{Topic: s.spec.In, Partition: troupe.PartitionFor(key, partitions), Key: key, Value: value}
			s.sent[r.Partition]++
			s.feeder.Produce(s.t.Context(), r, done)
		}
		_ = s.feeder.Flush(s.t.Context()) // it fails only once the test has
	})
}

func (s *scene) awaitCommit(ends [partitions]int64) {
	s.t.Helper()
	fleet.Eventually(s.t, "the commit of the input", func() bool {
		committed := s.Committed(s.spec.Group, s.spec.In)
		for partition, end := range ends {
			if committed[int32(partition)] < end {
				return false
			}
		}
		return true
	})
}

// play strikes a member in each round, just after that has committed a part of it.
func (s *scene) play() {
	s.Start("a")
	s.Start("b")
	s.Start("c")
	began := time.Now()
	for round := range s.spec.Rounds {
		victim := s.Next(timersPending, func() { s.feed(round) })
		restart := func() {}
		if s.brokers != nil && round%5 == 2 {
			node := s.brokerKills%3 + 1
			s.brokers.Kill(node)
			s.brokerKills, restart = s.brokerKills+1, func() { s.brokers.Up(node) }
		}
		if round == s.spec.Rounds/2 {
			s.freeze(victim)
		} else {
			s.kill(victim, round)
		}
		s.feeding.Wait()
		s.awaitCommit(s.sent)
		restart()
		s.t.Logf("round %d was committed after %v", round, time.Since(began).Round(time.Second))
		if *full && round == s.spec.Rounds*3/4 {
			fleet.Eventually(s.t, "compaction, before the last restores", s.compacted)
		}
	}
}

// kill replaces a member. Every third one comes back under a new instance id, so that its transaction has to time out
// and partitions move. Half of them have lost their disk.
func (s *scene) kill(m *fleet.Member, round uint32) {
	m.Kill()
	s.kills++
	if round%3 == 2 {
		s.identities[m.Slot]++
	}
	if s.disks != "" && round%4 >= 2 {
		rig.Is(s.t, os.RemoveAll(s.specOf(m.Slot).Disk), nil)
		s.wipes++
	}
	s.Start(m.Slot)
}

// freeze wakes a member once others have finished its round, and kills it once it has joined again. Its stand-in stays.
func (s *scene) freeze(m *fleet.Member) {
	wake := s.Freeze(m, "d")
	s.feeding.Wait()
	s.awaitCommit(s.sent)
	s.Await(m, fleet.Assigned, wake)
	m.Kill()
	s.kills++
}

// compacted reports whether the cleaner has removed the first record of each partition of the state topic.
func (s *scene) compacted() bool {
	starts := map[int32]kgo.Offset{}
	for partition := range int32(partitions) {
		starts[partition] = kgo.NewOffset().AtStart()
	}
	client := s.Client(kgo.ConsumePartitions(map[string]map[int32]kgo.Offset{s.stateTopic(): starts}), kgo.FetchMaxPartitionBytes(1))
	defer client.Close()
	ctx, cancel := context.WithTimeout(s.t.Context(), time.Minute)
	defer cancel()
	for len(starts) > 0 && ctx.Err() == nil {
		for r := range client.PollFetches(ctx).RecordsAll() {
			if r.Offset == 0 {
				return false
			}
			delete(starts, r.Partition)
		}
	}
	return len(starts) == 0
}

// finalState kills all members. One more, with an empty store, then restores every partition and fires the last timers.
func (s *scene) finalState() []total {
	t := s.t
	s.KillAll()
	s.kills += 3
	spec := s.specOf("last")
	actors := (&counter{spec: spec}).actors(store.Memory(store.DefaultMemoryLimit))
	consumer, err := troupe.Start(t.Context(), spec.config(), actors.Handler())
	rig.Is(t, err, nil)
	fleet.Eventually(t, "the last timers", func() bool {
		owned := consumer.Snapshot().Partitions
		busy := func(p telemetry.Partition) bool { return p.Timers == nil || p.Timers.Keys > 0 }
		return len(owned) == partitions && !slices.ContainsFunc(owned, busy) && consumer.Commit(t.Context()) == nil
	})
	totals := make([]total, s.spec.Keys)
	for e, err := range actors.Scan(t.Context()) {
		rig.Is(t, err, nil)
		totals[binary.BigEndian.Uint32(e.Key)] = e.State
	}
	consumer.Stop()
	rig.Is(t, consumer.Wait(), nil)
	return totals
}

// judge adds to each key's state what its timer took away.
func (s *scene) judge() {
	totals, firings := s.finalState(), make([]int, s.spec.Keys)
	for _, r := range s.ReadAll(s.spec.Out) {
		key, reported := binary.BigEndian.Uint32(r.Key), totalOf(r.Value)
		firings[key]++
		if startsOver(key) {
			totals[key] = total{totals[key].Count + reported.Count, totals[key].Sum + reported.Sum}
		}
	}
	want := total{s.spec.Rounds, s.spec.Rounds * (s.spec.Rounds - 1) / 2}
	var wrong, missing, repeated int
	for key := range totals {
		if totals[key] != want {
			wrong++
		}
		missing, repeated = missing+max(0, 1-firings[key]), repeated+max(0, firings[key]-1)
	}
	s.t.Logf("%d records, %d kills of members and %d of brokers, %d panics, %d disks wiped; %d partitions were restored, and %d caught up",
		s.spec.Keys*s.spec.Rounds, s.kills, s.brokerKills, s.Count(panicked), s.wipes, s.Count(restored), s.Count(caughtUp))
	s.t.Logf("of %d keys, %d have a wrong total; %d timers were lost, and %d repeated", s.spec.Keys, wrong, missing, repeated)
	if wrong+missing+repeated > 0 {
		s.t.Fail()
	}
	rig.Equal(s.t, "some calls have panicked", s.Count(panicked) > 0, true)
}
