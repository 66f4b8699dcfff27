package positions_test

import (
	"context"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"sync"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kfake"

	"github.com/troupe-go/troupe"
	"github.com/troupe-go/troupe/internal/localkafka"
	"github.com/troupe-go/troupe/internal/rig"
	"github.com/troupe-go/troupe/internal/testcluster"
	"github.com/troupe-go/troupe/telemetry"
)

var mirrorMaker = flag.String("mirrormaker", "", "fail a group over with the MirrorMaker 2 of this Kafka `release`")

func connect(r *rig.Rig) *troupe.Client {
	client, err := troupe.Connect(r.T.Context(), r.Config())
	rig.Is(r.T, err, nil)
	r.T.Cleanup(func() { rig.Is(r.T, client.Close(context.Background()), nil) })
	return client
}

// commitsAfterReading has the group read its topic, and returns its commits.
func commitsAfterReading(r *rig.Rig, cfg troupe.Config) map[troupe.TopicPartition]troupe.Offset {
	runOnce(r, cfg)
	offsets, err := connect(r).CommittedOffsets(r.T.Context(), r.Group)
	rig.Is(r.T, err, nil)
	return offsets
}

func TestAnOffsetThatAMirrorTranslatedIsUsed(t *testing.T) {
	for name, mirrorOf := range map[string]func(*testing.T, *rig.Rig) *rig.Rig{
		"in another cluster": func(t *testing.T, source *rig.Rig) *rig.Rig {
			mirror := *source
			mirror.Cluster = testcluster.Fake(t, kfake.ClusterID("mirror"))
			mirror.CreateTopic(mirror.Topic, 2)
			return &mirror
		},
		"under another name": func(_ *testing.T, source *rig.Rig) *rig.Rig {
			mirror := *source
			mirror.Topic = source.Cluster.Topic(2)
			return &mirror
		},
	} {
		t.Run(name, func(t *testing.T) {
			underBothProtocols(t, fake, 2, func(t *testing.T, source *rig.Rig) {
				moveLeader(t, source) // its leader epoch is now one that the mirror has never had
				source.Feed(10)
				commit := commitsAfterReading(source, source.Config())[source.TP(0)]
				mirror := mirrorOf(t, source)
				mirror.Feed(12)
				client := connect(mirror)
				rig.Is(t, client.CommitOffsets(t.Context(), mirror.Group, map[troupe.TopicPartition]troupe.Offset{mirror.TP(0): commit}), nil)
				lag, err := client.Lag(t.Context(), mirror.Group, mirror.TP(0))
				rig.Is(t, err, nil)
				rig.Equal(t, "lag", lag[0].Lag, 2)

				var sink rig.Sink
				mirror.Start(latest(mirror), sink.Handler()).CatchUp()
				rig.Equal(t, "from the translated offset", sink.Offsets(0), rig.Range(10, 12))
				rig.Equal(t, "where none was translated", sink.Offsets(1), rig.Range(0, 12))
			})
		})
	}
}

func TestAnOffsetOfADeletedTopicInTheSameClusterIsNotUsed(t *testing.T) {
	underBothProtocols(t, anyCluster, 1, func(t *testing.T, r *rig.Rig) {
		r.Feed(10)
		commit := commitsAfterReading(r, r.Config())[r.TP(0)]
		r.DeleteTopic(r.Topic)
		r.CreateTopic(r.Topic, 1)
		r.Feed(12)
		r.Commit(r.Group, r.Topic, 0, commit.Offset, commit.Metadata)
		var sink rig.Sink
		m := r.Start(latest(r), sink.Handler())
		rig.Equal(t, "the event", rig.Await[telemetry.TopicRecreated](m, 1), telemetry.TopicRecreated{TopicPartition: r.TP(0)})
		sink.Exactly(t, 1, 12)
	})
}

// fixedStore has the same offsets, whatever is saved.
type fixedStore map[troupe.TopicPartition]troupe.StoredOffset

func (s fixedStore) Load(context.Context, []troupe.TopicPartition) (map[troupe.TopicPartition]troupe.StoredOffset, error) {
	return s, nil
}

func (fixedStore) Save(context.Context, map[troupe.TopicPartition]troupe.StoredOffset) error {
	return nil
}

func TestNoMirrorTranslatesAnApplicationsOffsets(t *testing.T) {
	underBothProtocols(t, fake, 1, func(t *testing.T, source *rig.Rig) {
		source.Feed(10)
		commit := commitsAfterReading(source, source.Config())[source.TP(0)]
		mirror := rig.New(t, testcluster.Fake(t, kfake.ClusterID("mirror")), 1)
		mirror.Feed(12)
		cfg := latest(mirror)
		cfg.Commit.Store = fixedStore{mirror.TP(0): {Next: commit.Offset, Metadata: commit.Metadata}}
		rig.Equal(t, "handled", runOnce(mirror, cfg)[mirror.Topic], 12)
	})
}

func TestUnderNoneACommitThatMayOrMayNotBeMirroredStopsTheConsumer(t *testing.T) {
	underBothProtocols(t, anyCluster, 1, func(t *testing.T, r *rig.Rig) {
		r.Feed(10)
		r.Commit(r.Group, r.Topic, 0, 7, "troupe/1 n=1 id=000102030405060708090a0b0c0d0e0f")
		cfg := r.Config()
		cfg.StartAt = troupe.None
		err := r.Start(cfg, new(rig.Sink).Handler()).Result()
		rig.Is(t, rig.ErrorAs[error](t, err, "offset 7", "troupe groups reset"), troupe.ErrNoOffset)
		rig.Equal(t, "committed", r.Offsets()[0], 7)
	})
}

const mirrorProperties = `clusters=a,b
a.bootstrap.servers=%s
b.bootstrap.servers=%s
a->b.enabled=true
a->b.topics=%s
a->b.groups=%s
sync.group.offsets.enabled=true
sync.group.offsets.interval.seconds=1
emit.checkpoints.interval.seconds=1
emit.heartbeats.enabled=false
replication.factor=1
checkpoints.topic.replication.factor=1
offset-syncs.topic.replication.factor=1
offset.storage.replication.factor=1
status.storage.replication.factor=1
config.storage.replication.factor=1
offset.storage.partitions=1
status.storage.partitions=1
`

func TestMirrorMakerFailsAGroupOver(t *testing.T) {
	if *mirrorMaker == "" {
		t.Skip("starts two Kafka clusters and MirrorMaker 2: set -mirrormaker")
	}
	const deleted, read, written = 200, 1200, 1250
	source := rig.New(t, testcluster.StartKafka(t, 1, "").Cluster, 1)
	mirror := &rig.Rig{Cluster: testcluster.StartKafka(t, 1, "").Cluster, T: t, Topic: "a." + source.Topic, Group: source.Group}
	source.Feed(read)
	source.DeleteRecords(source.Topic, 0, deleted) // so that the two logs' offsets differ
	rig.Equal(t, "handled at the source", runOnce(source, source.Config())[source.Topic], read-deleted)
	source.Feed(written - read)

	properties := filepath.Join(t.TempDir(), "mirror.properties")
	rig.Is(t, os.WriteFile(properties, fmt.Appendf(nil, mirrorProperties, source.Brokers()[0], mirror.Brokers()[0], source.Topic, source.Group), 0o600), nil)
	cmd, err := localkafka.Mirror(*mirrorMaker, properties)
	rig.Is(t, err, nil)
	cmd.Stderr = t.Output()
	rig.Is(t, cmd.Start(), nil)
	stop := sync.OnceFunc(func() { _, _ = cmd.Process.Kill(), cmd.Wait() })
	defer stop()
	for deadline := time.Now().Add(4 * time.Minute); mirror.Offsets()[0] < (read-deleted)/2 || mirror.Ends(mirror.Topic)[0] < written-deleted; {
		if (<-time.After(time.Second)).After(deadline) {
			t.Fatalf("MirrorMaker has translated the offsets to %v", mirror.Offsets())
		}
	}
	stop()

	translated := mirror.Offsets()[0]
	cfg := mirror.Config()
	cfg.StartAt = troupe.None
	var sink rig.Sink
	mirror.Start(cfg, sink.Handler()).CatchUp()
	var want []string
	for offset := min(translated+deleted, read); offset < written; offset++ {
		want = append(want, string(testcluster.Value(0, offset)))
	}
	rig.Equal(t, "handled at the mirror", values(&sink), want)
	t.Logf("%d read at the source, translated to offset %d; then %d repeated, and %d new", read-deleted, translated, len(want)-(written-read), written-read)
}
