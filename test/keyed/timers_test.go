package keyed_test

import (
	"context"
	"fmt"
	"runtime"
	"sync/atomic"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/troupe-go/troupe"
	"github.com/troupe-go/troupe/internal/rig"
	"github.com/troupe-go/troupe/telemetry"
)

const idle = 30 * time.Minute

// sessions counts a key's records until none has been stamped for a while, and then emits the count.
func (s *scene) sessions() actor {
	return actor{
		Record: func(_ context.Context, k *key, r troupe.Record) error {
			k.State.Count++
			k.SetTimer("idle", r.Timestamp.Add(idle))
			if s.isBroken(k.Key) {
				return errBroken
			}
			return nil
		},
		Timer: func(_ context.Context, k *key, name string) error {
			closed := troupe.Message{Key: k.Key, Value: fmt.Append(nil, name, " ", k.State.Count)}
			k.Delete()
			return k.Emit(troupe.To(s.out), closed)
		},
	}
}

func (s *scene) closed() map[string][]string {
	sessions := map[string][]string{}
	for _, r := range s.ReadAll(s.out) {
		sessions[string(r.Key)] = append(sessions[string(r.Key)], string(r.Value))
	}
	return sessions
}

func each(keys int, sessions ...string) map[string][]string {
	all := map[string][]string{}
	for n := range keys {
		all[name(n)] = sessions
	}
	return all
}

// quietly spares a long virtual time its heartbeats and polls.
func (s *scene) quietly() {
	s.cfg.Fetch.MaxWait, s.cfg.Membership.HeartbeatInterval, s.cfg.MetadataInterval = 20*time.Second, 10*time.Second, 10*time.Minute
}

func TestTimersFireOnceOnAQuietPartitionAndOutliveItsOwner(t *testing.T) {
	virtual(t, 2, func(t *testing.T, s *scene) {
		s.quietly()
		s.feed(1000, 2)
		_, m := s.start(s.sessions())
		m.CatchUp()
		rig.Equal(t, "the keys with timers", m.Snapshot().Partitions[0].Timers.Keys+m.Snapshot().Partitions[1].Timers.Keys, 1000)
		m.Close()

		actors, m := s.start(s.sessions())
		passTime(idle - time.Minute)
		rig.Equal(t, "the sessions that closed early", len(s.closed()), 0)
		passTime(time.Minute + time.Second)
		rig.Equal(t, "the sessions", s.closed(), each(1000, "idle 2"))
		rig.Equal(t, "what is left", len(s.counts(actors)), 0)
		m.Close()

		s.start(s.sessions())
		passTime(time.Minute)
		rig.Equal(t, "the sessions after a restart", s.closed(), each(1000, "idle 2"))
	})
}

func TestOverdueTimersKeepTheirPlaceInABacklog(t *testing.T) {
	for _, concurrency := range []int{1, 8} {
		virtual(t, 1, func(t *testing.T, s *scene) {
			s.cfg.Concurrency = concurrency
			s.feed(300, 1)
			_, m := s.start(s.sessions())
			m.CatchUp()
			m.Close()
			// While nobody runs, each session is renewed four times, ends, and is followed by another.
			for _, wait := range []time.Duration{20 * time.Minute, 20 * time.Minute, 20 * time.Minute, 20 * time.Minute, time.Hour} {
				passTime(wait)
				s.feed(300, 1)
			}
			passTime(time.Hour)
			s.start(s.sessions())
			passTime(time.Minute)
			rig.Equal(t, "the sessions", s.closed(), each(300, "idle 5", "idle 1"))
		})
	}
}

func TestTimersWaitForTheBacklogOfEveryTopic(t *testing.T) {
	virtual(t, 1, func(t *testing.T, s *scene) {
		clicks := s.Cluster.Topic(1)
		s.cfg.Topics = []string{s.Topic, clicks}
		s.feed(10, 1)
		passTime(20 * time.Minute)
		s.feedTo(clicks, 10, 1)
		passTime(time.Hour)
		_, m := s.start(s.sessions())
		m.Pause(troupe.TopicPartition{Topic: clicks})
		passTime(time.Minute)
		rig.Equal(t, "the sessions that closed early", len(s.closed()), 0)
		m.Resume()
		passTime(time.Minute)
		rig.Equal(t, "the sessions", s.closed(), each(10, "idle 2"))
	})
}

func TestATimerThatFailsHoldsOnlyItsKey(t *testing.T) {
	faults := map[string]func(context.Context) error{
		"error": func(context.Context) error { return errBroken },
		"panic": func(context.Context) error { panic(errBroken) },
		"hang":  func(ctx context.Context) error { <-ctx.Done(); return nil },
	}
	for kind, fault := range faults {
		t.Run(kind, func(t *testing.T) {
			virtual(t, 1, func(t *testing.T, s *scene) {
				var mended atomic.Bool
				s.cfg.Failure.Then, s.cfg.HandlerTimeout = troupe.DeadLetter, 5*time.Second
				sessions := s.sessions()
				a := actor{Record: sessions.Record, Timer: func(ctx context.Context, k *key, timer string) error {
					err := sessions.Timer(ctx, k, timer)
					if string(k.Key) == name(0) && !mended.Load() {
						return fault(ctx)
					}
					return err
				}}
				for range 2 {
					s.feed(5, 1)
					passTime(time.Hour)
				}
				_, m := s.start(a)
				passTime(5 * time.Minute)
				want := each(5, "idle 1", "idle 1")
				delete(want, name(0))
				rig.Equal(t, "the other keys' sessions", s.closed(), want)
				rig.Equal(t, "the failing timers", m.Snapshot().Partitions[0].Timers.Failing, 1)
				rig.Await[telemetry.TimerFailed](m, 3)

				mended.Store(true)
				passTime(2 * time.Minute)
				rig.Equal(t, "the sessions", s.closed(), each(5, "idle 1", "idle 1"))
				rig.Equal(t, "the timers", *m.Snapshot().Partitions[0].Timers, telemetry.Timers{})
			})
		})
	}
}

func TestTimersGetAProbeWhileAllRecordsWaitForThem(t *testing.T) {
	virtual(t, 2, func(t *testing.T, s *scene) {
		var calls atomic.Int64
		s.cfg.RateLimit = "20/s"
		sessions := s.sessions()
		for range 2 {
			s.feed(8, 1)
			passTime(time.Hour)
		}
		s.cfg.Failure.Backoff = troupe.Backoff{Min: time.Second, Max: time.Second}
		s.start(actor{Record: sessions.Record, Timer: func(ctx context.Context, k *key, timer string) error {
			switch n := calls.Add(1); {
			case n <= 8:
				return errBroken
			case n == 9:
				return troupe.Outage(time.Second, errBroken)
			}
			return sessions.Timer(ctx, k, timer)
		}})
		passTime(time.Minute)
		rig.Equal(t, "the sessions", s.closed(), each(8, "idle 1", "idle 1"))
	})
}

func TestTheTimersOfAKeyWaitForItsRecords(t *testing.T) {
	for _, action := range []troupe.Action{troupe.Hold, troupe.Park} {
		virtual(t, 1, func(t *testing.T, s *scene) {
			s.quietly()
			s.cfg.Failure.Then = action
			s.feed(3, 1)
			_, m := s.start(s.sessions())
			m.CatchUp()
			s.setBroken(0, true)
			s.feed(3, 1)
			passTime(idle + time.Minute)
			rig.Equal(t, "the other keys' sessions", s.closed(), map[string][]string{name(1): {"idle 2"}, name(2): {"idle 2"}})
			s.setBroken(0, false)
			passTime(time.Minute)
			rig.Equal(t, "the sessions", s.closed(), each(3, "idle 2"))
		})
	}
}

func TestNamedTimersAreReplacedCancelledAndRepeated(t *testing.T) {
	virtual(t, 1, func(t *testing.T, s *scene) {
		var fired rig.Log[string]
		var began time.Time
		s.Produce([]*kgo.Record{s.record(s.Topic, name(0), nil)}...)
		s.start(actor{
			Record: func(_ context.Context, k *key, _ troupe.Record) error {
				began = time.Now().Truncate(time.Second)
				for timer, seconds := range map[string]time.Duration{"cancelled": 1, "replaced": 2, "repeated": 3} {
					k.SetTimer(timer, began.Add(seconds*time.Second))
				}
				k.CancelTimer("cancelled")
				at, _ := k.Timer("replaced")
				k.SetTimer("replaced", at.Add(3*time.Second))
				return nil
			},
			Timer: func(_ context.Context, k *key, timer string) error {
				fired.Add(fmt.Sprint(timer, " ", time.Since(began)))
				if timer == "repeated" && k.State.Count < 2 {
					k.State.Count++
					k.SetTimer(timer, time.Now().Add(3*time.Second))
				}
				return nil
			},
		})
		passTime(time.Minute)
		rig.Equal(t, "the timers", fired.All(), []string{"repeated 3s", "replaced 5s", "repeated 6s", "repeated 9s"})
	})
}

func TestATimerThatRunsBeforeARecordSpendsNoneOfItsAttempts(t *testing.T) {
	const timeout, slow = 5 * time.Second, 4 * time.Second
	faults := map[string]func(context.Context){
		"panic":  func(context.Context) { panic(errBroken) },
		"Goexit": func(context.Context) { runtime.Goexit() },
		"hang":   func(ctx context.Context) { <-ctx.Done() },
		"slow":   func(context.Context) { time.Sleep(slow) },
	}
	for kind, fault := range faults {
		t.Run(kind, func(t *testing.T) {
			virtual(t, 1, func(t *testing.T, s *scene) {
				s.cfg.Failure.Then, s.cfg.Failure.Attempts, s.cfg.HandlerTimeout = troupe.DeadLetter, 1, timeout
				s.feed(1, 1)
				passTime(time.Hour)
				s.feed(1, 1)
				passTime(time.Hour)
				var firings atomic.Int32
				sessions := s.sessions()
				s.start(actor{
					Record: func(ctx context.Context, k *key, r troupe.Record) error {
						time.Sleep(slow)
						return sessions.Record(ctx, k, r)
					},
					Timer: func(ctx context.Context, k *key, timer string) error {
						if firings.Add(1) == 1 {
							fault(ctx)
						}
						return sessions.Timer(ctx, k, timer)
					},
				})
				passTime(time.Minute)
				rig.Equal(t, "the sessions", s.closed(), each(1, "idle 1", "idle 1"))
			})
		})
	}
}
