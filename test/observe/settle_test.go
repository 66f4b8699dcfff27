package observe_test

import (
	"context"
	"errors"
	"fmt"
	"testing"
	"testing/synctest"
	"time"

	"github.com/troupe-go/troupe"
	"github.com/troupe-go/troupe/internal/rig"
	"github.com/troupe-go/troupe/telemetry"
	"github.com/troupe-go/troupe/troupetest"
)

func TestAPartitionRunsAgainOnceItsLastFailureIsOver(t *testing.T) {
	for _, concurrency := range []int{1, 4} {
		for _, value := range []string{"flaky", "poison", "deferred"} {
			t.Run(fmt.Sprint(value, concurrency), func(t *testing.T) {
				troupetest.Run(t, func(t *testing.T, k *troupetest.Cluster) {
					k.Feed(troupetest.DefaultTopic, value)
					cfg := troupe.Config{Concurrency: concurrency, Failure: troupe.FailureConfig{Then: troupe.DeadLetter}}
					c := k.Start(cfg, troupe.Each(func(ctx context.Context, _ troupe.Record) error {
						switch {
						case value == "poison":
							return troupe.Poison(errors.New("never"))
						case troupe.Retries(ctx) == 0:
							return errors.New("not yet")
						case value == "deferred":
							ack := troupe.Defer(ctx)
							time.AfterFunc(time.Second, func() { ack.Done(nil) })
						}
						return nil
					}))
					c.WaitHandled()
					synctest.Wait()
					rig.Equal(t, "state", c.Snapshot().Partitions[0].State, telemetry.Running)
				})
			})
		}
	}
}

func TestAFirstReplayReportsNoMissingTopic(t *testing.T) {
	troupetest.Run(t, func(t *testing.T, k *troupetest.Cluster) {
		k.Feed(troupetest.DefaultTopic, "bad")
		cfg := troupe.Config{Failure: troupe.FailureConfig{Then: troupe.DeadLetter}}
		c := k.Start(cfg, troupe.Each(func(context.Context, troupe.Record) error { return troupe.Poison(errors.New("never")) }))
		c.WaitHandled()
		c.Replay()
		c.WaitHandled()
		c.Close()
		rig.Equal(t, "missing topics", len(troupetest.Events[telemetry.TopicMissing](c)), 0)
	})
}
