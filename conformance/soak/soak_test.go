// Package soak_test keeps groups rebalancing and actors restarting, and checks that nothing piles up.
package soak_test

import (
	"context"
	"errors"
	"flag"
	"math/rand/v2"
	"net"
	"runtime"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"go.uber.org/goleak"
	"go.uber.org/zap"

	"github.com/troupe-go/troupe"
	"github.com/troupe-go/troupe/conformance/internal/treepath"
	"github.com/troupe-go/troupe/internal/rig"
	"github.com/troupe-go/troupe/internal/testcluster"
)

var length = flag.Duration("soak", 15*time.Second, "how long to soak")

const (
	partitions = 6
	// pace is the least time that a round takes.
	pace = time.Second
	// minRounds leaves enough samples to compare, however slow the machine is.
	minRounds = 12
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// soak is three groups on one topic. Each has a resident member, which shows what leaks within a consumer, and in
// every round a visitor, which shows what a consumer leaves behind.
type soak struct {
	*rig.Rig
	client *troupe.Client
	groups []*group

	sockets, calls           atomic.Int64
	visitors, kills, records int
}

type group struct {
	cfg      troupe.Config
	resident *troupe.Consumer
}

func TestGoroutinesSocketsAndHeapStayFlat(t *testing.T) {
	s := &soak{Rig: rig.New(t, testcluster.Real(t), partitions)} // kfake would keep its log in the heap that is measured
	var err error
	if s.client, err = troupe.Connect(t.Context(), s.config()); err != nil {
		t.Fatal(err)
	}
	for _, membership := range []troupe.MembershipConfig{
		{Assignors: []string{"cooperative-sticky"}}, {Assignors: []string{"range"}}, {Protocol: troupe.ConsumerProtocol},
	} {
		g := &group{cfg: s.config()}
		g.cfg.Group, g.cfg.Membership, g.cfg.Concurrency = s.Name("soak"), membership, 1+len(s.groups)
		g.cfg.Membership.HeartbeatInterval = 250 * time.Millisecond
		g.resident = s.start(g.cfg)
		s.groups = append(s.groups, g)
	}

	var samples []sample
	rounds := time.NewTicker(pace)
	defer rounds.Stop()
	for end := time.Now().Add(*length); time.Now().Before(end) || len(samples) < minRounds; <-rounds.C {
		s.round(len(samples))
		samples = append(samples, s.sample())
	}
	checkFlat(t, samples)

	var joins, restarts int64
	for _, g := range s.groups {
		s.await(g.resident.WaitCaughtUp)
		counts := g.resident.Snapshot().Counts
		joins, restarts = joins+counts["joined"], restarts+counts["actor_restarted"]
		s.stop(g.resident)
		for partition, end := range s.Ends(s.Topic) {
			if got := s.Committed(g.cfg.Group, s.Topic)[partition]; got != end {
				t.Errorf("%s committed %d of partition %d, which ends at %d", g.cfg.Group, got, partition, end)
			}
		}
	}
	s.await(s.client.Close)
	rig.Eventually(t, "every socket is closed", func() bool { return s.sockets.Load() == 0 })
	t.Logf("%d rounds: %d members came and went, the residents joined %d times, %d actors were killed and %d restarted, %d records, %d calls",
		len(samples), s.visitors, joins, s.kills, restarts, s.records, s.calls.Load())
}

func (s *soak) config() troupe.Config {
	cfg := s.Config()
	cfg.Logger, cfg.Dialer = zap.NewNop(), s.dial
	cfg.MetadataInterval, cfg.Commit.Interval, cfg.Fetch.MaxWait = 5*time.Second, time.Second, time.Second
	tireless := troupe.RestartPolicy{OnExhausted: troupe.Hold, Backoff: cfg.Failure.Backoff}
	cfg.Restart = troupe.RestartConfig{Partition: tireless, Connection: tireless, Manager: tireless, Committer: tireless}
	return cfg
}

// round sends records, kills an actor of one resident, and has a visitor take partitions from it and give them back.
func (s *soak) round(n int) {
	for range 4 * partitions {
		s.client.Send(s.T.Context(), troupe.To(s.Topic), troupe.Message{Key: []byte{byte(s.records)}, Value: make([]byte, 100)})
		s.records++
	}
	s.await(s.client.Flush)

	g := s.groups[n%len(s.groups)]
	paths := treepath.Restartable(g.resident.Snapshot().Tree)
	if g.resident.Kill(paths[rand.N(len(paths))]) {
		s.kills++
	}
	visitor := s.start(g.cfg)
	s.visitors++
	rig.Eventually(s.T, "the visitor has its share", func() bool { return len(visitor.Snapshot().Partitions) > 0 })
	s.await(visitor.WaitCaughtUp)
	s.stop(visitor)
	rig.Eventually(s.T, "the resident has every partition", func() bool { return len(g.resident.Snapshot().Partitions) == partitions })
	s.await(g.resident.WaitCaughtUp)
}

// start runs a member whose handler now and then fails or panics.
func (s *soak) start(cfg troupe.Config) *troupe.Consumer {
	c, err := troupe.Start(s.T.Context(), cfg, troupe.Each(func(context.Context, troupe.Record) error {
		switch s.calls.Add(1) % 100 {
		case 0:
			panic("planned")
		case 50:
			return errors.New("planned")
		}
		return nil
	}))
	if err != nil {
		s.T.Fatal(err)
	}
	return c
}

func (s *soak) stop(c *troupe.Consumer) {
	c.Stop()
	if err := c.Wait(); err != nil {
		s.T.Errorf("stopping: %v", err)
	}
}

func (s *soak) await(done func(context.Context) error) {
	s.T.Helper()
	ctx, cancel := context.WithTimeout(s.T.Context(), 2*rig.Patience)
	defer cancel()
	if err := done(ctx); err != nil {
		s.T.Fatal(err)
	}
}

type countedConn struct {
	net.Conn
	closed func()
}

func (c countedConn) Close() error {
	c.closed()
	return c.Conn.Close()
}

func (s *soak) dial(ctx context.Context, network, addr string) (net.Conn, error) {
	conn, err := s.Dial(ctx, network, addr)
	if err != nil {
		return nil, err
	}
	s.sockets.Add(1)
	return countedConn{conn, sync.OnceFunc(func() { s.sockets.Add(-1) })}, nil
}

func (s *soak) sample() sample {
	// The second collection empties the pools.
	runtime.GC()
	runtime.GC()
	var memory runtime.MemStats
	runtime.ReadMemStats(&memory)
	return sample{goroutines: int64(runtime.NumGoroutine()), sockets: s.sockets.Load(), heapKiB: int64(memory.HeapAlloc >> 10)}
}
