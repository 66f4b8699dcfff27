package keyed_test

import (
	"bytes"
	"context"
	"encoding/base64"
	"fmt"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kversion"
	"go.yaml.in/yaml/v3"

	"github.com/troupe-go/troupe"
	"github.com/troupe-go/troupe/internal/rig"
	"github.com/troupe-go/troupe/internal/testcluster"
	"github.com/troupe-go/troupe/keyed"
	"github.com/troupe-go/troupe/keyed/store"
	"github.com/troupe-go/troupe/serde"
	"github.com/troupe-go/troupe/telemetry"
)

func says(t *testing.T, text string, phrases ...string) {
	t.Helper()
	for _, phrase := range phrases {
		if !strings.Contains(text, phrase) {
			t.Errorf("%q does not say %q", text, phrase)
		}
	}
}

func (s *scene) runOnce() {
	s.T.Helper()
	_, m := s.counter()
	m.CatchUp()
	m.Close()
}

func TestOffsetsThatDoNotMatchTheStateHoldThePartition(t *testing.T) {
	for what, c := range map[string]struct {
		change func(*scene)
		says   []string
	}{
		"reset back":    {func(s *scene) { s.Commit(s.Group, s.Topic, 0, 4, "") }, []string{"before offset 10", "is 4", "state rewind", "state adopt"}},
		"reset forward": {func(s *scene) { s.Commit(s.Group, s.Topic, 0, 15, "") }, []string{"before offset 10", "is 15"}},
		"expired": {func(s *scene) {
			client, err := troupe.Connect(s.T.Context(), troupe.Config{Brokers: s.Brokers(), Dialer: s.Dial})
			rig.Is(s.T, err, nil)
			rig.Is(s.T, client.DeleteGroup(s.T.Context(), s.Group), nil)
			rig.Is(s.T, client.Close(s.T.Context()), nil)
		}, []string{"has no offset", "state rewind", "state reset"}},
		"state deleted":  {func(s *scene) { s.DeleteTopic(s.stateTopic()) }, []string{"has none", "state adopt"}},
		"topics swapped": {func(s *scene) { s.cfg.Topics = []string{s.Cluster.Topic(1), s.Topic} }, []string{"first of topics"}},
	} {
		t.Run(what, func(t *testing.T) {
			virtual(t, 1, func(t *testing.T, s *scene) {
				s.feed(5, 2)
				s.runOnce()
				s.feed(5, 2)
				c.change(s)
				offsets := s.Offsets()
				actors, m := s.counter()
				says(t, awaitHold(t, m), c.says...)
				_, _, err := actors.Get(t.Context(), []byte(name(0)))
				says(t, fmt.Sprint(err), "is held")
				passTime(time.Minute)
				m.Close()
				rig.Equal(t, "the outputs", len(s.ReadAll(s.out)), 10)
				rig.Equal(t, "the offsets", s.Offsets(), offsets)
			})
		})
	}
}

func TestATopicThatIsCreatedAgainAddsToTheState(t *testing.T) {
	virtual(t, 1, func(t *testing.T, s *scene) {
		s.feed(5, 4)
		s.runOnce()
		s.DeleteTopic(s.Topic)
		s.CreateTopic(s.Topic, 1)
		s.feed(5, 2)
		actors, m := s.counter()
		m.CatchUp()
		s.exact(actors)

		s.DeleteTopic(s.Topic)
		s.CreateTopic(s.Topic, 1)
		s.feed(5, 3)
		passTime(time.Minute)
		s.exact(actors)
	})
}

func TestTopicsThatDoNotFitTheStateStopTheConsumer(t *testing.T) {
	virtual(t, 2, func(t *testing.T, s *scene) {
		s.cfg.Topics = []string{s.Topic, s.Cluster.Topic(3)}
		_, m := s.counter()
		says(t, fmt.Sprint(m.Result()), "has 2 partitions", "has 3", "copy one")

		s.cfg.Topics = []string{s.Topic}
		_, m = s.counter()
		m.CatchUp()
		s.AddPartitions(s.Topic, 4)
		passTime(time.Minute)
		says(t, fmt.Sprint(m.Result()), "has 4 partitions", "state reset")
		_, m = s.counter()
		says(t, fmt.Sprint(m.Result()), "has 4 partitions")
	})
}

func TestKeysMayBePlacedByAnyOnePartitioner(t *testing.T) {
	byLength := func(_ string, m troupe.Message, n int32) int32 { return int32(len(m.Key)) % n }
	for i, place := range []troupe.Partitioner{troupe.LibrdkafkaPartitioner, troupe.SaramaPartitioner, byLength} {
		virtual(t, 4, func(t *testing.T, s *scene) {
			var records []*kgo.Record
			for n := range 200 {
				k := []byte(name(n))
				records = append(records, &kgo.Record{Topic: s.Topic, Partition: place("", troupe.Message{Key: k}, 4), Key: k})
			}
			s.Produce(records...)
			var options []keyed.Option
			if i == 2 {
				options = append(options, keyed.WithPartitioner(place))
			}
			actors, m := s.counter(options...)
			m.CatchUp()
			for n := range 200 {
				state, _, err := actors.Get(t.Context(), []byte(name(n)))
				rig.Is(t, err, nil)
				rig.Equal(t, name(n), state.Count, 1)
			}
			m.Close()

			s.feed(200, 1) // as Java places them
			actors, m = s.counter(options...)
			says(t, rig.Await[telemetry.PartitionHeld](m, 1).Err.Error(), "second state")
			passTime(time.Second)
			rig.Equal(t, "the keys", len(s.counts(actors)), 200)
		})
	}
}

func TestMembersAgreeOnThePartitioner(t *testing.T) {
	for _, apart := range []time.Duration{time.Second, 0} {
		virtual(t, 2, func(t *testing.T, s *scene) {
			first, a := s.counter()
			second, b := s.counter()
			passTime(time.Minute)
			var k []byte
			for n := 0; k == nil || troupe.PartitionFor(k, 2) == troupe.LibrdkafkaPartitioner("", troupe.Message{Key: k}, 2); n++ {
				k = []byte(name(n))
			}
			for _, actors := range []*totals{first, second} {
				if _, found, err := actors.Get(t.Context(), k); found || err != nil {
					t.Fatalf("before any record, Get gave %v, %v", found, err)
				}
			}
			for partition := range int32(2) {
				s.Produce(&kgo.Record{Topic: s.Topic, Partition: partition, Key: k})
				if apart > 0 {
					passTime(apart)
				}
			}
			passTime(time.Minute)
			if apart == 0 {
				says(t, fmt.Sprint(a.Result()), "two states", "WithPartitioner")
				return
			}
			rig.Equal(t, "the counts", s.counts(first, second), map[string]int{string(k): 1})
			holds := append(rig.Events[telemetry.PartitionHeld](a), rig.Events[telemetry.PartitionHeld](b)...)
			says(t, holds[0].Err.Error(), "second state")
		})
	}
}

func TestARecordThatCannotHaveStateFailsByItself(t *testing.T) {
	virtual(t, 1, func(t *testing.T, s *scene) {
		s.cfg.Failure.Then = troupe.Skip
		s.Produce(&kgo.Record{Topic: s.Topic}, s.record(s.Topic, "large", nil), s.record(s.Topic, "small", nil))
		actors := keyed.New("sizes", serde.Bytes(), keyed.Actor[[]byte]{Record: func(_ context.Context, k *keyed.Key[[]byte], _ troupe.Record) error {
			if string(k.Key) == "large" {
				k.State = make([]byte, 20<<20)
			}
			return nil
		}})
		m := s.Start(s.cfg, actors.Handler())
		m.CatchUp()
		says(t, rig.Await[telemetry.RecordSkipped](m, 1).Err.Error(), "has no key")
		says(t, rig.Await[telemetry.RecordSkipped](m, 2).Err.Error(), "keep less for each key", "producer.max_record_bytes")
		_, found, _ := actors.Get(t.Context(), []byte("small"))
		rig.Equal(t, "whether the small key has state", found, true)
	})
}

func TestStateThatNoLongerDecodesStopsItsKey(t *testing.T) {
	virtual(t, 1, func(t *testing.T, s *scene) {
		s.feed(1, 1)
		s.runOnce()
		s.cfg.Failure.Then = troupe.Skip
		s.feed(2, 1)
		actors := keyed.New("totals", serde.JSON[int](), keyed.Actor[int]{Record: func(_ context.Context, k *keyed.Key[int], _ troupe.Record) error {
			k.State++
			return nil
		}})
		m := s.Start(s.cfg, actors.Handler())
		says(t, rig.Await[telemetry.PartitionHeld](m, 1).Err.Error(), "does not decode")
		passTime(time.Minute)
		_, _, err := actors.Get(t.Context(), []byte(name(0)))
		says(t, fmt.Sprint(err), "does not decode")
		other, _, _ := actors.Get(t.Context(), []byte(name(1)))
		rig.Equal(t, "the other key's state", other, 1)
		rig.Equal(t, "the commit", s.Offsets()[0], 1)
	})
}

func TestStatePastTheMemoryLimitStopsTheConsumerAndLosesNothing(t *testing.T) {
	virtual(t, 1, func(t *testing.T, s *scene) {
		s.feed(5000, 1)
		_, m := s.counter(keyed.WithStore(store.Memory(64 << 10)))
		says(t, fmt.Sprint(m.Result()), "keyed/disk")
		actors, m := s.counter()
		m.CatchUp()
		s.exact(actors)
	})
}

// spoilable is a store whose partitions report corruption from a moment on, until they are cleared.
type spoilable struct {
	store.Store
	spoilt atomic.Bool
}

type spoilablePartition struct {
	store.Partition
	spoilt *atomic.Bool
}

func (s *spoilable) Open(topic string, partition int32) (store.Partition, error) {
	p, err := s.Store.Open(topic, partition)
	return spoilablePartition{p, &s.spoilt}, err
}

func (p spoilablePartition) Get(key []byte) ([]byte, error) {
	if p.spoilt.Load() {
		return nil, store.ErrCorrupt
	}
	return p.Partition.Get(key)
}

func (p spoilablePartition) Clear() error {
	p.spoilt.Store(false)
	return p.Partition.Clear()
}

func TestACorruptStoreIsRebuilt(t *testing.T) {
	virtual(t, 1, func(t *testing.T, s *scene) {
		spoilable := &spoilable{Store: store.Memory(store.DefaultMemoryLimit)}
		s.feed(100, 1)
		actors, m := s.counter(keyed.WithStore(spoilable))
		m.CatchUp()
		spoilable.spoilt.Store(true)
		s.feed(100, 1)
		rig.Equal(t, "the records restored", rig.Await[telemetry.StateRestored](m, 2).Records, 100)
		m.CatchUp()
		s.exact(actors)
	})
}

func TestAStoreThatCannotBeTrustedIsRebuilt(t *testing.T) {
	kept := keyed.WithStore(store.Memory(store.DefaultMemoryLimit))
	run := func(t *testing.T, s *scene, reason string) {
		t.Helper()
		actors, m := s.counter(kept)
		m.CatchUp()
		s.exact(actors)
		m.Close()
		if reason != "" {
			says(t, rig.Await[telemetry.StoreRebuilt](m, 1).Reason.Error(), reason)
		}
	}
	virtual(t, 1, func(t *testing.T, s *scene) {
		s.Group, s.cfg.Group = "shared", "shared"
		s.feed(10, 3)
		run(t, s, "")
		passTime(13 * time.Hour)
		run(t, s, "delete.retention.ms")
		for range 8 {
			s.runOnce()
		}
		run(t, s, "too many owners")
	})
	virtual(t, 1, func(t *testing.T, s *scene) {
		s.Group, s.cfg.Group = "shared", "shared"
		s.feed(3, 1)
		run(t, s, "another cluster")
	})
}

func TestEncryptedState(t *testing.T) {
	virtual(t, 1, func(t *testing.T, s *scene) {
		f := &s.cfg.Failure
		f.DeadLetterPayload, f.DeadLetterKeyID = troupe.Encrypted, "first"
		f.DeadLetterKeys = map[string]troupe.Secret{"first": troupe.NewSecret(base64.StdEncoding.EncodeToString(make([]byte, 32)))}
		s.feed(5, 2)
		s.runOnce()
		for _, r := range s.ReadAll(s.stateTopic()) {
			if bytes.Contains(r.Value, []byte("Count")) {
				t.Fatalf("the state topic has %q", r.Value)
			}
		}
		actors, m := s.counter()
		m.CatchUp()
		s.exact(actors)
		m.Close()

		s.cfg.Failure = troupe.FailureConfig{}
		_, m = s.counter()
		says(t, awaitHold(t, m), `key "first"`, "dead_letter_keys")
	})
}

func TestBrokersWithNoTransactionsAreRefused(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := sceneOn(t, testcluster.Virtual(t, kfake.MaxVersions(kversion.V2_4_0())), 1)
		_, m := s.counter()
		says(t, fmt.Sprint(m.Result()), "a keyed actor needs Kafka 2.5")
	})
}

func TestWhatAKeyedActorCannotDoIsRefusedByName(t *testing.T) {
	record := func(context.Context, *key, troupe.Record) error { return nil }
	handler := newTotals(actor{Record: record}).Handler()
	for want, c := range map[string]struct {
		yaml    string
		handler troupe.Handler
	}{
		"group":         {"topics: [a]", handler},
		"topic_pattern": {"group: g\ntopic_pattern: a.*", handler},
		"assign":        {"group: g\nassign: {a: [0]}", handler},
		"ordering":      {"group: g\ntopics: [a]\nordering: none", handler},
		"commit.manual": {"group: g\ntopics: [a]\ncommit: {manual: true}", handler},
		"PerTopic":      {"group: g\ntopics: [a]", troupe.PerTopic(map[string]troupe.Handler{"a": handler})},
		"OrderedBy":     {"group: g\ntopics: [a]", handler.OrderedBy(func(troupe.Record) []byte { return nil })},
		"Record":        {"group: g\ntopics: [a]", newTotals(actor{}).Handler()},
	} {
		var cfg troupe.Config
		rig.Is(t, yaml.Unmarshal([]byte("brokers: [localhost:1]\n"+c.yaml), &cfg), nil)
		_, err := troupe.Start(t.Context(), cfg, c.handler)
		says(t, fmt.Sprint(err), want)
	}
	virtual(t, 1, func(t *testing.T, s *scene) {
		_, m := s.start(actor{Record: func(ctx context.Context, _ *key, _ troupe.Record) error { troupe.Defer(ctx); return nil }})
		m.CatchUp()
		says(t, fmt.Sprint(m.SeekTo(t.Context(), troupe.Earliest)), "cannot seek")
		says(t, fmt.Sprint(m.Subscribe(troupe.Subscription{Topics: []string{"other"}})), "cannot change")
		s.feed(1, 1)
		says(t, fmt.Sprint(m.Result()), "troupe.Defer")
	})
}
