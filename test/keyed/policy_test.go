package keyed_test

import (
	"testing"
	"time"

	"github.com/troupe-go/troupe"
	"github.com/troupe-go/troupe/internal/envelope"
	"github.com/troupe-go/troupe/internal/rig"
	"github.com/troupe-go/troupe/telemetry"
)

func TestAParkedKeyDrainsIntoItsStateOnce(t *testing.T) {
	for _, concurrency := range []int{1, 8} {
		virtual(t, 2, func(t *testing.T, s *scene) {
			s.cfg.Failure.Then, s.cfg.Concurrency = troupe.Park, concurrency
			s.feed(20, 5)
			_, m := s.counter()
			m.CatchUp()
			s.setBroken(3, true)
			s.feed(20, 100)
			m.CatchUp()
			rig.Equal(t, "the parked records", m.Parked()[0].Records, 100)
			m.Close()

			actors, m := s.counter()
			s.feed(20, 5)
			m.CatchUp()
			s.setBroken(3, false)
			passTime(time.Minute)
			rig.Equal(t, "the parked keys", len(m.Parked()), 0)
			s.exact(actors)
			s.inOrder()
		})
	}
}

func TestRetriesChangeTheSameState(t *testing.T) {
	virtual(t, 2, func(t *testing.T, s *scene) {
		s.cfg.Failure.RetryDelays = []time.Duration{time.Minute}
		s.setBroken(3, true)
		s.feed(20, 10)
		_, m := s.counter()
		rig.Await[telemetry.RetryScheduled](m, 10)
		m.Close()

		s.setBroken(3, false)
		s.feed(20, 10)
		actors, _ := s.counter()
		passTime(2 * time.Minute)
		s.exact(actors)
	})
}

// A record that was set aside lies past one that is held, so the commit's offset does not cover it.
func TestARecordThatWasSetAsideStaysSoAfterARestart(t *testing.T) {
	for _, action := range []troupe.Action{troupe.Skip, troupe.DeadLetter} {
		virtual(t, 1, func(t *testing.T, s *scene) {
			s.setBroken(0, true)
			s.setBroken(1, true)
			s.feed(3, 1)
			_, m := s.counter()
			passTime(time.Minute)
			rig.Is(t, m.Release(t.Context(), s.TP(0), 1, action), nil)
			passTime(time.Second)
			m.Close()

			s.setBroken(0, false)
			s.setBroken(1, false)
			delete(s.sent, name(1))
			actors, m := s.counter()
			m.CatchUp()
			s.exact(actors)
			if action == troupe.DeadLetter {
				rig.Equal(t, "the dead letters", len(s.ReadAll(envelope.DeadLetterTopic(s.Group))), 1)
			}
		})
	}
}

func TestStateIsExactWhateverActorIsKilled(t *testing.T) {
	virtual(t, 2, func(t *testing.T, s *scene) {
		for _, policy := range []*troupe.RestartPolicy{&s.cfg.Restart.Partition, &s.cfg.Restart.Manager, &s.cfg.Restart.Committer} {
			policy.MaxRestarts = 1000
		}
		s.cfg.RateLimit = "500/s"
		s.feed(100, 60)
		actors, m := s.counter()
		for _, path := range []string{"member/partitions/" + s.TP(0).String(), "committer", "member/manager", "member/partitions/" + s.TP(1).String()} {
			passTime(1130 * time.Millisecond)
			rig.Eventually(t, path+" runs", func() bool { return m.Kill("consumer/" + path) })
		}
		passTime(time.Minute)
		m.CatchUp()
		s.exact(actors)
		s.inOrder()
	})
}
