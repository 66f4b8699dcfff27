package wire_test

import (
	"fmt"
	"math/rand/v2"
	"time"

	"github.com/troupe-go/troupe/internal/wire"
	"github.com/troupe-go/troupe/kafka"
)

// A workload is the shape of a topic's record batches.
type workload struct {
	name                string
	codec               wire.Codec
	valueSize, perBatch int
	headers             bool
}

var workloads = []workload{
	{"small", wire.None, 100, 140, false},
	{"tiny", wire.None, 200, 2, false},
	{"headers", wire.Snappy, 200, 56, true},
	{"lz4", wire.LZ4, 1024, 62, false},
	{"zstd", wire.Zstd, 1024, 62, false},
}

// messages returns one batch's worth, with values that compress as JSON does.
func (w workload) messages(rng *rand.Rand) []kafka.Message {
	messages := make([]kafka.Message, w.perBatch)
	for i := range messages {
		var value []byte
		for len(value) < w.valueSize {
			value = fmt.Appendf(value, `{"sku":"%06x","quantity":%d,"status":%q,"warehouse":%q,"price":%d.99},`,
				rng.IntN(1<<24), rng.IntN(20), pick(rng, "picked", "packed", "shipped"), pick(rng, "north", "south"), rng.IntN(500))
		}
		messages[i] = kafka.Message{
			Key: fmt.Appendf(nil, "%08d", rng.IntN(1e6)), Value: value[:w.valueSize], Timestamp: time.UnixMilli(1.7e12 + int64(i/50)),
		}
		if w.headers {
			messages[i].Headers = kafka.NewHeaders(
				kafka.Header{Key: "trace", Value: fmt.Appendf(nil, "%016x", rng.Uint64())},
				kafka.Header{Key: "tenant", Value: []byte(pick(rng, "acme", "globex"))},
				kafka.Header{Key: "content-type", Value: []byte("application/json")},
			)
		}
	}
	return messages
}

func build(b *wire.Builder, buf []byte, messages []kafka.Message) *wire.Builder {
	b.Reset(buf)
	for i := range messages {
		b.Append(&messages[i], messages[i].Timestamp.UnixMilli())
	}
	return b
}
