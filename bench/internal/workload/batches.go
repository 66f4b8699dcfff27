package workload

import (
	"bytes"
	"encoding/binary"
	"hash/crc32"
	"math/rand/v2"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

const (
	// A topic repeats this many cycles of batches: too many for a processor to learn, and few enough to make at once.
	distinctCycles = 256
	distinctBytes  = 32 << 20 // for fewer cycles of large batches
	// A fixed time keeps the batches, and so the topics' names, the same from run to run.
	timestamp = 1_767_225_600_000

	// Positions in an encoded batch.
	lengthAt, lengthEnd = 8, 12
	crcAt, crcEnd       = 17, 21
)

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

// batches returns the encoded batches that a topic of this workload repeats.
func (w Workload) batches() ([][]byte, error) {
	compressor, err := kgo.DefaultCompressor(w.Codec)
	if err != nil {
		return nil, err
	}
	random := rand.New(rand.NewPCG(1, 2))
	batches := make([][]byte, min(distinctCycles, distinctBytes/(w.ValueBytes*w.PerBatch[0]))*len(w.PerBatch))
	for i := range batches {
		count := int32(w.PerBatch[i%len(w.PerBatch)])
		batch := kmsg.RecordBatch{
			PartitionLeaderEpoch: -1, Magic: 2, ProducerID: -1, ProducerEpoch: -1, FirstSequence: -1,
			FirstTimestamp: timestamp, MaxTimestamp: timestamp, NumRecords: count, LastOffsetDelta: count - 1,
		}
		for delta := range count {
			record := w.Record(random)
			record.OffsetDelta = delta
			record.Length = int32(len(record.AppendTo(nil)) - 1) // less the byte of a zero length
			batch.Records = record.AppendTo(batch.Records)
		}
		if compressor != nil {
			compressed, codec := compressor.Compress(new(bytes.Buffer), batch.Records)
			batch.Records, batch.Attributes = compressed, int16(codec)
		}
		encoded := batch.AppendTo(nil)
		binary.BigEndian.PutUint32(encoded[lengthAt:], uint32(len(encoded)-lengthEnd))
		binary.BigEndian.PutUint32(encoded[crcAt:], crc32.Checksum(encoded[crcEnd:], castagnoli))
		batches[i] = encoded
	}
	return batches, nil
}
