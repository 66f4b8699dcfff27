package keyed_test

import (
	"context"
	"errors"
	"sync/atomic"
	"testing"
	"time"

	"github.com/troupe-go/troupe"
	"github.com/troupe-go/troupe/internal/rig"
	"github.com/troupe-go/troupe/internal/testcluster"
	"github.com/troupe-go/troupe/keyed"
	"github.com/troupe-go/troupe/keyed/store"
	"github.com/troupe-go/troupe/serde"
	"github.com/troupe-go/troupe/telemetry"
)

func TestStateFollowsItsPartitions(t *testing.T) {
	c := testcluster.New(t)
	for _, protocol := range rig.Protocols(c) {
		t.Run(string(protocol), func(t *testing.T) {
			s := sceneOn(t, c, 4)
			s.cfg.Membership.Protocol, s.cfg.Membership.Advertise = protocol, "first:80"
			s.feed(500, 4)
			first, a := s.counter()
			a.CatchUp()
			s.exact(first)

			s.cfg.Membership.Advertise, s.cfg.Concurrency = "http://second/a b", 8
			second, b := s.counter()
			s.feed(500, 4)
			rig.Await[telemetry.StateRestored](b, 2)
			rig.Await[telemetry.Revoked](a, 1)
			a.CatchUp()
			b.CatchUp()
			s.exact(first, second)
			rig.Equal(t, "the restores of the member that kept two partitions", len(rig.Events[telemetry.StateRestored](a)), 4)

			for n := range 20 {
				state, found, err := first.Get(t.Context(), []byte(name(n)))
				if err != nil {
					elsewhere := rig.ErrorAs[*keyed.ElsewhereError](t, err)
					rig.Equal(t, "the owner", elsewhere.Address, "http://second/a b")
					state, found, err = second.Get(t.Context(), []byte(name(n)))
				}
				if err != nil || !found || state.Count != 8 {
					t.Fatalf("Get gave %+v, %v, %v", state, found, err)
				}
			}

			b.Close()
			rig.Await[telemetry.StateRestored](a, 6)
			s.feed(500, 1)
			a.CatchUp()
			s.exact(first)
			s.inOrder()
			_, _, err := second.Get(t.Context(), []byte(name(0)))
			rig.Is(t, err, keyed.ErrNotRunning)
		})
	}
}

func TestAPartitionThatComesBackOnlyCatchesUp(t *testing.T) {
	virtual(t, 2, func(t *testing.T, s *scene) {
		kept := keyed.WithStore(store.Memory(store.DefaultMemoryLimit))
		s.feed(1000, 1)
		_, m := s.counter(kept)
		m.CatchUp()
		m.Close()

		s.feed(10, 1)
		_, m = s.counter()
		m.CatchUp()
		m.Close()
		rig.Equal(t, "the records restored into an empty store", restored(m), 1000)

		actors, m := s.counter(kept)
		m.CatchUp()
		s.exact(actors)
		rig.Equal(t, "the records restored into the kept store", restored(m), 10)
	})
}

func TestACallThatFailsOrPanicsChangesNothing(t *testing.T) {
	for _, concurrency := range []int{1, 8} {
		virtual(t, 2, func(t *testing.T, s *scene) {
			var calls atomic.Int64
			s.cfg.Concurrency = concurrency
			s.cfg.Restart.Partition.MaxRestarts = 1000
			s.feed(100, 20)
			actors, m := s.start(actor{Record: func(ctx context.Context, k *key, r troupe.Record) error {
				err := s.count(ctx, k, r)
				switch n := calls.Add(1); {
				case n%301 == 0:
					panic(errBroken)
				case n%37 == 0:
					return troupe.RetryAfter(time.Millisecond, errBroken)
				}
				return err
			}})
			m.CatchUp()
			s.exact(actors)
			s.inOrder()
		})
	}
}

func TestAKeyThatFailsHoldsNoOtherAndIsExactAfterARestart(t *testing.T) {
	virtual(t, 1, func(t *testing.T, s *scene) {
		s.setBroken(3, true)
		s.feed(50, 200)
		actors, m := s.counter()
		passTime(time.Minute)
		counts := s.counts(actors)
		rig.Equal(t, "the keys that have state", len(counts), 49)
		rig.Equal(t, "a healthy key's count", counts[name(4)], 200)
		rig.Equal(t, "the commit", s.Offsets()[0], 3)
		m.Close()

		s.setBroken(3, false)
		actors, m = s.counter()
		m.CatchUp()
		s.exact(actors)
		s.inOrder()
	})
}

func TestACallThatHangsLosesItsKeyAndItsChanges(t *testing.T) {
	virtual(t, 1, func(t *testing.T, s *scene) {
		var hung atomic.Bool
		release := make(chan struct{})
		s.cfg.HandlerTimeout = 5 * time.Second
		s.feed(3, 10)
		actors, m := s.start(actor{Record: func(ctx context.Context, k *key, r troupe.Record) error {
			if r.Offset == 7 && !hung.Swap(true) {
				<-release
				k.State.Count += 1000
				return nil
			}
			return s.count(ctx, k, r)
		}})
		m.CatchUp()
		close(release)
		passTime(time.Second)
		s.exact(actors)
	})
}

func TestDeleteAndExists(t *testing.T) {
	virtual(t, 1, func(t *testing.T, s *scene) {
		var existed rig.Log[bool]
		toggle := actor{Record: func(_ context.Context, k *key, _ troupe.Record) error {
			existed.Add(k.Exists())
			if k.Exists() {
				k.Delete()
			}
			return nil
		}}
		for _, want := range []bool{true, false, true} {
			s.feed(1, 1)
			actors, m := s.start(toggle)
			m.CatchUp()
			_, found, err := actors.Get(t.Context(), []byte(name(0)))
			if found != want || err != nil {
				t.Fatalf("found is %v, with %v", found, err)
			}
			m.Close()
		}
		rig.Equal(t, "whether the key existed", existed.All(), []bool{false, true, false})
	})
}

func TestACodecThatSharesItsBytesCannotChangeTheStore(t *testing.T) {
	virtual(t, 1, func(t *testing.T, s *scene) {
		s.cfg.Failure.Then = troupe.Skip
		s.feed(1, 3)
		actors := keyed.New("bytes", serde.Bytes(), keyed.Actor[[]byte]{Record: func(_ context.Context, k *keyed.Key[[]byte], r troupe.Record) error {
			if !k.Exists() {
				k.State = []byte{0}
			}
			k.State[0]++
			if r.Offset == 1 {
				return errBroken
			}
			return nil
		}})
		s.Start(s.cfg, actors.Handler()).CatchUp()
		state, _, err := actors.Get(t.Context(), []byte(name(0)))
		rig.Is(t, err, nil)
		rig.Equal(t, "the state", state, []byte{2})
	})
}

func TestJoinedTopicsShareTheirKeys(t *testing.T) {
	c := testcluster.New(t)
	for _, protocol := range rig.Protocols(c) {
		t.Run(string(protocol), func(t *testing.T) {
			s := sceneOn(t, c, 3)
			payments := s.Cluster.Topic(3)
			s.cfg.Membership.Protocol, s.cfg.Topics = protocol, []string{s.Topic, payments}
			s.feed(5, 400)
			s.feedTo(payments, 5, 400)
			first, a := s.counter()
			second, b := s.counter()
			rig.Await[telemetry.StateRestored](a, 1)
			rig.Await[telemetry.StateRestored](b, 1)
			s.feedTo(payments, 200, 2)
			b.CatchUp()
			a.CatchUp()
			b.Close()
			rig.Eventually(t, "one member has all", func() bool { return len(a.Snapshot().Partitions) == 6 })
			a.CatchUp()
			s.exact(first)
			_, _, err := second.Get(t.Context(), nil)
			rig.Is(t, err, keyed.ErrNotRunning)
			rig.Equal(t, "the joined topic's offsets", s.Committed(s.Group, payments), s.Ends(payments))
		})
	}
}

func TestMiddlewareCannotKeepWhatAFailedCallDid(t *testing.T) {
	virtual(t, 1, func(t *testing.T, s *scene) {
		s.feed(4, 5)
		s.setBroken(3, true)
		delete(s.sent, name(3))
		actors := newTotals(actor{Record: s.count})
		s.Start(s.cfg, actors.Handler().With(func(_ troupe.Partition, next troupe.Actor) troupe.Actor {
			return troupe.Actor{Record: func(ctx context.Context, r troupe.Record) error {
				if err := next.Record(ctx, r); !errors.Is(err, errBroken) {
					return err
				}
				return nil
			}}
		})).CatchUp()
		s.exact(actors)
	})
}

func TestTypedRecords(t *testing.T) {
	virtual(t, 1, func(t *testing.T, s *scene) {
		s.cfg.Failure.OnDecode = troupe.Skip
		s.feed(1, 5)
		s.Produce(s.record(s.Topic, name(0), []byte("{")))
		actors, m := s.start(actor{Record: keyed.Typed(serde.JSON[int](), func(_ context.Context, k *key, r serde.Record[int]) error {
			k.State.Count += r.Value
			return nil
		})})
		m.CatchUp()
		state, _, _ := actors.Get(t.Context(), []byte(name(0)))
		rig.Equal(t, "the sum", state.Count, 0+1+2+3+4)
	})
}
