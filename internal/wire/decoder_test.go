package wire_test

import (
	"bytes"
	"encoding/binary"
	"errors"
	"math"
	"math/rand/v2"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/troupe-go/troupe/internal/wire"
	"github.com/troupe-go/troupe/kafka"
)

func eachCodec(t *testing.T, codecs []wire.Codec, test func(*testing.T, wire.Codec)) {
	t.Helper()
	for _, codec := range codecs {
		t.Run(codec.String(), func(t *testing.T) { test(t, codec) })
	}
}

func wantAllocationBelow(t *testing.T, limit uint64, f func()) {
	t.Helper()
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	f()
	runtime.ReadMemStats(&after)
	if spent := after.TotalAlloc - before.TotalAlloc; spent >= limit {
		t.Errorf("allocated %d bytes, want under %d", spent, limit)
	}
}

func TestCompactedBatchesAreMovedPast(t *testing.T) {
	eachCodec(t, allCodecs, func(t *testing.T, codec wire.Codec) {
		log := slices.Concat(
			batchAt(0, codec, numbered(1, 4), lastDelta(9)),
			batchAt(10, wire.None, nil, lastDelta(4)),
			batchAt(20, codec, numbered(0), lastDelta(2)),
			batchAt(30, codec, nil, lastDelta(4)),
		)
		wantOffsets(t, decoderOf(t, 0, log), 35, 1, 4, 20)
		wantOffsets(t, decoderOf(t, 21, log), 35)
	})
}

func TestAFetchThatStartsInsideABatchDropsEarlierRecords(t *testing.T) {
	eachCodec(t, allCodecs, func(t *testing.T, codec wire.Codec) {
		log := slices.Concat(batchAt(10, codec, numbered(0, 1, 2, 3)), batchAt(14, codec, numbered(0)))
		wantOffsets(t, decoderOf(t, 12, log), 15, 12, 13, 14)
	})
}

func TestACutOffBatchIsLeftForTheNextFetch(t *testing.T) {
	whole, last := batchAt(0, wire.None, numbered(0, 1), leaderEpoch(7)), batchAt(2, wire.None, numbered(0, 1))
	for cut := range len(last) {
		log := slices.Concat(whole, last[:cut])
		wantOffsets(t, decoderOf(t, 0, log), 2, 0, 1)
		chunk := chunkOf(t, false, log)
		if got, want := chunk.Scan(0), (wire.Extent{Next: kafka.Position{Offset: 2, LeaderEpoch: 7}}); got != want {
			t.Fatalf("cut at %d: got %+v, want %+v", cut, got, want)
		}
		want := wire.Extent{Next: kafka.At(2)}
		if cut >= 12 {
			want.Need = len(last)
		}
		if got := chunk.Scan(2); got != want {
			t.Fatalf("cut at %d, with nothing else of use: got %+v, want %+v", cut, got, want)
		}
	}
}

func TestACorruptBatchIsNeitherDeliveredNorSkipped(t *testing.T) {
	plain := func(edits ...edit) []byte { return batchAt(2, wire.None, numbered(0, 1), edits...) }
	patched := func(at int, b ...byte) []byte { batch := plain(); copy(batch[at:], b); return batch }
	count := func(n int32) edit { return func(b *kmsg.RecordBatch) { b.NumRecords = n } }
	// The second record has these varints after its attributes, timestamp and offset.
	fields := func(varints ...int64) []byte {
		record := []byte{0, 0, 2}
		for _, v := range varints {
			record = binary.AppendVarint(record, v)
		}
		return plain(holding(slices.Concat(encodeRecords(numbered(0)), []byte{byte(2 * len(record))}, record)))
	}
	type corruption struct {
		batch     []byte
		reason    string
		badHeader bool
	}
	cases := map[string]corruption{
		"flipped bit":             {patched(70, 0xff), "CRC", false},
		"negative length":         {patched(8, 0xff), "length", true},
		"short length":            {patched(8, 0, 0, 0, 48), "length", true},
		"magic 3":                 {patched(16, 3), "magic", true},
		"backward offset":         {patched(7, 1), "backwards", true},
		"negative last offset":    {plain(lastDelta(-1)), "last offset", true},
		"overflowing last offset": {batchAt(math.MaxInt64, wire.None, numbered(0, 1)), "last offset", true},
		"huge count":              {plain(count(math.MaxInt32)), "count", false},
		"low count":               {plain(count(1)), "count", false},
		"zero count":              {plain(count(0)), "count", false},
		"negative count":          {plain(count(-1)), "count", false},
		"no records":              {plain(holding(nil)), "count", false},
		"offset past the last":    {plain(lastDelta(0)), "order", false},
		"repeated offset":         {batchAt(2, wire.None, numbered(1, 1)), "order", false},
		"unknown codec":           {plain(func(b *kmsg.RecordBatch) { b.Attributes = 5 }), "codec", false},
		"long record":             {withCRC(patched(61, 0x7e)), "record length", false},
		"endless varint":          {plain(holding(bytes.Repeat([]byte{0x80}, 20))), "record length", false},
		"long key":                {fields(math.MaxInt64, -1, 0), "fields", false},
		"long value":              {fields(-1, 50, 0), "fields", false},
		"no header count":         {fields(-1, -1), "fields", false},
		"huge header count":       {fields(-1, -1, math.MaxInt64), "fields", false},
		"negative header count":   {fields(-1, -1, -1), "fields", false},
		"null header key":         {fields(-1, -1, 1, -1, -1), "fields", false},
		"long header value":       {fields(-1, -1, 1, 0, 9), "fields", false},
		"bytes after the headers": {fields(-1, -1, 0, 0), "fields", false},
		"snappy claims 1 GB":      {batchAt(2, wire.Snappy, numbered(0), holding(binary.AppendUvarint(nil, 1<<30))), "snappy", false},
	}
	for _, codec := range compressed {
		body := peerCompress(codec, encodeRecords(numbered(0, 1)))
		cases["truncated "+codec.String()] = corruption{batchAt(2, codec, numbered(0, 1), holding(body[:len(body)-5])), codec.String(), false}
		cases["not "+codec.String()] = corruption{batchAt(2, codec, numbered(0, 1), holding([]byte("plain text"))), codec.String(), false}
	}
	wantOffsets(t, decoderOf(t, 2, fields(-1, -1, 1, 0, -1)), 4, 2, 3) // the fixture itself is sound
	for name, c := range cases {
		t.Run(name, func(t *testing.T) {
			for _, before := range []wire.Codec{wire.None, wire.Snappy} {
				log := slices.Concat(batchAt(0, before, numbered(0, 1)), c.batch, batchAt(4, wire.None, numbered(0)))
				if bad := chunkOf(t, false, log).Scan(0).Bad; bad != c.badHeader {
					t.Errorf("Scan says Bad = %v", bad)
				}
				d := decoderOf(t, 0, log)
				wantAllocationBelow(t, 8<<20, func() {
					records, next, err := drain(d)
					corrupt, ok := errors.AsType[*wire.CorruptError](err)
					if len(records) != 2 || next != 2 || !ok || corrupt.Offset != 2 || !strings.Contains(err.Error(), c.reason) {
						t.Fatalf("got offsets %v up to %d, and error %v", offsetsOf(records), next, err)
					}
				})
				if records, _, err := drain(d); err == nil || len(records) > 0 {
					t.Fatal("a second attempt got past the corruption")
				}
			}
		})
	}
}

func TestOldMessageFormatsStopWithAnErrorThatSaysSo(t *testing.T) {
	for _, old := range [][]byte{
		(&kmsg.MessageV0{Offset: 1, MessageSize: 14}).AppendTo(nil),
		(&kmsg.MessageV1{Offset: 1, MessageSize: 22, Magic: 1}).AppendTo(nil),
	} {
		records, _, err := drain(decoderOf(t, 0, slices.Concat(batchAt(0, wire.None, numbered(0)), old)))
		if len(records) != 1 || !errors.Is(err, wire.ErrOldFormat) || !chunkOf(t, false, old).Scan(1).Bad {
			t.Errorf("got %d records and error %v", len(records), err)
		}
	}
}

func TestABatchPastTheLimitIsRefusedBeforeTheMemoryIsSpent(t *testing.T) {
	const size = 20 << 20
	large := []kmsg.Record{{Value: make([]byte, size)}}
	eachCodec(t, compressed, func(t *testing.T, codec wire.Codec) {
		d := decoderOf(t, 0, slices.Concat(batchAt(0, codec, numbered(0)), batchAt(1, codec, large)))
		if run, err := d.Next(1<<18, 1<<20); err != nil || run.Batch.Len() != 1 {
			t.Fatalf("the batch before it: %d records, error %v", run.Batch.Len(), err)
		}
		wantAllocationBelow(t, 8<<20, func() {
			if _, err := d.Next(1<<18, 1<<20); !errors.Is(err, wire.ErrLimit) {
				t.Fatalf("got error %v", err)
			}
		})
		wantAllocationBelow(t, size*3/2, func() {
			run, err := d.Next(1<<18, 2*size)
			if got := slices.Collect(run.Batch.All()); err != nil || len(got) != 1 || !bytes.Equal(got[0].Value, large[0].Value) || run.Owned < size {
				t.Fatalf("with a higher limit: %d records, owning %d bytes, error %v", len(got), run.Owned, err)
			}
		})
	})
}

func TestTheLimitIsExact(t *testing.T) {
	records := numbered(0, 1, 2)
	size := len(encodeRecords(records))
	eachCodec(t, compressed, func(t *testing.T, codec wire.Codec) {
		d := decoderOf(t, 0, slices.Concat(batchAt(0, codec, records), batchAt(3, codec, records)))
		for _, limit := range []int{0, size - 1} {
			if _, err := d.Next(unlimited, limit); !errors.Is(err, wire.ErrLimit) {
				t.Fatalf("limit %d: got error %v", limit, err)
			}
		}
		if run, err := d.Next(unlimited, size); err != nil || run.Batch.Len() != 3 {
			t.Fatalf("got %d records, error %v", run.Batch.Len(), err)
		}
	})
}

func TestOnlyCommittedRecordsAreDeliveredAcrossFetches(t *testing.T) {
	eachCodec(t, allCodecs, func(t *testing.T, codec wire.Codec) {
		by := func(producer, offset int64) []byte {
			return batchAt(offset, codec, numbered(0), inTransaction(producer))
		}
		first := slices.Concat(by(1, 0), by(2, 1), batchAt(2, codec, numbered(0)), by(1, 3))
		second := slices.Concat(by(1, 4), by(2, 5), marker(6, 1, abort), by(1, 7), marker(8, 2, commit),
			marker(9, 1, commit), by(1, 10), marker(11, 1, abort))
		early, late := abortedTxn{ProducerID: 1, FirstOffset: 0}, abortedTxn{ProducerID: 1, FirstOffset: 10}

		wantOffsets(t, decoderOf(t, 0, first, early), 4, 1, 2)
		wantOffsets(t, decoderOf(t, 4, second, late, early), 12, 5, 7)
		uncommitted := wire.NewDecoder(orders, chunkOf(t, false, second, early, late), 4, wire.DecodeOptions{})
		wantOffsets(t, uncommitted, 12, 4, 5, 7, 10)
	})
}

func TestTimestampsFollowTheBatchsType(t *testing.T) {
	records := []kmsg.Record{{TimestampDelta64: -7}, {OffsetDelta: 1, TimestampDelta64: 1 << 40}}
	for flags, want := range map[int16][]int64{0: {993, 1000 + 1<<40}, logAppendTime: {5000, 5000}} {
		log := batchAt(0, wire.None, records, func(b *kmsg.RecordBatch) {
			b.Attributes, b.FirstTimestamp, b.MaxTimestamp = flags, 1000, 5000
		})
		for i, r := range wantOffsets(t, decoderOf(t, 0, log), 2, 0, 1) {
			if r.Timestamp.UnixMilli() != want[i] {
				t.Errorf("attributes %d, record %d: got time %d, want %d", flags, i, r.Timestamp.UnixMilli(), want[i])
			}
		}
	}
}

func TestRunsEndAtTheTargetAndAtAChangeOfLeader(t *testing.T) {
	eachCodec(t, allCodecs, func(t *testing.T, codec wire.Codec) {
		var log []byte
		for i, epoch := range []int32{1, 1, 1, 1, 2, 2} {
			log = append(log, batchAt(int64(i), codec, []kmsg.Record{{Value: make([]byte, 1000)}}, leaderEpoch(epoch))...)
		}
		d := decoderOf(t, 0, log)
		for _, want := range []kafka.Position{{Offset: 3, LeaderEpoch: 1}, {Offset: 4, LeaderEpoch: 1}, {Offset: 6, LeaderEpoch: 2}} {
			run, err := d.Next(2500, unlimited)
			if err != nil || run.Next != want || run.Bytes/1000 != run.Batch.Len() || (run.Owned == 0) != (codec == wire.None) {
				t.Fatalf("got a run to %v of %d bytes, owning %d, error %v; want %v", run.Next, run.Bytes, run.Owned, err, want)
			}
		}
	})
}

func TestRunsAreWholeAndPinLittleHoweverTheCompressionRatioSwings(t *testing.T) {
	noise := make([]byte, 40<<10)
	_, _ = rand.NewChaCha8([32]byte{}).Read(noise)
	eachCodec(t, compressed, func(t *testing.T, codec wire.Codec) {
		// Each digit is a batch, which compresses by about that ratio.
		for _, ratios := range []string{"4444444444", "2222999999", "2222299999", "9999222222", "2929292929"} {
			var log []byte
			var values [][]byte
			for i, digit := range ratios {
				value := make([]byte, len(noise))
				copy(value, noise[i:len(noise)/int(digit-'0')])
				log, values = append(log, batchAt(int64(i), codec, []kmsg.Record{{Value: value}})...), append(values, value)
			}
			for _, target := range []int{0, 64 << 10} {
				var got [][]byte
				for d := decoderOf(t, 0, log); !d.Done(); {
					run, err := d.Next(target, unlimited)
					if err != nil || run.Owned < run.Bytes || run.Owned > run.Bytes*3/2 {
						t.Fatalf("%s: a run of %d bytes owns %d, error %v", ratios, run.Bytes, run.Owned, err)
					}
					for r := range run.Batch.All() {
						got = append(got, r.Value)
					}
				}
				if !slices.EqualFunc(got, values, bytes.Equal) {
					t.Errorf("%s, target %d: the values differ", ratios, target)
				}
			}
		}
	})
}
