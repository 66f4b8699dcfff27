package positions_test

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/troupe-go/troupe"
	"github.com/troupe-go/troupe/internal/rig"
	"github.com/troupe-go/troupe/internal/testcluster"
	"github.com/troupe-go/troupe/telemetry"
)

func latest(r *rig.Rig) troupe.Config {
	cfg := r.Config()
	cfg.StartAt = troupe.Latest
	return cfg
}

func TestAFailedOffsetFetchIsNeverTakenForNoOffset(t *testing.T) {
	underBothProtocols(t, fake, 2, func(t *testing.T, r *rig.Rig) {
		r.Feed(10)
		r.Commit(r.Group, r.Topic, 0, 4, "")
		r.Commit(r.Group, r.Topic, 1, 7, "")
		keys := []kmsg.Key{kmsg.OffsetFetch}
		whole := r.Fake.Fault(kfake.Fault{Keys: keys, TopLevel: true, Err: kerr.CoordinatorLoadInProgress, Count: 2})
		one := r.Fake.Fault(kfake.Fault{Keys: keys, Topic: r.Topic, Partitions: []int32{1}, Err: kerr.UnstableOffsetCommit, Count: 2})
		var sink rig.Sink
		r.Start(latest(r), sink.Handler()).CatchUp()
		rig.Equal(t, "faults met", [2]int{whole.Hits(), one.Hits()}, [2]int{2, 2})
		rig.Equal(t, "partition 0", sink.Offsets(0), rig.Range(4, 10))
		rig.Equal(t, "partition 1", sink.Offsets(1), rig.Range(7, 10))
	})
}

func TestAStartAtLatestIsCommittedSoNothingLaterIsMissed(t *testing.T) {
	underBothProtocols(t, anyCluster, 2, func(t *testing.T, r *rig.Rig) {
		r.Feed(5)
		cfg := latest(r)
		cfg.Commit = troupe.CommitConfig{Manual: true}
		var sink rig.Sink
		first := r.Start(cfg, sink.Handler())
		first.CatchUp()
		rig.Equal(t, "committed while running", r.Offsets(), map[int32]int64{0: 5, 1: 5})
		rig.Equal(t, "the reported start", rig.Await[telemetry.StartResolved](first, 2).Offset, 5)
		first.Close()
		r.Feed(3)
		r.Start(cfg, sink.Handler()).CatchUp()
		rig.Equal(t, "delivered", sink.Offsets(1), rig.Range(5, 8))
	})
}

func TestNothingIsDeliveredUntilTheStartIsCommitted(t *testing.T) {
	underBothProtocols(t, fake, 1, func(t *testing.T, r *rig.Rig) {
		r.Feed(5)
		refusal := r.Fake.Fault(kfake.Fault{Keys: []kmsg.Key{kmsg.OffsetCommit}, Err: kerr.CoordinatorLoadInProgress, Count: -1})
		var sink rig.Sink
		m := r.Start(r.Config(), sink.Handler())
		rig.Await[telemetry.CommitFailed](m, 4)
		rig.Equal(t, "delivered", len(sink.All()), 0)
		refusal.Remove()
		sink.Exactly(t, 1, 5)
	})
}

func TestAStartAtATimeBeginsWithTheFirstRecordThatNew(t *testing.T) {
	underBothProtocols(t, anyCluster, 2, func(t *testing.T, r *rig.Rig) {
		base := time.Now().Add(-time.Hour).Truncate(time.Second)
		for minute := range 6 {
			at := base.Add(time.Duration(minute) * time.Minute)
			r.Produce(&kgo.Record{Topic: r.Topic, Timestamp: at}, &kgo.Record{Topic: r.Topic, Partition: 1, Timestamp: base})
		}
		cfg := r.Config()
		cfg.StartAt = troupe.At(base.Add(150 * time.Second))
		var sink rig.Sink
		r.Start(cfg, sink.Handler()).CatchUp()
		rig.Equal(t, "partition 0", sink.Offsets(0), rig.Range(3, 6))
		rig.Equal(t, "partition 1, which has nothing that new", r.Offsets()[1], 6)
		rig.Equal(t, "delivered", len(sink.All()), 3)
	})
}

func TestAStartAtNoneStopsWhenThereIsNoOffset(t *testing.T) {
	underBothProtocols(t, anyCluster, 1, func(t *testing.T, r *rig.Rig) {
		cfg := r.Config()
		cfg.StartAt = troupe.None
		rig.Is(t, r.Start(cfg, new(rig.Sink).Handler()).Result(), troupe.ErrNoOffset)
	})
}

func TestAddedPartitionsStartAtTheirBeginning(t *testing.T) {
	underBothProtocols(t, anyCluster, 1, func(t *testing.T, r *rig.Rig) {
		r.Feed(5)
		var sink rig.Sink
		first := r.Start(latest(r), sink.Handler())
		first.CatchUp()
		r.AddPartitions(r.Topic, 2)
		r.Produce(&kgo.Record{Topic: r.Topic, Partition: 1})
		sink.WaitLen(t, 1)
		first.Close()

		// This one appears while the group is down.
		r.AddPartitions(r.Topic, 3)
		r.Produce(&kgo.Record{Topic: r.Topic, Partition: 2}, &kgo.Record{Topic: r.Topic, Partition: 2})
		second := r.Start(latest(r), sink.Handler())
		sink.WaitLen(t, 3)
		second.Close()
		rig.Equal(t, "delivered", [][]int64{sink.Offsets(0), sink.Offsets(1), sink.Offsets(2)}, [][]int64{nil, {0}, {0, 1}})
	})
}

func TestAPartitionWithNoLeaderDelaysNoOther(t *testing.T) {
	for _, key := range []kmsg.Key{kmsg.ListOffsets, kmsg.Fetch} {
		t.Run(key.Name(), func(t *testing.T) {
			underBothProtocols(t, fake, 3, func(t *testing.T, r *rig.Rig) {
				r.Feed(20)
				outage := r.Fake.Fault(kfake.Fault{Keys: []kmsg.Key{key}, Topic: r.Topic, Partitions: []int32{1}, Err: kerr.LeaderNotAvailable, Count: -1})
				var sink rig.Sink
				m := r.Start(r.Config(), sink.Handler())
				rig.Equal(t, "reported", rig.Await[telemetry.PartitionsUnavailable](m, 1).Partitions, []troupe.TopicPartition{r.TP(1)})
				rig.Equal(t, "delivered meanwhile", len(sink.WaitLen(t, 40)), 40)
				outage.Remove()
				sink.Exactly(t, 3, 20)
			})
		})
	}
}

func TestAnIdleOffsetIsCommittedAgainEveryHour(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := rig.New(t, testcluster.Virtual(t), 1)
		r.Feed(3)
		cfg := r.Config()
		cfg.Topics, cfg.Assign = nil, map[string]troupe.Partitions{r.Topic: nil}
		cfg.Commit.Interval, cfg.Fetch.MaxWait, cfg.MetadataInterval = time.Minute, time.Minute, time.Hour
		m := r.Start(cfg, new(rig.Sink).Handler())
		m.CatchUp()
		time.Sleep(2 * time.Minute)
		commits := r.Fake.Fault(kfake.Fault{Keys: []kmsg.Key{kmsg.OffsetCommit}, Observe: true, Count: -1})
		time.Sleep(150 * time.Minute)
		rig.Equal(t, "commits in two and a half hours", commits.Hits(), 2)
		rig.Equal(t, "committed", r.Offsets()[0], 3)
	})
}

func TestAStartWaitsForOffsetsThatAnOpenTransactionHolds(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		r := rig.New(t, testcluster.Virtual(t), 1)
		r.Feed(10)
		r.Commit(r.Group, r.Topic, 0, 2, "")
		cfg := r.Config()
		cfg.Producer.TransactionalID = r.Name("txn")
		client, err := troupe.Connect(t.Context(), cfg)
		rig.Is(t, err, nil)
		var sink rig.Sink
		var m *rig.Member
		rig.Is(t, client.Transact(t.Context(), func(txn *troupe.Transaction) error {
			err := txn.AddOffsets(t.Context(), troupe.GroupOffsets{
				Group: r.Group, Offsets: map[troupe.TopicPartition]troupe.Offset{r.TP(0): troupe.OffsetAt(7)},
			})
			m = r.Start(r.Config(), sink.Handler())
			time.Sleep(10 * time.Second) // virtual
			return err
		}), nil)
		m.CatchUp()
		rig.Equal(t, "delivered", sink.Offsets(0), rig.Range(7, 10))
		rig.Is(t, client.Close(t.Context()), nil)
	})
}
