// Package rig is what the behaviour tests share: a topic and a group on a test
// cluster, consumers that record their events, and ways to wait without sleeping.
package rig

import (
	"context"
	"fmt"
	"testing"
	"time"

	"go.uber.org/zap"
	"go.uber.org/zap/zaptest"

	"github.com/troupe-go/troupe"
	"github.com/troupe-go/troupe/internal/testcluster"
	"github.com/troupe-go/troupe/telemetry"
)

// Rig is one test's topic and group.
type Rig struct {
	*testcluster.Cluster
	T            testing.TB
	Topic, Group string
	Partitions   int
	// Protocol goes into Config.
	Protocol troupe.Protocol
}

// New creates a topic on the cluster.
func New(t testing.TB, c *testcluster.Cluster, partitions int) *Rig {
	return &Rig{Cluster: c, T: t, Topic: c.Topic(partitions), Group: c.Name("group"), Partitions: partitions}
}

// Protocols lists the group protocols that a cluster has.
func Protocols(c *testcluster.Cluster) []troupe.Protocol {
	if c.HasConsumerProtocol() {
		return []troupe.Protocol{troupe.ClassicProtocol, troupe.ConsumerProtocol}
	}
	return []troupe.Protocol{troupe.ClassicProtocol}
}

// Use sets Protocol, and skips the test if the cluster lacks it.
func (r *Rig) Use(protocol troupe.Protocol) {
	r.T.Helper()
	if protocol == troupe.ConsumerProtocol && !r.HasConsumerProtocol() {
		r.T.Skip("the brokers lack the consumer protocol")
	}
	r.Protocol = protocol
}

// Feed appends n records to each partition. Their values are testcluster.Value.
func (r *Rig) Feed(n int) { r.Fill(r.Topic, r.Partitions, n) }

// TP names a partition of the topic.
func (r *Rig) TP(partition int32) troupe.TopicPartition {
	return troupe.TopicPartition{Topic: r.Topic, Partition: partition}
}

// Offsets returns the group's committed offsets.
func (r *Rig) Offsets() map[int32]int64 { return r.Committed(r.Group, r.Topic) }

// Config reads the topic from its beginning, with short intervals and backoffs. It logs to the test.
func (r *Rig) Config() troupe.Config {
	quick := troupe.Backoff{Min: time.Millisecond, Max: 50 * time.Millisecond}
	restart := troupe.RestartPolicy{Backoff: quick}
	return troupe.Config{
		Brokers:          r.Brokers(),
		Dialer:           r.Dial,
		Group:            r.Group,
		Topics:           []string{r.Topic},
		MetadataInterval: 250 * time.Millisecond,
		Membership:       troupe.MembershipConfig{Protocol: r.Protocol, HeartbeatInterval: 100 * time.Millisecond},
		Commit:           troupe.CommitConfig{Interval: 50 * time.Millisecond},
		Failure:          troupe.FailureConfig{Backoff: quick},
		Restart:          troupe.RestartConfig{Partition: restart, Connection: restart, Manager: restart, Committer: restart},
		Logger:           zaptest.NewLogger(r.T, zaptest.Level(zap.InfoLevel)),
	}
}

// Member is a running consumer and the events that it has emitted.
type Member struct {
	*troupe.Consumer
	Events Log[telemetry.Event]
	t      testing.TB
}

// Start runs a consumer until the test ends.
func (r *Rig) Start(cfg troupe.Config, handler troupe.Handler) *Member {
	r.T.Helper()
	m := &Member{t: r.T}
	cfg.Subscribers = append([]func(telemetry.Event){m.Events.Add}, cfg.Subscribers...)
	var err error
	if m.Consumer, err = troupe.Start(context.Background(), cfg, handler); err != nil {
		r.T.Fatal(err)
	}
	r.T.Cleanup(func() {
		m.Stop()
		_ = m.Result()
	})
	return m
}

// Result waits for the consumer to end, and returns its error.
func (m *Member) Result() error {
	m.t.Helper()
	select {
	case <-m.Done():
	case <-time.After(Patience):
		m.t.Fatalf("the consumer did not stop: %+v", m.Snapshot())
	}
	return m.Wait()
}

// Close stops the consumer, and fails the test unless that is clean.
func (m *Member) Close() {
	m.t.Helper()
	m.Stop()
	if err := m.Result(); err != nil {
		m.t.Fatalf("stopping: %v", err)
	}
}

// CatchUp waits until the consumer has handled all that its partitions hold.
func (m *Member) CatchUp() {
	m.t.Helper()
	ctx, cancel := context.WithTimeout(context.Background(), Patience)
	defer cancel()
	if err := m.WaitCaughtUp(ctx); err != nil {
		m.t.Fatalf("catching up: %v: %+v", err, m.Snapshot().Partitions)
	}
}

// Events returns the events of one type that m has been seen to emit. After Close or Result, that is all of them.
func Events[E telemetry.Event](m *Member) []E { return ofType[E](m.Events.All()) }

func ofType[E telemetry.Event](events []telemetry.Event) (found []E) {
	for _, e := range events {
		if typed, ok := e.(E); ok {
			found = append(found, typed)
		}
	}
	return found
}

// Await waits for the nth event of a type, counting from 1, and returns it.
func Await[E telemetry.Event](m *Member, nth int) E {
	m.t.Helper()
	what := fmt.Sprintf("%T number %d", *new(E), nth)
	return ofType[E](m.Events.Wait(m.t, what, func(all []telemetry.Event) bool { return len(ofType[E](all)) >= nth }))[nth-1]
}
