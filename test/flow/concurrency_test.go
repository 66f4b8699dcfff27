package flow_test

import (
	"strings"
	"testing"
	"time"

	"github.com/troupe-go/troupe"
	"github.com/troupe-go/troupe/internal/rig"
	"github.com/troupe-go/troupe/telemetry/health"
	"github.com/troupe-go/troupe/troupetest"
)

// peakIn returns the most requests that run at once in a while, once those that are running have ended.
func (d *downstream) peakIn(while time.Duration) int {
	time.Sleep(d.latency + 1)
	d.peak()
	time.Sleep(while)
	return d.peak()
}

func TestConcurrencyChangesWhileTheConsumerRuns(t *testing.T) {
	for _, ordering := range []troupe.Ordering{troupe.ByKey, troupe.Unordered} {
		t.Run(string(ordering), func(t *testing.T) {
			run(t, func(t *testing.T, k *troupetest.Cluster) {
				feed(k, 1, 3000, 400)
				d := &downstream{latency: time.Second}
				c := start(k, troupe.Config{Concurrency: 4, Ordering: ordering}, troupe.Each(d.record))
				rig.Equal(t, "at the start", d.peakIn(3*time.Second), 4)
				for _, calls := range []int{300, 1, 16, 2, 100} {
					rig.Is(t, c.SetConcurrency(calls), nil)
					rig.Equal(t, "calls at once", d.peakIn(2*time.Second), calls)
					rig.Equal(t, "in the snapshot", c.Snapshot().Flow.Concurrency, calls)
				}
				c.Rebalance()
				rig.Equal(t, "after a rebalance", d.peakIn(2*time.Second), 100)
				c.WaitHandled()
				d.tookOnceInOrder(t, 3000)
			})
		})
	}
}

func TestBatchesAreDealtOutAnewInOrderWhenConcurrencyIsRaised(t *testing.T) {
	run(t, func(t *testing.T, k *troupetest.Cluster) {
		d := &downstream{latency: time.Second}
		c := start(k, troupe.Config{Concurrency: 2, MaxBatchRecords: 100}, troupe.Batches(d.batch))
		var messages []troupe.Message
		for i := range 500 {
			messages = append(messages, troupe.Message{Key: []byte{byte(i % 250)}})
		}
		for round := range 10 {
			if round == 3 { // batches of the earlier rounds are still waiting
				rig.Equal(t, "before", d.peak(), 2)
				rig.Is(t, c.SetConcurrency(5), nil)
			}
			k.Send(troupe.To(topic), messages...)
			time.Sleep(time.Second)
		}
		c.WaitHandled()
		rig.Equal(t, "after", d.peak(), 5)
		d.tookOnceInOrder(t, 5000)
	})
}

func TestAConcurrencyThatCannotApplyIsRefused(t *testing.T) {
	run(t, func(t *testing.T, k *troupetest.Cluster) {
		c := start(k, troupe.Config{}, troupe.Each(new(downstream).record))
		_ = rig.ErrorAs[*troupe.ConfigError](t, c.SetConcurrency(2), "concurrency", "was 1 at the start")
		_ = rig.ErrorAs[*troupe.ConfigError](t, c.SetConcurrency(0), "concurrency", "between 1 and")
		_ = rig.ErrorAs[*troupe.ConfigError](t, c.SetMaxConcurrency(-1), "max_concurrency", "negative")
		rig.Equal(t, "concurrency", c.Snapshot().Flow.Concurrency, 1)
	})
}

func TestMaxConcurrencyChangesWhileTheConsumerRunsAndHealthNamesIt(t *testing.T) {
	run(t, func(t *testing.T, k *troupetest.Cluster) {
		feed(k, 6, 100, 10)
		d := &downstream{latency: time.Second}
		c := start(k, troupe.Config{}, troupe.Each(d.record))
		rig.Equal(t, "at the start", d.peakIn(3*time.Second), 6)
		for _, calls := range []int{2, 4} {
			rig.Is(t, c.SetMaxConcurrency(calls), nil)
			rig.Equal(t, "calls at once", d.peakIn(3*time.Second+time.Millisecond), calls)
		}
		report := health.Options{}.Consumer(c.Snapshot())
		if report.Status != health.Throttled || !strings.Contains(report.Reason, "max_concurrency, which is 4") {
			t.Fatalf("health is %+v", report)
		}
		rig.Is(t, c.SetMaxConcurrency(0), nil)
		rig.Equal(t, "with no limit", d.peakIn(3*time.Second), 6)
		c.WaitHandled()
		d.tookOnceInOrder(t, 600)
	})
}
