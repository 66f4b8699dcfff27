package consumer_test

import (
	"bytes"
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"go.uber.org/zap"

	"github.com/troupe-go/troupe"
	"github.com/troupe-go/troupe/internal/rig"
	"github.com/troupe-go/troupe/kafka"
	"github.com/troupe-go/troupe/telemetry"
)

// brokenKey fails the records of key "3" until it is mended.
type brokenKey struct{ mended atomic.Bool }

func (b *brokenKey) judge(_ context.Context, r troupe.Record) error {
	if string(r.Key) == "3" && !b.mended.Load() {
		return troupe.RetryAfter(time.Minute, errBoom)
	}
	return nil
}

func byKey(r *rig.Rig) troupe.Config {
	cfg := r.Config()
	cfg.Concurrency, cfg.Logger = 8, zap.NewNop()
	return cfg
}

// runAhead lets a member go as far as it can, and stops it.
func runAhead(r *rig.Rig, cfg troupe.Config, handler troupe.Handler) *rig.Member {
	m := r.Start(cfg, handler)
	time.Sleep(20 * time.Second)
	m.Close()
	return m
}

func runToTheEnd(r *rig.Rig, cfg troupe.Config, handler troupe.Handler) {
	m := r.Start(cfg, handler)
	m.CatchUp()
	m.Close()
}

// ackingLater acks each record a little later, so that acks come out of order.
func ackingLater(sink *rig.Sink, judge judgeFunc) troupe.Handler {
	handle := func(ctx context.Context, r troupe.Record) error {
		return store(ctx, sink, slices.Values([]troupe.Record{r}), judge)
	}
	return troupe.Each(func(ctx context.Context, r troupe.Record) error {
		ack := troupe.Defer(ctx)
		time.AfterFunc(time.Duration(1+r.Offset*7%5)*time.Millisecond, func() { ack.Done(handle(ctx, r)) })
		return nil
	})
}

func TestACleanStopRepeatsNothingBehindABrokenKey(t *testing.T) {
	const n = 3000
	for name, c := range map[string]struct {
		concurrency int
		ordering    troupe.Ordering
		handler     func(*rig.Sink, judgeFunc) troupe.Handler
		// ahead is the least that is finished while the key is broken.
		ahead int
	}{
		"by key":                 {8, troupe.ByKey, judged, n - n/1000},
		"by key, deferred":       {8, troupe.ByKey, ackingLater, n - n/1000},
		"by key, in batches":     {8, troupe.ByKey, allOrNothing, n * 3 / 4},
		"unordered":              {8, troupe.Unordered, judged, n - n/1000},
		"unordered, in batches":  {8, troupe.Unordered, allOrNothing, n / 2},
		"in order with deferred": {1, troupe.ByKey, ackingLater, 20},
	} {
		t.Run(name, func(t *testing.T) {
			virtual(t, 1, 0, func(t *testing.T, r *rig.Rig) {
				feedKeyed(r, n, 1000)
				cfg := byKey(r)
				cfg.Concurrency, cfg.Ordering = c.concurrency, c.ordering
				var sink rig.Sink
				var key brokenKey
				for range 2 { // the second owner passes on what it has inherited
					m := runAhead(r, cfg, c.handler(&sink, key.judge))
					equal(t, "warnings of repeats", len(rig.Events[telemetry.RecordsWillRepeat](m)), 0)
					equal(t, "the commit is at or before the broken record", r.Offsets()[0] <= 3, true)
					equal(t, "other records went ahead", len(sink.All()) >= c.ahead, true)
				}
				key.mended.Store(true)
				runToTheEnd(r, cfg, c.handler(&sink, key.judge))
				equal(t, "handled", sorted(sink.Offsets(0)), rig.Range(0, n))
				equal(t, "the last commit has a map", strings.Contains(metadataOf(r), "done="), false)
			})
		})
	}
}

func TestEveryKindOfHandlerPassesWhatACommitSaysIsFinished(t *testing.T) {
	forEachKind(t, 1, 0, func(t *testing.T, r *rig.Rig, cfg troupe.Config, kind handlerKind) {
		feedKeyed(r, 200, 10)
		var sink rig.Sink
		runAhead(r, byKey(r), judged(&sink, new(brokenKey).judge))
		equal(t, "handled ahead", len(sink.All()), 180)
		runToTheEnd(r, cfg, kind.handler(&sink, nothing))
		equal(t, "handled", sorted(sink.Offsets(0)), rig.Range(0, 200))
	})
}

func TestAWorkersRestartRepeatsNothingThatWasFinished(t *testing.T) {
	virtual(t, 1, 0, func(t *testing.T, r *rig.Rig) {
		feedKeyed(r, 1000, 10)
		cfg := byKey(r)
		cfg.Commit.Manual = true
		var sink rig.Sink
		var panicked atomic.Bool
		runToTheEnd(r, cfg, judged(&sink, failingAt(func() error {
			if !panicked.Swap(true) {
				time.Sleep(time.Second)
				panic(errBoom)
			}
			return nil
		}, 3)))
		equal(t, "handled", sorted(sink.Offsets(0)), rig.Range(0, 1000))
	})
}

func TestARetryPartitionKeepsItsFinishedOffsetsToo(t *testing.T) {
	virtual(t, 1, 100, func(t *testing.T, r *rig.Rig) {
		cfg := byKey(r)
		cfg.Failure.Attempts, cfg.Failure.RetryDelays = 1, []time.Duration{time.Second}
		var sink rig.Sink
		var key brokenKey
		handler := judged(&sink, func(ctx context.Context, rec troupe.Record) error {
			if from, _ := troupe.PartitionOf(ctx); from.Topic == r.Topic {
				time.Sleep(time.Duration(1+rec.Offset) * time.Millisecond)
				return errBoom
			}
			return key.judge(ctx, rec)
		})
		runAhead(r, cfg, handler)
		equal(t, "handled ahead", len(sink.All()), 99)
		key.mended.Store(true)
		runAhead(r, cfg, handler)
		equal(t, "handled", sorted(sink.Offsets(0)), rig.Range(0, 100))
	})
}

func TestAQuietKeyPassesANoisyOnesBacklogAndAStopDoesNotWaitForIt(t *testing.T) {
	virtual(t, 1, 0, func(t *testing.T, r *rig.Rig) {
		const backlog = 30_000 // more than a map has bits
		feedKeyed(r, backlog, 1)
		r.Produce(&kgo.Record{Topic: r.Topic, Key: []byte("quiet")})
		var sink rig.Sink
		m := r.Start(byKey(r), judged(&sink, func(context.Context, troupe.Record) error { time.Sleep(time.Second); return nil }))
		time.Sleep(5 * time.Second)
		equal(t, "the quiet key was handled", slices.Contains(sink.Offsets(0), backlog), true)
		began := time.Now()
		m.Close()
		equal(t, "the stop waited only for the call under way", time.Since(began) < 2*time.Second, true)
		runToTheEnd(r, byKey(r), sink.Handler())
		equal(t, "handled", sorted(sink.Offsets(0)), rig.Range(0, backlog+1))
	})
}

func TestOtherKeysGoPastMoreThanFitsInMemory(t *testing.T) {
	for name, wait := range map[string]time.Duration{"long waits": time.Minute, "short waits": 100 * time.Millisecond} {
		t.Run(name, func(t *testing.T) {
			virtual(t, 1, 0, func(t *testing.T, r *rig.Rig) {
				for batch := range 60 {
					var records []*kgo.Record
					for key := range 50 {
						records = append(records, &kgo.Record{Topic: r.Topic, Key: fmt.Append(nil, key), Value: bytes.Repeat([]byte{byte(batch)}, 2000)})
					}
					r.Produce(records...)
				}
				cfg := byKey(r)
				cfg.MemoryLimit = 2 * troupe.MiB
				var sink rig.Sink
				var key brokenKey
				m := r.Start(cfg, judged(&sink, func(ctx context.Context, rec troupe.Record) error {
					if key.judge(ctx, rec) != nil {
						return troupe.RetryAfter(wait, errBoom)
					}
					return nil
				}))
				time.Sleep(10 * time.Second)
				equal(t, "handled ahead", len(sink.All()), 60*49)
				key.mended.Store(true)
				time.Sleep(wait)
				m.CatchUp()
				equal(t, "handled", sorted(sink.Offsets(0)), rig.Range(0, 3000))
			})
		})
	}
}

func TestWorkWaitsWhileTheMapIsFull(t *testing.T) {
	for kind, handler := range statelessKinds {
		t.Run(kind, func(t *testing.T) {
			virtual(t, 1, 0, func(t *testing.T, r *rig.Rig) {
				const n = 30_000
				dice := rand.New(rand.NewPCG(1, 2))
				records := make([]*kgo.Record, n)
				for i := range records {
					records[i] = &kgo.Record{Topic: r.Topic, Key: fmt.Append(nil, dice.IntN(4))}
				}
				r.Produce(records...)
				var sink rig.Sink
				runAhead(r, byKey(r), handler(&sink, new(brokenKey).judge))
				if offsets := sink.Offsets(0); kind == "each" { // a batch handler's keys may all share the broken one's lane
					equal(t, "the others stopped where the map ends", slices.Max(offsets)/1000, 22)
				}
				equal(t, "the metadata fits a broker's default", len(metadataOf(r)) <= 4096, true)
				runToTheEnd(r, byKey(r), sink.Handler())
				equal(t, "handled", sorted(sink.Offsets(0)), rig.Range(0, n))
			})
		})
	}
}

// limitMetadata has the brokers refuse commits as they would under a lower offset.metadata.max.bytes.
func limitMetadata(r *rig.Rig, limit int) {
	r.Fake.ControlKey(kmsg.OffsetCommit.Int16(), func(req kmsg.Request) (kmsg.Response, error, bool) {
		r.Fake.KeepControl()
		topic := req.(*kmsg.OffsetCommitRequest).Topics[0]
		if len(*topic.Partitions[0].Metadata) <= limit {
			return nil, nil, false
		}
		resp := req.ResponseKind().(*kmsg.OffsetCommitResponse)
		refused := []kmsg.OffsetCommitResponseTopicPartition{{ErrorCode: int16(kafka.OffsetMetadataTooLarge)}}
		resp.Topics = []kmsg.OffsetCommitResponseTopic{{Topic: topic.Topic, TopicID: topic.TopicID, Partitions: refused}}
		return resp, nil, true
	})
}

func TestAMapThatTheBrokerRefusesIsCutShortAndTheLimitIsLearned(t *testing.T) {
	for _, limit := range []int{100, 500} {
		t.Run(fmt.Sprint(limit), func(t *testing.T) {
			virtual(t, 1, 0, func(t *testing.T, r *rig.Rig) {
				limitMetadata(r, limit)
				feedKeyed(r, 5000, 5)
				var sink rig.Sink
				m := r.Start(byKey(r), judged(&sink, new(brokenKey).judge))
				time.Sleep(5 * time.Second)
				equal(t, "committed", r.Offsets()[0], 3)
				equal(t, "the commit has a map", strings.Contains(metadataOf(r), "done="), limit == 500)
				feedKeyed(r, 1000, 5)
				time.Sleep(5 * time.Second)
				m.Close()
				equal(t, "handled, with none begun once the limit was known", len(sink.All()), 4000)
				equal(t, "the limit fell", rig.Await[telemetry.CommitMetadataLimited](m, 1).Bytes < 1000, true)
				equal(t, "failed commits", len(rig.Events[telemetry.CommitFailed](m)), 0)
				runToTheEnd(r, byKey(r), sink.Handler())
				equal(t, "handled", distinct(sink.Offsets(0)), rig.Range(0, 6000))
				equal(t, "repeats", len(sink.All())-6000, rig.Await[telemetry.RecordsWillRepeat](m, 1).Count)
			})
		})
	}
}

func metadataOf(r *rig.Rig) string { return r.Fake.GroupInfo(r.Group).Commits[r.Topic][0].Metadata }

func TestAMapThatIsNotOfThisLogAndOffsetCausesRepeatsAndNoSkip(t *testing.T) {
	recreate := func(r *rig.Rig) {
		r.DeleteTopic(r.Topic)
		r.CreateTopic(r.Topic, 1)
		feedKeyed(r, 100, 10)
	}
	// Each changes the group or its topic, and returns where the next owner has to begin.
	for name, change := range map[string]func(r *rig.Rig, metadata string) int64{
		"a reset that keeps the metadata": func(r *rig.Rig, metadata string) int64 { r.Commit(r.Group, r.Topic, 0, 1, metadata); return 1 },
		"a reset by Kafka's tool":         func(r *rig.Rig, _ string) int64 { r.Commit(r.Group, r.Topic, 0, 3, ""); return 3 },
		"cut short": func(r *rig.Rig, metadata string) int64 {
			r.Commit(r.Group, r.Topic, 0, 3, metadata[:len(metadata)-1])
			return 3
		},
		"copied by a mirror": func(r *rig.Rig, metadata string) int64 {
			r.Topic = r.Cluster.Topic(1)
			feedKeyed(r, 100, 10)
			r.Commit(r.Group, r.Topic, 0, 3, metadata)
			return 3
		},
		"a topic that was created again": func(r *rig.Rig, metadata string) int64 {
			recreate(r)
			r.Commit(r.Group, r.Topic, 0, 3, metadata)
			return 0
		},
	} {
		t.Run(name, func(t *testing.T) {
			virtual(t, 1, 0, func(t *testing.T, r *rig.Rig) {
				feedKeyed(r, 100, 10)
				runAhead(r, byKey(r), troupe.Each(new(brokenKey).judge))
				metadata := metadataOf(r)
				equal(t, "the commit has a map", strings.Contains(metadata, "done="), true)
				from := change(r, metadata)
				var sink rig.Sink
				runToTheEnd(r, byKey(r), sink.Handler())
				equal(t, "handled", sorted(sink.Offsets(0)), rig.Range(from, 100))
			})
		})
	}
}

func TestASeekToThePositionForgetsTheFinishedOffsets(t *testing.T) {
	virtual(t, 1, 0, func(t *testing.T, r *rig.Rig) {
		feedKeyed(r, 100, 10)
		m := r.Start(byKey(r), troupe.Each(new(brokenKey).judge))
		time.Sleep(5 * time.Second)
		m.Pause()
		is(t, m.Seek(t.Context(), map[troupe.TopicPartition]int64{r.TP(0): 3}), nil)
		m.Close()
		var sink rig.Sink
		runToTheEnd(r, byKey(r), sink.Handler())
		equal(t, "handled", sorted(sink.Offsets(0)), rig.Range(3, 100))
	})
}

func TestAMapOutlastsChangesOfLeader(t *testing.T) {
	virtual(t, 1, 0, func(t *testing.T, r *rig.Rig) {
		var sink rig.Sink
		for range 3 {
			feedKeyed(r, 100, 10)
			is(t, r.Fake.MoveTopicPartition(r.Topic, 0, (r.Fake.LeaderFor(r.Topic, 0)+1)%3), nil)
			runAhead(r, byKey(r), judged(&sink, new(brokenKey).judge))
		}
		runToTheEnd(r, byKey(r), sink.Handler())
		equal(t, "handled", sorted(sink.Offsets(0)), rig.Range(0, 300))
	})
}
