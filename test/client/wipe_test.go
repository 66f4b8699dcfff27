package client_test

import (
	"context"
	"net"
	"sync/atomic"
	"testing"
	"testing/synctest"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/kversion"

	"github.com/troupe-go/troupe"
	"github.com/troupe-go/troupe/internal/testcluster"
	"github.com/troupe-go/troupe/telemetry"
)

// beforeAWipe returns a stage, and an empty cluster with its topic. After wipe, a client with follow finds that one at the same address.
func beforeAWipe(t *testing.T, release *kversion.Versions, newID string) (s *stage, wiped *testcluster.Cluster, follow func(*troupe.Config), wipe func()) {
	s = on(t, testcluster.Virtual(t, kfake.MaxVersions(release), kfake.ClusterID("first"), kfake.Ports(9092)), 1)
	wiped = testcluster.Virtual(t, kfake.MaxVersions(release), kfake.ClusterID(newID), kfake.Ports(9092))
	wiped.CreateTopic(s.Topic, 1)
	var current atomic.Pointer[testcluster.Cluster]
	current.Store(s.Cluster)
	follow = func(cfg *troupe.Config) {
		cfg.Dialer = func(ctx context.Context, network, addr string) (net.Conn, error) {
			return current.Load().Dial(ctx, network, addr)
		}
	}
	return s, wiped, follow, func() {
		current.Store(wiped)
		s.Fake.Close()
		synctest.Wait()
	}
}

func TestAWipeAbortsATransactionAndTheNextGoesOn(t *testing.T) {
	for name, pins := range protocols {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				s, wiped, follow, wipe := beforeAWipe(t, kversion.V4_2_0(), "second")
				client := s.connect(follow, s.transactional(pins))
				txn := s.begin(client, "before")
				wipe()
				txn.Send(s.ctx, s.to, text("lost"))
				says(t, as[*troupe.AbortableError](t, txn.Commit(s.ctx)), "the cluster has a new id")
				is(t, s.begin(client, "after").Commit(s.ctx), nil)
				s.Cluster = wiped
				s.committed("after")
			})
		})
	}
}

// Kafka gives the same producer ids out again after a wipe, and kfake does not. So this looks at the ids in the batches.
func TestNoProducerIDFromBeforeAWipeReachesTheNewCluster(t *testing.T) {
	for name, c := range map[string]struct {
		release *kversion.Versions
		newID   string
	}{
		"produce by topic id":                {kversion.V4_2_0(), "second"},
		"no topic ids":                       {kversion.V2_1_0(), "second"},
		"the same cluster id":                {kversion.V4_2_0(), "first"},
		"the same cluster id, and by a name": {kversion.V3_8_0(), "first"},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				s, wiped, follow, wipe := beforeAWipe(t, c.release, c.newID)
				client := s.connect(follow)
				s.write(client, s.to, "before")
				old := s.ReadAll(s.Topic)[0].ProducerID
				watchProduce(wiped, func(req kmsg.Request) {
					for _, b := range batchesOf(req) {
						if b.ProducerID == old || !identified(b) {
							t.Errorf("the new cluster got a batch with producer id %d", b.ProducerID)
						}
					}
				})
				wipe()

				s.write(client, troupe.To(wiped.Topic(1)), "to a new topic")
				s.write(client, s.to, "after")
				equal(t, "records", len(wiped.ReadAll(s.Topic)), 1)
				equal(t, "warnings", count[telemetry.SequenceReset](s, client), 1)
			})
		})
	}
}

// A restored cluster has its old ids, and may give out again a producer id that it gave after the backup.
func TestANewConnectionTakesANewProducerIDUnlessABatchIsInDoubt(t *testing.T) {
	virtually(t, func(t *testing.T, s *stage) {
		var l link
		client := s.connect(l.attach)
		s.write(client, s.to, "a")
		l.lose.Store(1)
		s.write(client, s.to, "in doubt")
		s.write(client, s.to, "b")
		s.write(client, s.to, "c")
		var isFirstID []bool
		log := s.ReadAll(s.Topic)
		for _, r := range log {
			isFirstID = append(isFirstID, r.ProducerID == log[0].ProducerID)
		}
		equal(t, "records with the first id", isFirstID, []bool{true, true, false, false})
		equal(t, "the last id", log[3].ProducerID, log[2].ProducerID)
	})
}

func TestABatchThatMayBeInARecreatedTopicIsNotRepeated(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := on(t, testcluster.Virtual(t, kfake.MaxVersions(kversion.V3_8_0()), kfake.Ports(9092)), 1)
		client := s.connect()
		s.write(client, s.to, "old")
		s.DeleteTopic(s.Topic)
		s.CreateTopic(s.Topic, 1)
		// Each such request is written. They go on until the client has seen the new topic.
		fault := s.Fake.Fault(kfake.Fault{Keys: []kmsg.Key{kmsg.Produce}, Err: kerr.RequestTimedOut, Count: -1})
		is(t, s.failure(client.Send(s.ctx, s.to, text("in doubt"))), troupe.ErrOutcomeUnknown, "created again")
		fault.Remove()
		s.write(client, s.to, "new")
		equal(t, "log", s.values(), []string{"in doubt", "new"})
	})
}
