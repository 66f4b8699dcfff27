package deadletter_test

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/troupe-go/troupe"
	"github.com/troupe-go/troupe/internal/envelope"
	"github.com/troupe-go/troupe/internal/rig"
	"github.com/troupe-go/troupe/internal/testcluster"
	"github.com/troupe-go/troupe/telemetry"
)

const day = 24 * time.Hour

func fakeScene(t *testing.T, opts ...kfake.Opt) *scene {
	t.Parallel()
	return sceneOn(t, testcluster.Fake(t, opts...), 1)
}

func (s *scene) client() *troupe.Client {
	client, err := troupe.Connect(s.T.Context(), s.Config())
	rig.Is(s.T, err, nil)
	s.T.Cleanup(func() { _ = client.Close(s.T.Context()) })
	return client
}

// capSettings refuses a new topic that asks for more than these.
func (s *scene) capSettings(caps map[string]int64) {
	s.Fake.Fault(kfake.Fault{Keys: []kmsg.Key{kmsg.CreateTopics}, Err: kerr.PolicyViolation, Count: -1, When: func(req kmsg.Request) bool {
		return slices.ContainsFunc(req.(*kmsg.CreateTopicsRequest).Topics[0].Configs, func(c kmsg.CreateTopicsRequestTopicConfig) bool {
			value, _ := strconv.ParseInt(*c.Value, 10, 64)
			return value > caps[c.Name]
		})
	}})
}

func TestGroupsThatDifferByDotAndUnderscoreEachRetryDeadLetterAndReplay(t *testing.T) {
	s := newScene(t, 1)
	s.Feed(3)
	s.cfg.Failure.RetryDelays = []time.Duration{time.Millisecond}
	for i, suffix := range []string{".eu", "_eu"} {
		s.cfg.Group = s.Group + suffix
		s.fixed.Store(false)
		store := s.store() // before its topic exists
		m := s.Start(s.cfg, s.failing(1))
		dead := rig.Await[telemetry.DeadLettered](m, 1)
		rig.Equal(t, "group", list(t, store, all)[0].Group, s.cfg.Group)
		rig.Equal(t, "topic", store.Topic(), envelope.Spellings(s.dlq())[i])
		rig.Equal(t, "the events' topics", []string{rig.Await[telemetry.RetryScheduled](m, 1).To, dead.To}, []string{envelope.Spellings(s.retryTopic(1))[i], store.Topic()})
		s.fixed.Store(true)
		replayAll(t, store, 1)
		s.sink.WaitLen(t, 3*(i+1))
		m.Close()
	}
	made := s.made()
	rig.Equal(t, "topics", len(made), 6)

	// The second group keeps its topics once its usual names are free.
	for _, topic := range made {
		if strings.HasPrefix(topic, s.Group+".eu") {
			s.DeleteTopic(topic)
		}
	}
	s.Start(s.cfg, s.failing()).CatchUp()
	rig.Equal(t, "topics", slices.DeleteFunc(s.made(), func(topic string) bool { return strings.HasPrefix(topic, s.Group+".eu") }), made[3:])
}

func TestNewTopicsTakeTheDefaultReplicaCount(t *testing.T) {
	for version, want := range map[int16]int16{3: 2, 4: -1} {
		t.Run(fmt.Sprint("CreateTopics v", version), func(t *testing.T) {
			s := fakeScene(t, kfake.BrokerConfigs(map[string]string{"default.replication.factor": "2"}))
			var asked rig.Log[int16]
			s.Fake.Fault(kfake.Fault{Keys: []kmsg.Key{kmsg.CreateTopics}, Observe: true, Count: -1, When: func(req kmsg.Request) bool {
				asked.Add(req.(*kmsg.CreateTopicsRequest).Topics[0].ReplicationFactor)
				return true
			}})
			s.cfg.APIVersions, s.cfg.Failure.RetryDelays = map[string]int16{"create_topics": version}, []time.Duration{time.Second}
			s.Start(s.cfg, s.failing()).CatchUp()
			rig.Equal(t, "topics", len(s.made()), 2)
			rig.Equal(t, "replicas", slices.Compact(asked.All()), []int16{want})
		})
	}
}

func TestNewTopicsGiveUpOnlyTheSettingsThatAreCapped(t *testing.T) {
	const week, month, large, standard = "604800000", "2592000000", "8388608", "1048588"
	for name, c := range map[string]struct {
		retention time.Duration
		size      int64
		want      []string
	}{
		"retention": {7 * day, 1 << 30, []string{week, large}},
		"size":      {90 * day, 1 << 20, []string{month, standard}},
		"both":      {7 * day, 1 << 20, []string{week, standard}},
	} {
		t.Run(name, func(t *testing.T) {
			s := fakeScene(t)
			s.capSettings(map[string]int64{"retention.ms": c.retention.Milliseconds(), "max.message.bytes": c.size})
			s.cfg.Failure.RetryDelays = []time.Duration{time.Millisecond}
			s.Feed(1)
			rig.Await[telemetry.DeadLettered](s.Start(s.cfg, s.failing(0)), 1)
			got, err := s.client().TopicConfig(t.Context(), s.retryTopic(1))
			rig.Is(t, err, nil)
			rig.Equal(t, "settings", []string{got["retention.ms"], got["max.message.bytes"]}, c.want)
		})
	}
}

func TestARetentionTooShortForItsDelayStopsTheConsumer(t *testing.T) {
	stops := func(s *scene) {
		s.cfg.Failure.RetryDelays = []time.Duration{time.Minute, 10 * day}
		if err := s.Start(s.cfg, s.failing()).Result(); err == nil || !strings.Contains(err.Error(), s.retryTopic(2)) || !strings.Contains(err.Error(), "retention.ms") {
			s.T.Errorf("stopped with %v", err)
		}
	}
	t.Run("capped", func(t *testing.T) {
		s := fakeScene(t)
		s.capSettings(map[string]int64{"retention.ms": (7 * day).Milliseconds()})
		stops(s)
	})
	t.Run("made beforehand", func(t *testing.T) {
		s := newScene(t, 1)
		for n, retention := range []string{"-1", "3600000"} {
			rig.Is(t, s.client().CreateTopic(t.Context(), troupe.TopicSpec{Name: s.retryTopic(n + 1), Partitions: 1, Replicas: 1, Configs: map[string]string{"retention.ms": retention}}), nil)
		}
		stops(s)
	})
}

func TestRetriesNeedNoRightToReadATopicsSettings(t *testing.T) {
	s := fakeScene(t)
	s.Fake.Fault(kfake.Fault{Keys: []kmsg.Key{kmsg.DescribeConfigs}, Err: kerr.TopicAuthorizationFailed, Count: -1})
	s.cfg.Failure.RetryDelays = []time.Duration{time.Millisecond}
	s.Feed(1)
	rig.Await[telemetry.DeadLettered](s.Start(s.cfg, s.failing(0)), 1)
}

func TestATopicThatWasDeniedIsNotAskedForAtEachPoll(t *testing.T) {
	s := fakeScene(t)
	s.cfg.Failure.Then, s.cfg.MetadataInterval = troupe.Hold, time.Millisecond
	deny := func(topic string) *kfake.FaultHandle {
		return s.Fake.Fault(kfake.Fault{Keys: []kmsg.Key{kmsg.Metadata}, Topic: topic, Err: kerr.TopicAuthorizationFailed, Count: -1})
	}
	replay, retry := deny(envelope.ReplayTopic(s.Group, s.Topic)), deny(s.retryTopic(1))
	rig.Await[telemetry.MetadataUpdated](s.Start(s.cfg, s.failing()), 30)
	rig.Equal(t, "denials", []int{replay.Hits(), retry.Hits()}, []int{1, 1})
}
