package groups_test

import (
	"context"
	"testing"
	"time"

	"github.com/troupe-go/troupe"
	"github.com/troupe-go/troupe/internal/rig"
	"github.com/troupe-go/troupe/telemetry"
	"github.com/troupe-go/troupe/troupetest"
)

const (
	managerPath    = "consumer/member/manager"
	partitionsPath = "consumer/member/partitions"
	committerPath  = "consumer/committer"
)

// kill crashes an actor as soon as it is running.
func kill(t testing.TB, m *rig.Member, path string) {
	t.Helper()
	rig.Eventually(t, path+" can be killed", func() bool { return m.Kill(path) })
}

func TestAKilledMemberComesBackUnderItsID(t *testing.T) {
	for name, path := range map[string]string{"manager": managerPath, "partitions": partitionsPath} {
		t.Run(name, func(t *testing.T) {
			both(t, 3, func(t *testing.T, s *scene) {
				m := s.caughtUp()
				id := m.Snapshot().Member.ID
				kill(t, m, path)
				rig.Equal(t, "restarted", rig.Await[telemetry.ActorRestarted](m, 1).Path, path)
				rig.Equal(t, "lost", len(rig.Await[telemetry.Lost](m, 1).Partitions), 3)
				s.Feed(fed)
				s.sink.Exactly(t, 3, 2*fed)
				rig.Equal(t, "member id", m.Snapshot().Member.ID, id)
				s.complete(2*fed, m)
			})
		})
	}
}

func TestAKilledStaticMemberComesBack(t *testing.T) {
	both(t, 2, func(t *testing.T, s *scene) {
		m := s.caughtUp(instance("one"))
		kill(t, m, managerPath)
		rig.Await[telemetry.Lost](m, 1)
		s.Feed(fed)
		s.complete(2*fed, m)
	})
}

func TestAKilledCommitterFinishesTheCommitThatItHad(t *testing.T) {
	both(t, 3, func(t *testing.T, s *scene) {
		var l link
		m := s.member(l.through, manual)
		m.CatchUp()
		release, committed := hold[commit](&l), make(chan error)
		ctx := patiently(t)
		awaitMore[commit](t, &l, 1, func() { go func() { committed <- m.Commit(ctx) }() })
		awaitMore[commit](t, &l, 1, func() { kill(t, m, committerPath) })
		release()
		rig.Is(t, <-committed, nil)
		s.complete(fed, m)
		rig.Equal(t, "assignments", count[telemetry.Assigned](m), 1)
	})
}

func TestRestartPoliciesComeFromTheConfig(t *testing.T) {
	for path, policy := range map[string]func(*troupe.Config) *troupe.RestartPolicy{
		managerPath:   func(c *troupe.Config) *troupe.RestartPolicy { return &c.Restart.Manager },
		committerPath: func(c *troupe.Config) *troupe.RestartPolicy { return &c.Restart.Committer },
	} {
		t.Run(path, func(t *testing.T) {
			s := newScene(t, troupe.ClassicProtocol, 1)
			start := func(edit func(*troupe.RestartPolicy)) *rig.Member {
				s.Group = s.Name("group") // a consumer that gave up has not left its own
				return s.caughtUp(func(c *troupe.Config) {
					policy(c).MaxRestarts, policy(c).Window = 1, time.Hour
					edit(policy(c))
				})
			}
			killTwice := func(m *rig.Member) *rig.Member {
				kill(t, m, path)
				rig.Await[telemetry.ActorRestarted](m, 1)
				kill(t, m, path)
				return m
			}

			rig.Is(t, killTwice(start(func(*troupe.RestartPolicy) {})).Result(), troupe.ErrRestartsExhausted)

			held := killTwice(start(func(p *troupe.RestartPolicy) { p.OnExhausted = troupe.Hold }))
			rig.Equal(t, "exhausted", rig.Await[telemetry.ActorRestarted](held, 2).Exhausted, true)
			s.Feed(1)
			s.awaitCommitted()
			held.Close()

			temporary := start(func(p *troupe.RestartPolicy) { p.Type = troupe.Temporary })
			kill(t, temporary, path)
			rig.Equal(t, "it failed", temporary.Result() != nil, true)
			rig.Equal(t, "restarts", count[telemetry.ActorRestarted](temporary), 0)
		})
	}
}

func TestAStopDoesNotWaitOutTheManagersBackoff(t *testing.T) {
	both(t, 1, func(t *testing.T, s *scene) {
		m := s.caughtUp(func(c *troupe.Config) { c.Restart.Manager.Backoff = troupe.Backoff{Min: time.Hour, Max: time.Hour} })
		kill(t, m, managerPath)
		rig.Await[telemetry.ActorRestarted](m, 1)
		s.complete(fed, m)
	})
}

func TestARestartDoesNotApplyStartAtAgainWithoutAGroup(t *testing.T) {
	s := newScene(t, "", 1)
	var l link
	m := s.caughtUp(l.through, s.assigned(nil), groupless, latest)
	release := hold[metadata](&l)
	kill(t, m, managerPath)
	rig.Await[telemetry.Lost](m, 1)
	s.Feed(1)
	release()
	rig.Equal(t, "offset", s.sink.WaitLen(t, 1)[0].Offset, fed)
}

func TestATopicThatAppearsDuringARestartIsReadFromItsBeginning(t *testing.T) {
	both(t, 1, func(t *testing.T, s *scene) {
		var l link
		m := s.caughtUp(l.through, pattern(s.Topic+".*"), latest)
		release := hold[metadata](&l)
		kill(t, m, managerPath)
		rig.Await[telemetry.Lost](m, 1)
		s.CreateTopic(s.Topic+".new", 1)
		s.Fill(s.Topic+".new", 1, fed)
		release()
		s.sink.Exactly(t, 1, fed)
	})
}

func TestAMemberThatWaitsForADeadOneSaysSoOnce(t *testing.T) {
	troupetest.Run(t, func(t *testing.T, k *troupetest.Cluster) {
		k.Feed("orders", "a")
		cfg := troupe.Config{Group: "billing", Topics: []string{"orders"}}
		cfg.Membership = troupe.MembershipConfig{Protocol: troupe.ClassicProtocol, SessionTimeout: 45 * time.Second}
		handler := troupe.Each(func(context.Context, troupe.Record) error { return nil })
		dead := k.Start(cfg, handler)
		dead.WaitHandled()
		dead.Crash()
		next := k.Start(cfg, handler)
		troupetest.WaitEvent[telemetry.Assigned](next)
		rig.Equal(t, "reports by the first member", len(troupetest.Events[telemetry.JoinSlow](dead)), 0)
		rig.Equal(t, "reports by the next", len(troupetest.Events[telemetry.JoinSlow](next)), 1)
	})
}
