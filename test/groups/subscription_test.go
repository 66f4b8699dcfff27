package groups_test

import (
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/troupe-go/troupe"
	"github.com/troupe-go/troupe/internal/rig"
	"github.com/troupe-go/troupe/telemetry"
)

type metadata = *kmsg.MetadataRequest

func (s *scene) assigned(partitions troupe.Partitions) option {
	return func(c *troupe.Config) { c.Topics, c.Assign = nil, map[string]troupe.Partitions{s.Topic: partitions} }
}

func groupless(c *troupe.Config) { c.Group = "" }

func pattern(text string) option {
	return func(c *troupe.Config) { c.Topics, c.TopicPattern = nil, text }
}

func incurious(c *troupe.Config) { c.MetadataInterval = time.Hour }

// perTopic counts the sink's records, once it has n.
func (s *scene) perTopic(n int) map[string]int {
	counts := map[string]int{}
	for _, r := range s.sink.WaitLen(s.T, n) {
		counts[r.Topic]++
	}
	return counts
}

func TestATopicThatDoesNotExistYetIsAwaitedAndReadFromItsBeginning(t *testing.T) {
	both(t, 2, func(t *testing.T, s *scene) {
		var l link
		s.Topic = s.Name("late")
		m := s.member(l.through, latest, incurious)
		rig.Equal(t, "missing", rig.Await[telemetry.TopicMissing](m, 1).Topic, s.Topic)
		release := hold[metadata](&l)
		s.CreateTopic(s.Topic, 2)
		s.Feed(fed)
		release()
		s.complete(fed, m)
	})
}

func TestATopicRecreatedUnseenIsReadFromItsBeginningEvenIfItsOffsetsAreGone(t *testing.T) {
	both(t, 2, func(t *testing.T, s *scene) {
		var l link
		m := s.caughtUp(l.through, latest)
		release := hold[metadata](&l)
		kill(t, m, managerPath)
		rig.Await[telemetry.Lost](m, 1)
		s.DeleteTopic(s.Topic)
		s.CreateTopic(s.Topic, 2)
		s.Feed(3)
		release()
		s.complete(3, m)
	})
}

func TestAPatternMatchesWholeNamesAndPicksUpNewTopics(t *testing.T) {
	both(t, 1, func(t *testing.T, s *scene) {
		var l link
		m := s.caughtUp(l.through, pattern(s.Topic+`(\.[a-z])?`), latest)
		release := hold[metadata](&l)
		for _, suffix := range []string{".ab", ".a"} {
			s.CreateTopic(s.Topic+suffix, 1)
			s.Fill(s.Topic+suffix, 1, fed)
		}
		release()
		s.Feed(1)
		rig.Equal(t, "records", s.perTopic(fed+1), map[string]int{s.Topic: 1, s.Topic + ".a": fed})
		rig.Equal(t, "owned", len(owned(m)), 2)

		s.DeleteTopic(s.Topic + ".a")
		awaitShares(t, 1, m)
		m.Close()
	})
}

func TestAPatternThatMatchesNothingYetWaits(t *testing.T) {
	both(t, 1, func(t *testing.T, s *scene) {
		s.Topic = s.Name("late")
		m := s.caughtUp(pattern(s.Topic), latest)
		s.CreateTopic(s.Topic, 1)
		s.Feed(fed)
		s.complete(fed, m)
	})
}

func TestEachMemberGetsOnlyItsTopicsAndTheLeaderWatchesThemAll(t *testing.T) {
	both(t, 2, func(t *testing.T, s *scene) {
		other := s.Cluster.Topic(1)
		leader := s.caughtUp(topics(other))
		follower := s.caughtUp(incurious)
		s.AddPartitions(s.Topic, 3)
		awaitShares(t, 3, follower)
		rig.Equal(t, "the follower's", owned(follower), []troupe.TopicPartition{s.TP(0), s.TP(1), s.TP(2)})
		rig.Equal(t, "the leader's", owned(leader), []troupe.TopicPartition{{Topic: other}})
	})
}

func TestSubscribeChangesTheTopicsOfARunningMember(t *testing.T) {
	both(t, 2, func(t *testing.T, s *scene) {
		other := s.Cluster.Topic(1)
		s.Fill(other, 1, fed)
		m := s.member(hourly, incurious)
		m.CatchUp()
		subscribe := func(topics ...string) {
			rig.Is(t, m.Subscribe(troupe.Subscription{Topics: topics}), nil)
			m.CatchUp()
		}
		subscribe(s.Topic, other)
		rig.Equal(t, "records", s.perTopic(0), map[string]int{s.Topic: 2 * fed, other: fed})
		rig.Equal(t, "revocations", count[telemetry.Revoked](m), 0)

		subscribe(other)
		awaitShares(t, 1, m)
		rig.Equal(t, "committed", s.Offsets(), s.Ends(s.Topic))
		s.Feed(1)
		subscribe(s.Topic)
		rig.Equal(t, "records", s.perTopic(0), map[string]int{s.Topic: 2*fed + 2, other: fed})

		_ = rig.ErrorAs[*troupe.ConfigError](t, m.Subscribe(troupe.Subscription{}))
		rig.Equal(t, "a manual assignment is refused", m.Subscribe(troupe.Subscription{Assign: map[string]troupe.Partitions{other: nil}}) != nil, true)
	})
}

func TestAManualAssignmentKeepsItsOffsetsInAGroupThatItNeverJoins(t *testing.T) {
	s := newScene(t, "", 3)
	var l link
	s.caughtUp(l.through, s.assigned(troupe.Partitions{0, 2})).Close()
	rig.Equal(t, "committed", s.Offsets(), map[int32]int64{0: fed, 2: fed})
	s.complete(fed, s.member(l.through, s.assigned(nil)))
	rig.Equal(t, "joins", len(sent[*kmsg.JoinGroupRequest](&l)), 0)
}

func TestAManualAssignmentWithNoGroupNeedsNoCoordinatorAndMayChange(t *testing.T) {
	s := newScene(t, "", 2)
	var l link
	m := s.caughtUp(l.through, s.assigned(troupe.Partitions{1}), groupless)
	rig.Equal(t, "owned", owned(m), []troupe.TopicPartition{s.TP(1)})
	for _, partitions := range []troupe.Partitions{{0}, nil} {
		rig.Is(t, m.Subscribe(troupe.Subscription{Assign: map[string]troupe.Partitions{s.Topic: partitions}}), nil)
		m.CatchUp()
	}
	s.sink.Exactly(t, 2, fed)
	s.AddPartitions(s.Topic, 3)
	awaitShares(t, 3, m)
	m.Close()
	rig.Equal(t, "coordinator lookups", len(sent[*kmsg.FindCoordinatorRequest](&l)), 0)
}

func TestStartOffsetsApplyOnlyWhereNothingIsCommitted(t *testing.T) {
	both(t, 3, func(t *testing.T, s *scene) {
		s.Commit(s.Group, s.Topic, 0, 8, "")
		s.caughtUp(latest, func(c *troupe.Config) { c.StartOffsets = map[string]map[int32]int64{s.Topic: {0: 2, 1: 4}} })
		rig.Equal(t, "records", [][]int64{s.sink.Offsets(0), s.sink.Offsets(1), s.sink.Offsets(2)}, [][]int64{rig.Range(8, fed), rig.Range(4, fed), nil})
		rig.Equal(t, "committed", s.Offsets(), s.Ends(s.Topic))
	})
}
