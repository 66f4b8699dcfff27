package positions_test

import (
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/troupe-go/troupe"
	"github.com/troupe-go/troupe/internal/rig"
	"github.com/troupe-go/troupe/internal/testcluster"
	"github.com/troupe-go/troupe/telemetry"
)

// backlog writes about a MiB for each 1,000 records, in batches of 16 KB.
func backlog(t *testing.T, r *rig.Rig, partition int32, records int) {
	client := r.Client(kgo.ProducerBatchCompression(kgo.NoCompression()), kgo.ProducerBatchMaxBytes(16<<10))
	all := make([]*kgo.Record, records)
	for i := range all {
		all[i] = &kgo.Record{Topic: r.Topic, Partition: partition, Value: make([]byte, 1000)}
	}
	rig.Is(t, client.ProduceSync(t.Context(), all...).FirstErr(), nil)
}

func TestStalledPartitionsLeaveTheOthersTheirMemory(t *testing.T) {
	underBothProtocols(t, anyCluster, 4, func(t *testing.T, r *rig.Rig) {
		for partition := range int32(4) {
			backlog(t, r, partition, 2000)
		}
		cfg := r.Config()
		cfg.MemoryLimit = 2 * troupe.MiB
		stalled := make(chan struct{})
		var sink rig.Sink
		m := r.Start(cfg, troupe.Each(func(ctx context.Context, record troupe.Record) error {
			if record.Partition != 3 {
				<-stalled
			}
			if record.Offset%100 == 0 {
				if used := troupe.ConsumerOf(ctx).Snapshot().Memory; used > int(cfg.MemoryLimit) {
					t.Errorf("%d bytes are in use", used)
				}
			}
			return sink.Handle(ctx, record)
		}))
		sink.WaitLen(t, 2000)
		close(stalled)
		m.CatchUp()
		rig.Equal(t, "delivered", sink.Offsets(0), rig.Range(0, 2000))
	})
}

func TestAmongManyPartitionsLongTurnsLeaveMemoryForOthers(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const partitions, each, hung = 100, 600, 40
		r := rig.New(t, testcluster.Virtual(t, kfake.Ports(9092)), partitions)
		for partition := range int32(partitions) {
			backlog(t, r, partition, each)
		}
		cfg := r.Config()
		cfg.MemoryLimit = 16 * troupe.MiB
		var widest atomic.Int64
		r.Fake.ControlKey(kmsg.Fetch.Int16(), func(request kmsg.Request) (kmsg.Response, error, bool) {
			r.Fake.KeepControl()
			r.Fake.SleepControl(func() { time.Sleep(time.Millisecond) }) // virtual, so handlers that do not hang keep up
			for _, topic := range request.(*kmsg.FetchRequest).Topics {
				for _, p := range topic.Partitions {
					widest.Store(max(widest.Load(), int64(p.PartitionMaxBytes)))
				}
			}
			return nil, nil, false
		})
		// The first partitions to come past their first chunks hang, with the long turns that they have by then.
		released := make(chan struct{})
		var hanging, finished atomic.Int32
		m := r.Start(cfg, troupe.Each(func(_ context.Context, record troupe.Record) error {
			if record.Offset == 200 && hanging.Add(1) <= hung {
				<-released
			} else if record.Offset == each-1 {
				finished.Add(1)
			}
			return nil
		}))
		time.Sleep(10 * time.Second) // of virtual time
		rig.Equal(t, "partitions finished", finished.Load(), partitions-hung)
		if widest.Load() <= 128<<10 {
			t.Errorf("no turn was longer than %d bytes", widest.Load())
		}
		close(released)
		m.CatchUp()
		m.Close()
		time.Sleep(time.Second) // for the broker's last delay to end
	})
}

func TestABacklogDoesNotWaitForMinBytes(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const partitions, each = 60, 600
		r := rig.New(t, testcluster.Virtual(t, kfake.Ports(9092, 9093, 9094)), partitions)
		for partition := range int32(partitions) {
			backlog(t, r, partition, each)
		}
		cfg := r.Config()
		cfg.MemoryLimit, cfg.Fetch.MinBytes, cfg.Fetch.MaxWait = 16*troupe.MiB, troupe.MiB, 10*time.Second
		var sink rig.Sink
		r.Start(cfg, sink.Handler())
		sink.WaitLen(t, 1)
		began := time.Now()
		sink.WaitLen(t, partitions*each)
		if took := time.Since(began); took > 2*cfg.Fetch.MaxWait {
			t.Fatalf("the backlog took %v of virtual time", took)
		}
	})
}

func TestABusyPartitionDoesNotWaitForALongPollOfIdleOnes(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := rig.New(t, testcluster.Virtual(t, kfake.Ports(9092)), 4)
		backlog(t, r, 0, 3000)
		cfg := r.Config()
		cfg.MemoryLimit, cfg.Fetch.MaxWait = 2*troupe.MiB, 20*time.Second
		var sink rig.Sink
		r.Start(cfg, troupe.Each(func(ctx context.Context, record troupe.Record) error {
			time.Sleep(time.Millisecond) // the handler is what credit waits for
			return sink.Handle(ctx, record)
		}))
		sink.WaitLen(t, 1)
		began := time.Now()
		sink.WaitLen(t, 3000)
		if took := time.Since(began); took > 3100*time.Millisecond {
			t.Fatalf("three seconds of handling took %v of virtual time", took)
		}
	})
}

func TestLaggingPartitionsTakeTurnsInASession(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const partitions, each = 1200, 3
		r := rig.New(t, testcluster.Virtual(t, kfake.Ports(9092)), partitions)
		r.Feed(each)
		// Once its response is full, Kafka gives a log's end with no records. kfake leaves the partition out.
		told := map[int32]bool{}
		var lagging rig.Log[int]
		r.Fake.ControlKey(kmsg.Fetch.Int16(), func(request kmsg.Request) (kmsg.Response, error, bool) {
			r.Fake.KeepControl()
			req := request.(*kmsg.FetchRequest)
			if len(req.Topics) == 0 {
				return nil, nil, false
			}
			if len(told) == partitions {
				caughtUp := func(p kmsg.FetchRequestTopicPartition) bool { return p.FetchOffset == each }
				lagging.Add(len(slices.DeleteFunc(slices.Clone(req.Topics[0].Partitions), caughtUp)))
				return nil, nil, false
			}
			ends := kmsg.FetchResponseTopic{TopicID: req.Topics[0].TopicID}
			for _, asked := range req.Topics[0].Partitions {
				end := kmsg.NewFetchResponseTopicPartition()
				end.Partition, end.HighWatermark, end.LastStableOffset = asked.Partition, each, each
				ends.Partitions, told[asked.Partition] = append(ends.Partitions, end), true
			}
			resp := req.ResponseKind().(*kmsg.FetchResponse)
			resp.Topics = []kmsg.FetchResponseTopic{ends}
			return resp, nil, true
		})
		var sink rig.Sink
		r.Start(r.Config(), sink.Handler())
		sink.Exactly(t, partitions, each)
		if most := slices.Max(lagging.All()); most > 512 {
			t.Fatalf("one request asked for %d partitions that lag", most)
		}
	})
}

func TestIdlePartitionsStayOutOfIncrementalFetches(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := rig.New(t, testcluster.Virtual(t, kfake.Ports(9092)), 50)
		var sink rig.Sink
		r.Start(r.Config(), sink.Handler()).CatchUp()
		time.Sleep(5 * time.Second)
		var listed rig.Log[int]
		r.Fake.Fault(kfake.Fault{Keys: []kmsg.Key{kmsg.Fetch}, TopLevel: true, Observe: true, Count: -1, When: func(req kmsg.Request) bool {
			for _, topic := range req.(*kmsg.FetchRequest).Topics {
				listed.Add(len(topic.Partitions))
			}
			return false
		}})
		r.Produce(&kgo.Record{Topic: r.Topic, Partition: 7})
		sink.WaitLen(t, 1)
		time.Sleep(5 * time.Second)
		rig.Equal(t, "partitions listed in requests", slices.Compact(slices.Clone(listed.All())), []int{1})
	})
}

func TestAnEvictedSessionIsOpenedAgain(t *testing.T) {
	for _, eviction := range []*kerr.Error{kerr.FetchSessionIDNotFound, kerr.InvalidFetchSessionEpoch} {
		t.Run(eviction.Message, func(t *testing.T) {
			underBothProtocols(t, fake, 3, func(t *testing.T, r *rig.Rig) {
				evictions := r.Fake.Fault(kfake.Fault{Keys: []kmsg.Key{kmsg.Fetch}, TopLevel: true, Err: eviction, Count: 4, When: func(req kmsg.Request) bool {
					return req.(*kmsg.FetchRequest).SessionEpoch > 0
				}})
				var sink rig.Sink
				r.Start(r.Config(), sink.Handler())
				for round := 1; round <= 6; round++ {
					r.Feed(10)
					sink.Exactly(t, 3, 10*round)
				}
				rig.Equal(t, "evictions", evictions.Hits(), 4)
			})
		})
	}
}

func TestAThrottledFetcherWaits(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := rig.New(t, testcluster.Virtual(t), 1)
		r.Feed(3)
		r.Fake.ControlKey(kmsg.Fetch.Int16(), func(req kmsg.Request) (kmsg.Response, error, bool) {
			resp := req.ResponseKind().(*kmsg.FetchResponse)
			resp.ThrottleMillis = 10_000
			return resp, nil, true
		})
		var sink rig.Sink
		m := r.Start(r.Config(), sink.Handler())
		pause, throttledAt := rig.Await[telemetry.Throttled](m, 1).Pause, time.Now()
		sink.Exactly(t, 1, 3)
		rig.Equal(t, "the pause, as reported and as kept", [2]time.Duration{pause, time.Since(throttledAt).Round(time.Second)}, [2]time.Duration{10 * time.Second, 10 * time.Second})
		rig.Equal(t, "failed connections", len(rig.Events[telemetry.ConnectionFailed](m)), 0)
	})
}

func TestAFollowerIsReadUntilItFails(t *testing.T) {
	underBothProtocols(t, fake, 1, func(t *testing.T, r *rig.Rig) {
		leader := r.Fake.LeaderFor(r.Topic, 0)
		follower := (leader + 1) % 3
		r.Fake.SetFollowers(r.Topic, 0, []int32{follower})
		r.Fake.ControlKey(kmsg.Fetch.Int16(), func(request kmsg.Request) (kmsg.Response, error, bool) {
			r.Fake.KeepControl()
			req := request.(*kmsg.FetchRequest)
			if req.Rack != "near" || r.Fake.CurrentNode() != leader || len(req.Topics) == 0 {
				return nil, nil, false
			}
			redirect := kmsg.NewFetchResponseTopicPartition()
			redirect.PreferredReadReplica = follower
			resp := req.ResponseKind().(*kmsg.FetchResponse)
			resp.Topics = []kmsg.FetchResponseTopic{{TopicID: req.Topics[0].TopicID, Partitions: []kmsg.FetchResponseTopicPartition{redirect}}}
			return resp, nil, true
		})
		r.Feed(10)
		cfg := r.Config()
		cfg.Rack = "near"
		var sink rig.Sink
		r.Start(cfg, sink.Handler())
		sink.Exactly(t, 1, 10) // the leader gives a client with this rack no record

		failures := r.Fake.Fault(kfake.Fault{Keys: []kmsg.Key{kmsg.Fetch}, Nodes: []int32{follower}, Err: kerr.OffsetOutOfRange, Count: -1})
		rig.Is(t, failures.Wait(t.Context(), 1), nil)
		r.Feed(10)
		sink.Exactly(t, 1, 20)
	})
}

// holdNext keeps the next request of a kind at the broker until release is called.
func holdNext(r *rig.Rig, key kmsg.Key) (arrived <-chan struct{}, release func()) {
	came, released := make(chan struct{}), make(chan struct{})
	r.Fake.ControlKey(key.Int16(), func(kmsg.Request) (kmsg.Response, error, bool) {
		r.Fake.DropControl()
		close(came)
		r.Fake.SleepControl(func() { <-released })
		return nil, nil, false
	})
	release = sync.OnceFunc(func() { close(released) })
	r.T.Cleanup(release)
	return came, release
}

func TestAFetchInFlightBringsNothingAfterASeekOrAPause(t *testing.T) {
	underBothProtocols(t, fake, 1, func(t *testing.T, r *rig.Rig) {
		r.Feed(20)
		arrived, release := holdNext(r, kmsg.Fetch)
		var sink rig.Sink
		m := r.Start(r.Config(), sink.Handler())
		<-arrived
		m.Pause()
		rig.Is(t, m.Seek(t.Context(), map[troupe.TopicPartition]int64{r.TP(0): 15}), nil)
		release()
		rig.Is(t, m.Commit(t.Context()), nil)
		rig.Equal(t, "delivered while paused", len(sink.All()), 0)
		m.Resume()
		m.CatchUp()
		rig.Equal(t, "delivered", sink.Offsets(0), rig.Range(15, 20))
	})
}

func TestACommitInFlightDoesNotOutliveASeek(t *testing.T) {
	underBothProtocols(t, fake, 1, func(t *testing.T, r *rig.Rig) {
		var sink rig.Sink
		m := r.Start(r.Config(), sink.Handler())
		m.CatchUp()
		arrived, release := holdNext(r, kmsg.OffsetCommit)
		r.Feed(20)
		<-arrived
		m.Pause()
		// Back to the very offset that was last known to be stored.
		rig.Is(t, m.Seek(t.Context(), map[troupe.TopicPartition]int64{r.TP(0): 0}), nil)
		release()
		m.Close()
		rig.Equal(t, "committed", r.Offsets()[0], 0)
	})
}

func TestKillingTheFetchersLosesAndRepeatsNothing(t *testing.T) {
	underBothProtocols(t, anyCluster, 6, func(t *testing.T, r *rig.Rig) {
		cfg := r.Config()
		cfg.Restart.Connection.OnExhausted = troupe.Hold
		var sink rig.Sink
		m := r.Start(cfg, sink.Handler())
		random, kills := rand.New(rand.NewPCG(1, 2)), 0
		for round := 1; round <= 10; round++ {
			r.Feed(50)
			for _, name := range []string{"router", fmt.Sprint("fetcher ", random.IntN(4)), fmt.Sprint("fetcher ", random.IntN(4))} {
				if m.Kill("consumer/fetchers/" + name) {
					kills++
				}
			}
			sink.WaitLen(t, 6*50*(round-1))
		}
		sink.Exactly(t, 6, 500)
		m.Close()
		rig.Equal(t, "memory after the stop", m.Snapshot().Memory, 0)
		if kills < 10 {
			t.Fatalf("only %d actors were killed", kills)
		}
	})
}
