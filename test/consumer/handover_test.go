package consumer_test

import (
	"context"
	"crypto/sha256"
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/troupe-go/troupe"
	"github.com/troupe-go/troupe/internal/rig"
	"github.com/troupe-go/troupe/internal/testcluster"
	"github.com/troupe-go/troupe/telemetry"
)

// feedInTransactions writes records with these keys, a few to a transaction, so that markers lie between them.
func feedInTransactions(r *rig.Rig, perTransaction int, keys []string) {
	client := r.Client(kgo.TransactionalID(r.Name("feed")), kgo.ProducerLinger(0))
	for len(keys) > 0 {
		var records []*kgo.Record
		for ; len(keys) > 0 && len(records) < perTransaction; keys = keys[1:] {
			records = append(records, &kgo.Record{Topic: r.Topic, Key: []byte(keys[0])})
		}
		rig.Is(r.T, client.BeginTransaction(), nil)
		rig.Is(r.T, client.ProduceSync(r.T.Context(), records...).FirstErr(), nil)
		rig.Is(r.T, client.EndTransaction(r.T.Context(), kgo.TryCommit), nil)
	}
}

func offsetsInLog(r *rig.Rig) (offsets []int64) {
	for _, record := range r.ReadAll(r.Topic) {
		offsets = append(offsets, record.Offset)
	}
	return offsets
}

func TestOwnersOfRandomKindsHandleEachRecordOnceBehindWaitingKeys(t *testing.T) {
	kinds := append([]handlerKind{{"deferred", 1, ackingLater}, {"deferred by key", 4, ackingLater}}, handlerKinds...)
	for seed := range uint64(24) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			virtual(t, 1, 0, func(t *testing.T, r *rig.Rig) {
				dice := rand.New(rand.NewPCG(seed, 0))
				var sink rig.Sink
				for range 6 {
					keys := make([]string, 100)
					for i := range keys {
						keys[i] = fmt.Sprint(dice.IntN(20))
					}
					feedInTransactions(r, 10+dice.IntN(90), keys)
					kind, cfg, waiting := kinds[dice.IntN(len(kinds))], byKey(r), fmt.Sprint(dice.IntN(20))
					cfg.Concurrency, cfg.RateLimit = kind.concurrency, []troupe.Rate{"", "40/s"}[dice.IntN(2)]
					if kind.concurrency > 1 && dice.IntN(3) == 0 {
						cfg.Ordering = troupe.Unordered
					}
					m := r.Start(cfg, kind.handler(&sink, func(_ context.Context, rec troupe.Record) error {
						if string(rec.Key) == waiting {
							return troupe.RetryAfter(time.Minute, errBoom)
						}
						return nil
					}))
					rig.Eventually(t, "the partition is owned", func() bool { return stateOf(m, 0).State != "" })
					time.Sleep(time.Duration(1+dice.IntN(3000)) * time.Millisecond)
					m.Close()
				}
				runToTheEnd(r, byKey(r), sink.Handler())
				equal(t, "handled", sorted(sink.Offsets(0)), offsetsInLog(r))
			})
		})
	}
}

func TestARebalanceRepeatsNothingBehindABrokenKey(t *testing.T) {
	for _, protocol := range []troupe.Protocol{troupe.ClassicProtocol, troupe.ConsumerProtocol} {
		t.Run(string(protocol), func(t *testing.T) {
			virtual(t, 2, 0, func(t *testing.T, r *rig.Rig) {
				r.Use(protocol)
				feedKeyed(r, 1000, 10)
				var sink rig.Sink
				var key brokenKey
				cfg := byKey(r)
				cfg.Commit.Interval = time.Hour // only the hand-over commits
				first := r.Start(cfg, judged(&sink, key.judge))
				sink.WaitLen(t, 1800)
				second := r.Start(cfg, sink.Handler())
				sink.WaitLen(t, 1900)
				first.Close()
				sink.WaitLen(t, 2000)
				time.Sleep(time.Second)
				second.Close()
				for partition := range int32(2) {
					equal(t, "handled", sorted(sink.Offsets(partition)), rig.Range(0, 1000))
				}
			})
		})
	}
}

func TestTransactionMarkersTakeNoRoomInTheMap(t *testing.T) {
	for kind, handler := range statelessKinds {
		t.Run(kind, func(t *testing.T) {
			virtual(t, 1, 0, func(t *testing.T, r *rig.Rig) {
				limitMetadata(r, 400)
				keys := []string{"3"}
				for i := range 1000 {
					keys = append(keys, fmt.Sprint("healthy ", i))
				}
				feedInTransactions(r, 1, keys)
				var sink rig.Sink
				cfg := byKey(r)
				cfg.Concurrency = 1024 // so that hardly a key shares the broken one's lane
				m := runAhead(r, cfg, handler(&sink, new(brokenKey).judge))
				equal(t, "other records went ahead", len(sink.All()) > 900, true)
				equal(t, "refusals", len(rig.Events[telemetry.CommitMetadataLimited](m)), 0)
				runToTheEnd(r, cfg, sink.Handler())
				equal(t, "handled", sorted(sink.Offsets(0)), offsetsInLog(r))
			})
		})
	}
}

func TestAMapFromBeforeATruncationPassesNoNewRecord(t *testing.T) {
	forEachKind(t, 1, 0, func(t *testing.T, r *rig.Rig, cfg troupe.Config, kind handlerKind) {
		// The log that the map was written for had 100 records in its first leader epoch. This one has 50, and 100 in the next.
		feedKeyed(r, 50, 10)
		is(t, r.Fake.MoveTopicPartition(r.Topic, 0, (r.Fake.LeaderFor(r.Topic, 0)+1)%3), nil)
		feedKeyed(r, 100, 10)
		first := r.ReadAll(r.Topic)[0].LeaderEpoch
		r.Commit(r.Group, r.Topic, 0, 3, metadataWithMap(r, 3, fmt.Sprintf("%d:AGof", first)))
		var sink rig.Sink
		runToTheEnd(r, cfg, kind.handler(&sink, nothing))
		equal(t, "handled", sorted(sink.Offsets(0)), append([]int64{3}, rig.Range(50, 150)...))
	})
}

// metadataWithMap writes a commit's metadata as docs/formats.md says.
func metadataWithMap(r *rig.Rig, offset int64, text string) string {
	resp, err := kmsg.NewPtrMetadataRequest().RequestWith(r.T.Context(), r.Client())
	rig.Is(r.T, err, nil)
	id := r.Fake.TopicInfo(r.Topic).TopicID
	digest := sha256.Sum256(fmt.Appendf(nil, "%s\x00%s\x00%x\x00%d\x00%d\x00%s", *resp.ClusterID, r.Topic, id, 0, offset, text))
	return fmt.Sprintf("troupe/1 n=1 id=%x done=%x:%s", id, digest[:8], text)
}

func TestExactlyOnceAndAnOffsetStoreHaveNoMap(t *testing.T) {
	for _, name := range []string{"exactly once", "offset store"} {
		t.Run(name, func(t *testing.T) {
			virtual(t, 1, 0, func(t *testing.T, r *rig.Rig) {
				feedKeyed(r, 1000, 1000)
				cfg, stored := byKey(r), &table{offsets: map[troupe.TopicPartition]troupe.StoredOffset{}}
				metadata := func() string { return stored.offsets[r.TP(0)].Metadata }
				if name == "offset store" {
					cfg.Commit.Store = stored
				} else {
					cfg.Producer.TransactionalID, metadata = r.Name("txn"), func() string { return metadataOf(r) }
				}
				var sink rig.Sink
				m := runAhead(r, cfg, judged(&sink, new(brokenKey).judge))
				equal(t, "handled", sorted(sink.Offsets(0)), without(rig.Range(0, 3+256), 3))
				equal(t, "to be repeated", rig.Await[telemetry.RecordsWillRepeat](m, 1).Count, 255)
				equal(t, "the metadata is Troupe's, with no map", strings.HasPrefix(metadata(), "troupe/1 ") && !strings.Contains(metadata(), "done="), true)
			})
		})
	}
}

func TestTheBrokerTakesAFullMapAndAnotherClientGoesOnFromItsOffset(t *testing.T) {
	const n = 30_000
	t.Parallel()
	r := rig.New(t, testcluster.New(t), 1)
	feedKeyed(r, n, 4)
	var sink rig.Sink
	m := r.Start(byKey(r), judged(&sink, new(brokenKey).judge))
	rig.Eventually(t, "the map is nearly full", func() bool { return len(sink.All()) > 16_500 })
	m.Close()
	equal(t, "refusals", len(rig.Events[telemetry.CommitMetadataLimited](m)), 0)

	other := r.Client(kgo.ConsumerGroup(r.Group), kgo.ConsumeTopics(r.Topic), kgo.DisableAutoCommit())
	fetches := other.PollRecords(t.Context(), 1)
	is(t, fetches.Err(), nil)
	equal(t, "the other client's first record", fetches.Records()[0].Offset, 3)
	is(t, other.LeaveGroupContext(t.Context()), nil)

	runToTheEnd(r, byKey(r), sink.Handler())
	equal(t, "handled", sorted(sink.Offsets(0)), rig.Range(0, n))
}
