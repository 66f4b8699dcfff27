//go:build unix

package wire_test

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"math/rand/v2"
	"syscall"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/troupe-go/troupe/internal/wire"
)

// perRecord runs op, which handles that many records, and reports the process's
// CPU time for each. Unlike ns/op, it counts the garbage collector and not other programs.
func perRecord(b *testing.B, records int, op func()) {
	b.Helper()
	cpu := func() int64 {
		var usage syscall.Rusage
		if err := syscall.Getrusage(syscall.RUSAGE_SELF, &usage); err != nil {
			b.Fatal(err)
		}
		return usage.Utime.Nano() + usage.Stime.Nano()
	}
	b.ReportAllocs()
	start := cpu()
	for b.Loop() {
		op()
	}
	b.ReportMetric(float64(cpu()-start)/float64(b.N*records), "cpu-ns/record")
}

// response returns a fetch response of 12 partitions with almost 1 MiB each.
func (w workload) response() (body []byte, records int) {
	rng := rand.New(rand.NewPCG(1, 1))
	var log []byte
	for ; len(log) < 960<<10; records += w.perBatch {
		batch := build(new(wire.Builder), nil, w.messages(rng)).Seal(w.codec, nil)
		binary.BigEndian.PutUint64(batch, uint64(records))
		log = append(log, batch...)
	}
	partitions := make([]kmsg.FetchResponseTopicPartition, 12)
	for i := range partitions {
		partitions[i] = fetched(log)
	}
	return fetchBody(12, partitions...), records * len(partitions)
}

// BenchmarkConsume goes from a response's bytes to a handler that adds up the value lengths and looks for a header.
func BenchmarkConsume(b *testing.B) {
	for _, w := range workloads {
		body, records := w.response()
		in := bufio.NewReader(nil)
		for _, client := range []struct {
			name    string
			consume func(b *testing.B) (valueBytes int)
		}{
			{"keep", func(b *testing.B) int { return consume(b, w, in, body, false) }},
			{"reuse", func(b *testing.B) int { return consume(b, w, in, body, true) }},
			{"franz-go", func(b *testing.B) int { return peerConsume(b, w, body) }},
		} {
			b.Run(w.name+"/"+client.name, func(b *testing.B) {
				perRecord(b, records, func() {
					if got := client.consume(b); got != records*w.valueSize {
						b.Fatalf("saw %d bytes of values, want %d", got, records*w.valueSize)
					}
				})
			})
		}
	}
}

func consume(b *testing.B, w workload, in *bufio.Reader, body []byte, reuse bool) (valueBytes int) {
	b.Helper()
	in.Reset(bytes.NewReader(body))
	resp, err := wire.ReadFetch(in, len(body), 12, wire.FetchOptions{Reuse: reuse})
	if err != nil {
		b.Fatal(err)
	}
	for _, p := range resp.Partitions {
		if p.Chunk.Scan(0).Bad {
			b.Fatal("bad chunk")
		}
		for d := wire.NewDecoder(orders, p.Chunk, 0, wire.DecodeOptions{ReadCommitted: true, Reuse: reuse}); !d.Done(); {
			run, err := d.Next(256<<10, 256<<20)
			if err != nil {
				b.Fatal(err)
			}
			for r := range run.Batch.All() {
				if w.headers {
					if _, ok := r.Headers.Get("tenant"); !ok {
						continue
					}
				}
				valueBytes += len(r.Value)
			}
			run.Release()
		}
		p.Chunk.Release()
	}
	return valueBytes
}

func peerConsume(b *testing.B, w workload, body []byte) (valueBytes int) {
	b.Helper()
	resp := kmsg.FetchResponse{Version: 12}
	if err := resp.ReadFrom(bytes.Clone(body)); err != nil {
		b.Fatal(err)
	}
	for _, p := range resp.Topics[0].Partitions {
		result, _ := kgo.ProcessFetchPartition(kgo.ProcessFetchPartitionOpts{}, &p, peerDecompressor, nil)
		for _, r := range result.Records {
			found := !w.headers
			for _, h := range r.Headers {
				found = found || h.Key == "tenant"
			}
			if found {
				valueBytes += len(r.Value)
			}
		}
	}
	return valueBytes
}

func BenchmarkProduce(b *testing.B) {
	for _, w := range workloads {
		b.Run(w.name, func(b *testing.B) {
			messages := w.messages(rand.New(rand.NewPCG(1, 1)))
			var builder wire.Builder
			buf, dst := make([]byte, 128<<10), make([]byte, 128<<10)
			perRecord(b, len(messages), func() {
				wire.Stamp(build(&builder, buf, messages).Seal(w.codec, dst), 1, 0, 0, false)
			})
		})
	}
}
