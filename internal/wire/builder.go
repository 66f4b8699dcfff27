package wire

import (
	"encoding/binary"
	"math/bits"
	"slices"

	"github.com/troupe-go/troupe/kafka"
)

// Builder encodes messages straight into a record batch. Call Reset first.
type Builder struct {
	buf               []byte // a header's room, then the records
	count             int
	baseTime, maxTime int64
}

// Reset starts an empty batch in the memory of buf, which may be nil and grows as needed.
func (b *Builder) Reset(buf []byte) {
	*b = Builder{buf: slices.Grow(buf[:0], headerSize)[:headerSize]}
}

// Len returns the number of records.
func (b *Builder) Len() int { return b.count }

// Size returns the size of the batch, header included, before compression. Seal never exceeds it.
func (b *Builder) Size() int { return len(b.buf) }

// MaxTime returns the latest timestamp of the records.
func (b *Builder) MaxTime() int64 { return b.maxTime }

// BatchOverhead is the Size of a batch that has no records.
const BatchOverhead = headerSize

// RecordSize returns an upper bound on what appending m adds to a batch's Size.
func RecordSize(m *kafka.Message) int {
	// The attributes, the timestamp, and varints for the offset, the header count and three lengths.
	const framing = 1 + binary.MaxVarintLen64 + 1 + 4*binary.MaxVarintLen32
	return framing + len(m.Key) + len(m.Value) + len(EncodedHeaders(m.Headers))
}

// Append copies m into the batch, with the given time in place of its Timestamp.
func (b *Builder) Append(m *kafka.Message, unixMilli int64) {
	if b.count == 0 {
		b.baseTime, b.maxTime = unixMilli, unixMilli
	}
	b.maxTime = max(b.maxTime, unixMilli)

	delta := unixMilli - b.baseTime
	timestamp, offset := uint64(delta<<1^delta>>63), uint64(b.count)<<1
	key, value, headers := zigzagLength(m.Key), zigzagLength(m.Value), EncodedHeaders(m.Headers)
	length := 1 + uvarintSize(timestamp) + uvarintSize(offset) +
		uvarintSize(key) + len(m.Key) + uvarintSize(value) + len(m.Value) + max(len(headers), 1)

	buf := append(binary.AppendUvarint(b.buf, uint64(length)<<1), 0)
	buf = binary.AppendUvarint(binary.AppendUvarint(buf, timestamp), offset)
	buf = append(binary.AppendUvarint(buf, key), m.Key...)
	buf = append(binary.AppendUvarint(buf, value), m.Value...)
	if len(headers) == 0 {
		buf = append(buf, 0)
	} else {
		buf = append(buf, headers...)
	}
	b.buf = buf
	b.count++
}

func zigzagLength(b []byte) uint64 {
	if b == nil {
		return 1
	}
	return uint64(len(b)) << 1
}

func uvarintSize(v uint64) int { return (bits.Len64(v|1)*9 + 64) >> 6 }

// Seal returns the finished batch, which must hold a record, with no producer id.
//
// A compressed batch is written over dst, which may be nil and grows as needed.
// With None, or when compression saves nothing, the result is instead the
// builder's own memory, not a copy; Compressed tells which it is.
func (b *Builder) Seal(codec Codec, dst []byte) []byte {
	batch := b.unstamped(codec, dst)
	Stamp(batch, -1, -1, -1, false)
	return batch
}

func (b *Builder) unstamped(codec Codec, dst []byte) []byte {
	batch, used := b.buf, None
	if codec != None {
		dst = codecs[codec].encode(slices.Grow(dst[:0], headerSize)[:headerSize], b.buf[headerSize:])
		if len(dst) < len(batch) {
			batch, used = dst, codec
		}
	}
	h := (*header)(batch)
	*h = header{atMagic: magic, atFlags: byte(used)}
	h.setSize(len(batch))
	h.putInt32(atLeaderEpoch, kafka.NoEpoch)
	h.putInt32(atLastDelta, int32(b.count-1))
	h.putInt64(atBaseTime, b.baseTime)
	h.putInt64(atMaxTime, b.maxTime)
	h.putInt32(atCount, int32(b.count))
	return batch
}

// Compressed reports whether a sealed batch is compressed, and so is free of its Builder's memory.
func Compressed(batch []byte) bool { return (*header)(batch).codec() != None }

// Stamp sets a sealed batch's producer fields and its CRC. It may be called again.
func Stamp(batch []byte, producerID int64, epoch int16, baseSequence int32, transactional bool) {
	h := (*header)(batch)
	h[atFlags] &^= flagTransactional
	if transactional {
		h[atFlags] |= flagTransactional
	}
	h.putInt64(atProducerID, producerID)
	binary.BigEndian.PutUint16(h[atProducerEpoch:], uint16(epoch))
	h.putInt32(atBaseSequence, baseSequence)
	h.putInt32(atCRC, checksum(batch))
}
