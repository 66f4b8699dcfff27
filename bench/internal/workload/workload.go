// Package workload makes the benchmarks' records and puts them in topics. It encodes the batches itself, so that their
// shape does not depend on a producer's timing.
package workload

import (
	"fmt"
	"math/rand/v2"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// Workload is a kind of record and a way to batch it. Records have no key, unless it is Keyed.
type Workload struct {
	Name, About string
	ValueBytes  int
	Headers     bool
	Codec       kgo.CompressionCodec
	PerBatch    []int // the record counts that successive batches cycle through
	Records     int64 // enough to cost the fastest client about half a second of CPU
}

// The five standard workloads.
var (
	Small   = Workload{"small", "100 B, uncompressed, 16 KB batches", 100, false, kgo.NoCompression(), []int{148}, 8_000_000}
	Tiny    = Workload{"tiny", "200 B, uncompressed, 1 to 3 per batch", 200, false, kgo.NoCompression(), []int{1, 2, 3}, 3_000_000}
	Headers = Workload{"headers", "200 B and 3 headers, snappy, 16 KB batches", 200, true, kgo.SnappyCompression(), []int{56}, 2_500_000}
	LZ4     = Workload{"lz4", "1 KB JSON, lz4, 64 KB batches", 1024, false, kgo.Lz4Compression(), []int{63}, 1_200_000}
	Zstd    = Workload{"zstd", "1 KB JSON, zstd, 64 KB batches", 1024, false, kgo.ZstdCompression(), []int{63}, 600_000}
)

// Keyed is Small with keys, drawn at random from a thousand.
var Keyed = Workload{"keyed", "100 B, 1,000 keys, uncompressed, 16 KB batches", 100, false, kgo.NoCompression(), []int{140}, 1_000_000}

// The header that handlers look up is the last of the three.
const (
	soughtHeader = "tenant"
	soughtBytes  = len("tenant-000")
)

// Lookup returns the key of the header that handlers look up and the length of its value, or "" and 0.
func (w Workload) Lookup() (key string, valueBytes int) {
	if !w.Headers {
		return "", 0
	}
	return soughtHeader, soughtBytes
}

// Record makes the value and headers of one record.
func (w Workload) Record(random *rand.Rand) kmsg.Record {
	record := kmsg.Record{Value: order(random, w.ValueBytes)}
	if w.Name == Keyed.Name {
		record.Key = fmt.Appendf(nil, "key-%03d", random.IntN(1000))
	}
	if w.Headers {
		record.Headers = []kmsg.Header{
			{Key: "trace-id", Value: fmt.Appendf(nil, "%016x%08x", random.Uint64(), random.Uint32())},
			{Key: "content-type", Value: []byte("application/json")},
			{Key: soughtHeader, Value: fmt.Appendf(nil, "tenant-%03d", random.IntN(1000))},
		}
	}
	return record
}

var words = []string{
	"amber", "basket", "cable", "denim", "easel", "filter", "garden", "hinge", "indigo", "jacket", "kettle", "lantern",
	"marble", "needle", "olive", "pillow", "quartz", "ribbon", "saddle", "teapot", "umbrella", "velvet", "walnut", "zinc",
}

// order returns a JSON object of exactly size bytes. Its keys repeat and its values do not, as in real events.
func order(random *rand.Rand, size int) []byte {
	word := func() string { return words[random.IntN(len(words))] }
	doc := fmt.Appendf(nil, `{"id":"%016x","customer":%d,"items":[`, random.Uint64(), random.IntN(1_000_000))
	const beforeNote, end = `],"note":"`, `"}`
	for separator := ""; ; separator = "," {
		item := fmt.Sprintf(`%s{"sku":"SKU-%05d","name":"%s %s","quantity":%d,"price":%d.99,"currency":"EUR"}`,
			separator, random.IntN(100_000), word(), word(), 1+random.IntN(5), random.IntN(200))
		if len(doc)+len(item)+len(beforeNote)+len(end) > size {
			break
		}
		doc = append(doc, item...)
	}
	for doc = append(doc, beforeNote...); len(doc) < size; {
		doc = append(doc, word()+" "...)
	}
	return append(doc[:size-len(end)], end...)
}
