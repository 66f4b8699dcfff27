package troupetest_test

import (
	"context"
	"fmt"
	"strconv"
	"strings"
	"testing"
	"time"

	"go.uber.org/zap"

	"github.com/troupe-go/troupe"
	"github.com/troupe-go/troupe/internal/rig"
	"github.com/troupe-go/troupe/kafka"
	"github.com/troupe-go/troupe/keyed"
	"github.com/troupe-go/troupe/serde"
	"github.com/troupe-go/troupe/telemetry"
	"github.com/troupe-go/troupe/troupetest"
)

// newTotals counts each key's records, and sends the count on after half an hour with none.
func newTotals() *keyed.Actors[int] {
	return keyed.New("totals", serde.JSON[int](), keyed.Actor[int]{
		Record: func(ctx context.Context, k *keyed.Key[int], r troupe.Record) error {
			k.State++
			k.SetTimer("idle", r.Timestamp.Add(30*time.Minute))
			return bill(ctx, r)
		},
		Timer: func(_ context.Context, k *keyed.Key[int], _ string) error {
			time.Sleep(time.Millisecond)
			closed := troupe.Message{Key: k.Key, Value: fmt.Append(nil, k.State)}
			k.Delete()
			return k.Emit(troupe.To("sessions"), closed)
		},
	})
}

func TestKeyedStateIsExactThroughEveryFault(t *testing.T) {
	troupetest.Run(t, func(t *testing.T, k *troupetest.Cluster) {
		const keys = 40
		k.CreateTopic("test", 4)
		k.CreateTopic("sessions", 1)
		totals, cfg := newTotals(), troupe.Config{Logger: zap.NewNop()}
		c := k.Start(cfg, totals.Handler())
		for round, fault := range []func(){
			func() {},
			func() { c.Rebalance() },
			func() { c.CrashWorker("test", 1) },
			func() { c.FailCommits(2, kafka.CoordinatorNotAvailable) },
			func() { c.FailCommits(1, kafka.IllegalGeneration) },
			func() { c.Crash(); c = k.Start(cfg, totals.Handler()) },
			func() { k.Start(cfg, totals.Handler()) },
		} {
			for n := range keys {
				k.Send(troupe.To("test"), troupetest.Keyed(strconv.Itoa(n), "1")...)
			}
			fault()
			c.WaitHandled()
			for n := range keys {
				count, _, err := totals.Get(t.Context(), []byte(strconv.Itoa(n)))
				rig.Is(t, err, nil)
				rig.Equal(t, "the count", count, round+1)
			}
		}
	})
}

func TestWaitHandledWaitsForTimersThatCameDueWhileNobodyRan(t *testing.T) {
	troupetest.Run(t, func(t *testing.T, k *troupetest.Cluster) {
		k.CreateTopic("sessions", 1)
		for n := range 200 {
			k.Send(troupe.To("test"), troupetest.Keyed(strconv.Itoa(n), "1")...)
		}
		c := k.Start(troupe.Config{}, newTotals().Handler())
		c.WaitHandled()
		c.Close()
		time.Sleep(time.Hour)
		k.Start(troupe.Config{}, newTotals().Handler()).WaitHandled()
		rig.Equal(t, "sessions", len(k.Records("sessions")), 200)
	})
}

func TestDriveRunsAKeyedActor(t *testing.T) {
	got := troupetest.Drive(t, newTotals().Handler(), troupetest.Keyed("ann", "10", "20", "free")...)
	rig.Equal(t, "finished, and held at", []int{got.Finished, int(got.Held.Offset)}, []int{2, 2})
	got = troupetest.Drive(t, newTotals().Handler(), troupetest.Values("10")...)
	rig.Equal(t, "a word of the missing key", strings.Contains(got.Held.Error, "has no key"), true)
}

func TestRebalanceKeepsAKeyedActorsStore(t *testing.T) {
	troupetest.Run(t, func(t *testing.T, k *troupetest.Cluster) {
		k.Send(troupe.To("test"), troupetest.Keyed("ann", "10")...)
		c := k.Start(troupe.Config{}, newTotals().Handler())
		c.WaitHandled()
		c.Rebalance()
		c.WaitHandled()
		c.Close()
		restores := troupetest.Events[telemetry.StateRestored](c)
		rig.Equal(t, "restores, and the records of the last", []int{len(restores), int(restores[len(restores)-1].Records)}, []int{2, 0})
	})
}
