// Package control_test tests the members' side of group_control. The command's tests have the operator's side.
package control_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"
	"go.uber.org/goleak"

	"github.com/troupe-go/troupe"
	"github.com/troupe-go/troupe/internal/control"
	"github.com/troupe-go/troupe/internal/envelope"
	"github.com/troupe-go/troupe/internal/rig"
	"github.com/troupe-go/troupe/internal/testcluster"
	"github.com/troupe-go/troupe/telemetry"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

var everything = telemetry.Scope{Partition: -1}

type group struct {
	*rig.Rig
	cfg      troupe.Config
	operator *troupe.Client
	handled  atomic.Int64
}

// virtual runs a test on a fake clock, with two partitions, a control topic and default settings.
func virtual(t *testing.T, test func(*testing.T, *group)) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		g := &group{Rig: rig.New(t, testcluster.Virtual(t), 2)}
		quick := g.Config()
		g.cfg = troupe.Config{Brokers: quick.Brokers, Dialer: quick.Dialer, Logger: quick.Logger, Group: g.Group, Topics: quick.Topics, GroupControl: true}
		g.CreateTopic(envelope.ControlTopic(g.Group), 2, "cleanup.policy=compact")
		var err error
		g.operator, err = troupe.Connect(t.Context(), g.cfg)
		rig.Is(t, err, nil)
		t.Cleanup(func() { rig.Is(t, g.operator.Close(context.Background()), nil) })
		test(t, g)
	})
}

func (g *group) run() *rig.Member {
	return g.Start(g.cfg, troupe.Each(func(context.Context, troupe.Record) error { g.handled.Add(1); return nil }))
}

func (g *group) order(m troupe.Message) {
	_, err := g.operator.SendSync(g.T.Context(), troupe.To(envelope.ControlTopic(g.Group)).Partition(control.Orders), m)
	rig.Is(g.T, err, nil)
}

func (g *group) settlesAt(handled int64) {
	g.T.Helper()
	time.Sleep(time.Minute)
	rig.Equal(g.T, "handled", g.handled.Load(), handled)
}

// stallTopic leaves lookups of the control topic's settings unanswered, until the result is called.
func (g *group) stallTopic() (resume func()) {
	resumed := make(chan struct{})
	g.Fake.ControlKey(kmsg.DescribeConfigs.Int16(), func(kmsg.Request) (kmsg.Response, error, bool) {
		g.Fake.KeepControl()
		select {
		case <-resumed:
			return nil, nil, false
		default:
			return nil, errors.New("hang up"), true
		}
	})
	return func() { close(resumed) }
}

func TestAPauseOutlastsRestartsAndOnlyAnOrderLiftsIt(t *testing.T) {
	virtual(t, func(t *testing.T, g *group) {
		g.order(control.PauseMessage(telemetry.Scope(g.TP(0)), "ann@desk"))
		g.Feed(5)
		first := g.run()
		g.settlesAt(5)
		rig.Equal(t, "logged", rig.Events[telemetry.OrderTaken](first), []telemetry.OrderTaken{{Order: "pause", Target: g.TP(0).String(), By: "ann@desk"}})
		second := g.run()
		g.settlesAt(5)
		first.Close()
		second.Resume()
		rig.Equal(t, "killed", second.Kill("consumer/control") && second.Kill("consumer/member/manager"), true)
		g.settlesAt(5)

		second.Pause(g.TP(0))
		g.order(control.ResumeMessage(telemetry.Scope(g.TP(0)), "bob@desk"))
		g.settlesAt(5)
		second.Resume()
		g.settlesAt(10)
		rig.Equal(t, "logged", rig.Events[telemetry.OrderTaken](second)[1:], []telemetry.OrderTaken{{Order: "resume", Target: g.TP(0).String(), By: "bob@desk"}})
	})
}

func TestAMemberWaitsForThePausesOnceAndForRequestTimeoutAtMost(t *testing.T) {
	virtual(t, func(t *testing.T, g *group) {
		g.order(control.PauseMessage(everything, "ann"))
		g.Feed(5)
		resume, m := g.stallTopic(), g.run()
		rig.Await[telemetry.Assigned](m, 1)
		time.Sleep(29 * time.Second)
		rig.Equal(t, "handled during the wait", g.handled.Load(), 0)
		time.Sleep(3 * time.Second)
		rig.Equal(t, "handled after it", g.handled.Load(), 10)

		g.Feed(1)
		m.CatchUp()
		g.AddPartitions(g.Topic, 3)
		g.Fill(g.Topic, 3, 1)
		rig.Await[telemetry.Assigned](m, 2)
		time.Sleep(3 * time.Second)
		rig.Equal(t, "handled, and warnings", []int{int(g.handled.Load()), len(rig.Events[telemetry.PausesUnknown](m))}, []int{15, 1})

		resume()
		rig.Await[telemetry.OrderTaken](m, 1)
		time.Sleep(time.Second)
		g.Feed(5)
		g.settlesAt(15)
	})
}

func TestAReleaseIsObeyedOnlyByItsMemberInTimeAndOnce(t *testing.T) {
	virtual(t, func(t *testing.T, g *group) {
		g.Feed(3)
		m := g.Start(g.cfg, troupe.Each(func(_ context.Context, r troupe.Record) error {
			if r.Partition == 0 && r.Offset > 0 {
				return errors.New("boom")
			}
			return nil
		}))
		time.Sleep(time.Minute)
		reports, err := troupe.GroupReports(t.Context(), m.Consumer)
		rig.Is(t, err, nil)
		release := func(id, member string, offset int64, expiresIn time.Duration, action string) int64 {
			g.order(control.Release{ID: id, Member: member, TopicPartition: g.TP(0), Offset: offset, Action: action, Expires: time.Now().Add(expiresIn)}.Message("ann"))
			time.Sleep(time.Minute)
			return m.Snapshot().Partitions[0].Position
		}
		id := reports[0].ID
		rig.Equal(t, "for another run", release("a", "other", 1, time.Hour, "skip"), 1)
		rig.Equal(t, "expired", release("b", id, 1, -time.Second, "skip"), 1)
		rig.Equal(t, "for a record that is not held yet", release("c", id, 2, time.Hour, "skip"), 1)
		rig.Equal(t, "to stop the consumer", release("d", id, 1, time.Hour, "dead_letter_and_stop"), 1)
		rig.Equal(t, "exact", release("e", id, 1, time.Hour, "skip"), 2)
		m.Kill("consumer/control") // which reads all orders again, now that offset 2 is held
		rig.Equal(t, "repeated", release("e", id, 1, time.Hour, "skip"), 2)
		var outcomes []string
		for _, taken := range rig.Events[telemetry.OrderTaken](m) {
			outcomes = append(outcomes, fmt.Sprint(taken.By, " ", taken.Err == nil))
		}
		rig.Equal(t, "logged", outcomes, []string{"ann false", "ann false", "ann false", "ann true"})
	})
}

func TestAReleaseOnAPausedPartitionSaysSoAndTakesEffectAtTheResume(t *testing.T) {
	virtual(t, func(t *testing.T, g *group) {
		g.Feed(2)
		m := g.Start(g.cfg, troupe.Each(func(_ context.Context, r troupe.Record) error {
			if r.Partition == 0 && r.Offset == 0 {
				return errors.New("boom")
			}
			g.handled.Add(1)
			return nil
		}))
		g.settlesAt(2)
		g.order(control.PauseMessage(everything, "ann"))
		g.settlesAt(2)
		reports, err := troupe.GroupReports(t.Context(), m.Consumer)
		rig.Is(t, err, nil)
		g.order(control.Release{ID: "a", Member: reports[0].ID, TopicPartition: g.TP(0), Action: "skip", Expires: time.Now().Add(30 * time.Second)}.Message("ann"))
		g.settlesAt(2)
		rig.Equal(t, "the answer", fmt.Sprint(rig.Await[telemetry.OrderTaken](m, 2).Err), "the partition is paused: boom")
		g.order(control.ResumeMessage(everything, "ann"))
		g.settlesAt(3)
	})
}

func TestMembersSeeEachOtherAndOneThatLeavesIsGone(t *testing.T) {
	virtual(t, func(t *testing.T, g *group) {
		a, b := g.run(), g.run()
		seen := func() (members []string) {
			time.Sleep(time.Minute)
			reports, err := troupe.GroupReports(t.Context(), a.Consumer)
			rig.Is(t, err, nil)
			for _, r := range reports {
				members = append(members, fmt.Sprintf("own %v, quiet %v, %d", r.Own, r.Quiet(), len(r.Partitions)))
			}
			return slices.Sorted(slices.Values(members))
		}
		rig.Equal(t, "both", seen(), []string{"own false, quiet false, 1", "own true, quiet false, 1"})
		b.Close()
		rig.Equal(t, "one", seen(), []string{"own true, quiet false, 2"})
	})
}

func TestAPatternDoesNotReadTheControlTopicAndADeletedOneIsMadeAgain(t *testing.T) {
	virtual(t, func(t *testing.T, g *group) {
		g.cfg.Topics, g.cfg.TopicPattern = nil, ".*"
		g.Feed(1)
		g.run()
		g.settlesAt(2)
		rig.Is(t, g.operator.DeleteTopic(t.Context(), envelope.ControlTopic(g.Group)), nil)
		g.Feed(1)
		g.settlesAt(4)
		g.order(control.PauseMessage(everything, "ann"))
		time.Sleep(time.Second)
		g.Feed(1)
		g.settlesAt(4)
	})
}
