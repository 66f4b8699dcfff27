package wire_test

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"fmt"
	"hash/crc32"
	"math"
	"slices"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/troupe-go/troupe/internal/wire"
	"github.com/troupe-go/troupe/kafka"
)

// Batches are encoded here with kmsg and franz-go's codecs, so that the decoder is not checked against its own twin.

const (
	logAppendTime = 0x08
	transactional = 0x10
	control       = 0x20

	unlimited = math.MaxInt
)

var (
	orders     = kafka.TopicPartition{Topic: "orders", Partition: 3}
	allCodecs  = []wire.Codec{wire.None, wire.Gzip, wire.Snappy, wire.LZ4, wire.Zstd}
	compressed = allCodecs[1:]
	castagnoli = crc32.MakeTable(crc32.Castagnoli)
)

type abortedTxn = kmsg.FetchResponseTopicPartitionAbortedTransaction

// fataler is what testing.T, testing.B and rapid.T share.
type fataler interface {
	Helper()
	Fatalf(format string, args ...any)
}

var peerCompressors = func() (all [5]kgo.Compressor) {
	for i, c := range []kgo.CompressionCodec{kgo.GzipCompression(), kgo.SnappyCompression(), kgo.Lz4Compression(), kgo.ZstdCompression()} {
		all[i+1], _ = kgo.DefaultCompressor(c)
	}
	return all
}()

func peerCompress(codec wire.Codec, plain []byte) []byte {
	if codec == wire.None {
		return plain
	}
	out, _ := peerCompressors[codec].Compress(new(bytes.Buffer), plain)
	return out
}

func encodeRecords(records []kmsg.Record) (out []byte) {
	for _, r := range records {
		body := r.AppendTo(nil)[1:] // after a length of zero
		out = append(binary.AppendVarint(out, int64(len(body))), body...)
	}
	return out
}

// numbered returns records with the given offset deltas.
func numbered(deltas ...int32) (records []kmsg.Record) {
	for _, d := range deltas {
		records = append(records, kmsg.Record{OffsetDelta: d, Key: []byte("key"), Value: fmt.Appendf(nil, "value %d", d)})
	}
	return records
}

type edit = func(*kmsg.RecordBatch)

// batchAt encodes a batch. The edits come before its length and CRC are set.
func batchAt(base int64, codec wire.Codec, records []kmsg.Record, edits ...edit) []byte {
	b := kmsg.RecordBatch{
		FirstOffset: base, Magic: 2, Attributes: int16(codec), ProducerID: -1,
		NumRecords: int32(len(records)), Records: peerCompress(codec, encodeRecords(records)),
	}
	if len(records) > 0 {
		b.LastOffsetDelta = records[len(records)-1].OffsetDelta
	}
	for _, edit := range edits {
		edit(&b)
	}
	b.Length = int32(49 + len(b.Records))
	return withCRC(b.AppendTo(nil))
}

func withCRC(batch []byte) []byte {
	binary.BigEndian.PutUint32(batch[17:], crc32.Checksum(batch[21:], castagnoli))
	return batch
}

func inTransaction(producer int64) edit {
	return func(b *kmsg.RecordBatch) { b.Attributes, b.ProducerID = b.Attributes|transactional, producer }
}

func holding(body []byte) edit   { return func(b *kmsg.RecordBatch) { b.Records = body } }
func lastDelta(delta int32) edit { return func(b *kmsg.RecordBatch) { b.LastOffsetDelta = delta } }
func leaderEpoch(epoch int32) edit {
	return func(b *kmsg.RecordBatch) { b.PartitionLeaderEpoch = epoch }
}

const abort, commit = 0, 1

func marker(offset, producer int64, kind byte, edits ...edit) []byte {
	record := []kmsg.Record{{Key: []byte{0, 0, 0, kind}, Value: make([]byte, 6)}}
	edits = append(edits, inTransaction(producer), func(b *kmsg.RecordBatch) { b.Attributes |= control })
	return batchAt(offset, wire.None, record, edits...)
}

func fetchBody(version int16, partitions ...kmsg.FetchResponseTopicPartition) []byte {
	resp := kmsg.NewFetchResponse()
	resp.Version = version
	resp.Topics = []kmsg.FetchResponseTopic{{Topic: orders.Topic, Partitions: partitions}}
	return resp.AppendTo(nil)
}

func fetched(log []byte, aborted ...abortedTxn) kmsg.FetchResponseTopicPartition {
	p := kmsg.NewFetchResponseTopicPartition()
	p.Partition, p.RecordBatches, p.AbortedTransactions = orders.Partition, log, aborted
	return p
}

func readFetch(body []byte, version int16, opts wire.FetchOptions) (*wire.FetchResponse, error) {
	return wire.ReadFetch(bufio.NewReader(bytes.NewReader(body)), len(body), version, opts)
}

func chunkOf(t fataler, reuse bool, log []byte, aborted ...abortedTxn) wire.Chunk {
	t.Helper()
	resp, err := readFetch(fetchBody(12, fetched(log, aborted...)), 12, wire.FetchOptions{Reuse: reuse})
	if err != nil {
		t.Fatalf("ReadFetch: %v", err)
	}
	return resp.Partitions[0].Chunk
}

func decoderOf(t fataler, from int64, log []byte, aborted ...abortedTxn) *wire.Decoder {
	t.Helper()
	return wire.NewDecoder(orders, chunkOf(t, false, log, aborted...), from, wire.DecodeOptions{ReadCommitted: true})
}

// drain decodes until the end or an error, and returns the offset reached, or -1.
func drain(d *wire.Decoder) (records []kafka.Record, next int64, err error) {
	for next = -1; !d.Done(); {
		run, err := d.Next(1<<16, 64<<20)
		if err != nil {
			return records, next, err
		}
		records, next = slices.AppendSeq(records, run.Batch.All()), run.Next.Offset
	}
	return records, next, nil
}

func offsetsOf(records []kafka.Record) (offsets []int64) {
	for _, r := range records {
		offsets = append(offsets, r.Offset)
	}
	return offsets
}

// wantOffsets drains d, and checks what it delivers and where it ends.
func wantOffsets(t fataler, d *wire.Decoder, next int64, offsets ...int64) []kafka.Record {
	t.Helper()
	records, reached, err := drain(d)
	if err != nil || reached != next || !slices.Equal(offsetsOf(records), offsets) {
		t.Fatalf("got offsets %v up to %d, error %v; want %v up to %d", offsetsOf(records), reached, err, offsets, next)
	}
	return records
}
