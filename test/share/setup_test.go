package share_test

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/kversion"

	"github.com/troupe-go/troupe"
	"github.com/troupe-go/troupe/deadletter"
	"github.com/troupe-go/troupe/internal/envelope"
	"github.com/troupe-go/troupe/internal/rig"
	"github.com/troupe-go/troupe/internal/testcluster"
	"github.com/troupe-go/troupe/kafka"
	"github.com/troupe-go/troupe/telemetry"
	"github.com/troupe-go/troupe/troupetest"
)

func TestSettingsThatCannotApplyAreRefusedByName(t *testing.T) {
	for key, set := range map[string]func(*troupe.Config){
		"assign":                       func(c *troupe.Config) { c.Topics, c.Assign = nil, map[string]troupe.Partitions{"jobs": nil} },
		"start_at":                     func(c *troupe.Config) { c.StartAt = troupe.At(time.Now()) },
		"start_offsets":                func(c *troupe.Config) { c.StartOffsets = map[string]map[int32]int64{"jobs": {0: 1}} },
		"out_of_range":                 func(c *troupe.Config) { c.OutOfRange = troupe.None },
		"ordering":                     func(c *troupe.Config) { c.Ordering = troupe.ByKey },
		"reuse_buffers":                func(c *troupe.Config) { c.ReuseBuffers = true },
		"fetch.min_bytes":              func(c *troupe.Config) { c.Fetch.MinBytes = troupe.KiB },
		"membership.assignors":         func(c *troupe.Config) { c.Membership.Assignors = []string{"range"} },
		"membership.instance_id":       func(c *troupe.Config) { c.Membership.InstanceID = "a" },
		"membership.session_timeout":   func(c *troupe.Config) { c.Membership.SessionTimeout = time.Minute },
		"membership.rebalance_timeout": func(c *troupe.Config) { c.Membership.RebalanceTimeout = time.Minute },
		"commit.interval":              func(c *troupe.Config) { c.Commit.Interval = time.Second },
		"commit.every":                 func(c *troupe.Config) { c.Commit.Every = 1 },
		"commit.manual":                func(c *troupe.Config) { c.Commit.Manual = true },
		"failure.then":                 func(c *troupe.Config) { c.Failure.Then = troupe.Hold },
		"failure.on_decode":            func(c *troupe.Config) { c.Failure.OnDecode = troupe.Park },
		"failure.retry_delays":         func(c *troupe.Config) { c.Failure.RetryDelays = []time.Duration{time.Minute} },
		"producer.transactional_id":    func(c *troupe.Config) { c.Producer.TransactionalID = "a" },
		"share.allow_drops":            func(c *troupe.Config) { c.Membership.Protocol, c.Share.AllowDrops = "", true },
	} {
		cfg := troupe.Config{Brokers: []string{"localhost:9092"}, Group: "g", Topics: []string{"jobs"}}
		cfg.Membership.Protocol = troupe.ShareProtocol
		rig.Is(t, cfg.Validate(), nil)
		set(&cfg)
		refusal, _ := errors.AsType[*troupe.ConfigError](cfg.Validate())
		mentions(t, cfg.Validate(), "share")
		rig.Equal(t, "the key refused", refusal.Key, key)
	}
}

func TestAClusterWithNoShareGroupsIsAnError(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		q := &queue{Rig: rig.New(t, testcluster.Virtual(t, kfake.MaxVersions(kversion.V3_9_0())), 1), t: t}
		mentions(t, q.start(q.config(), atOnce).Result(), "needs Kafka 4.2")
	})
}

func TestAShareCoordinatorThatCannotStartIsAnError(t *testing.T) {
	virtual(t, 1, func(t *testing.T, q *queue) {
		q.Fake.ControlKey(kmsg.ShareGroupHeartbeat.Int16(), func(r kmsg.Request) (kmsg.Response, error, bool) {
			q.Fake.KeepControl()
			resp := r.ResponseKind().(*kmsg.ShareGroupHeartbeatResponse)
			resp.MemberEpoch, resp.HeartbeatIntervalMillis = 1, 5000
			return resp, nil, true
		})
		mentions(t, q.start(q.config(), atOnce).Result(), "share coordinator cannot start", "share.coordinator.state.topic.replication.factor")
	})
}

func TestAClusterWithNoBackstopNeedsAllowDrops(t *testing.T) {
	virtual(t, 1, func(t *testing.T, q *queue) {
		cfg := q.config()
		cfg.Share.AllowDrops = false
		mentions(t, q.start(cfg, atOnce).Result(), "drops a record", "allow_drops: true")
	})
}

// startsAtLatest also shows that the first member's choice binds the others.
func startsAtLatest(t *testing.T, q *queue) {
	q.Feed(5)
	cfg := q.config()
	cfg.StartAt = troupe.Latest
	m := q.start(cfg, atOnce)
	m.CatchUp()
	m.Close()
	q.Feed(2) // the start holds, though nothing has been acknowledged
	m = q.start(cfg, atOnce)
	m.CatchUp()
	q.ranOnce(2)
	mentions(t, q.start(q.config(), atOnce).Result(), "start_at is earliest", "share.auto.offset.reset=earliest")
	cfg.Isolation = troupe.ReadUncommitted
	mentions(t, q.start(cfg, atOnce).Result(), "isolation is read_uncommitted")
	mentions(t, m.SeekTo(t.Context(), troupe.Earliest), "troupe groups reset")
}

func TestStartAtAndIsolationAreTheGroups(t *testing.T) { virtual(t, 1, startsAtLatest) }

func TestATopicThatComesLaterIsRead(t *testing.T) {
	virtual(t, 1, func(t *testing.T, q *queue) {
		cfg, later := q.config(), q.Name("later")
		cfg.Topics, cfg.TopicPattern, cfg.MetadataInterval = nil, "later-.*", time.Second
		m := q.start(cfg, atOnce)
		time.Sleep(time.Minute)
		q.CreateTopic(later, 2)
		q.Fill(later, 2, 5)
		q.done.WaitLen(t, 10)
		m.Close()
		q.ranOnce(10)
	})
}

// admin has the client look at a share group, and move it.
func admin(t *testing.T, q *queue) {
	q.Feed(10)
	finish := make(chan struct{})
	m := q.start(q.config(), func(ctx context.Context, r troupe.Record) error {
		if r.Offset == 6 {
			select {
			case <-finish:
			case <-ctx.Done():
			}
		}
		return nil
	})
	client, err := troupe.Connect(t.Context(), q.config())
	rig.Is(t, err, nil)
	defer client.Close(t.Context())
	lag := func() int64 {
		lags, err := client.Lag(t.Context(), q.Group, q.TP(0))
		rig.Is(t, err, nil)
		return lags[0].Lag
	}
	q.calls.WaitLen(t, 7)
	rig.Eventually(t, "the lag is the unfinished records", func() bool { return lag() == 4 })
	group, err := client.DescribeGroup(t.Context(), q.Group)
	rig.Is(t, err, nil)
	rig.Equal(t, "the group", []string{group.Protocol, group.Members[0].ID}, []string{"share", m.Snapshot().Member.ID})
	back := map[troupe.TopicPartition]troupe.Offset{q.TP(0): troupe.OffsetAt(8)}
	rig.Is(t, client.CommitOffsets(t.Context(), q.Group, back), kafka.NonEmptyGroup)
	close(finish)
	m.CatchUp()
	m.Close()

	rig.Is(t, client.CommitOffsets(t.Context(), q.Group, back), nil)
	committed, err := client.CommittedOffsets(t.Context(), q.Group)
	rig.Is(t, err, nil)
	rig.Equal(t, "the start, and the lag", []int64{committed[q.TP(0)].Offset, lag()}, []int64{8, 2})
	q.start(q.config(), atOnce).CatchUp()
	rig.Equal(t, "calls", len(q.calls.All()), 12)
}

func TestTheClientDescribesAndMovesAShareGroup(t *testing.T) { virtual(t, 1, admin) }

func TestAReplayIsRefusedWhereItWouldNeverArrive(t *testing.T) {
	virtual(t, 1, func(t *testing.T, q *queue) {
		cfg := q.config()
		cfg.StartAt = troupe.Latest
		m := q.start(cfg, func(context.Context, troupe.Record) error { return troupe.Poison(errBroken) })
		m.CatchUp()
		q.AddPartitions(q.Topic, 2)
		replayed := troupe.TopicPartition{Topic: envelope.ReplayTopic(q.Group, q.Topic), Partition: 1}
		m.Pause(replayed)
		rig.Eventually(t, "the new partition is read", func() bool { return len(m.Snapshot().Partitions) == 4 })
		time.Sleep(time.Second)
		q.Produce(&kgo.Record{Topic: q.Topic, Partition: 1})
		rig.Await[telemetry.DeadLettered](m, 1)
		store, err := deadletter.Open(t.Context(), cfg, deadletter.Options{})
		rig.Is(t, err, nil)
		defer store.Close(t.Context())
		_, err = store.Replay(t.Context(), deadletter.Filter{})
		mentions(t, err, "has no start in "+replayed.String())

		m.Close()
		q.start(cfg, atOnce).CatchUp()
		_, err = store.Replay(t.Context(), deadletter.Filter{})
		rig.Is(t, err, nil)
		q.done.WaitLen(t, 1)
	})
}

func TestTroupetestRunsAShareGroup(t *testing.T) {
	troupetest.Run(t, func(t *testing.T, k *troupetest.Cluster) {
		k.Feed(troupetest.DefaultTopic, "a", "bad", "c")
		var handled rig.Log[string]
		cfg := troupe.Config{Membership: troupe.MembershipConfig{Protocol: troupe.ShareProtocol}}
		c := k.Start(cfg, troupe.Each(func(_ context.Context, r troupe.Record) error {
			time.Sleep(2 * time.Minute)
			if string(r.Value) == "bad" {
				return troupe.Poison(errBroken)
			}
			handled.Add(string(r.Value))
			return nil
		}))
		c.WaitHandled()
		rig.Equal(t, "handled", handled.All(), []string{"a", "c"})
		c.AssertDeadLetters("bad")
	})
}
