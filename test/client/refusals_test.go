package client_test

import (
	"context"
	"crypto/rand"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/troupe-go/troupe"
	"github.com/troupe-go/troupe/deadletter"
	"github.com/troupe-go/troupe/internal/envelope"
	"github.com/troupe-go/troupe/internal/rig"
	"github.com/troupe-go/troupe/internal/testcluster"
	"github.com/troupe-go/troupe/kafka"
	"github.com/troupe-go/troupe/telemetry"
)

func batchesOf(req kmsg.Request) (batches []kmsg.RecordBatch) {
	for _, t := range req.(*kmsg.ProduceRequest).Topics {
		for _, p := range t.Partitions {
			var b kmsg.RecordBatch
			if b.ReadFrom(p.Records) == nil {
				batches = append(batches, b)
			}
		}
	}
	return batches
}

// refuseBatches fails every Produce request that has such a batch.
func (s *stage) refuseBatches(err *kerr.Error, such func(kmsg.RecordBatch) bool) {
	s.Fake.Fault(kfake.Fault{Keys: []kmsg.Key{kmsg.Produce}, Err: err, Count: -1, When: func(req kmsg.Request) bool {
		return slices.ContainsFunc(batchesOf(req), such)
	}})
}

// watchProduce calls see with each Produce request that the cluster gets.
func watchProduce(c *testcluster.Cluster, see func(kmsg.Request)) {
	c.Fake.Fault(kfake.Fault{Keys: []kmsg.Key{kmsg.Produce}, Count: -1, When: func(req kmsg.Request) bool {
		see(req)
		return false
	}})
}

func compressed(b kmsg.RecordBatch) bool { return b.Attributes&7 != 0 }
func identified(b kmsg.RecordBatch) bool { return b.ProducerID >= 0 }

func (s *stage) refuseProducerIDs() *kfake.FaultHandle {
	return s.Fake.Fault(kfake.Fault{Keys: []kmsg.Key{kmsg.InitProducerID}, Err: kerr.ClusterAuthorizationFailed, Count: -1})
}

func fakeStage(t *testing.T, partitions int, opts ...kfake.Opt) *stage {
	t.Parallel()
	return on(t, testcluster.Fake(t, opts...), partitions)
}

func TestRequestsStayWithinTheirLimitUnlessOneRecordNeedsMore(t *testing.T) {
	for name, c := range map[string]struct {
		producer       troupe.ProducerConfig
		pins           map[string]int16
		limit, records int
	}{
		"by default":                {limit: 1_000_000, records: 4000},
		"below batch_size, by name": {troupe.ProducerConfig{MaxRequestBytes: 4000}, map[string]int16{"produce": 3}, 4000, 200},
	} {
		t.Run(name, func(t *testing.T) {
			s := fakeStage(t, 1, kfake.NumBrokers(1), kfake.BrokerConfigs(map[string]string{"message.max.bytes": "4000000"}))
			topic, id := strings.Repeat("t", 249), strings.Repeat("c", 500)
			s.CreateTopic(topic, 16)
			var sizes rig.Log[int]
			s.Fake.ControlKey(kmsg.Produce.Int16(), func(req kmsg.Request) (kmsg.Response, error, bool) {
				sizes.Add(len(kmsg.NewRequestFormatter(kmsg.FormatterClientID(id)).AppendRequest(nil, req, 0)))
				return nil, nil, false
			})
			client := s.connect(producing(c.producer), func(cfg *troupe.Config) { cfg.ClientID, cfg.APIVersions = id, c.pins })
			messages := make([]troupe.Message, c.records)
			for i := range messages {
				messages[i] = troupe.Message{Key: []byte(rand.Text()), Value: make([]byte, 200+i*37%1000)}
				_, _ = rand.Read(messages[i].Value)
			}
			messages[c.records/2].Value = make([]byte, 2*c.limit)
			_, err := client.SendSync(s.ctx, troupe.To(topic).Compression(troupe.Uncompressed), messages...)
			is(t, err, nil)
			sorted := slices.Sorted(slices.Values(sizes.All()))
			if alone, next := sorted[len(sorted)-1], sorted[len(sorted)-2]; alone > 2*c.limit+1000 || next > c.limit || next < c.limit/2 {
				t.Fatalf("the largest requests have %d and %d bytes, under a limit of %d", alone, next, c.limit)
			}
		})
	}
}

func TestARefusedDefaultCodecIsGivenUpWithOneWarning(t *testing.T) {
	for _, refusal := range []*kerr.Error{kerr.UnsupportedForMessageFormat, kerr.UnsupportedCompressionType} {
		for _, id := range []string{"", "transactions"} {
			t.Run(refusal.Message+" "+id, func(t *testing.T) {
				s := fakeStage(t, 4, kfake.NumBrokers(1))
				s.refuseBatches(refusal, compressed)
				client := s.connect(producing(troupe.ProducerConfig{BatchSize: 32 * troupe.KiB, TransactionalID: id}))
				var futures []troupe.Future
				sendAll := func(send troupe.SendFunc) {
					// The first is too short to compress, and is refused only for its company.
					futures = append(futures, send(s.ctx, s.to.Partition(3), numbered(0, 1)))
					for i := 1; i < 2000; i++ {
						futures = append(futures, send(s.ctx, s.to.Partition(int32(i%3)), numbered(i, 200)))
					}
				}
				if id == "" {
					sendAll(client.Send)
				} else {
					is(t, client.Transact(s.ctx, func(txn *troupe.Transaction) error { sendAll(txn.Send); return nil }), nil)
				}
				s.inLogOnceAndInOrder(futures)
				equal(t, "warnings", count[telemetry.CodecRefused](s, client), 1)
			})
		}
	}
}

func TestARefusedCodecThatWasChosenNamesItsSetting(t *testing.T) {
	virtually(t, func(t *testing.T, s *stage) {
		s.refuseBatches(kerr.UnsupportedForMessageFormat, compressed)
		client, long := s.connect(producing(troupe.ProducerConfig{Compression: troupe.Snappy})), numbered(0, 1000)
		is(t, s.failure(client.Send(s.ctx, s.to, long)), kafka.UnsupportedForMessageFormat, "producer.compression is snappy")
		is(t, s.failure(s.connect().Send(s.ctx, s.to.Compression(troupe.Snappy), long)), kafka.UnsupportedForMessageFormat, "the target's Compression is snappy")
		is(t, s.failure(client.Send(s.ctx, s.to.Compression(troupe.Uncompressed), long)), nil)
	})
}

func TestATopicInAnOldFormatIsNotTakenForARefusedCodec(t *testing.T) {
	virtually(t, func(t *testing.T, s *stage) {
		s.refuseBatches(kerr.UnsupportedForMessageFormat, identified)
		client := s.connect()
		is(t, s.failure(client.Send(s.ctx, s.to, numbered(0, 1000))), kafka.UnsupportedForMessageFormat, "set producer.idempotent to false")
		equal(t, "warnings about the codec", count[telemetry.CodecRefused](s, client), 0)
	})
}

func TestAcksAllWorksWithoutAProducerID(t *testing.T) {
	virtually(t, func(t *testing.T, s *stage) {
		asked := s.refuseProducerIDs()
		watchProduce(s.Cluster, func(req kmsg.Request) {
			if acks := req.(*kmsg.ProduceRequest).Acks; acks != -1 {
				t.Errorf("acks is %d", acks)
			}
		})
		s.write(s.connect(producing(troupe.ProducerConfig{Idempotent: troupe.NotIdempotent, BatchSize: 1})), s.to, "a", "b")
		equal(t, "requests for an id", asked.Hits(), 0)
		is(t, s.failure(s.connect().Send(s.ctx, s.to, text("lost"))), kafka.ClusterAuthorizationFailed, "IdempotentWrite", "set producer.idempotent to false")
		client := s.connect(producing(troupe.ProducerConfig{Idempotent: troupe.IdempotentIfGranted}))
		s.write(client, s.to, "c")
		s.write(client, s.to, "d")
		equal(t, "warnings", count[telemetry.IdempotenceRefused](s, client), 1)
		equal(t, "log", s.values(), []string{"a", "b", "c", "d"})
	})
}

func TestRetriesDeadLettersAndReplaysTakeWhatTheClusterGrants(t *testing.T) {
	for name, c := range map[string]struct {
		refuse                   func(*stage)
		idempotent               bool
		idWarnings, codecWarning int
	}{
		"everything":           {refuse: func(*stage) {}, idempotent: true},
		"no producer id":       {refuse: func(s *stage) { s.refuseProducerIDs() }, idWarnings: 1},
		"no use of an id":      {refuse: func(s *stage) { s.refuseBatches(kerr.ClusterAuthorizationFailed, identified) }, idWarnings: 1},
		"no compressed record": {refuse: func(s *stage) { s.refuseBatches(kerr.UnsupportedForMessageFormat, compressed) }, idempotent: true, codecWarning: 1},
	} {
		t.Run(name, func(t *testing.T) {
			s := fakeStage(t, 1)
			s.write(s.connect(), s.to, strings.Repeat("a", 1000), strings.Repeat("b", 1000))
			c.refuse(s)
			cfg := s.Config()
			cfg.Producer.Acks = troupe.AcksLeader
			cfg.Failure.Attempts, cfg.Failure.Then, cfg.Failure.RetryDelays = 1, troupe.DeadLetter, []time.Duration{time.Millisecond}
			m := s.Start(cfg, troupe.Each(func(context.Context, troupe.Record) error { return errBoom }))
			rig.Await[telemetry.DeadLettered](m, 2)
			m.Close()
			equal(t, "warnings", []int{len(rig.Events[telemetry.IdempotenceRefused](m)), len(rig.Events[telemetry.CodecRefused](m))}, []int{c.idWarnings, c.codecWarning})
			letters := s.ReadAll(envelope.DeadLetterTopic(s.Group))
			equal(t, "dead letters", len(letters), 2)
			equal(t, "idempotent", letters[0].ProducerID >= 0, c.idempotent)

			store, err := deadletter.Open(s.ctx, cfg, deadletter.Options{})
			is(t, err, nil)
			defer store.Close(s.ctx)
			replayed, err := store.Replay(s.ctx, deadletter.Filter{})
			is(t, err, nil)
			equal(t, "replayed", replayed.Closed, 2)
		})
	}
}

func TestAKeylessRecordFailsAloneAndAtOnceOnAnOldCompactedTopic(t *testing.T) {
	virtually(t, func(t *testing.T, s *stage) {
		s.refuseBatches(kerr.CorruptMessage, func(b kmsg.RecordBatch) bool {
			records, _ := kfake.BatchRecords(b)
			return slices.ContainsFunc(records, func(r kmsg.Record) bool { return r.Key == nil })
		})
		client, start := s.connect(), time.Now()
		var futures []troupe.Future
		var want []string
		for i := range 100 {
			m := numbered(i, 100)
			if i%40 != 7 {
				m.Key, want = []byte{}, append(want, string(m.Value))
			}
			futures = append(futures, client.Send(s.ctx, s.to, m))
		}
		is(t, client.Flush(s.ctx), nil)
		equal(t, "time taken", time.Since(start), 0)
		for i := 7; i < 100; i += 40 {
			is(t, s.failure(futures[i]), kafka.CorruptMessage, "has no key")
			equal(t, "in doubt", strings.Contains(s.failure(futures[i]).Error(), troupe.ErrOutcomeUnknown.Error()), false)
		}
		equal(t, "log", s.values(), want)
	})
}

func TestABatchThatIsDamagedOnTheWayIsSentAgain(t *testing.T) {
	virtually(t, func(t *testing.T, s *stage) {
		s.refuseProduce(kafka.CorruptMessage)
		s.write(s.connect(), s.to, "no key")
		equal(t, "log", s.values(), []string{"no key"})
	})
}

func TestAnInvalidEpochDoesNotRepeatABatchThatMayBeWritten(t *testing.T) {
	virtually(t, func(t *testing.T, s *stage) {
		client := s.connect()
		s.write(client, s.to, "a")
		produce := []kmsg.Key{kmsg.Produce}
		s.Fake.Fault(kfake.Fault{Keys: produce, Err: kerr.RequestTimedOut}, kfake.Fault{Keys: produce, Err: kerr.InvalidProducerEpoch})
		is(t, s.failure(client.Send(s.ctx, s.to, text("b"))), troupe.ErrOutcomeUnknown, "INVALID_PRODUCER_EPOCH")
		s.write(client, s.to, "c")
		equal(t, "log", s.values(), []string{"a", "b", "c"})
	})
}

func TestOutputThatMayNotBeWrittenAsksForWriteAndNotForRead(t *testing.T) {
	s := fakeStage(t, 1)
	s.Feed(1)
	out, cfg := s.Cluster.Topic(1), s.Config()
	s.Fake.Fault(kfake.Fault{Keys: []kmsg.Key{kmsg.Produce}, Topic: out, Err: kerr.TopicAuthorizationFailed, Count: -1})
	cfg.Producer.TransactionalID = s.Group
	m := s.Start(cfg, troupe.Each(func(ctx context.Context, r troupe.Record) error {
		return troupe.Emit(ctx, r, troupe.To(out), r.Message())
	}))
	err := m.Result()
	is(t, err, kafka.TopicAuthorizationFailed, "Write on the topic")
	equal(t, "advice about Read in "+err.Error(), strings.Contains(err.Error(), "Read"), false)
}
