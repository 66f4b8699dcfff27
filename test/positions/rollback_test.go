package positions_test

import (
	"os"
	"testing"
	"testing/synctest"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/troupe-go/troupe"
	"github.com/troupe-go/troupe/internal/rig"
	"github.com/troupe-go/troupe/internal/testcluster"
	"github.com/troupe-go/troupe/kafka"
	"github.com/troupe-go/troupe/telemetry"
)

// withoutTopicIDs speaks as to Kafka 2.7.
func withoutTopicIDs(r *rig.Rig) troupe.Config {
	cfg := latest(r)
	cfg.APIVersions, cfg.OutOfRange = map[string]int16{"metadata": 9, "fetch": 11}, troupe.Latest
	return cfg
}

func TestWithoutTopicIDsATopicThatWentMissingIsReadFromItsBeginning(t *testing.T) {
	t.Parallel()
	for name, paused := range map[string]bool{"running": false, "paused": true} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := rig.New(t, anyCluster(t), 1)
			var sink rig.Sink
			m := r.Start(withoutTopicIDs(r), sink.Handler())
			m.CatchUp()
			r.Feed(100)
			sink.WaitLen(t, 100)
			if paused {
				m.Pause()
			}
			r.DeleteTopic(r.Topic)
			rig.Await[telemetry.TopicMissing](m, 1)
			r.CreateTopic(r.Topic, 1)
			r.Feed(300)
			m.Resume()
			sink.WaitLen(t, 400)
			m.Close()
			rig.Equal(t, "delivered", sink.Offsets(0), append(rig.Range(0, 100), rig.Range(0, 300)...))
			rig.Equal(t, "committed", r.Offsets()[0], 300)
		})
	}
}

func TestWithoutTopicIDsALogThatEndsBeforeThePositionIsReadFromItsBeginning(t *testing.T) {
	t.Parallel()
	r := rig.New(t, anyCluster(t), 1)
	r.Feed(5)
	r.Commit(r.Group, r.Topic, 0, 50, "")
	var sink rig.Sink
	r.Start(withoutTopicIDs(r), sink.Handler())
	sink.Exactly(t, 1, 5)
}

// denyTopic has metadata say that the topic does not exist, until the consumer has heard that.
func denyTopic(r *rig.Rig, m *rig.Member) {
	denial := r.Fake.Fault(kfake.Fault{Keys: []kmsg.Key{kmsg.Metadata}, Topic: r.Topic, Err: kerr.UnknownTopicOrPartition, Count: -1})
	rig.Await[telemetry.TopicMissing](m, 1)
	denial.Remove()
}

func TestWithoutTopicIDsABrokerThatForgetsATopicForAMomentRepeatsNothing(t *testing.T) {
	t.Parallel()
	r := rig.New(t, fake(t), 1)
	var sink rig.Sink
	m := r.Start(withoutTopicIDs(r), sink.Handler())
	m.CatchUp()
	moveLeader(t, r) // as the restart of a broker does
	r.Feed(10)
	sink.WaitLen(t, 10)
	denyTopic(r, m)
	moveLeader(t, r)
	r.Feed(10)
	sink.Exactly(t, 1, 20)
}

// readAcrossARestore has a consumer read 10 records that a backup has, and 10 that it lacks.
// The cluster is then restored, and gets 30 new ones.
func readAcrossARestore(t *testing.T, configure func(*troupe.Config)) (*rig.Rig, *rig.Member, *rig.Sink) {
	network, live, backup := new(kfake.VirtualNetwork), t.TempDir(), t.TempDir()
	boot := func(dir string) *testcluster.Cluster {
		c := testcluster.Virtual(t, kfake.ListenFn(network.Listen), kfake.DataDir(dir))
		c.Dial = network.DialContext
		return c
	}
	r := rig.New(t, boot(live), 1)
	r.Feed(10)
	r.Fake.Close()
	rig.Is(t, os.CopyFS(backup, os.DirFS(live)), nil)

	r.Cluster = boot(live)
	for range 3 {
		moveLeader(t, r)
	}
	r.Feed(10)
	cfg, sink := r.Config(), new(rig.Sink)
	cfg.Topics, cfg.Group, cfg.Assign = nil, "", map[string]troupe.Partitions{r.Topic: nil}
	configure(&cfg)
	m := r.Start(cfg, sink.Handler())
	sink.WaitLen(t, 20)
	r.Fake.Close()

	r.Cluster = boot(backup)
	moveLeader(t, r)
	r.Feed(30)
	return r, m, sink
}

func TestARestoredClusterIsReadAgain(t *testing.T) {
	t.Parallel()
	for name, pins := range map[string]map[string]int16{"with topic ids": nil, "without": {"metadata": 9, "fetch": 11}} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				r, m, sink := readAcrossARestore(t, func(cfg *troupe.Config) { cfg.APIVersions = pins })
				rig.Equal(t, "the event", rig.Await[telemetry.LogTruncated](m, 1), telemetry.LogTruncated{TopicPartition: r.TP(0), From: 20, To: 0})
				time.Sleep(time.Minute) // virtual
				rig.Equal(t, "delivered", sink.Offsets(0), append(rig.Range(0, 20), rig.Range(0, 40)...))
			})
		})
	}
}

func TestUnderNoneARestoredClusterStopsTheConsumer(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		_, m, sink := readAcrossARestore(t, func(cfg *troupe.Config) { cfg.OutOfRange = troupe.None })
		rig.Is(t, rig.ErrorAs[error](t, m.Result(), "fallen back", "out_of_range is none"), kafka.OffsetOutOfRange)
		rig.Equal(t, "delivered", len(sink.All()), 20)
	})
}
