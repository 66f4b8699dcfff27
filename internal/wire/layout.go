package wire

import (
	"encoding/binary"
	"hash/crc32"
	"math"
)

// Where the fields of a v2 record batch's header lie. The CRC covers everything from atAttributes on.
const (
	atLength        = 8
	atLeaderEpoch   = 12
	atMagic         = 16
	atCRC           = 17
	atAttributes    = 21
	atLastDelta     = 23
	atBaseTime      = 27
	atMaxTime       = 35
	atProducerID    = 43
	atProducerEpoch = 51
	atBaseSequence  = 53
	atCount         = 57
	headerSize      = 61

	// atFlags is the low byte of the attributes, which holds all that are defined.
	atFlags = atAttributes + 1
)

const (
	magic = 2

	flagsCodec        = 0x07
	flagLogAppendTime = 0x08
	flagTransactional = 0x10
	flagControl       = 0x20
)

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

// A header is the fixed part of a record batch, read in place.
type header [headerSize]byte

func (h *header) int32(at int) int32 { return int32(binary.BigEndian.Uint32(h[at:])) }
func (h *header) int64(at int) int64 { return int64(binary.BigEndian.Uint64(h[at:])) }

func (h *header) putInt32(at int, v int32) { binary.BigEndian.PutUint32(h[at:], uint32(v)) }
func (h *header) putInt64(at int, v int64) { binary.BigEndian.PutUint64(h[at:], uint64(v)) }

func (h *header) baseOffset() int64  { return h.int64(0) }
func (h *header) nextOffset() int64  { return h.baseOffset() + int64(h.int32(atLastDelta)) + 1 }
func (h *header) leaderEpoch() int32 { return h.int32(atLeaderEpoch) }
func (h *header) count() int         { return int(h.int32(atCount)) }
func (h *header) codec() Codec       { return Codec(h[atFlags] & flagsCodec) }
func (h *header) is(flag byte) bool  { return h[atFlags]&flag != 0 }

// size is that of the whole batch: the length field counts only what follows it.
func (h *header) size() int     { return int(h.int32(atLength)) + atLeaderEpoch }
func (h *header) setSize(n int) { h.putInt32(atLength, int32(n-atLeaderEpoch)) }

func checksum(batch []byte) int32 { return int32(crc32.Checksum(batch[atAttributes:], castagnoli)) }

// A flaw says why a header is impossible. The empty one is no flaw.
type flaw string

const flawOldFormat flaw = "magic 0 or 1"

// peekBatch judges the batch that data starts with, whose offsets must not lie
// below floor. Unless it is flawed, size is what the batch claims, which exceeds
// len(data) when it is cut off, or 0 when even its length is.
func peekBatch(data []byte, floor int64) (size int, _ flaw) {
	if len(data) < atLeaderEpoch {
		return 0, ""
	}
	if len(data) > atMagic && data[atMagic] != magic {
		if data[atMagic] < magic {
			return 0, flawOldFormat
		}
		return 0, "unknown magic byte"
	}
	claimed := int64(binary.BigEndian.Uint32(data[atLength:])) + atLeaderEpoch
	if claimed > math.MaxInt32 || claimed < headerSize {
		return 0, "impossible batch length"
	}
	size = int(claimed)
	if size > len(data) {
		return size, ""
	}
	h := (*header)(data)
	if h.baseOffset() < floor {
		return 0, "offsets go backwards"
	}
	if h.nextOffset() <= h.baseOffset() {
		return 0, "impossible last offset"
	}
	return size, ""
}

// uvarint reads the varint at b[at], still zigzag-encoded, and returns where it
// ends. That is -1 if it is malformed or at lies outside b, so a chain of reads
// needs one check at its end. It must stay small enough to be inlined.
func uvarint(b []byte, at int) (v uint64, end int) {
	if uint(at) < uint(len(b)) {
		v = uint64(b[at])
		if v < 0x80 {
			return v, at + 1
		}
		// Each byte subtracts the mark that the one before it has left.
		for scale := uint64(0x80); scale != 0; scale <<= 7 {
			at++
			if uint(at) >= uint(len(b)) {
				break
			}
			v += (uint64(b[at]) - 1) * scale
			if b[at] < 0x80 {
				return v, at + 1
			}
		}
	}
	return 0, -1
}

func unzigzag(v uint64) int64 { return int64(v>>1) ^ -int64(v&1) }
