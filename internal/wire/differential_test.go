package wire_test

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"reflect"
	"slices"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/troupe-go/troupe/internal/wire"
	"github.com/troupe-go/troupe/kafka"
)

func pick[T any](rng *rand.Rand, from ...T) T { return from[rng.IntN(len(from))] }

func randomBytes(rng *rand.Rand) []byte {
	if rng.IntN(1500) == 0 {
		return bytes.Repeat([]byte("large"), rng.IntN(100_000))
	}
	b := make([]byte, pick(rng, 0, 0, 1, 10, 63, 64, 200))
	for i := range b {
		b[i] = byte(rng.Uint32() % 7 * 42)
	}
	return pick(rng, nil, b, b, b)
}

func randomRecords(rng *rand.Rand, n int) (records []kmsg.Record) {
	delta := int32(-1)
	for range n {
		delta += pick[int32](rng, 1, 1, 1, 2, 70)
		r := kmsg.Record{
			OffsetDelta: delta, TimestampDelta64: pick[int64](rng, 0, 1, -1, 5000, 1<<33, -1<<33),
			Key: randomBytes(rng), Value: randomBytes(rng),
		}
		for range pick(rng, 0, 0, 1, 3) {
			r.Headers = append(r.Headers, kmsg.Header{Key: pick(rng, "", "a", "tenant"), Value: randomBytes(rng)})
		}
		records = append(records, r)
	}
	return records
}

// randomLog returns a compacted log of three interleaved producers' transactions, and its end offset.
func randomLog(rng *rand.Rand) (log []byte, aborted []abortedTxn, offset int64) {
	var epoch int32
	open := map[int64]int64{}
	codecs := pick(rng, allCodecs, allCodecs[:1], []wire.Codec{pick(rng, compressed...)})
	for range 1 + rng.IntN(25) {
		epoch += pick[int32](rng, 0, 0, 0, 0, 0, 1)
		offset += pick[int64](rng, 0, 0, 0, 9)
		producer := rng.Int64N(4)
		first, inside := open[producer]
		if inside && rng.IntN(2) == 0 {
			kind := pick[byte](rng, abort, commit)
			if kind == abort {
				aborted = append(aborted, abortedTxn{ProducerID: producer, FirstOffset: first})
			}
			delete(open, producer)
			log = append(log, marker(offset, producer, kind, leaderEpoch(epoch))...)
			offset++
			continue
		}
		records, codec := randomRecords(rng, pick(rng, 0, 1, 2, 5, 30)), pick(rng, codecs...)
		if len(records) == 0 {
			codec = wire.None
		}
		log = append(log, batchAt(offset, codec, records, leaderEpoch(epoch), func(b *kmsg.RecordBatch) {
			if producer > 0 {
				inTransaction(producer)(b)
				if !inside {
					open[producer] = offset
				}
			}
			b.Attributes |= pick[int16](rng, 0, 0, logAppendTime)
			b.FirstTimestamp, b.MaxTimestamp = 1.7e12+rng.Int64N(1e6), 1.8e12
			b.LastOffsetDelta += pick[int32](rng, 0, 0, 3)
			offset += int64(b.LastOffsetDelta) + 1
		})...)
	}
	return log, aborted, offset
}

// peerRecords is what franz-go makes of a partition's bytes, at or past from.
func peerRecords(t fataler, p kmsg.FetchResponseTopicPartition, from int64, committed bool) (records []kafka.Record, next int64) {
	t.Helper()
	// It reads from the start, as a fetch would have to for this list of aborted transactions.
	opts := kgo.ProcessFetchPartitionOpts{Topic: orders.Topic, Partition: orders.Partition}
	if committed {
		opts.IsolationLevel = kgo.ReadCommitted()
	}
	result, next := kgo.ProcessFetchPartition(opts, &p, peerDecompressor, nil)
	if result.Err != nil {
		t.Fatalf("franz-go: %v", result.Err)
	}
	for _, r := range result.Records {
		var headers []kafka.Header
		for _, h := range r.Headers {
			headers = append(headers, kafka.Header(h))
		}
		if r.Offset >= from {
			records = append(records, kafka.Record{
				Topic: r.Topic, Partition: r.Partition, LeaderEpoch: r.LeaderEpoch, Offset: r.Offset,
				Timestamp: r.Timestamp, Key: r.Key, Value: r.Value, Headers: kafka.NewHeaders(headers...),
			})
		}
	}
	return records, max(next, from)
}

var peerDecompressor = kgo.DefaultDecompressor()

// wantBatch checks a batch's records, and all that it says of them.
func wantBatch(t fataler, b wire.Batch, want []kafka.Record) {
	t.Helper()
	got := slices.Collect(b.All())
	if len(got) != len(want) || b.Len() != len(want) {
		t.Fatalf("got offsets %v (Len %d), want %v", offsetsOf(got), b.Len(), offsetsOf(want))
	}
	for i := range got {
		if !reflect.DeepEqual(got[i], want[i]) {
			t.Fatalf("record %d differs:\n got %.300s\nwant %.300s", i, fmt.Sprint(got[i]), fmt.Sprint(want[i]))
		}
	}
	first, last := int64(-1), int64(-1)
	if len(want) > 0 {
		first, last = want[0].Offset, want[len(want)-1].Offset
	}
	if b.FirstOffset() != first || b.LastOffset() != last {
		t.Fatalf("the batch claims offsets %d to %d, want %d to %d", b.FirstOffset(), b.LastOffset(), first, last)
	}
}

func TestDecodingAgreesWithFranzGo(t *testing.T) {
	for seed := range uint64(200) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			rng := rand.New(rand.NewPCG(seed, 0))
			log, aborted, end := randomLog(rng)
			log = log[:len(log)-pick(rng, 0, 0, rng.IntN(61))]
			from := pick(rng, 0, rng.Int64N(end))
			opts := wire.DecodeOptions{ReadCommitted: rng.IntN(4) > 0, Reuse: rng.IntN(2) == 0}
			want, next := peerRecords(t, fetched(log, aborted...), from, opts.ReadCommitted)

			chunk := chunkOf(t, pick(rng, opts.Reuse, opts.Reuse, !opts.Reuse), log, aborted...)
			extent, reached := chunk.Scan(from), kafka.At(from)
			var runs []wire.Run
			for d := wire.NewDecoder(orders, chunk, from, opts); !d.Done(); {
				run, err := d.Next(pick(rng, 0, 2000, 1<<18, unlimited), unlimited)
				if err != nil {
					t.Fatal(err)
				}
				runs, reached = append(runs, run), run.Next
			}
			if reached.Offset != next || extent.Next != reached || extent.Bad {
				t.Fatalf("decoded to %v and scanned to %+v, want offset %d", reached, extent, next)
			}

			// Runs outlive their chunk, whatever its memory is used for next.
			chunk.Release()
			chunkOf(t, true, make([]byte, len(log))).Release()
			for _, run := range runs {
				n := run.Batch.Len()
				if n > len(want) || n > 0 && (want[0].LeaderEpoch != run.Next.LeaderEpoch || want[n-1].Offset >= run.Next.Offset) {
					t.Fatalf("a run of %d records that ends at %v does not fit %v", n, run.Next, offsetsOf(want))
				}
				wantDivisible(t, rng, run.Batch, want[:n])
				want = want[n:]
				run.Release()
			}
			if len(want) > 0 {
				t.Fatalf("offsets %v are missing", offsetsOf(want))
			}
		})
	}
}

// wantDivisible checks a batch, and then the parts that Split and From make of it.
func wantDivisible(t fataler, rng *rand.Rand, b wire.Batch, want []kafka.Record) {
	t.Helper()
	wantBatch(t, b, want)
	if len(want) == 0 {
		return
	}
	n := rng.IntN(len(want))
	head, tail := wire.Split(b, n)
	wantBatch(t, tail, want[n:])
	_, past := wire.Split(b, wire.CountBelow(b, want[n].Offset+1))
	wantBatch(t, past, want[n+1:])
	wantBatch(t, wire.Clone(past), want[n+1:])
	wantDivisible(t, rng, head, want[:n])
	_, tail = wire.Split(tail, 1)
	wantBatch(t, tail, want[n+1:])
}
