package wire_test

import (
	"math/rand/v2"
	"reflect"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/troupe-go/troupe/internal/wire"
	"github.com/troupe-go/troupe/kafka"
)

func parseBatch(t *testing.T, batch []byte) (b kmsg.RecordBatch) {
	t.Helper()
	if err := b.ReadFrom(batch); err != nil {
		t.Fatal(err)
	}
	return b
}

func TestFranzGoReadsWhatIsBuilt(t *testing.T) {
	eachCodec(t, allCodecs, func(t *testing.T, codec wire.Codec) {
		var b wire.Builder
		// The sizes reach each of LZ4's block sizes, and then a second block.
		for seed, padding := range []int{500, 2000, 9000, 100 << 10, 500 << 10, 2 << 20, 5 << 20} {
			rng := rand.New(rand.NewPCG(uint64(seed), 0))
			b.Reset(make([]byte, rng.IntN(1000)))
			var messages []kafka.Message
			var latest int64
			for i := range 1 + rng.IntN(80) {
				m := kafka.Message{Key: randomBytes(rng), Value: randomBytes(rng), Timestamp: time.UnixMilli(pick[int64](rng, 1.7e12, 1.7e12+1, 5))}
				if i == 0 {
					m.Value, m.Headers = make([]byte, padding), kafka.NewHeaders(kafka.Header{Key: "a", Value: randomBytes(rng)})
				}
				before := b.Size()
				b.Append(&m, m.Timestamp.UnixMilli())
				if b.Size()-before > wire.RecordSize(&m) || b.Len() != i+1 {
					t.Fatalf("seed %d: record %d of %d took %d bytes, above its bound", seed, i, b.Len(), b.Size()-before)
				}
				messages, latest = append(messages, m), max(latest, m.Timestamp.UnixMilli())
			}
			batch := b.Seal(codec, nil)
			if h := parseBatch(t, batch); h.Attributes != int16(codec) || h.MaxTimestamp != latest || h.ProducerID != -1 {
				t.Fatalf("seed %d: attributes %d, latest time %d, producer %d", seed, h.Attributes, h.MaxTimestamp, h.ProducerID)
			}
			records, next := peerRecords(t, fetched(batch), 0, false)
			if len(records) != len(messages) || int(next) != len(messages) {
				t.Fatalf("seed %d: read %d records up to %d, want %d", seed, len(records), next, len(messages))
			}
			for i, r := range records {
				if !reflect.DeepEqual(r.Message(), messages[i]) {
					t.Fatalf("seed %d: record %d differs", seed, i)
				}
			}
		}
	})
}

func TestBatchesCompressWithinOnePercentOfFranzGos(t *testing.T) {
	eachCodec(t, compressed, func(t *testing.T, codec wire.Codec) {
		for _, n := range []int{4, 16, 62, 500} {
			b := build(new(wire.Builder), nil, workload{valueSize: 1024, perBatch: n}.messages(rand.New(rand.NewPCG(1, 1))))
			peers := len(peerCompress(codec, b.Seal(wire.None, nil)[wire.BatchOverhead:]))
			if ours := len(b.Seal(codec, nil)) - wire.BatchOverhead; ours > peers+peers/100 {
				t.Errorf("%d records take %d bytes, and %d with franz-go", n, ours, peers)
			}
		}
	})
}

func TestABatchThatWouldGrowIsNotCompressed(t *testing.T) {
	eachCodec(t, compressed, func(t *testing.T, codec wire.Codec) {
		b := build(new(wire.Builder), nil, []kafka.Message{{Value: []byte("x")}})
		batch := b.Seal(codec, nil)
		if wire.Compressed(batch) || len(batch) != b.Size() {
			t.Errorf("%d bytes became %d", b.Size(), len(batch))
		}
		wantOffsets(t, decoderOf(t, 0, batch), 1, 0)
	})
}

func TestStampingAgainReplacesTheProducerFields(t *testing.T) {
	batch := build(new(wire.Builder), nil, []kafka.Message{{Value: make([]byte, 500)}}).Seal(wire.LZ4, nil)
	for i, flag := range []int16{transactional, 0} {
		wire.Stamp(batch, int64(100+i), int16(10+i), int32(1000+i), flag != 0)
		h := parseBatch(t, batch)
		if h.ProducerID != int64(100+i) || h.ProducerEpoch != int16(10+i) || h.FirstSequence != int32(1000+i) || h.Attributes != int16(wire.LZ4)|flag {
			t.Errorf("stamp %d gave %+v", i, h)
		}
		wantOffsets(t, decoderOf(t, 0, batch), 1, 0)
	}
}
