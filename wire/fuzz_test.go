package wire_test

import (
	"bytes"
	"errors"
	"slices"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/troupe-go/troupe/wire"
)

// wantSound decodes a chunk of arbitrary bytes, and checks what must hold of any.
func wantSound(t *testing.T, chunk wire.Chunk, from int64) {
	t.Helper()
	extent, next := chunk.Scan(from), from
	for d := wire.NewDecoder(orders, chunk, from, wire.DecodeOptions{ReadCommitted: true}); !d.Done(); {
		run, err := d.Next(200, 1<<20)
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
		resp, err := readFetch(body, wire.MinFetchVersion+int16(version%versions), wire.FetchOptions{})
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
