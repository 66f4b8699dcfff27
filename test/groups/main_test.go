// Package groups_test tests membership and commits through the public API, under both group protocols.
package groups_test

import (
	"context"
	"flag"
	"reflect"
	"slices"
	"testing"

	"go.uber.org/goleak"

	"github.com/troupe-go/troupe"
	"github.com/troupe-go/troupe/internal/rig"
	"github.com/troupe-go/troupe/internal/testcluster"
	"github.com/troupe-go/troupe/telemetry"
)

func TestMain(m *testing.M) {
	// These tests mostly wait, so more of them may run at once than there are cores.
	_ = flag.Set("test.parallel", "6")
	goleak.VerifyTestMain(m)
}

// scene is a rig whose partitions begin with ten records each, and a sink for them.
type scene struct {
	*rig.Rig
	sink rig.Sink
}

const fed = 10

func newScene(t *testing.T, protocol troupe.Protocol, partitions int) *scene {
	t.Parallel()
	s := &scene{Rig: rig.New(t, testcluster.New(t), partitions)}
	s.Use(protocol)
	s.Feed(fed)
	return s
}

// both runs a test under each protocol.
func both(t *testing.T, partitions int, test func(*testing.T, *scene)) {
	t.Parallel()
	for _, protocol := range []troupe.Protocol{troupe.ClassicProtocol, troupe.ConsumerProtocol} {
		t.Run(string(protocol), func(t *testing.T) { test(t, newScene(t, protocol, partitions)) })
	}
}

type option = func(*troupe.Config)

func (s *scene) config(options ...option) troupe.Config {
	cfg := s.Config()
	for _, apply := range options {
		apply(&cfg)
	}
	return cfg
}

// member starts a consumer that feeds the sink.
func (s *scene) member(options ...option) *rig.Member {
	return s.Start(s.config(options...), s.sink.Handler())
}

// caughtUp starts a member, and waits until it has handled and committed all that it owns.
func (s *scene) caughtUp(options ...option) *rig.Member {
	s.T.Helper()
	m := s.member(options...)
	flush(s.T, m)
	return m
}

func flush(t testing.TB, m *rig.Member) {
	t.Helper()
	m.CatchUp()
	rig.Is(t, m.Commit(patiently(t)), nil)
}

// complete stops the members once the sink has n records of each partition, and
// checks that it has them once each, in order, and that they are committed.
func (s *scene) complete(n int, members ...*rig.Member) {
	s.T.Helper()
	s.sink.Exactly(s.T, s.Partitions, n)
	for _, m := range members {
		m.Close()
	}
	s.sink.Exactly(s.T, s.Partitions, n)
	rig.Equal(s.T, "committed", s.Offsets(), s.Ends(s.Topic))
}

// awaitCommitted waits until the group has committed all that the topic holds.
func (s *scene) awaitCommitted() {
	s.T.Helper()
	ends := s.Ends(s.Topic)
	rig.Eventually(s.T, "everything is committed", func() bool { return reflect.DeepEqual(s.Offsets(), ends) })
}

func owned(m *rig.Member) (partitions []troupe.TopicPartition) {
	for _, p := range m.Snapshot().Partitions {
		partitions = append(partitions, p.TopicPartition)
	}
	return partitions
}

// awaitShares waits until each member is settled, with n partitions that have started.
func awaitShares(t testing.TB, n int, members ...*rig.Member) {
	t.Helper()
	rig.Eventually(t, "each member has its share", func() bool {
		return !slices.ContainsFunc(members, func(m *rig.Member) bool {
			s := m.Snapshot()
			return !s.Member.Settled || len(s.Partitions) != n ||
				slices.ContainsFunc(s.Partitions, func(p telemetry.Partition) bool { return p.State == telemetry.Starting })
		})
	})
}

func topics(names ...string) option { return func(c *troupe.Config) { c.Topics = names } }

func instance(id string) option { return func(c *troupe.Config) { c.Membership.InstanceID = id } }

func assignors(names ...string) option {
	return func(c *troupe.Config) { c.Membership.Assignors = names }
}

func latest(c *troupe.Config) { c.StartAt = troupe.Latest }

func patiently(t testing.TB) context.Context {
	ctx, cancel := context.WithTimeout(context.Background(), rig.Patience)
	t.Cleanup(cancel)
	return ctx
}

// count is the number of a member's events of one type.
func count[E telemetry.Event](m *rig.Member) int { return len(rig.Events[E](m)) }
