package client_test

import (
	"context"
	"crypto/rand"
	"fmt"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/troupe-go/troupe"
	"github.com/troupe-go/troupe/internal/rig"
	"github.com/troupe-go/troupe/kafka"
	"github.com/troupe-go/troupe/telemetry"
)

var codecs = []troupe.Compression{troupe.Uncompressed, troupe.Gzip, troupe.Snappy, troupe.LZ4, troupe.Zstd} // by Kafka's number

func TestEachCodecKeepsEveryRecordOnceAndInOrder(t *testing.T) {
	for number, codec := range codecs {
		t.Run(string(codec), func(t *testing.T) {
			s := anywhere(t, 3)
			client := s.connect(producing(troupe.ProducerConfig{Compression: codec, BatchSize: 32 * troupe.KiB}))
			var futures []troupe.Future
			for i := range 3000 {
				futures = append(futures, client.Send(s.ctx, s.to, numbered(i, 200)))
			}
			is(t, client.Close(s.ctx), nil)
			s.inLogOnceAndInOrder(futures)
			equal(t, "codec", int(s.ReadAll(s.Topic)[0].Attrs.CompressionType()), number)
		})
	}
}

func TestATargetOverridesTheCodec(t *testing.T) {
	s := anywhere(t, 1)
	client := s.connect()
	for _, codec := range codecs {
		client.Send(s.ctx, s.to.Compression(codec), numbered(0, 1000))
	}
	says(t, s.failure(client.Send(s.ctx, s.to.Compression("brotli"), text(""))), "brotli", "zstd")
	is(t, client.Flush(s.ctx), nil)
	var used []uint8
	for _, r := range s.ReadAll(s.Topic) {
		used = append(used, r.Attrs.CompressionType())
	}
	equal(t, "codecs", used, []uint8{0, 1, 2, 3, 4})
}

func TestWhatIsSentIsUnchangedByTheCallerAfterwards(t *testing.T) {
	s := anywhere(t, 1)
	client := s.connect()
	at := time.Now().Add(-time.Minute).Truncate(time.Millisecond)
	for range 2 { // before the topic is known, and after
		key, value, header := []byte("key"), []byte("value"), []byte("header")
		headers := troupe.NewHeaders(troupe.Header{Key: "h", Value: header}, troupe.Header{Key: "h"})
		client.Send(s.ctx, s.to, troupe.Message{Key: key, Value: value, Headers: headers, Timestamp: at})
		clear(key)
		clear(value)
		for _, inside := range headers.All() {
			clear(inside)
		}
		client.Send(s.ctx, s.to, troupe.Message{Value: []byte{}})
		is(t, client.Flush(s.ctx), nil)
	}
	log := s.ReadAll(s.Topic)
	equal(t, "records", len(log), 4)
	for pair := range slices.Chunk(log, 2) {
		equal(t, "content", string(pair[0].Key)+" "+string(pair[0].Value), "key value")
		equal(t, "headers", pair[0].Headers, []kgo.RecordHeader{{Key: "h", Value: []byte("header")}, {Key: "h"}})
		equal(t, "timestamp", pair[0].Timestamp.UnixMilli(), at.UnixMilli())
		equal(t, "null key and empty value", [][]byte{pair[1].Key, pair[1].Value}, [][]byte{nil, {}})
		equal(t, "stamped when sent", pair[1].Timestamp.After(at.Add(time.Minute-time.Second)) && !pair[1].Timestamp.After(time.Now()), true)
	}
}

func TestKeysGoWhereAnotherClientsJavaPartitionerPutsThem(t *testing.T) {
	s := anywhere(t, 7)
	client := s.connect()
	oracle := kgo.StickyKeyPartitioner(nil).ForTopic(s.Topic)
	var messages []troupe.Message
	for i := range 500 {
		messages = append(messages, troupe.Message{Key: []byte("\xff" + strconv.Itoa(i*7919) + "é\x80 long enough")[:i%17]})
	}
	metas, err := client.SendSync(s.ctx, s.to, messages...)
	is(t, err, nil)
	for i, m := range messages {
		equal(t, fmt.Sprintf("partition of %q", m.Key), int(metas[i].Partition), oracle.Partition(&kgo.Record{Key: m.Key}, 7))
		equal(t, "PartitionFor", troupe.PartitionFor(m.Key, 7), metas[i].Partition)
	}
	equal(t, "PartitionFor no key", troupe.PartitionFor(nil, 7), -1)
	equal(t, "PartitionFor no partitions", troupe.PartitionFor([]byte("k"), 0), -1)
}

func TestTheLibrdkafkaPartitionerPutsKeysWhereKcatDoes(t *testing.T) {
	if _, err := exec.LookPath("kcat"); err != nil {
		t.Skip("needs kcat")
	}
	s := anywhere(t, 7)
	var lines strings.Builder
	for i := range 300 {
		fmt.Fprintf(&lines, "%sé%d\t-\n", strings.Repeat("k", i%9), i)
	}
	kcat := exec.CommandContext(s.ctx, "kcat", "-P", "-K", "\t", "-b", strings.Join(s.Brokers(), ","), "-t", s.Topic)
	kcat.Stdin, kcat.Stderr = strings.NewReader(lines.String()), t.Output()
	is(t, kcat.Run(), nil)
	placed := s.ReadAll(s.Topic)
	equal(t, "records", len(placed), 300)

	client := s.connect(producing(troupe.ProducerConfig{Partitioner: troupe.LibrdkafkaPartitioner, Linger: troupe.Zero}))
	ofEmptyKeys := map[int32]bool{}
	for _, r := range placed {
		metas, err := client.SendSync(s.ctx, s.to, troupe.Message{Key: r.Key}, troupe.Message{Key: []byte{}})
		is(t, err, nil)
		equal(t, fmt.Sprintf("partition of %q", r.Key), metas[0].Partition, r.Partition)
		ofEmptyKeys[metas[1].Partition] = true
	}
	equal(t, "partitions of empty keys", len(ofEmptyKeys), 7)
}

func TestRecordsWithoutAKeyStickToOnePartitionPerBatch(t *testing.T) {
	s := anywhere(t, 3)
	client := s.connect(producing(troupe.ProducerConfig{Linger: time.Minute}))
	s.write(client, s.to.Partition(0), "so that the topic is known")
	used := map[int32]bool{}
	for range 3 {
		metas, err := client.SendSync(s.ctx, s.to, text("a"), text("b"), text("c"))
		is(t, err, nil)
		equal(t, "partition", metas[2].Partition, metas[0].Partition)
		used[metas[0].Partition] = true
	}
	equal(t, "partitions used", len(used), 3)
}

func TestAPartitionerChoosesAndItsFaultsFailOnlyTheirRecords(t *testing.T) {
	s := anywhere(t, 3)
	client := s.connect(producing(troupe.ProducerConfig{Partitioner: func(_ string, m troupe.Message, _ int32) int32 {
		return map[string]func() int32{"two": func() int32 { return 2 }, "nine": func() int32 { return 9 }}[string(m.Value)]()
	}}))
	for range 2 { // before the topic is known, and after
		panics, beyond, good := client.Send(s.ctx, s.to, text("")), client.Send(s.ctx, s.to, text("nine")), client.Send(s.ctx, s.to, text("two"))
		_ = as[*troupe.PanicError](t, s.failure(panics))
		says(t, s.failure(beyond), "partition 9", "has 3")
		meta, err := good.Wait(s.ctx)
		is(t, err, nil)
		equal(t, "partition", meta.Partition, 2)
	}
}

func TestABadTargetFailsItsOwnSendsAndBlocksNoOthers(t *testing.T) {
	s := anywhere(t, 2)
	client := s.connect(producing(troupe.ProducerConfig{BufferLimit: 64 * troupe.KiB}))
	missing := troupe.To(s.Name("missing"))
	lost, beyond := client.Send(s.ctx, missing, text("")), client.Send(s.ctx, s.to.Partition(2), text(""))
	s.write(client, s.to, "good")

	flooding, stop := context.WithCancel(s.ctx)
	var flood sync.WaitGroup
	flood.Go(func() {
		for flooding.Err() == nil {
			client.Send(flooding, missing, numbered(0, 1000))
		}
	})
	for range 20 {
		s.write(client, s.to, strings.Repeat("x", 10_000))
	}
	is(t, s.failure(lost), kafka.UnknownTopicOrPartition, missing.Topic(), "does not exist")
	stop()
	flood.Wait()
	is(t, s.failure(beyond), kafka.UnknownTopicOrPartition, "no partition 2", "has 2")
	is(t, s.failure(client.Send(s.ctx, s.to.Partition(-1), text(""))), kafka.UnknownTopicOrPartition)
	for _, name := range []string{"", "a b", "..", strings.Repeat("x", 40_000)} {
		is(t, s.failure(client.Send(s.ctx, troupe.To(name), text(""))), kafka.InvalidTopicException, "not a topic name")
	}
	await[telemetry.SendFailed](s)

	s.CreateTopic(missing.Topic(), 1)
	s.AddPartitions(s.Topic, 3)
	s.write(client, missing, "found")
	s.write(client, s.to.Partition(2), "found")
}

func TestARecordAboveTheClientsLimitFailsAloneWithBothSizes(t *testing.T) {
	s := anywhere(t, 1)
	client := s.connect(producing(troupe.ProducerConfig{MaxRecordBytes: 2000}))
	_, err := client.SendSync(s.ctx, s.to, text("a"), numbered(0, 3000), text("b"))
	is(t, err, kafka.MessageTooLarge, "1 of 3", "producer.max_record_bytes is 2000", strconv.Itoa(as[*troupe.TooLargeError](t, err).Size))
	equal(t, "log", s.values(), []string{"a", "b"})
}

func TestARecordAboveTheTopicsLimitFailsAloneWithBothSizes(t *testing.T) {
	s := anywhere(t, 1)
	s.Topic = s.Cluster.Topic(1, "max.message.bytes=5000")
	client := s.connect(producing(troupe.ProducerConfig{BatchSize: 30_000}))
	var good, huge []troupe.Future
	noise := make([]byte, 6000)
	rand.Read(noise)
	for i := range 600 {
		good = append(good, client.Send(s.ctx, troupe.To(s.Topic), numbered(i, 100)))
		if i%200 == 77 {
			huge = append(huge, client.Send(s.ctx, troupe.To(s.Topic), troupe.Message{Value: noise}))
		}
	}
	for _, f := range huge {
		err := as[*troupe.TooLargeError](t, s.failure(f))
		equal(t, "sizes", []int{err.Size / 1000, err.Limit}, []int{6, 5000})
	}
	s.inLogOnceAndInOrder(good)
}

func TestMiddlewareWrapsSendsInOrderAndMayRefuse(t *testing.T) {
	s := anywhere(t, 1)
	suffix := func(mark string) troupe.SendMiddleware {
		return func(next troupe.SendFunc) troupe.SendFunc {
			return func(ctx context.Context, to troupe.Target, m troupe.Message) troupe.Future {
				if m.Value == nil {
					return troupe.Resolved(troupe.Metadata{}, errBoom)
				}
				return next(ctx, to, text(string(m.Value)+mark))
			}
		}
	}
	client := s.connect(producing(troupe.ProducerConfig{Middleware: []troupe.SendMiddleware{suffix("1"), suffix("2")}}))
	is(t, s.failure(client.Send(s.ctx, s.to, troupe.Message{})), errBoom)
	s.write(client, s.to, "a")
	equal(t, "log", s.values(), []string{"a12"})
}

func TestWeakerAcksStillKeepOrder(t *testing.T) {
	for acks, offset := range map[troupe.Acks]int64{troupe.AcksLeader: 299, troupe.AcksNone: -1} {
		t.Run(string(acks), func(t *testing.T) {
			s := anywhere(t, 1)
			client := s.connect(producing(troupe.ProducerConfig{Acks: acks, BatchSize: troupe.KiB}))
			var want []string
			var last troupe.Future
			for i := range 300 {
				want, last = append(want, strconv.Itoa(i)), client.Send(s.ctx, s.to, numbered(i, 0))
			}
			meta, err := last.Wait(s.ctx)
			is(t, err, nil)
			equal(t, "offset", meta.Offset, offset)
			rig.Eventually(t, "all is in the log", func() bool { return s.Ends(s.Topic)[0] == 300 })
			equal(t, "log", s.values(), want)
		})
	}
}

func TestCloseFlushesAndEverySendRacingItResolves(t *testing.T) {
	s := anywhere(t, 3)
	client := s.connect(producing(troupe.ProducerConfig{Linger: time.Minute, BufferLimit: 16 * troupe.KiB}))
	var senders sync.WaitGroup
	futures, underWay := make([][]troupe.Future, 4), make(chan struct{}, 4)
	for g := range futures {
		senders.Go(func() {
			for i := 0; ; i++ {
				f := client.Send(s.ctx, s.to.Partition(int32(i%3)), numbered(i, 100))
				if i == 500 {
					underWay <- struct{}{}
				}
				select {
				case <-f.Done():
					if s.failure(f) != nil {
						return
					}
				default:
				}
				futures[g] = append(futures[g], f)
			}
		})
	}
	<-underWay
	is(t, client.Close(s.ctx), nil)
	senders.Wait()
	metas, err := troupe.WaitAll(s.ctx, slices.Concat(futures...)...)
	is(t, err, nil)
	equal(t, "records in the log", len(s.values()), len(metas))
	is(t, s.failure(client.Send(s.ctx, s.to, text(""))), troupe.ErrClosed)
	is(t, client.Close(s.ctx), nil)
}
