package positions_test

import (
	"errors"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/troupe-go/troupe"
	"github.com/troupe-go/troupe/internal/rig"
	"github.com/troupe-go/troupe/kafka"
	"github.com/troupe-go/troupe/telemetry"
)

func passedByRetention(r *rig.Rig, policy troupe.Origin) troupe.Config {
	r.Feed(20)
	r.Commit(r.Group, r.Topic, 0, 3, "")
	r.DeleteRecords(r.Topic, 0, 10)
	cfg := r.Config()
	cfg.OutOfRange = policy
	return cfg
}

func TestOutOfRangeAppliesAndCountsWhatWasPassed(t *testing.T) {
	for policy, to := range map[troupe.Origin]int64{troupe.Earliest: 10, troupe.Latest: 20} {
		t.Run(string(policy), func(t *testing.T) {
			underBothProtocols(t, anyCluster, 1, func(t *testing.T, r *rig.Rig) {
				var sink rig.Sink
				m := r.Start(passedByRetention(r, policy), sink.Handler())
				m.CatchUp()
				m.Close()
				rig.Equal(t, "events", rig.Events[telemetry.OffsetReset](m), []telemetry.OffsetReset{{TopicPartition: r.TP(0), From: 3, To: to, Passed: to - 3}})
				rig.Equal(t, "delivered", sink.Offsets(0), rig.Range(to, 20))
				rig.Equal(t, "committed", r.Offsets()[0], 20)
			})
		})
	}
}

func TestOutOfRangeNoneStopsAndLeavesTheOffset(t *testing.T) {
	underBothProtocols(t, anyCluster, 1, func(t *testing.T, r *rig.Rig) {
		err := r.Start(passedByRetention(r, troupe.None), new(rig.Sink).Handler()).Result()
		rig.Is(t, err, kafka.OffsetOutOfRange)
		if at := new(troupe.RecordError); !errors.As(err, &at) || at.Offset != 3 || !strings.Contains(err.Error(), "out_of_range") {
			t.Fatalf("the error does not name the offset and the setting: %v", err)
		}
		rig.Equal(t, "committed", r.Offsets()[0], 3)
	})
}

func TestTruncationIsFoundByLeaderEpoch(t *testing.T) {
	underBothProtocols(t, fake, 1, func(t *testing.T, r *rig.Rig) {
		r.Feed(10)
		var sink rig.Sink
		m := r.Start(r.Config(), sink.Handler())
		m.CatchUp()
		r.Fake.ControlKey(kmsg.OffsetForLeaderEpoch.Int16(), func(req kmsg.Request) (kmsg.Response, error, bool) {
			resp := req.ResponseKind().(*kmsg.OffsetForLeaderEpochResponse)
			resp.Topics = []kmsg.OffsetForLeaderEpochResponseTopic{{Topic: r.Topic, Partitions: []kmsg.OffsetForLeaderEpochResponseTopicPartition{{EndOffset: 6}}}}
			return resp, nil, true
		})
		moveLeader(t, r)
		rig.Equal(t, "the event", rig.Await[telemetry.LogTruncated](m, 1), telemetry.LogTruncated{TopicPartition: r.TP(0), From: 10, To: 6})
		sink.WaitLen(t, 14)
		rig.Equal(t, "delivered", sink.Offsets(0), append(rig.Range(0, 10), rig.Range(6, 10)...))
	})
}

func moveLeader(t *testing.T, r *rig.Rig) {
	rig.Is(t, r.Fake.MoveTopicPartition(r.Topic, 0, (r.Fake.LeaderFor(r.Topic, 0)+1)%3), nil)
}

func TestAChangeOfLeaderWithoutTruncationRepeatsNothing(t *testing.T) {
	underBothProtocols(t, fake, 1, func(t *testing.T, r *rig.Rig) {
		var sink rig.Sink
		m := r.Start(r.Config(), sink.Handler())
		for round := 1; round <= 3; round++ {
			r.Feed(10)
			sink.WaitLen(t, 10*round)
			moveLeader(t, r)
		}
		m.Close()
		r.Feed(10)
		next := r.Start(r.Config(), sink.Handler())
		sink.Exactly(t, 1, 40)
		next.Close()
		rig.Equal(t, "truncations", len(rig.Events[telemetry.LogTruncated](m))+len(rig.Events[telemetry.LogTruncated](next)), 0)
	})
}

func TestAPositionPastTheEndIsReportedAsTruncation(t *testing.T) {
	underBothProtocols(t, anyCluster, 1, func(t *testing.T, r *rig.Rig) {
		r.Feed(5)
		r.Commit(r.Group, r.Topic, 0, 50, "")
		var sink rig.Sink
		m := r.Start(r.Config(), sink.Handler())
		rig.Equal(t, "the event", rig.Await[telemetry.LogTruncated](m, 1), telemetry.LogTruncated{TopicPartition: r.TP(0), From: 50, To: 0})
		sink.Exactly(t, 1, 5)
	})
}

func TestARecreatedTopicIsReadFromItsBeginning(t *testing.T) {
	underBothProtocols(t, anyCluster, 1, func(t *testing.T, r *rig.Rig) {
		var sink rig.Sink
		m := r.Start(latest(r), sink.Handler())
		m.CatchUp()
		r.Feed(10)
		sink.WaitLen(t, 10)
		r.DeleteTopic(r.Topic)
		r.CreateTopic(r.Topic, 1)
		// The new log passes the old position, so only the topic's id can tell.
		fresh := r.Client()
		for range 15 {
			rig.Is(t, fresh.ProduceSync(t.Context(), &kgo.Record{Topic: r.Topic}).FirstErr(), nil)
		}
		sink.WaitLen(t, 25)
		m.Close()
		rig.Equal(t, "delivered", sink.Offsets(0), append(rig.Range(0, 10), rig.Range(0, 15)...))
		rig.Equal(t, "committed", r.Offsets()[0], 15)
		// A group that takes the partition away meanwhile gives it back as a new one.
		rig.Equal(t, "reports of the new start", len(rig.Events[telemetry.TopicRecreated](m))+len(rig.Events[telemetry.StartResolved](m)[1:]), 1)
	})
}

func TestAnOffsetOfAnEarlierTopicIsNotTrusted(t *testing.T) {
	underBothProtocols(t, anyCluster, 1, func(t *testing.T, r *rig.Rig) {
		r.Feed(10)
		r.Commit(r.Group, r.Topic, 0, 7, "troupe/1 n=1 id=000102030405060708090a0b0c0d0e0f")
		var sink rig.Sink
		m := r.Start(latest(r), sink.Handler())
		rig.Await[telemetry.TopicRecreated](m, 1)
		sink.Exactly(t, 1, 10)
	})
}
