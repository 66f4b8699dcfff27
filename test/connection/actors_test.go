package connection_test

import (
	"errors"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/troupe-go/troupe/internal/actors"
	"github.com/troupe-go/troupe/internal/rig"
	"github.com/troupe-go/troupe/internal/testcluster"
	"github.com/troupe-go/troupe/internal/wire"
	"github.com/troupe-go/troupe/kafka"
	"github.com/troupe-go/troupe/supervisor"
	"github.com/troupe-go/troupe/telemetry"
)

func call(req kmsg.Request) wire.Call { return wire.Call{Request: req} }

func seeds(addrs []string) kgo.Opt { return kgo.SeedBrokers(addrs...) }

func paths(node supervisor.Node) []string {
	all := []string{node.Name}
	for _, child := range node.Children {
		for _, path := range paths(child) {
			all = append(all, node.Name+"/"+path)
		}
	}
	return all
}

func TestKillingTheClusterActorsLosesAndRepeatsNothing(t *testing.T) {
	r := rig.New(t, testcluster.New(t), 3)
	cfg, sockets := watched(r)
	cfg.Restart.Connection.MaxRestarts = 100
	var sink rig.Sink
	m := r.Start(cfg, sink.Handler())
	kills := 0
	for round := 1; round <= 5; round++ {
		r.Feed(100)
		sink.WaitLen(t, round*300-299)
		for _, path := range paths(m.Snapshot().Tree) {
			if strings.HasPrefix(path, "consumer/cluster/") && m.Kill(path) {
				kills++
			}
		}
	}
	r.Feed(100)
	sink.Exactly(t, 3, 600)
	rig.Await[telemetry.ActorRestarted](m, max(kills, 10))
	m.Close()
	sink.Exactly(t, 3, 600)
	if committed := r.Offsets(); committed[0] != 600 || committed[1] != 600 || committed[2] != 600 {
		t.Fatalf("committed %v", committed)
	}
	rig.Eventually(t, "every socket is closed", func() bool {
		return !slices.ContainsFunc(sockets.All(), func(s *rig.Socket) bool { return !s.Closed.Load() })
	})
}

// park holds the next Metadata request for a second.
func park(r *rig.Rig) {
	r.Fake.ControlKey(kmsg.Metadata.Int16(), func(kmsg.Request) (kmsg.Response, error, bool) {
		r.Fake.DropControl()
		r.Fake.SleepControl(func() { time.Sleep(time.Second) })
		return nil, nil, false
	})
}

func TestARefreshOutlivesTheMetadataActor(t *testing.T) {
	virtual(t, func(t *testing.T, r *rig.Rig) {
		cluster, tree := startCluster(t, r.Brokers(), r.Dial)
		park(r)
		killed := make(chan bool, 1)
		time.AfterFunc(time.Second/2, func() { killed <- tree.Kill("cluster/metadata") })
		if view := refresh(t.Context(), t, cluster, r.Topic); len(view.Topics[r.Topic].Partitions) != 3 || !<-killed {
			t.Fatalf("got %+v", view)
		}
	})
}

func TestEveryCallIsAnsweredOnceWhenItsConnectionIsKilled(t *testing.T) {
	virtual(t, func(t *testing.T, r *rig.Rig) {
		cluster, tree := startCluster(t, r.Brokers(), r.Dial)
		addr := r.Brokers()[0]
		var answered rig.Log[int64]
		kills := 0
		for i := range int64(200) {
			cluster.Send(addr, nil, &wire.Call{Ctx: t.Context(), Request: kmsg.NewPtrMetadataRequest(), Done: func(reply wire.Reply) {
				if reply.Err != nil && !actors.Retriable(reply.Err) {
					t.Errorf("call %d failed for good: %v", i, reply.Err)
				}
				answered.Add(i)
			}})
			if i%10 == 5 && tree.Kill("cluster/connection "+addr) {
				kills++
			} else if i%10 == 0 {
				time.Sleep(time.Second)
			}
		}
		answered.WaitLen(t, 200)
		synctest.Wait()
		if got := slices.Sorted(slices.Values(answered.All())); !slices.Equal(got, rig.Range(0, 200)) || kills != 20 {
			t.Fatalf("after %d kills, these were answered: %v", kills, got)
		}
	})
}

func TestALaggingBrokersMetadataIsIgnored(t *testing.T) {
	virtual(t, func(t *testing.T, r *rig.Rig) {
		cluster, _ := startCluster(t, r.Brokers(), r.Dial)
		req := kmsg.NewPtrMetadataRequest()
		stale, err := actors.Ask[*kmsg.MetadataResponse](t.Context(), cluster.Any(), req)
		if err != nil {
			t.Fatal(err)
		}
		moved := (r.Fake.LeaderFor(r.Topic, 0) + 1) % 3
		if err := r.Fake.MoveTopicPartition(r.Topic, 0, moved); err != nil {
			t.Fatal(err)
		}
		refresh(t.Context(), t, cluster, r.Topic)
		served := make(chan bool, 1)
		r.Fake.ControlKey(kmsg.Metadata.Int16(), func(kmsg.Request) (kmsg.Response, error, bool) {
			served <- true
			return stale, nil, true
		})
		if leader, _, err := refresh(t.Context(), t, cluster, r.Topic).Leader(r.TP(0)); leader.ID != moved || len(served) == 0 {
			t.Fatalf("the leader is %d, not %d: %v", leader.ID, moved, err)
		}
	})
}

func TestOneCallersRequestDoesNotSpoilTheOthers(t *testing.T) {
	virtual(t, func(t *testing.T, r *rig.Rig) {
		sockets := &rig.Sockets{Through: r.Dial}
		cluster, _ := startCluster(t, r.Brokers()[:1], sockets.Dial)
		id := refresh(t.Context(), t, cluster, r.Topic).Topics[r.Topic].ID

		old := wire.WithPins(t.Context(), wire.Pins{kmsg.Metadata: 4, kmsg.FindCoordinator: 1})
		refresh(old, t, cluster, r.Topic)
		if now := cluster.View().Topics[r.Topic].ID; now != id || id == (kafka.TopicID{}) {
			t.Fatalf("a pinned refresh changed the topic's id from %v to %v", id, now)
		}

		req := kmsg.NewPtrFindCoordinatorRequest()
		req.CoordinatorKey = strings.Repeat("x", 1<<15)
		if err := cluster.At(r.Brokers()[0], nil)(old, call(req)).Err; !errors.Is(err, wire.ErrNameTooLong) || actors.Retriable(err) {
			t.Fatalf("a name that cannot be encoded gave %v", err)
		}
		if synctest.Wait(); sockets.All()[0].Closed.Load() {
			t.Fatal("it closed the shared socket")
		}
	})
}

func TestASilentBrokerDelaysARefreshByTwoSeconds(t *testing.T) {
	virtual(t, func(t *testing.T, r *rig.Rig) {
		sockets := &rig.Sockets{Through: r.Dial}
		cluster, _ := startCluster(t, r.Brokers(), sockets.Dial)
		refresh(t.Context(), t, cluster)
		sockets.All()[0].Silent.Store(true)
		began := time.Now()
		if refresh(t.Context(), t, cluster); time.Since(began) != 2*time.Second {
			t.Fatalf("it took %v", time.Since(began))
		}
	})
}

func TestAThrottledClientWaitsAndSaysSo(t *testing.T) {
	virtual(t, func(t *testing.T, r *rig.Rig) {
		var beats rig.Log[time.Time]
		r.Fake.ControlKey(kmsg.Heartbeat.Int16(), func(req kmsg.Request) (kmsg.Response, error, bool) {
			r.Fake.KeepControl()
			if beats.Add(time.Now()); len(beats.All()) > 1 {
				return nil, nil, false
			}
			resp := req.ResponseKind().(*kmsg.HeartbeatResponse)
			resp.ThrottleMillis = 3000
			return resp, nil, true
		})
		m := r.Start(r.Config(), new(rig.Sink).Handler())
		if at := beats.WaitLen(t, 2); at[1].Sub(at[0]) != 3*time.Second {
			t.Fatalf("the next heartbeat came after %v", at[1].Sub(at[0]))
		}
		if e := rig.Await[telemetry.Throttled](m, 1); e.Pause != 3*time.Second || len(rig.Events[telemetry.ConnectionFailed](m)) > 0 {
			t.Fatalf("got %+v, and %v", e, rig.Events[telemetry.ConnectionFailed](m))
		}
	})
}
