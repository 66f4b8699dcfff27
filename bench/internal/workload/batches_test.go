package workload

import (
	"encoding/json"
	"slices"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

func TestBatchesHaveTheStatedShape(t *testing.T) {
	for _, c := range []struct {
		Workload
		codec      kgo.CompressionCodecType
		batchBytes int // before compression; a full batch is within 5% below it
		headers    int
	}{
		{Small, kgo.CodecNone, 16 << 10, 0},
		{Tiny, kgo.CodecNone, 430, 0},
		{Headers, kgo.CodecSnappy, 16 << 10, 3},
		{LZ4, kgo.CodecLz4, 64 << 10, 0},
		{Zstd, kgo.CodecZstd, 64 << 10, 0},
	} {
		t.Run(c.Name, func(t *testing.T) {
			batches, err := c.batches()
			if err != nil {
				t.Fatal(err)
			}
			cycle := batches[:len(c.PerBatch)]
			var plain, stored int
			for _, batch := range cycle {
				read, _ := kgo.ProcessFetchPartition(kgo.ProcessFetchPartitionOpts{},
					&kmsg.FetchResponseTopicPartition{RecordBatches: batch}, kgo.DefaultDecompressor(),
					func(m kgo.FetchBatchMetrics) { plain, stored = plain+m.UncompressedBytes, stored+m.CompressedBytes })
				if read.Err != nil || !slices.Contains(c.PerBatch, len(read.Records)) {
					t.Fatalf("read %d records, with error %v", len(read.Records), read.Err)
				}
				for _, r := range read.Records {
					if len(r.Value) != c.ValueBytes || !json.Valid(r.Value) || len(r.Headers) != c.headers || r.Attrs.CompressionType() != uint8(c.codec) {
						t.Fatalf("unexpected record %+v", r)
					}
				}
			}
			if mean := plain / len(cycle); mean > c.batchBytes || mean < c.batchBytes*95/100 {
				t.Errorf("a batch has %d bytes, want about %d", mean, c.batchBytes)
			}
			// Data that compresses to almost nothing would flatter the codecs.
			if ratio := float64(plain) / float64(stored); ratio > 8 {
				t.Errorf("batches compress %.1f-fold", ratio)
			}
			t.Logf("%d bytes are stored in %d", plain, stored)
		})
	}
}
