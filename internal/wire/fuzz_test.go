package wire_test

import (
	"bytes"
	"errors"
	"slices"
	"testing"

	"github.com/pierrec/lz4/v4"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/troupe-go/troupe/internal/rig"
	"github.com/troupe-go/troupe/internal/wire"
)

// wantSound decodes a chunk of arbitrary bytes, and checks what must hold of any.
func wantSound(t *testing.T, chunk wire.Chunk, from int64) {
	t.Helper()
	extent, next := chunk.Scan(from), from
	for d := wire.NewDecoder(orders, chunk, from, wire.DecodeOptions{ReadCommitted: true}); !d.Done(); {
		var run wire.Run
		var err error
		// The limit, scratch and zstd's window, with room to spare.
		rig.AllocatesAtMost(t, 48<<20, func() { run, err = d.Next(200, 1<<20) })
		if err != nil {
			if _, corrupt := errors.AsType[*wire.CorruptError](err); !corrupt && !errors.Is(err, wire.ErrLimit) && !errors.Is(err, wire.ErrOldFormat) {
				t.Fatalf("an error of no known kind: %v", err)
			}
			return
		}
		records := slices.Collect(run.Batch.All())
		wantBatch(t, run.Batch, records)
		for _, r := range records {
			if r.Offset < next || r.Offset >= run.Next.Offset || r.Headers.Without("a").Len() > r.Headers.Len() {
				t.Fatalf("offset %d, in a run from %d to %d", r.Offset, next, run.Next.Offset)
			}
			next = r.Offset + 1
		}
		next = run.Next.Offset
	}
	if extent.Bad || extent.Next.Offset != next {
		t.Fatalf("decoded up to %d, but scanned %+v", next, extent)
	}
}

func FuzzReadFetch(f *testing.F) {
	for _, version := range []int16{4, 11, 12, wire.MaxFetchVersion} {
		f.Add(richResponse(version), uint8(version-wire.MinFetchVersion))
	}
	f.Fuzz(func(t *testing.T, body []byte, version uint8) {
		const versions = wire.MaxFetchVersion - wire.MinFetchVersion + 1
		var resp *wire.FetchResponse
		var err error
		rig.AllocatesAtMost(t, 4<<20+decodedRatio*len(body), func() {
			resp, err = readFetch(body, wire.MinFetchVersion+int16(version%versions), wire.FetchOptions{})
		})
		if err != nil {
			if !errors.Is(err, wire.ErrMalformed) {
				t.Fatal(err)
			}
			return
		}
		for _, p := range resp.Partitions {
			wantSound(t, p.Chunk, 0)
		}
	})
}

// FuzzDecoder repairs the CRC, so that mutations reach the codecs and the records.
func FuzzDecoder(f *testing.F) {
	records := numbered(0, 1, 5)
	records[1].Headers = []kmsg.Header{{Key: "a", Value: bytes.Repeat([]byte("ab"), 50)}, {Key: "b"}}
	for _, codec := range allCodecs {
		f.Add(batchAt(1, codec, records), uint8(codec))
	}
	f.Add(batchAt(1, wire.Snappy, records, holding(xerialFrame(encodeRecords(records)))), uint8(0))
	f.Add(marker(1, 9, abort), uint8(0))
	before, after := batchAt(0, wire.None, numbered(0)), batchAt(100, wire.None, numbered(0))
	f.Fuzz(func(t *testing.T, batch []byte, from uint8) {
		if len(batch) >= wire.BatchOverhead {
			batch = withCRC(slices.Clone(batch))
			batch[8], batch[9], batch[10], batch[11] = 0, 0, byte((len(batch)-12)>>8), byte(len(batch)-12)
		}
		wantSound(t, chunkOf(t, false, slices.Concat(before, batch, after), abortedTxn{ProducerID: 9}), int64(from%8))
	})
}

// fuzzCodec mutates what a batch holds under one codec. Records that come out
// of it must be the ones that franz-go finds there, if it finds any.
func fuzzCodec(f *testing.F, codec wire.Codec, framings ...func(plain []byte) []byte) {
	records := []kmsg.Record{{Value: bytes.Repeat([]byte("abc"), 40)}}
	plain := encodeRecords(records)
	f.Add(peerCompress(codec, plain))
	f.Add(slices.Concat(peerCompress(codec, plain[:9]), peerCompress(codec, plain[9:])))
	f.Add(peerCompress(codec, make([]byte, 2<<20)))
	for _, framing := range framings {
		f.Add(framing(plain))
	}
	peer := kgo.DefaultDecompressor()
	f.Fuzz(func(t *testing.T, body []byte) {
		log := batchAt(0, wire.None, records, holding(body), func(b *kmsg.RecordBatch) { b.Attributes = int16(codec) })
		wantSound(t, chunkOf(t, false, log), 0)
		run, err := decoderOf(t, 0, log).Next(1, 1<<20)
		if err != nil {
			return
		}
		if theirs, err := peer.Decompress(body, kgo.CompressionCodecType(codec)); err == nil {
			want := wantOffsets(t, decoderOf(t, 0, batchAt(0, wire.None, records, holding(theirs))), 1, 0)
			rig.Equal(t, "the records", slices.Collect(run.Batch.All()), want)
		}
	})
}

func FuzzGzip(f *testing.F) { fuzzCodec(f, wire.Gzip) }

func FuzzSnappy(f *testing.F) { fuzzCodec(f, wire.Snappy, xerialFrame) }

func FuzzLZ4(f *testing.F) {
	fuzzCodec(f, wire.LZ4, func(plain []byte) []byte { return linkedLZ4Frame(f, plain) }, func(plain []byte) []byte {
		return lz4Frame(f, plain, lz4.BlockChecksumOption(true), lz4.SizeOption(uint64(len(plain))))
	})
}

func FuzzZstd(f *testing.F) {
	fuzzCodec(f, wire.Zstd, func(plain []byte) []byte { return unsizedZstdFrame(f, plain) })
}
