package parking_test

import (
	"context"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/troupe-go/troupe"
	"github.com/troupe-go/troupe/internal/rig"
	"github.com/troupe-go/troupe/internal/testcluster"
	"github.com/troupe-go/troupe/telemetry"
)

func TestABrokenKeyWaitsInOrderWhileTheOthersAndTheCommitGoOn(t *testing.T) {
	for kind, handler := range kinds {
		t.Run(kind, func(t *testing.T) {
			virtual(t, 2, func(t *testing.T, s *scene) {
				s.setBroken(true, 2, 5)
				s.feed(8, 80)
				h := handler(s)
				m := s.Start(s.cfg, h)
				s.exactly()
				awaitParked(t, m, 2, 160)
				rig.Eventually(t, "the commit at the end", func() bool { return s.Offsets()[0]+s.Offsets()[1] == 640 })
				m.Close()

				m = s.Start(s.cfg, h)
				s.feed(8, 20)
				s.exactly()
				parked := awaitParked(t, m, 2, 200)
				rig.Equal(t, "keys", []string{parked[0].Key, parked[1].Key}, []string{key(2), key(5)})
				rig.Equal(t, "oldest offsets", []int64{parked[0].Offset, parked[1].Offset}, []int64{1, 2})

				s.setBroken(false, 2, 5)
				s.exactly()
				rig.Await[telemetry.KeyResumed](m, 2)
				s.feed(8, 5)
				s.exactly()
				m.Close()
				rig.Equal(t, "records left in the parked topic", len(s.live()), 0)
				rig.Equal(t, "a broken key's calls past its oldest record", slices.ContainsFunc(s.refused[key(2)], func(n int) bool { return n > 0 }), false)
			})
		})
	}
}

func TestKeysKeepTheirOrderAsMembersComeAndGoOnKafka(t *testing.T) {
	for _, exact := range []bool{false, true} {
		for _, protocol := range []troupe.Protocol{troupe.ClassicProtocol, troupe.ConsumerProtocol} {
			t.Run(string(protocol)+"/exactly once="+strconv.FormatBool(exact), func(t *testing.T) {
				s := sceneOn(t, testcluster.New(t), 4)
				s.Use(protocol)
				t.Parallel()
				out := s.Cluster.Topic(1)
				start := func(name string) *rig.Member {
					cfg := s.cfg
					cfg.Membership.Protocol, cfg.Concurrency = protocol, 4
					if exact {
						cfg.Producer.TransactionalID = s.Group + name
					}
					return s.Start(cfg, troupe.Each(func(ctx context.Context, r troupe.Record) error {
						if err := troupe.Emit(ctx, r, troupe.To(out), troupe.Message{Key: r.Key, Value: r.Value}); err != nil {
							return err
						}
						return s.deliver(ctx, r)
					}))
				}
				s.setBroken(true, 0, 1, 2, 3)
				s.feed(12, 100)
				first := start("a")
				awaitParked(t, first, 4, 400)
				second := start("b")
				s.feed(12, 100)
				rig.Await[telemetry.ParkedRestored](second, 1)
				s.setBroken(false, 0, 1, 2, 3)
				s.feed(12, 100)
				first.Close()
				s.feed(12, 100)
				s.await()
				rig.Eventually(t, "no key parked", func() bool { return len(second.Parked()) == 0 })
				second.Close()

				written := map[string][]int{}
				for _, r := range s.ReadAll(out) {
					n, _ := strconv.Atoi(string(r.Value))
					written[string(r.Key)] = append(written[string(r.Key)], n)
				}
				for n := range 12 {
					rig.Equal(t, "output of "+key(n), written[key(n)], upTo(0, 400))
				}
				rig.Equal(t, "records left in the parked topic", len(s.live()), 0)
			})
		}
	}
}

func TestABusyKeyBecomesLiveAgain(t *testing.T) {
	for _, id := range []string{"", "exact"} {
		virtual(t, 1, func(t *testing.T, s *scene) {
			s.cfg.Producer.TransactionalID = id
			s.setBroken(true, 0)
			s.feed(1, 500)
			m := s.Start(s.cfg, troupe.Each(func(ctx context.Context, r troupe.Record) error {
				time.Sleep(time.Millisecond)
				return s.deliver(ctx, r)
			}))
			awaitParked(t, m, 1, 500)
			s.setBroken(false, 0)
			for range 400 {
				s.feed(1, 2)
				time.Sleep(10 * time.Millisecond)
			}
			rig.Equal(t, "times that the key became live while records kept coming", len(rig.Events[telemetry.KeyResumed](m)), 1)
			s.exactly()
		})
	}
}

func TestAKeyIsTriedAtGrowingIntervalsAndOutlivesThePolicy(t *testing.T) {
	virtual(t, 1, func(t *testing.T, s *scene) {
		s.setBroken(true, 0)
		s.feed(2, 3)
		m := s.Start(s.cfg, troupe.Each(s.deliver))
		time.Sleep(10 * time.Minute)
		parked := awaitParked(t, m, 1, 3)[0]
		if parked.Attempts < 20 || parked.Attempts > 50 || parked.Error != errBroken.Error() {
			t.Errorf("after ten minutes at up to 30 s apart: %+v", parked)
		}
		m.Close()

		s.cfg.Failure.Then = troupe.Skip
		m = s.Start(s.cfg, troupe.Each(s.deliver))
		s.feed(2, 3)
		again := awaitParked(t, m, 1, 6)[0]
		rig.Equal(t, "parked since", again.Since, parked.Since)
		rig.Equal(t, "attempts are kept", again.Attempts >= parked.Attempts, true)
		s.setBroken(false, 0)
		s.exactly()
	})
}

func TestARecordWithNoKeyOrNoOrderParksAlone(t *testing.T) {
	for name, key := range map[string][]byte{"no key": nil, "no order": []byte("same")} {
		t.Run(name, func(t *testing.T) {
			virtual(t, 1, func(t *testing.T, s *scene) {
				if key != nil {
					s.cfg.Ordering, s.cfg.Concurrency = troupe.Unordered, 2
				}
				for range 10 {
					s.Produce(&kgo.Record{Topic: s.Topic, Key: key})
				}
				var sink rig.Sink
				mendedAt := time.Now().Add(time.Minute)
				m := s.Start(s.cfg, troupe.Each(func(ctx context.Context, r troupe.Record) error {
					if r.Offset%4 == 1 && time.Now().Before(mendedAt) {
						return troupe.Poison(errBroken)
					}
					return sink.Handle(ctx, r)
				}))
				awaitParked(t, m, 3, 3)
				sink.WaitLen(t, 7)
				time.Sleep(2 * time.Minute)
				m.Close()
				rig.Equal(t, "handled last", slices.Sorted(slices.Values(sink.Offsets(0)[7:])), []int64{1, 5, 9})
			})
		})
	}
}

func TestTheKeyThatOrdersIsTheKeyThatParks(t *testing.T) {
	virtual(t, 1, func(t *testing.T, s *scene) {
		s.setBroken(true, 1)
		s.feed(12, 2)
		// tenant-1, tenant-10 and tenant-11 are one.
		m := s.Start(s.cfg, troupe.Each(s.deliver).OrderedBy(func(r troupe.Record) []byte { return r.Key[:len(key(0))] }))
		rig.Equal(t, "key", awaitParked(t, m, 1, 6)[0].Key, key(1))
		rig.Equal(t, "delivered behind it", s.delivered(10), nil)
		s.setBroken(false, 1)
		s.exactly()
	})
}

func TestAHungTryHoldsNoOtherKey(t *testing.T) {
	virtual(t, 1, func(t *testing.T, s *scene) {
		s.cfg.Concurrency = 2
		s.setBroken(true, 0, 1)
		s.feed(3, 600)
		m := s.Start(s.cfg, troupe.Each(func(ctx context.Context, r troupe.Record) error {
			if string(r.Key) == key(0) && troupe.Retries(ctx) >= 3 {
				<-ctx.Done()
			}
			return s.deliver(ctx, r)
		}))
		awaitParked(t, m, 2, 1200)
		s.setBroken(false, 1)
		s.feed(3, 600)
		s.exactly()
		slow := rig.Await[telemetry.HandlerSlow](m, 1)
		rig.Equal(t, "the slow call", []any{slow.TopicPartition, slow.Offset}, []any{s.TP(0), int64(0)})
		rig.Is(t, m.ReleaseParked(t.Context(), s.TP(0), 0, troupe.Skip), nil)
		rig.Equal(t, "parked keys", m.Parked(), nil)
	})
}

func TestSettingsThatParkingCannotKeepAreRefusedByName(t *testing.T) {
	for phrase, change := range map[string]func(*troupe.Config){
		"commit.manual":        func(c *troupe.Config) { c.Commit.Manual = true },
		"read_committed":       func(c *troupe.Config) { c.Isolation = troupe.ReadUncommitted },
		"failure.retry_delays": func(c *troupe.Config) { c.Failure.RetryDelays = []time.Duration{time.Minute} },
		"needs group":          func(c *troupe.Config) { c.Group, c.Topics, c.Assign = "", nil, map[string]troupe.Partitions{"t": {0}} },
	} {
		cfg := troupe.Config{Brokers: []string{"localhost:9092"}, Group: "g", Topics: []string{"t"}, Failure: troupe.FailureConfig{Then: troupe.Park}}
		rig.Is(t, cfg.Validate(), nil)
		change(&cfg)
		if err := cfg.Validate(); err == nil || !strings.Contains(err.Error(), phrase) {
			t.Errorf("%s: got %v", phrase, err)
		}
	}
}
