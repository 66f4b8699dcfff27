// Package workload makes the benchmarks' records and puts them in topics. It encodes the batches itself, so that their
// shape does not depend on a producer's timing.
package workload

import (
	"fmt"
	"math/rand/v2"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// Workload is a kind of record and a way to batch it.
type Workload struct {
	Name, About string
	ValueBytes  int
	Headers     bool
	Codec       kgo.CompressionCodec
	PerBatch    []int // the record counts that successive batches cycle through
	Records     int64 // enough to cost the fastest client about half a second of CPU
	// Keys is how many keys records draw theirs from, at random. With none, they have no key.
	Keys int
	// Nested gives each value a time and an inner object.
	Nested bool
	// Empty is how many more partitions a topic has, with no records.
	Empty int
	// Transactional gives each batch a transaction, and adds aborted ones.
	Transactional bool
}

// The five standard workloads.
var (
	Small   = Workload{Name: "small", About: "100 B, uncompressed, 16 KB batches", ValueBytes: 100, Codec: kgo.NoCompression(), PerBatch: []int{148}, Records: 8_000_000}
	Tiny    = Workload{Name: "tiny", About: "200 B, uncompressed, 1 to 3 per batch", ValueBytes: 200, Codec: kgo.NoCompression(), PerBatch: []int{1, 2, 3}, Records: 3_000_000}
	Headers = Workload{Name: "headers", About: "200 B and 3 headers, snappy, 16 KB batches", ValueBytes: 200, Headers: true, Codec: kgo.SnappyCompression(), PerBatch: []int{56}, Records: 2_500_000}
	LZ4     = Workload{Name: "lz4", About: "1 KB JSON, lz4, 64 KB batches", ValueBytes: 1024, Codec: kgo.Lz4Compression(), PerBatch: []int{63}, Records: 1_200_000}
	Zstd    = Workload{Name: "zstd", About: "1 KB JSON, zstd, 64 KB batches", ValueBytes: 1024, Codec: kgo.ZstdCompression(), PerBatch: []int{63}, Records: 600_000}
)

// Small, with keys.
var (
	Keyed    = Workload{Name: "keyed", About: "100 B, 1,000 keys, uncompressed, 16 KB batches", ValueBytes: 100, Codec: kgo.NoCompression(), PerBatch: []int{140}, Records: 1_000_000, Keys: 1000}
	ManyKeys = Workload{Name: "many-keys", About: "100 B, keys drawn from 20,000, uncompressed, 16 KB batches", ValueBytes: 100, Codec: kgo.NoCompression(), PerBatch: []int{140}, Records: 3_000_000, Keys: 20_000}
)

// Events is for handlers that decode.
var Events = Workload{Name: "events", About: "300 B JSON, uncompressed, 16 KB batches", ValueBytes: 300, Codec: kgo.NoCompression(), PerBatch: []int{52}, Records: 600_000, Nested: true}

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
	record := kmsg.Record{Value: order(random, w.ValueBytes, w.Nested)}
	if w.Keys > 0 {
		record.Key = fmt.Appendf(nil, "key-%03d", random.IntN(w.Keys))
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
func order(random *rand.Rand, size int, nested bool) []byte {
	word := func() string { return words[random.IntN(len(words))] }
	doc := fmt.Appendf(nil, `{"id":"%016x","customer":%d,`, random.Uint64(), random.IntN(1_000_000))
	if nested {
		placed := time.UnixMilli(1.7e12 + random.Int64N(1e11)).UTC().Format(time.RFC3339Nano)
		doc = fmt.Appendf(doc, `"placed":"%s","address":{"street":"%d %s road","zip":"%05d"},`, placed, random.IntN(200), word(), random.IntN(100_000))
	}
	doc = append(doc, `"items":[`...)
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
