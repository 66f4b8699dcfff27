package keyed_test

import (
	"context"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/troupe-go/troupe"
	"github.com/troupe-go/troupe/internal/envelope"
	"github.com/troupe-go/troupe/internal/rig"
	"github.com/troupe-go/troupe/keyed"
	"github.com/troupe-go/troupe/keyed/store"
	"github.com/troupe-go/troupe/serde"
	"github.com/troupe-go/troupe/telemetry"
)

// slowStore calls wait before each write.
type slowStore struct {
	store.Store
	wait func()
}

type slowPartition struct {
	store.Partition
	wait func()
}

func slowed(wait func()) keyed.Option {
	return keyed.WithStore(slowStore{store.Memory(store.DefaultMemoryLimit), wait})
}

func (s slowStore) Open(topic string, partition int32) (store.Partition, error) {
	p, err := s.Store.Open(topic, partition)
	return slowPartition{p, s.wait}, err
}

func (p slowPartition) Apply(changes []store.Change, mark []byte) error {
	p.wait()
	return p.Partition.Apply(changes, mark)
}

func TestAStoreThatLagsHoldsBackEveryKindOfCall(t *testing.T) {
	const keys, limit = 600, troupe.MiB
	large := strings.Repeat("x", 10<<10)
	for _, kind := range []string{"a trickle of records", "a joined topic", "timers"} {
		t.Run(kind, func(t *testing.T) {
			virtual(t, 1, func(t *testing.T, s *scene) {
				joined := s.Cluster.Topic(1)
				s.cfg.Topics, s.cfg.Producer.BufferLimit = []string{s.Topic, joined}, limit
				var grown atomic.Int64
				var actor keyed.Actor[string]
				actor.Timer = func(_ context.Context, k *keyed.Key[string], _ string) error {
					grown.Add(1)
					k.State = large
					return nil
				}
				actor.Record = func(ctx context.Context, k *keyed.Key[string], _ troupe.Record) error {
					if kind == "timers" {
						k.SetTimer("grow", time.Now().Add(time.Second))
						return nil
					}
					return actor.Timer(ctx, k, "")
				}
				stuck, mend := context.WithCancel(t.Context())
				defer mend()
				actors := keyed.New("totals", serde.String(), actor, slowed(func() { <-stuck.Done() }))
				s.Start(s.cfg, actors.Handler())
				switch kind {
				case "timers":
					s.feed(keys, 1)
				case "a joined topic":
					s.feedTo(joined, keys, 1)
				default:
					producer := s.Client()
					for n := range keys {
						rig.Is(t, producer.ProduceSync(t.Context(), s.record(s.Topic, name(n), nil)).FirstErr(), nil)
						passTime(150 * time.Millisecond)
					}
				}
				passTime(time.Minute)
				if held := grown.Load() * int64(len(large)); held > 2*int64(limit) {
					t.Errorf("%d bytes of state wait for the store, and producer.buffer_limit is %d", held, limit)
				}
				mend()
				passTime(time.Minute)
				rig.Equal(t, "the calls", grown.Load(), keys)
			})
		})
	}
}

// stuckStore slows only the first partition that is written to.
type stuckStore struct {
	store.Store
	stuck atomic.Pointer[int32]
	until <-chan struct{}
}

func (s *stuckStore) Open(topic string, partition int32) (store.Partition, error) {
	p, err := s.Store.Open(topic, partition)
	return slowPartition{p, func() {
		if s.stuck.CompareAndSwap(nil, &partition); *s.stuck.Load() == partition {
			<-s.until
		}
	}}, err
}

// Each state is larger than the budget has room for, and only one partition at a time may exceed that.
func TestARestoreThatWaitsForItsStoreKeepsNoMemoryFromOthers(t *testing.T) {
	const partitions, keys = 3, 24
	virtual(t, partitions, func(t *testing.T, s *scene) {
		large := strings.Repeat("x", 700<<10)
		actor := keyed.Actor[string]{Record: func(_ context.Context, k *keyed.Key[string], _ troupe.Record) error {
			k.State = large
			return nil
		}}
		s.feed(keys, 1)
		m := s.Start(s.cfg, keyed.New("totals", serde.String(), actor).Handler())
		m.CatchUp()
		m.Close()

		s.cfg.MemoryLimit = troupe.MiB
		stuck, mend := context.WithCancel(t.Context())
		defer mend()
		files := &stuckStore{Store: store.Memory(store.DefaultMemoryLimit), until: stuck.Done()}
		actors := keyed.New("totals", serde.String(), actor, keyed.WithStore(files))
		m = s.Start(s.cfg, actors.Handler())
		passTime(time.Minute)
		rig.Equal(t, "the partitions that are restored", len(rig.Events[telemetry.StateRestored](m)), partitions-1)
		mend()
		rig.Await[telemetry.StateRestored](m, partitions)
		for n := range keys {
			state, _, err := actors.Get(t.Context(), []byte(name(n)))
			rig.Is(t, err, nil)
			rig.Equal(t, "the state is whole", state == large, true)
		}
	})
}

func TestAScanThatStallsHoldsUpNoRestore(t *testing.T) {
	virtual(t, 1, func(t *testing.T, s *scene) {
		s.feed(5000, 1)
		actors, m := s.counter()
		m.CatchUp()
		scanned := 0
		var last error
		for e, err := range actors.Scan(t.Context()) {
			if scanned == 0 {
				m.Kill("consumer/member/manager")
				rig.Await[telemetry.StateRestored](m, 2)
				state, _, err := actors.Get(t.Context(), e.Key)
				rig.Is(t, err, nil)
				rig.Equal(t, "the state", state.Count, 1)
			}
			scanned, last = scanned+1, err
		}
		rig.Equal(t, "the scan's end", last, error(&keyed.ElsewhereError{}))
	})
}

func TestTimersWaitUntilTheParkedKeysAreKnown(t *testing.T) {
	virtual(t, 1, func(t *testing.T, s *scene) {
		s.quietly()
		s.cfg.Failure.Then = troupe.Park
		s.feed(2, 1)
		_, m := s.start(s.sessions())
		m.CatchUp()
		s.setBroken(0, true)
		s.feed(1, 1)
		rig.Await[telemetry.KeyParked](m, 1)
		m.Close()
		passTime(time.Hour)

		s.setBroken(0, false)
		unreadable := s.Fake.Fault(kfake.Fault{Keys: []kmsg.Key{kmsg.Fetch}, Topic: envelope.ParkedTopic(s.Group, s.Topic), Err: kerr.NotLeaderForPartition, Count: -1})
		_, m = s.start(s.sessions())
		for range 60 {
			m.Snapshot()
			passTime(time.Second)
		}
		unreadable.Remove()
		passTime(5 * time.Minute)
		rig.Equal(t, "the sessions", s.closed(), map[string][]string{name(0): {"idle 2"}, name(1): {"idle 1"}})
	})
}

func TestARestoreThatMayHaveMissedDeletionsIsNotUsed(t *testing.T) {
	virtual(t, 1, func(t *testing.T, s *scene) {
		s.CreateTopic(s.stateTopic(), 1, "cleanup.policy=compact", "delete.retention.ms=5000")
		s.feed(10_000, 1)
		s.runOnce()
		var mended atomic.Bool
		actors, m := s.counter(slowed(func() {
			if !mended.Load() {
				time.Sleep(6 * time.Second)
			}
		}))
		says(t, awaitHold(t, m), "delete.retention.ms")
		mended.Store(true)
		rig.Await[telemetry.StateRestored](m, 1)
		s.exact(actors)
	})
}
