package flow_test

import (
	"context"
	"errors"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/troupe-go/troupe"
	"github.com/troupe-go/troupe/internal/rig"
	"github.com/troupe-go/troupe/telemetry"
	"github.com/troupe-go/troupe/telemetry/health"
	"github.com/troupe-go/troupe/troupetest"
)

func skipped(c *troupetest.Consumer) int { return len(troupetest.Events[telemetry.RecordSkipped](c)) }

func TestAnOutageLetsOnlyProbesThroughAndSpendsNoAttempt(t *testing.T) {
	forEachKind(t, func(t *testing.T, k *troupetest.Cluster, d *downstream, start func(troupe.Config) *troupetest.Consumer) {
		feed(k, 4, 100, 10)
		began := time.Now()
		d.latency, d.answer = 10*time.Millisecond, downFor(20*time.Second, troupe.Outage(3*time.Second, errDown))
		c := start(troupe.Config{Failure: troupe.FailureConfig{Attempts: 1, Then: troupe.Skip}, HandlerTimeout: 2 * time.Second})
		c.WaitHandled()
		c.Close()
		d.tookOnceInOrder(t, 400)
		rig.Equal(t, "probes", len(d.between(began.Add(time.Second), began.Add(20*time.Second))), 6)
		within(t, "time taken", time.Since(began), 21*time.Second, 25*time.Second)
		rig.Equal(t, "outages", len(troupetest.Events[telemetry.OutageBegan](c)), 1)
		rig.Equal(t, "failed probes", troupetest.Events[telemetry.OutageEnded](c)[0].Probes, 6)
	})
}

func TestTheBreakerSetsNothingAsidePastItsCount(t *testing.T) {
	for name, partitions := range map[string]int{"one partition": 1, "six partitions": 6} {
		t.Run(name, func(t *testing.T) {
			forEachKind(t, func(t *testing.T, k *troupetest.Cluster, d *downstream, start func(troupe.Config) *troupetest.Consumer) {
				feed(k, partitions, 60, 10)
				began := time.Now()
				d.latency, d.answer = 10*time.Millisecond, downFor(time.Minute, errDown)
				c := start(troupe.Config{Failure: troupe.FailureConfig{Breaker: 4, Then: troupe.Skip}})
				c.WaitHandled()
				c.Close()
				within(t, "skipped", skipped(c), 0, 3)
				d.tookOnceInOrder(t, partitions*60-skipped(c))
				within(t, "probes", len(d.between(began.Add(10*time.Second), began.Add(time.Minute))), 2, 5)
				rig.Equal(t, "by the breaker", troupetest.Events[telemetry.OutageBegan](c)[0].Breaker, true)
			})
		})
	}
}

func TestABatchThatAnOutageCutsStillCountsForTheBreaker(t *testing.T) {
	run(t, func(t *testing.T, k *troupetest.Cluster) {
		feed(k, 6, 20, 20)
		down := downFor(time.Minute, errDown)
		c := start(k, troupe.Config{Failure: troupe.FailureConfig{Breaker: 3, Then: troupe.Skip}}, troupe.Batches(func(_ context.Context, b troupe.Batch) error {
			for r := range b.All() {
				if err := down(r); err != nil && r.Offset >= 10 {
					return troupe.FailedAt(r.Offset, err)
				}
			}
			return nil
		}))
		c.WaitHandled()
		c.Close()
		rig.Equal(t, "skipped", skipped(c), 0)
	})
}

func TestAnOutageStopsTheStreamsOfOtherPartitionsAtTheirNextRecord(t *testing.T) {
	run(t, func(t *testing.T, k *troupetest.Cluster) {
		feed(k, 3, 200, 1)
		throttled := false
		d := &downstream{latency: 10 * time.Millisecond, answer: func(r troupe.Record) error {
			if r.Partition == 0 && r.Offset == 50 && !throttled {
				throttled = true
				return troupe.Outage(5*time.Second, errDown)
			}
			return nil
		}}
		start(k, troupe.Config{}, troupe.Each(d.record)).WaitHandled()
		d.tookOnceInOrder(t, 600)
		all := d.all()
		returned := all[slices.IndexFunc(all, func(r request) bool { return r.err != nil })].at.Add(d.latency)
		rig.Equal(t, "calls meanwhile", len(d.between(returned.Add(1), returned.Add(5*time.Second))), 0)
	})
}

func TestCallsThatTimeOutOpenTheBreakerAndThenSpendNoAttempt(t *testing.T) {
	run(t, func(t *testing.T, k *troupetest.Cluster) {
		feed(k, 2, 10, 10)
		hangs := downFor(2*time.Minute, errDown)
		cfg := troupe.Config{HandlerTimeout: time.Second, Failure: troupe.FailureConfig{Breaker: 2, Then: troupe.Skip}}
		c := start(k, cfg, troupe.Each(func(ctx context.Context, r troupe.Record) error {
			if hangs(r) != nil {
				<-ctx.Done()
			}
			return ctx.Err()
		}))
		c.WaitHandled()
		c.Close()
		rig.Equal(t, "skipped", skipped(c), 0)
		rig.Is(t, troupetest.Events[telemetry.OutageBegan](c)[0].Err, troupe.ErrHandlerTimeout)
	})
}

func TestBadRecordsThatDoNotCountNeverOpenTheBreaker(t *testing.T) {
	for name, c := range map[string]struct {
		keys int
		err  error
	}{"poison": {20, troupe.Poison(errDown)}, "undecodable": {20, troupe.Undecodable(errDown)}, "too few keys": {2, errDown}} {
		t.Run(name, func(t *testing.T) {
			run(t, func(t *testing.T, k *troupetest.Cluster) {
				feed(k, 1, 20, c.keys)
				cfg := troupe.Config{Failure: troupe.FailureConfig{Breaker: 3, Then: troupe.Skip}}
				consumer := start(k, cfg, troupe.Each(func(context.Context, troupe.Record) error { return c.err }))
				consumer.WaitHandled()
				consumer.Close()
				rig.Equal(t, "skipped", skipped(consumer), 20)
				rig.Equal(t, "outages", len(troupetest.Events[telemetry.OutageBegan](consumer)), 0)
			})
		})
	}
}

func TestARunOfBadRecordsDoesNotKeepGoodOnesWaiting(t *testing.T) {
	run(t, func(t *testing.T, k *troupetest.Cluster) {
		feed(k, 1, 200, 200)
		d := &downstream{latency: time.Millisecond, answer: func(r troupe.Record) error {
			if r.Offset < 40 {
				return errDown
			}
			return nil
		}}
		c := start(k, troupe.Config{Concurrency: 4, Failure: troupe.FailureConfig{Breaker: 3, Then: troupe.Skip}}, troupe.Each(d.record))
		time.Sleep(10 * time.Second)
		d.tookOnceInOrder(t, 160)
		rig.Equal(t, "skipped", skipped(c), 40)
	})
}

func TestHealthNamesTheOnlyRecordLeftToProbeWithAndReleaseWorks(t *testing.T) {
	run(t, func(t *testing.T, k *troupetest.Cluster) {
		k.Feed(topic, "bad", "bad", "good") // with no keys, each is its own
		var monitor troupe.Monitor
		cfg := troupe.Config{Monitor: &monitor, Failure: troupe.FailureConfig{Breaker: 2, Then: troupe.Skip}}
		c := start(k, cfg, troupe.Each(func(_ context.Context, r troupe.Record) error {
			if string(r.Value) == "bad" {
				return errDown
			}
			return nil
		}))
		time.Sleep(2 * time.Minute)
		s, tp := c.Snapshot(), troupe.TopicPartition{Topic: topic}
		rig.Equal(t, "the gate", s.Partitions[0].Gate, telemetry.OutageGate)
		rig.Equal(t, "the only probe", *s.Flow.Outage.OnlyProbe, telemetry.Probe{TopicPartition: tp, Offset: 1})
		report := health.Options{}.Check(&monitor)
		rig.Equal(t, "live and ready", report.Live && report.Ready, true)
		rig.Equal(t, "status", report.Status, health.Failing)
		if reason := report.Consumers[0].Reason; !strings.Contains(reason, "test-0 at offset 1") || !strings.Contains(reason, errDown.Error()) {
			t.Fatalf("the reason is %q", reason)
		}
		rig.Is(t, c.Release(t.Context(), tp, 1, troupe.Skip), nil)
		time.Sleep(time.Millisecond)
		within(t, "the position", int(c.Snapshot().Partitions[0].Position), 2, 3)
		c.WaitHandled()
		rig.Equal(t, "the outage", c.Snapshot().Flow.Outage, nil)
	})
}

func TestProbesTakeTurnsAmongPartitionsAndKeys(t *testing.T) {
	run(t, func(t *testing.T, k *troupetest.Cluster) {
		feed(k, 2, 30, 3)
		began := time.Now()
		d := &downstream{latency: time.Millisecond, answer: downFor(time.Hour, troupe.Outage(time.Second, errDown))}
		c := start(k, troupe.Config{Concurrency: 3}, troupe.Each(d.record))
		time.Sleep(12500 * time.Millisecond)
		probes := map[string]int{}
		for _, r := range d.between(began.Add(time.Second/2), time.Now()) {
			probes[string(r.records[0].Key)]++
		}
		for _, key := range strings.Fields("0 1 2 3 4 5") {
			within(t, "probes with key "+key, probes[key], 1, 3)
		}
		rig.Equal(t, "the only probe", c.Snapshot().Flow.Outage.OnlyProbe, nil)
		began = time.Now()
		c.Close()
		within(t, "the drain", time.Since(began), 0, 100*time.Millisecond)
	})
}

func TestAProbeThatHangsDoesNotStopTheOtherPartitions(t *testing.T) {
	run(t, func(t *testing.T, k *troupetest.Cluster) {
		feed(k, 2, 5, 1)
		down, hang := downFor(time.Second, troupe.Outage(time.Second, errDown)), make(chan struct{}, 1)
		hang <- struct{}{}
		c := start(k, troupe.Config{}, troupe.Each(func(_ context.Context, r troupe.Record) error {
			if err := down(r); err != nil {
				return err
			}
			select {
			case <-hang:
				time.Sleep(40 * time.Second)
			default:
			}
			return nil
		}))
		time.Sleep(35 * time.Second)
		partitions := c.Snapshot().Partitions
		rig.Equal(t, "handled", partitions[0].Handled+partitions[1].Handled, 5)
		c.WaitHandled()
	})
}

func TestAProbeIsFlushedWithoutWaitingForItsCollection(t *testing.T) {
	run(t, func(t *testing.T, k *troupetest.Cluster) {
		feed(k, 2, 5, 1)
		d := &downstream{answer: downFor(65*time.Second, troupe.Outage(time.Second, errDown))}
		c := start(k, troupe.Config{}, troupe.Collect(troupe.Limits{Wait: time.Minute}, func(_ context.Context, c troupe.Collection) error {
			return d.send(c.All())
		}))
		time.Sleep(67 * time.Second)
		d.tookOnceInOrder(t, 10)
		rig.Equal(t, "the outage", c.Snapshot().Flow.Outage, nil)
	})
}

func TestRetriesPassTheSameGates(t *testing.T) {
	for _, name := range []string{"Each", "Actors"} {
		t.Run(name, func(t *testing.T) {
			run(t, func(t *testing.T, k *troupetest.Cluster) {
				feed(k, 2, 10, 10)
				began := time.Now()
				first, down := downFor(5*time.Second, errors.New("try later")), downFor(30*time.Second, troupe.Outage(5*time.Second, errDown))
				d := &downstream{answer: func(r troupe.Record) error {
					if err := first(r); err != nil {
						return err
					}
					return down(r)
				}}
				failure := troupe.FailureConfig{Attempts: 1, RetryDelays: []time.Duration{10 * time.Second}, Then: troupe.DeadLetter}
				c := start(k, troupe.Config{RateLimit: "10/s", Failure: failure}, kinds[name].handler(t, k, d))
				c.WaitHandled()
				c.AssertDeadLetters()
				within(t, "calls in the outage", len(d.between(began.Add(5*time.Second), began.Add(30*time.Second))), 3, 4)
				after := d.between(began.Add(30*time.Second), time.Now())
				rig.Equal(t, "calls after it", len(after), 20)
				within(t, "their time", after[19].at.Sub(after[0].at), 1900*time.Millisecond, 2*time.Second)
			})
		})
	}
}
