package positions_test

import (
	"bytes"
	"context"
	"errors"
	"net"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/troupe-go/troupe"
	"github.com/troupe-go/troupe/internal/rig"
	"github.com/troupe-go/troupe/internal/wire"
	"github.com/troupe-go/troupe/telemetry"
)

func transact(t *testing.T, r *rig.Rig, client *kgo.Client, value string) func(kgo.TransactionEndTry) {
	rig.Is(t, client.BeginTransaction(), nil)
	rig.Is(t, client.ProduceSync(t.Context(), &kgo.Record{Topic: r.Topic, Value: []byte(value)}).FirstErr(), nil)
	return func(outcome kgo.TransactionEndTry) { rig.Is(t, client.EndTransaction(t.Context(), outcome), nil) }
}

func values(sink *rig.Sink) (all []string) {
	for _, r := range sink.All() {
		all = append(all, string(r.Value))
	}
	return all
}

func TestOnlyCommittedRecordsArriveAndTheCommitPassesTheRest(t *testing.T) {
	underBothProtocols(t, anyCluster, 1, func(t *testing.T, r *rig.Rig) {
		a, b := r.Client(kgo.TransactionalID(r.Name("a"))), r.Client(kgo.TransactionalID(r.Name("b")))
		var sink rig.Sink
		m := r.Start(r.Config(), sink.Handler())
		endA, endB := transact(t, r, a, "aborted"), transact(t, r, b, "kept")
		endB(kgo.TryCommit)
		endA(kgo.TryAbort)
		transact(t, r, a, "kept too")(kgo.TryCommit)
		transact(t, r, b, "aborted last")(kgo.TryAbort)
		const end = 8 // four records and four markers
		rig.Eventually(t, "the commit is at the log's end", func() bool { return r.Offsets()[0] == end })
		rig.Equal(t, "delivered", values(&sink), []string{"kept", "kept too"})
		rig.Equal(t, "lag", m.Snapshot().Partitions[0].Lag, 0)

		cfg := r.Config()
		cfg.Group, cfg.Isolation = r.Name("uncommitted"), troupe.ReadUncommitted
		var all rig.Sink
		r.Start(cfg, all.Handler()).CatchUp()
		rig.Equal(t, "delivered under read_uncommitted", values(&all), []string{"aborted", "kept", "kept too", "aborted last"})
	})
}

// tampering changes "good" to "evil" in all that it reads, while it is on.
type tampering struct {
	net.Conn
	on *atomic.Bool
}

func (c tampering) Read(p []byte) (int, error) {
	n, err := c.Conn.Read(p)
	if c.on.Load() {
		copy(p, bytes.ReplaceAll(p[:n], []byte("good"), []byte("evil")))
	}
	return n, err
}

func TestACorruptBatchHoldsItsPartitionEvenUnderSkip(t *testing.T) {
	t.Parallel()
	r := rig.New(t, anyCluster(t), 2)
	client := r.Client(kgo.ProducerBatchCompression(kgo.NoCompression()))
	for _, value := range []string{"first", "good", "last"} {
		rig.Is(t, client.ProduceSync(t.Context(), &kgo.Record{Topic: r.Topic, Value: []byte(value)}).FirstErr(), nil)
	}
	var on atomic.Bool
	on.Store(true)
	cfg := r.Config()
	cfg.Failure.Then = troupe.Skip
	cfg.Dialer = func(ctx context.Context, network, addr string) (net.Conn, error) {
		conn, err := r.Dial(ctx, network, addr)
		return tampering{conn, &on}, err
	}
	var sink rig.Sink
	m := r.Start(cfg, sink.Handler())
	held := rig.Await[telemetry.PartitionHeld](m, 3)
	if held.Offset != 1 || !errors.As(held.Err, new(*wire.CorruptError)) {
		t.Fatalf("held at %d by %v", held.Offset, held.Err)
	}
	r.Produce(&kgo.Record{Topic: r.Topic, Partition: 1, Value: []byte("other")})
	sink.WaitLen(t, 2)
	rig.Equal(t, "the state", m.Snapshot().Partitions[0].State, telemetry.Held)
	on.Store(false)
	m.CatchUp()
	rig.Equal(t, "delivered", values(&sink), []string{"first", "other", "good", "last"})
	rig.Eventually(t, "the partition runs again", func() bool { return m.Snapshot().Partitions[0].State == telemetry.Running })
}

var codecs = map[string]kgo.CompressionCodec{
	"none": kgo.NoCompression(), "gzip": kgo.GzipCompression(), "snappy": kgo.SnappyCompression(),
	"lz4": kgo.Lz4Compression(), "zstd": kgo.ZstdCompression(),
}

// withLargeRecords gives each of three partitions a small record, one of 3 MiB, and a small one.
func withLargeRecords(t *testing.T, codec kgo.CompressionCodec) (*rig.Rig, troupe.Config) {
	t.Parallel()
	r := rig.New(t, anyCluster(t), 1)
	r.Topic = r.Cluster.Topic(3, "max.message.bytes=8000000")
	client := r.Client(kgo.ProducerBatchCompression(codec), kgo.ProducerBatchMaxBytes(8_000_000))
	for partition := range int32(3) {
		for _, size := range []int{10, 3 << 20, 10} {
			record := &kgo.Record{Topic: r.Topic, Partition: partition, Value: bytes.Repeat([]byte{'x'}, size)}
			rig.Is(t, client.ProduceSync(t.Context(), record).FirstErr(), nil)
		}
	}
	return r, r.Config()
}

func TestABatchLargerThanTheMemoryLimitOverdraws(t *testing.T) {
	for name, codec := range codecs {
		t.Run(name, func(t *testing.T) {
			r, cfg := withLargeRecords(t, codec)
			cfg.MemoryLimit = troupe.MiB
			var sink rig.Sink
			var large atomic.Int32
			m := r.Start(cfg, troupe.Each(func(ctx context.Context, record troupe.Record) error {
				if len(record.Value) == 3<<20 {
					if large.Add(1) > 1 {
						t.Error("two batches overdrew at once")
					}
					defer large.Add(-1)
				}
				return sink.Handle(ctx, record)
			}))
			m.CatchUp()
			for partition := range int32(3) {
				rig.Equal(t, "delivered", sink.Offsets(partition), rig.Range(0, 3))
			}
			m.Close()
			rig.Equal(t, "memory after the stop", m.Snapshot().Memory, 0)
		})
	}
}

func TestABatchAboveMaxBatchBytesHoldsAndNamesTheSetting(t *testing.T) {
	for name, limit := range map[string]troupe.Size{"none": troupe.MiB, "zstd": troupe.MiB, "snappy": 64 * troupe.MiB, "none, with room": 64 * troupe.MiB} {
		t.Run(name, func(t *testing.T) {
			r, cfg := withLargeRecords(t, codecs[name])
			cfg.MemoryLimit, cfg.MaxBatchBytes = limit, 2*troupe.MiB
			var sink rig.Sink
			m := r.Start(cfg, sink.Handler())
			if held := rig.Await[telemetry.PartitionHeld](m, 6); held.Offset != 1 || !strings.Contains(held.Err.Error(), "max_batch_bytes") {
				t.Fatalf("held at %d by %v", held.Offset, held.Err)
			}
			sink.WaitLen(t, 3)
			m.Close()
			rig.Equal(t, "committed", r.Offsets(), map[int32]int64{0: 1, 1: 1, 2: 1})
		})
	}
}
