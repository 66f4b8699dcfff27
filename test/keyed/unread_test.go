package keyed_test

import (
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/troupe-go/troupe"
	"github.com/troupe-go/troupe/internal/rig"
)

// The partition is caught up when it stops being read. The renewals come after that, and before the timers' time.
func TestTimersWaitForRecordsThatCameWhileNothingWasRead(t *testing.T) {
	pause := func(topic int) func(*scene, *rig.Member) func() {
		return func(s *scene, m *rig.Member) func() {
			m.Pause(troupe.TopicPartition{Topic: s.cfg.Topics[topic]})
			return func() { m.Resume() }
		}
	}
	for kind, c := range map[string]struct {
		topic int
		stop  func(*scene, *rig.Member) (resume func())
	}{
		"a pause":                   {0, pause(0)},
		"a pause of a joined topic": {1, pause(1)},
		"fetches that fail": {0, func(s *scene, _ *rig.Member) func() {
			return s.Fake.Fault(kfake.Fault{Keys: []kmsg.Key{kmsg.Fetch}, Topic: s.Topic, Err: kerr.NotLeaderForPartition, Count: -1}).Remove
		}},
	} {
		for _, early := range []time.Duration{time.Second, 10 * time.Minute} {
			t.Run(kind+"/"+early.String(), func(t *testing.T) {
				virtual(t, 1, func(t *testing.T, s *scene) {
					s.quietly()
					s.cfg.Topics = []string{s.Topic, s.Cluster.Topic(1)}
					s.feed(3, 1)
					due := time.Now().Add(idle)
					_, m := s.start(s.sessions())
					passTime(10 * time.Minute)
					resume := c.stop(s, m)
					passTime(time.Until(due) - early)
					s.feedTo(s.cfg.Topics[c.topic], 3, 1)
					passTime(early + time.Second)
					resume()
					passTime(idle + time.Minute)
					rig.Equal(t, "the sessions", s.closed(), each(3, "idle 2"))
				})
			})
		}
	}
}
