package flow_test

import (
	"bytes"
	"context"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/troupe-go/troupe"
	"github.com/troupe-go/troupe/internal/rig"
	"github.com/troupe-go/troupe/telemetry"
	"github.com/troupe-go/troupe/telemetry/health"
	"github.com/troupe-go/troupe/troupetest"
)

func TestARateLimitHoldsOverAllPartitionsWhichTakeTurns(t *testing.T) {
	forEachKind(t, func(t *testing.T, k *troupetest.Cluster, d *downstream, start func(troupe.Config) *troupetest.Consumer) {
		feed(k, 4, 100, 10)
		start(troupe.Config{RateLimit: "40/s", HandlerTimeout: 50 * time.Millisecond}).WaitHandled()
		d.tookOnceInOrder(t, 400)
		all := d.all()
		began := all[0].at
		within(t, "time taken", all[len(all)-1].at.Sub(began), 9800*time.Millisecond, 10100*time.Millisecond)
		for _, r := range all {
			within(t, "records in a second", count(d.between(r.at, r.at.Add(time.Second))), 1, 44)
		}
		var shares [4]int
		for _, r := range d.between(began, began.Add(5*time.Second)) {
			for _, record := range r.records {
				shares[record.Partition]++
			}
		}
		within(t, "the smallest share of half", slices.Min(shares[:]), 44, 52)
	})
}

func TestRatesAreReadAsPeopleWriteThem(t *testing.T) {
	run(t, func(t *testing.T, k *troupetest.Cluster) {
		c := start(k, troupe.Config{}, troupe.Each(new(downstream).record))
		for text, want := range map[troupe.Rate]float64{"40/s": 40, "120 / M": 2, "1_800/hour": 0.5, "0.5/sec": 0.5, "None": 0, "": 0} {
			rig.Is(t, c.SetRateLimit(text), nil)
			rig.Equal(t, string(text), c.Snapshot().Flow.RateLimit, want)
		}
		for text, phrase := range map[troupe.Rate]string{
			"40": "such as 40/s", "40/ms": "such as 40/s", "/s": "such as 40/s", "NaN/s": "such as 40/s", "4/s/s": "such as 40/s",
			"0/s": "above zero", "-1/s": "above zero", "1,000/s": "no dot or comma",
		} {
			_ = rig.ErrorAs[*troupe.ConfigError](t, c.SetRateLimit(text), "rate_limit", phrase)
			_ = rig.ErrorAs[*troupe.ConfigError](t, k.Config(troupe.Config{Group: "g", Topics: []string{topic}, RateLimit: text}).Validate(), phrase)
		}
	})
}

func TestTheRateChangesWhileTheConsumerRuns(t *testing.T) {
	for name, kind := range map[string]kind{"streamed": kinds["Each"], "in batches": kinds["Batches"]} {
		t.Run(name, func(t *testing.T) {
			run(t, func(t *testing.T, k *troupetest.Cluster) {
				feed(k, 2, 3000, 10)
				d := &downstream{latency: time.Millisecond}
				c := start(k, troupe.Config{MaxBatchRecords: 50}, kind.handler(t, k, d))
				rig.Eventually(t, "it has begun", func() bool { return len(d.all()) > 0 })
				for _, step := range []struct {
					rate        troupe.Rate
					least, most int
				}{{"100/s", 190, 210}, {"1/h", 0, 1}, {"10/s", 18, 21}} {
					rig.Is(t, c.SetRateLimit(step.rate), nil)
					from := time.Now().Add(time.Microsecond)
					time.Sleep(2 * time.Second)
					within(t, string(step.rate), count(d.between(from, time.Now())), step.least, step.most)
				}
				rig.Is(t, c.SetRateLimit(troupe.None), nil)
				time.Sleep(4 * time.Second)
				d.tookOnceInOrder(t, 6000)
			})
		})
	}
}

func TestWaitingForTheRateIsNoStallAndDelaysNoDrain(t *testing.T) {
	run(t, func(t *testing.T, k *troupetest.Cluster) {
		// The first record's slow call lets the third overtake the second, which a drain would go back for.
		k.Send(troupe.To(topic), troupe.Message{Key: []byte("a")}, troupe.Message{Key: []byte("a")}, troupe.Message{Key: []byte("b")})
		d := &downstream{latency: 61 * time.Second}
		c := start(k, troupe.Config{RateLimit: "1/m", Concurrency: 4}, troupe.Each(func(ctx context.Context, r troupe.Record) error {
			if r.Offset == 0 {
				return d.record(ctx, r)
			}
			return nil
		}))
		time.Sleep(70 * time.Second)
		c.Snapshot()
		time.Sleep(40 * time.Second)
		s := c.Snapshot()
		rig.Equal(t, "the gate", s.Partitions[0].Gate, telemetry.RateGate)
		rig.Equal(t, "handled", s.Partitions[0].Handled, 2)
		report := health.Options{}.Consumer(s)
		rig.Equal(t, "health", report.Status, health.Throttled)
		rig.Equal(t, "problems", len(report.Problems), 0)
		began := time.Now()
		c.Close()
		within(t, "the drain", time.Since(began), 0, time.Second)
		c.AssertCommitted(topic, 1)
	})
}

func TestAnActorThatKeepsGettingMessagesStillHasItsTurn(t *testing.T) {
	run(t, func(t *testing.T, k *troupetest.Cluster) {
		feed(k, 3, 20, 1)
		d := new(downstream)
		c := start(k, troupe.Config{RateLimit: "2/s"}, troupe.Actors(func(p troupe.Partition) troupe.Actor {
			actor := troupe.Actor{Record: d.record}
			actor.Cast = func(context.Context, any) error {
				if p.Partition == 0 {
					p.After(130*time.Millisecond, nil)
				}
				return nil
			}
			actor.Init = func(ctx context.Context) error { return actor.Cast(ctx, nil) }
			return actor
		}))
		time.Sleep(15 * time.Second)
		for _, p := range c.Snapshot().Partitions {
			within(t, p.String(), int(p.Handled), 8, 11)
		}
	})
}

func TestPartitionsThatWaitAtAGateDoNotKeepFetching(t *testing.T) {
	for name, c := range map[string]struct {
		rate troupe.Rate
		err  error
	}{"rate": {"1/h", nil}, "outage": {"", troupe.Outage(time.Hour, errDown)}} {
		t.Run(name, func(t *testing.T) {
			run(t, func(t *testing.T, k *troupetest.Cluster) {
				const partitions = 16
				k.CreateTopic(topic, partitions)
				for p := range int32(partitions) {
					for range 4 {
						k.Send(troupe.To(topic).Partition(p), slices.Repeat([]troupe.Message{{Value: bytes.Repeat([]byte("v"), 4<<10)}}, 32)...)
					}
				}
				var fetched atomic.Int64
				cfg := troupe.Config{RateLimit: c.rate, MemoryLimit: troupe.MiB}
				cfg.VerboseSubscribers = append(cfg.VerboseSubscribers, func(e telemetry.Event) {
					if f, ok := e.(telemetry.Fetched); ok {
						fetched.Add(int64(f.Bytes))
					}
				})
				consumer := start(k, cfg, troupe.Each(func(context.Context, troupe.Record) error { return c.err }))
				time.Sleep(30 * time.Second)
				before := fetched.Load()
				within(t, "pinned by evictions", consumer.Snapshot().PinnedMemory, 1, partitions*80<<10)
				time.Sleep(30 * time.Second)
				rig.Equal(t, "bytes fetched while waiting", fetched.Load()-before, 0)
			})
		})
	}
}
