package observe_test

import (
	"context"
	"crypto/rand"
	"fmt"
	"slices"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"go.uber.org/zap"

	"github.com/troupe-go/troupe"
	"github.com/troupe-go/troupe/internal/events"
	"github.com/troupe-go/troupe/internal/rig"
	"github.com/troupe-go/troupe/telemetry"
)

func TestASnapshotNamesTheRecordInAHungHandlersHandAndItsAge(t *testing.T) {
	for _, reuse := range []bool{false, true} {
		t.Run(fmt.Sprint("reuse_buffers=", reuse), func(t *testing.T) {
			p := fed(t, 1, 0)
			var records []*kgo.Record
			for hours := range time.Duration(10) {
				records = append(records, &kgo.Record{Topic: p.Topic, Timestamp: time.Now().Add((hours - 10) * time.Hour)})
			}
			p.Produce(records...)
			p.cfg.ReuseBuffers = reuse
			call, free := hang(t)
			m := p.run(at(7, call))
			s := await(t, m, "the call hangs", func(s telemetry.Partition) bool { return s.Position == 7 })
			rig.Equal(t, "handled, lag, hours", []int64{s.Handled, s.Lag, int64(s.LagTime / time.Hour)}, []int64{7, 3, 3})
			free()
			m.CatchUp()
			s = m.Snapshot().Partitions[0]
			rig.Equal(t, "handled, lag, time", []int64{s.Handled, s.Lag, int64(s.LagTime)}, []int64{10, 0, 0})
		})
	}
}

func TestHandledCountsEachFinishedRecordOnceAndNoSkippedOne(t *testing.T) {
	judge := func(r troupe.Record) error {
		switch r.Offset {
		case 60:
			panic(errBoom)
		case 30:
			return errBoom
		}
		return nil
	}
	each := troupe.Each(func(_ context.Context, r troupe.Record) error { return judge(r) })
	for name, handler := range map[string]troupe.Handler{
		"each": each, "concurrent": each,
		"deferred": troupe.Each(func(ctx context.Context, r troupe.Record) error {
			troupe.Defer(ctx).Done(judge(r))
			return nil
		}),
		"batches": troupe.Batches(func(_ context.Context, b troupe.Batch) error {
			for r := range b.All() {
				if err := judge(r); err != nil {
					return err
				}
			}
			return nil
		}),
	} {
		t.Run(name, func(t *testing.T) {
			n, want := 100, int64(98)
			if name == "concurrent" {
				n, want = 50, 49 // a panic would repeat the calls beside it
			}
			p := fed(t, 1, n)
			if p.cfg.Failure.Then = troupe.Skip; name == "concurrent" {
				p.cfg.Concurrency = 4
			}
			m := p.run(handler)
			m.CatchUp()
			rig.Equal(t, "handled", m.Snapshot().Partitions[0].Handled, want)
		})
	}
}

func TestLagGrowsWhileNothingIsFetched(t *testing.T) {
	for _, how := range []string{"held", "paused"} {
		t.Run(how, func(t *testing.T) {
			virtual(t, 30, 5, func(t *testing.T, p *process) {
				var lookups atomic.Int32
				p.Fake.ControlKey(kmsg.ListOffsets.Int16(), func(kmsg.Request) (kmsg.Response, error, bool) {
					lookups.Add(1)
					return nil, nil, false
				})
				m := p.run(troupe.Each(func(_ context.Context, r troupe.Record) error {
					if how == "held" && r.Offset == 5 {
						return troupe.Poison(errBoom)
					}
					return nil
				}))
				m.CatchUp()
				lookups.Store(0)
				time.Sleep(time.Minute)
				rig.Equal(t, "lookups while caught up", lookups.Load(), 0)

				if how == "paused" {
					m.Pause()
				}
				p.Feed(1)
				time.Sleep(time.Minute)
				synctest.Wait() // a lookup may be due at this very instant
				p.Feed(100)
				lookups.Store(0)
				time.Sleep(5 * time.Second)
				synctest.Wait()
				if n := lookups.Load(); n > 3 {
					t.Fatalf("%d lookups for 3 brokers", n)
				}
				for _, s := range m.Snapshot().Partitions {
					// The paused record was never fetched, so its age counts from when it was first seen.
					if s.Lag != 101 || s.LagTime < 55*time.Second || s.LagTime > 66*time.Second {
						t.Fatalf("%v: want 101 records and a minute, not %d and %v", s.TopicPartition, s.Lag, s.LagTime)
					}
				}
			})
		})
	}
}

func TestLagGrowsBehindAHungHandlerWhosePrefetchIsFull(t *testing.T) {
	virtual(t, 1, 1, func(t *testing.T, p *process) {
		p.cfg.MemoryLimit = troupe.MiB
		call, _ := hang(t)
		m := p.run(at(0, call))
		noise := make([]byte, 200<<10)
		rand.Read(noise)
		for range 20 {
			p.Produce(&kgo.Record{Topic: p.Topic, Value: noise})
			time.Sleep(time.Second)
		}
		time.Sleep(5 * time.Second)
		rig.Equal(t, "lag", m.Snapshot().Partitions[0].Lag, 21)
	})
}

func kinds(events []telemetry.Event) (names []string) {
	for _, e := range events {
		name := e.Kind().Name
		if done, ok := e.(telemetry.RequestFinished); ok {
			name = done.API
		}
		names = append(names, name)
	}
	return names
}

func TestOnlyVerboseSubscribersHearOfEachRequestAndCall(t *testing.T) {
	p := fed(t, 1, 0)
	var verbose rig.Log[telemetry.Event]
	p.cfg.Monitor, p.cfg.VerboseSubscribers = nil, []func(telemetry.Event){verbose.Add}
	client, err := troupe.Connect(t.Context(), p.cfg)
	rig.Is(t, err, nil)
	_, err = client.SendSync(t.Context(), troupe.To(p.Topic), make([]troupe.Message, 10)...)
	rig.Is(t, err, nil)
	rig.Is(t, client.Close(t.Context()), nil)
	m := p.run(troupe.Each(accept))
	m.CatchUp()
	verbose.Wait(t, "a heartbeat", func(all []telemetry.Event) bool { return slices.Contains(kinds(all), "Heartbeat") })
	m.Close()

	frequent := []string{
		"request_started", "fetched", "produced", "process_started", "process_finished",
		"Metadata", "Produce", "Fetch", "JoinGroup", "SyncGroup", "OffsetCommit", "LeaveGroup",
	}
	contains(t, fmt.Sprint(kinds(verbose.All())), append(frequent, "connecting", "connected", "assigned", "consumer_stopped")...)
	lacks(t, fmt.Sprint(kinds(m.Events.All()), m.Snapshot().Counts), frequent...)
	var produced, processed int
	for _, event := range verbose.All() {
		switch e := event.(type) {
		case telemetry.Produced:
			produced += e.Records
		case telemetry.ProcessFinished:
			processed += e.Records
		}
	}
	rig.Equal(t, "records produced and processed", []int{produced, processed}, []int{10, 10})
}

func TestFrequentEventsDoNotCrowdOutARareOne(t *testing.T) {
	bus := events.NewBus(zap.NewNop())
	call, free := hang(t)
	var heard rig.Log[telemetry.Event]
	bus.SubscribeVerbose(func(e telemetry.Event) {
		_ = call()
		heard.Add(e)
	})
	for range 10_000 {
		bus.Detail(telemetry.Fetched{})
		bus.Emit(telemetry.Committed{})
	}
	bus.Emit(telemetry.Lost{})
	free()
	heard.Wait(t, "the rare event", func(all []telemetry.Event) bool {
		return len(all) > 0 && all[len(all)-1].Kind() == telemetry.Lost{}.Kind()
	})
	bus.Close()
}
