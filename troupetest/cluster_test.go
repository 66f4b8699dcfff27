package troupetest_test

import (
	"context"
	"fmt"
	"runtime"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/troupe-go/troupe"
	"github.com/troupe-go/troupe/internal/rig"
	"github.com/troupe-go/troupe/kafka"
	"github.com/troupe-go/troupe/telemetry"
	"github.com/troupe-go/troupe/troupetest"
)

// diary is a handler that notes its records and how it ends.
type diary struct {
	mu    sync.Mutex
	notes []string
}

func (d *diary) note(text string) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.notes = append(d.notes, text)
}

func (d *diary) all() []string {
	d.mu.Lock()
	defer d.mu.Unlock()
	return slices.Clone(d.notes)
}

func (d *diary) handler() troupe.Handler {
	return troupe.Actors(func(troupe.Partition) troupe.Actor {
		return troupe.Actor{
			Record:    func(_ context.Context, r troupe.Record) error { d.note(string(r.Value)); return nil },
			Terminate: func(_ context.Context, why troupe.Reason) { d.note(string(why)) },
		}
	})
}

const topic = troupetest.DefaultTopic

func TestADeadLetterIsSeenAndReplayedAfterAFix(t *testing.T) {
	troupetest.Run(t, func(t *testing.T, k *troupetest.Cluster) {
		var fixed, billed atomic.Bool
		k.CreateTopic("orders", 2)
		k.Feed("orders", "a", "bad", "c")
		cfg := troupe.Config{Topics: []string{"orders"}, Failure: troupe.FailureConfig{Then: troupe.DeadLetter}}
		c := k.Start(cfg, troupe.Each(func(_ context.Context, r troupe.Record) error {
			if string(r.Value) == "bad" && !fixed.Load() {
				return errBad
			}
			billed.Store(fixed.Load())
			return nil
		}))
		c.WaitHandled()
		c.AssertCommitted("orders", 2, 1)
		c.AssertDeadLetters("bad")

		fixed.Store(true)
		c.Replay()
		c.WaitHandled()
		c.AssertDeadLetters()
		rig.Equal(t, "billed after the fix", billed.Load(), true)
	})
}

func TestAFirstReplayNeedsLittlePatience(t *testing.T) {
	troupetest.Run(t, func(t *testing.T, k *troupetest.Cluster) {
		k.Patience = 5 * time.Second
		k.Feed(topic, "bad")
		cfg := troupe.Config{Failure: troupe.FailureConfig{Then: troupe.DeadLetter}}
		c := k.Start(cfg, troupe.Each(func(context.Context, troupe.Record) error { return troupe.Poison(errBad) }))
		c.WaitHandled()
		c.Replay()
		c.WaitHandled()
		rig.Equal(t, "replays", c.DeadLetters()[0].Replays, 1)
	})
}

func TestAHeldRecordCanBeReleased(t *testing.T) {
	troupetest.Run(t, func(t *testing.T, k *troupetest.Cluster) {
		k.Send(troupe.To(topic), oneBad...)
		c := k.Start(troupe.Config{}, failing(errBad))
		held := c.WaitHeld()
		rig.Is(t, c.Release(t.Context(), held.TopicPartition, held.Failure.Offset, troupe.DeadLetter), nil)
		c.WaitHandled()
		c.AssertDeadLetters("bad")
	})
}

func TestEachFaultHasItsRealConsequence(t *testing.T) {
	for _, protocol := range []troupe.Protocol{troupe.ClassicProtocol, troupe.ConsumerProtocol} {
		for name, fault := range map[string]struct {
			inject func(*troupetest.Consumer)
			want   []string
		}{
			"rebalance":        {(*troupetest.Consumer).Rebalance, []string{"a", "revoked", "b"}},
			"worker crash":     {func(c *troupetest.Consumer) { c.CrashWorker(topic, 0) }, []string{"a", "crashed", "b"}},
			"retryable commit": {func(c *troupetest.Consumer) { c.FailCommits(3, kafka.CoordinatorNotAvailable) }, []string{"a", "b"}},
			"stale commit":     {func(c *troupetest.Consumer) { c.FailCommits(1, kafka.IllegalGeneration) }, []string{"a", "b", "lost", "b"}},
		} {
			t.Run(string(protocol)+"/"+name, func(t *testing.T) {
				troupetest.Run(t, func(t *testing.T, k *troupetest.Cluster) {
					var d diary
					k.Feed(topic, "a")
					c := k.Start(troupe.Config{Membership: troupe.MembershipConfig{Protocol: protocol}}, d.handler())
					c.WaitHandled()
					fault.inject(c)
					k.Feed(topic, "b")
					c.WaitHandled()
					c.AssertCommitted(topic, 2)
					rig.Equal(t, "calls", d.all(), fault.want)
				})
			})
		}
	}
}

func TestAnEmptyAssignIsNoManualAssignment(t *testing.T) {
	troupetest.Run(t, func(t *testing.T, k *troupetest.Cluster) {
		var d diary
		k.Feed(topic, "a")
		c := k.Start(troupe.Config{Assign: map[string]troupe.Partitions{}}, d.handler())
		c.WaitHandled()
		c.Rebalance()
		rig.Equal(t, "calls", d.all(), []string{"a", "revoked"})
	})
}

func TestACrashRepeatsWhatWasNotCommitted(t *testing.T) {
	troupetest.Run(t, func(t *testing.T, k *troupetest.Cluster) {
		var before, after diary
		k.Feed(topic, "a")
		c := k.Start(troupe.Config{}, before.handler())
		c.WaitHandled()
		k.Feed(topic, "b")
		rig.Is(t, c.WaitCaughtUp(t.Context()), nil)
		c.Crash()
		c.AssertCommitted(topic, 1)
		rig.Equal(t, "leavings", len(troupetest.Events[telemetry.Left](c)), 0)
		k.Start(troupe.Config{}, after.handler()).WaitHandled()
		rig.Equal(t, "records after the crash", after.all(), []string{"b"})
	})
}

func TestATerminalCommitFailureIsTheConsumersError(t *testing.T) {
	troupetest.Run(t, func(t *testing.T, k *troupetest.Cluster) {
		c := k.Start(troupe.Config{}, failing(nil))
		c.WaitHandled()
		c.FailCommits(1, kafka.GroupAuthorizationFailed)
		k.Feed(topic, "a")
		rig.Equal(t, "class", troupetest.WaitEvent[telemetry.CommitFailed](c).Class, telemetry.Terminal)
		rig.Is(t, c.WaitStopped(), kafka.GroupAuthorizationFailed)
	})
}

func TestWaitHandledCoversTheWholeGroupAndItsOutput(t *testing.T) {
	troupetest.Run(t, func(t *testing.T, k *troupetest.Cluster) {
		k.CreateTopic("in.1", 4)
		k.CreateTopic("out", 1)
		client := k.Connect(troupe.Config{})
		forward := troupe.Each(func(ctx context.Context, r troupe.Record) error {
			time.Sleep(time.Duration(r.Partition+1) * time.Second)
			_, err := client.SendSync(ctx, troupe.To("out"), r.Message())
			return err
		})
		cfg := troupe.Config{TopicPattern: `in\..*`}
		first := k.Start(cfg, forward)
		first.WaitHandled()
		second := k.Start(cfg, forward)
		second.WaitHandled()
		rig.Equal(t, "the second's partitions", len(second.Snapshot().Partitions), 2)
		k.Feed("in.1", "a", "b", "c", "d")
		first.WaitHandled()
		first.AssertCommitted("in.1", 1, 1, 1, 1)
		k.AssertValues("out", "a", "b", "c", "d")
	})
}

// witness takes the failures of a test that is meant to fail.
type witness struct {
	testing.TB
	failures []string
}

func (w *witness) Errorf(format string, args ...any) {
	w.failures = append(w.failures, fmt.Sprintf(format, args...))
}

func (w *witness) Fatalf(format string, args ...any) {
	w.Errorf(format, args...)
	runtime.Goexit()
}

func TestWrongExpectationsFailAndSayWhy(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w, done := &witness{TB: t}, make(chan struct{})
		go func() {
			defer close(done)
			k := troupetest.NewCluster(w)
			k.Send(troupe.To(topic), oneBad...)
			c := k.Start(troupe.Config{}, failing(errBad))
			c.WaitHeld()
			c.AssertCommitted(topic, 3)
			c.AssertDeadLetters("bad")
			k.AssertValues(topic, "a")
			c.WaitHandled()
		}()
		<-done
		for i, want := range []string{"want [3]", `want ["bad"]`, `holds ["a" "bad" "c"]`, "test-0 is held at offset 1 of 3; offset 1 last failed with: bad record"} {
			if i >= len(w.failures) || !strings.Contains(w.failures[i], want) {
				t.Errorf("failure %d lacks %q: %q", i, want, w.failures)
			}
		}
	})
}
