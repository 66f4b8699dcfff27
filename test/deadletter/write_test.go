package deadletter_test

import (
	"context"
	"crypto/rand"
	"errors"
	"os"
	"path/filepath"
	"regexp"
	"sync/atomic"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/troupe-go/troupe"
	"github.com/troupe-go/troupe/deadletter"
	"github.com/troupe-go/troupe/internal/rig"
	"github.com/troupe-go/troupe/internal/testcluster"
	"github.com/troupe-go/troupe/kafka"
	"github.com/troupe-go/troupe/telemetry"
)

func (s *scene) refuse(key kmsg.Key, topic string, err *kerr.Error) *kfake.FaultHandle {
	return s.Fake.Fault(kfake.Fault{Keys: []kmsg.Key{key}, Topic: topic, Err: err, Count: -1})
}

func TestAFailedWriteLeavesTheOffsetUncommittedAndIsTriedAgain(t *testing.T) {
	t.Parallel()
	for name, delays := range map[string][]time.Duration{"dead letter": nil, "retry": {soon}} {
		t.Run(name, func(t *testing.T) {
			s := sceneOn(t, testcluster.Fake(t), 1)
			s.cfg.Failure.RetryDelays = delays
			s.Feed(5)
			fault := s.refuse(kmsg.Produce, "", kerr.TopicAuthorizationFailed)
			m := s.Start(s.cfg, s.failing(2))
			rig.Is(t, rig.Await[telemetry.SetAsideFailed](m, 3).Err, kafka.TopicAuthorizationFailed)
			partitions := m.Snapshot().Partitions
			p := partitions[len(partitions)-1]
			rig.Equal(t, "state", p.State, telemetry.Held)
			_ = rig.ErrorAs[error](t, errors.New(p.Failure.Error), "setting the record aside", "TOPIC_AUTHORIZATION_FAILED")
			m.Close()
			rig.Equal(t, "committed", s.Offsets()[0], 2)
			rig.Equal(t, "failed calls", len(rig.Events[telemetry.HandlerFailed](m)), 2)

			m = s.Start(s.cfg, s.failing(2))
			rig.Await[telemetry.SetAsideFailed](m, 1)
			fault.Remove()
			rig.Await[telemetry.DeadLettered](m, 1)
			m.CatchUp()
			rig.Equal(t, "open", open(t, s.store(), all), []int64{2})
			rig.Equal(t, "handled", s.sink.Offsets(0), []int64{0, 1, 3, 4})
		})
	}
}

func TestATopicThatCannotBeCreatedIsNamedBeforeAnyRecordIsRead(t *testing.T) {
	s := sceneOn(t, testcluster.Fake(t), 1)
	s.Feed(1)
	s.refuse(kmsg.CreateTopics, "", kerr.TopicAuthorizationFailed)
	_ = rig.ErrorAs[kafka.Code](t, s.Start(s.cfg, s.failing()).Result(), s.dlq(), "cleanup.policy=compact")
	rig.Equal(t, "handled", len(s.sink.All()), 0)
}

func TestARecordNearTheSizeLimitFitsOrFailsLoudly(t *testing.T) {
	s := newScene(t, 1)
	value := make([]byte, 1<<20-100)
	rand.Read(value)
	client := s.Client(kgo.ProducerBatchMaxBytes(2<<20), kgo.ProducerBatchCompression(kgo.NoCompression()))
	rig.Is(t, client.ProduceSync(t.Context(), &kgo.Record{Topic: s.Topic, Value: value}).FirstErr(), nil)

	small := s.cfg
	small.Failure.DeadLetterTopic = s.Cluster.Topic(1)
	m := s.Start(small, s.failing(0))
	_ = rig.ErrorAs[*troupe.TooLargeError](t, rig.Await[telemetry.SetAsideFailed](m, 1).Err, "max.message.bytes")
	m.Close()

	s.cfg.Failure.RetryDelays = []time.Duration{soon}
	rig.Await[telemetry.DeadLettered](s.Start(s.cfg, s.failing(0)), 1)
	s.fixed.Store(true)
	replayAll(t, s.store(), 1)
	rig.Equal(t, "the value is whole", string(s.sink.WaitLen(t, 1)[0].Value) == string(value), true)
}

func TestDeadLetterAndStopCommitsPastTheRecordAndHandlesNoOther(t *testing.T) {
	s := newScene(t, 1)
	s.cfg.Failure.OnDecode, s.cfg.Failure.RetryDelays = troupe.DeadLetterAndStop, []time.Duration{time.Hour}
	s.Feed(5)
	err := s.Start(s.cfg, troupe.Each(func(ctx context.Context, r troupe.Record) error {
		if r.Offset == 2 {
			return troupe.Undecodable(errBoom)
		}
		return s.sink.Handle(ctx, r)
	})).Result()
	rig.Is(t, err, troupe.ErrDeadLettered)
	rig.Is(t, err, errBoom)
	rig.Equal(t, "handled", s.sink.Offsets(0), []int64{0, 1})
	rig.Equal(t, "committed", s.Offsets()[0], 3)
	rig.Equal(t, "open", open(t, s.store(), deadletter.Filter{Stage: "decode"}), []int64{2})
}

func TestASinkThatFailsOrPanicsIsCalledAgainAndNoTopicIsMade(t *testing.T) {
	s := newScene(t, 1)
	var calls atomic.Int32
	var entries rig.Log[troupe.DeadLetterEntry]
	s.cfg.Failure.DeadLetterSink = func(_ context.Context, e troupe.DeadLetterEntry) error {
		switch calls.Add(1) {
		case 1:
			return errBoom
		case 2:
			panic("boom")
		}
		entries.Add(e)
		return nil
	}
	s.Feed(3)
	m := s.Start(s.cfg, s.failing(1))
	m.CatchUp()
	m.Close()
	rig.Equal(t, "value", entries.All()[0].Value, testcluster.Value(0, 1))
	rig.Equal(t, "failed writes", len(rig.Events[telemetry.SetAsideFailed](m)), 2)
	rig.Equal(t, "topics", s.made(), nil)
}

func TestAnOperatorCanSkipARecordThatCannotBeWritten(t *testing.T) {
	s := newScene(t, 1)
	s.cfg.Failure.DeadLetterSink = func(context.Context, troupe.DeadLetterEntry) error { return errBoom }
	s.Feed(2)
	m := s.Start(s.cfg, s.failing(0))
	rig.Await[telemetry.SetAsideFailed](m, 1)
	rig.Is(t, m.Release(t.Context(), s.TP(0), 0, troupe.Skip), nil)
	rig.Await[telemetry.RecordSkipped](m, 1)
	m.CatchUp()
}

func TestAHungSinkFailsNoStop(t *testing.T) {
	s := newScene(t, 1)
	entered := make(chan struct{})
	s.cfg.DrainTimeout = 2 * time.Second
	s.cfg.Failure.DeadLetterSink = func(ctx context.Context, _ troupe.DeadLetterEntry) error {
		close(entered)
		<-ctx.Done()
		return ctx.Err()
	}
	s.Feed(3)
	m := s.Start(s.cfg, s.failing(1))
	<-entered
	m.Close()
	rig.Equal(t, "committed", s.Offsets()[0], 1)
}

func loadConfig(t *testing.T, text string) error {
	path := filepath.Join(t.TempDir(), "troupe.yaml")
	rig.Is(t, os.WriteFile(path, []byte("brokers: [localhost:9092]\n"+text), 0o600), nil)
	cfg, err := troupe.LoadConfig(path)
	if err != nil {
		return err
	}
	return cfg.Validate()
}

func TestAFailureSectionThatCannotWorkNamesItsKey(t *testing.T) {
	const grouped, alone = "group: g\ntopics: [t]\nfailure: ", "assign: {t: all}\nfailure: "
	for text, want := range map[string]string{
		alone + "{retry_delays: [1s]}":                                       "retry_delays",
		alone + "{on_decode: dead_letter}":                                   "dead_letter_topic",
		grouped + "{retry_delays: [0s]}":                                     "retry_delays",
		grouped + "{then: dead_letter, dead_letter_topic: t}":                "dead_letter_topic",
		grouped + "{dead_letter_topic: a b}":                                 "dead_letter_topic",
		grouped + "{dead_letter_payload: encrypted}":                         "dead_letter_key_id",
		grouped + "{dead_letter_keys: {a: '" + key(1).Reveal() + "'}}":       "dead_letter_key_id",
		grouped + "{dead_letter_key_id: a, dead_letter_keys: {a: c2hvcnQ=}}": "dead_letter_keys",
	} {
		rig.Equal(t, text, rig.ErrorAs[*troupe.ConfigError](t, loadConfig(t, text)).Key, "failure."+want)
	}
}

func TestTheManualsConfigsLoad(t *testing.T) {
	page, err := os.ReadFile("../../docs/dead-letters.md")
	rig.Is(t, err, nil)
	t.Setenv("DLQ_KEY_2025", key(1).Reveal())
	t.Setenv("DLQ_KEY_2026", key(2).Reveal()+"\r\n")
	configs := regexp.MustCompile("(?s)```yaml\n(.*?)```").FindAllSubmatch(page, -1)
	rig.Equal(t, "configs on the page", len(configs), 2)
	for _, config := range configs {
		rig.Is(t, loadConfig(t, "group: billing\ntopics: [orders]\n"+string(config[1])), nil)
	}
}

func TestARestartWritesNoEntryAgainThatWasOnItsWay(t *testing.T) {
	virtually(t, 1, func(t *testing.T, s *scene) {
		s.cfg.Failure.RetryDelays = []time.Duration{time.Hour}
		s.Feed(40)
		s.Start(s.cfg, troupe.Each(func(_ context.Context, r troupe.Record) error {
			if r.Offset%10 == 9 {
				panic("boom")
			}
			return errBoom
		}))
		time.Sleep(5 * time.Minute)
		rig.Equal(t, "entries", s.Ends(s.retryTopic(1))[0], 40)
	})
}
