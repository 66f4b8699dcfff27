package wire

import (
	"encoding/binary"
	"errors"
	"slices"

	"github.com/pierrec/lz4/v4"
)

// The LZ4 frame format. Its checksums are passed over, since the batch's CRC covers the same bytes.
const (
	lz4Magic          = 0x184D2204
	lz4SkippableMagic = 0x184D2A50 // with any low four bits

	lz4VersionMask     = 0xC0
	lz4Version         = 0x40
	lz4Independent     = 0x20
	lz4BlockChecksum   = 0x10
	lz4ContentSize     = 0x08
	lz4ContentChecksum = 0x04
	lz4Dictionary      = 0x01

	lz4Stored = 1 << 31 // in a block's length: it is not compressed
)

var errLZ4Frame = errors.New("not a frame that Kafka can hold")

// lz4Descriptors gives, for each block size, the two bytes that follow our
// flags: the size's code and the descriptor's checksum.
var lz4Descriptors = [...]struct {
	blockSize      int
	code, checksum byte
}{{64 << 10, 0x40, 0x82}, {256 << 10, 0x50, 0xFB}, {1 << 20, 0x60, 0x51}, {4 << 20, 0x70, 0x73}}

// encodeLZ4 writes independent blocks, which Java requires, of the smallest
// size that holds src, since readers allocate the size that a frame declares.
func encodeLZ4(dst, src []byte) []byte {
	d := lz4Descriptors[0]
	for _, d = range lz4Descriptors {
		if d.blockSize >= len(src) {
			break
		}
	}
	dst = append(binary.LittleEndian.AppendUint32(dst, lz4Magic), lz4Version|lz4Independent, d.code, d.checksum)
	for block := range slices.Chunk(src, d.blockSize) {
		dst = slices.Grow(dst, len(block)+8)
		out := dst[len(dst)+4 : len(dst)+4+len(block)]
		n, err := lz4.CompressBlock(block, out, nil) //nolint:staticcheck // this form pools its hash tables
		length := uint32(n)
		if n == 0 || err != nil { // it would not shrink
			n = copy(out, block)
			length = uint32(n) | lz4Stored
		}
		dst = binary.LittleEndian.AppendUint32(dst, length)
		dst = dst[:len(dst)+n]
	}
	return binary.LittleEndian.AppendUint32(dst, 0)
}

// An lz4Block's output starts at the offset at, and may refer back as far as history.
type lz4Block struct {
	data        []byte
	stored      bool
	history, at int
}

// eachLZ4Block visits the blocks of every frame, and adds up the sizes that visit returns.
func eachLZ4Block(src []byte, visit func(lz4Block) (int, error)) (total int, err error) {
	truncated := false
	take := func(n uint32) (taken []byte) {
		truncated = truncated || uint64(n) > uint64(len(src))
		if truncated {
			n = uint32(len(src))
		}
		taken, src = src[:n], src[n:]
		return taken
	}
	word := func() uint32 {
		if b := take(4); !truncated {
			return binary.LittleEndian.Uint32(b)
		}
		return 0
	}
	for len(src) > 0 {
		kind := word()
		if kind&^0xF == lz4SkippableMagic {
			take(word())
			continue
		}
		if kind != lz4Magic || len(src) == 0 || src[0]&(lz4VersionMask|lz4Dictionary) != lz4Version {
			return 0, errLZ4Frame
		}
		flags, frameStart := src[0], total
		optional := func(flag byte, size uint32) {
			if flags&flag != 0 {
				take(size)
			}
		}
		take(3)
		optional(lz4ContentSize, 8)
		for length := word(); length != 0; length = word() {
			block := lz4Block{take(length &^ lz4Stored), length&lz4Stored != 0, frameStart, total}
			if flags&lz4Independent != 0 {
				block.history = total
			}
			n, err := visit(block)
			if err != nil {
				return 0, err
			}
			total += min(n, maxUncompressed+1-total)
			optional(lz4BlockChecksum, 4)
		}
		optional(lz4ContentChecksum, 4)
	}
	if truncated {
		return 0, errTruncated
	}
	return total, nil
}

func decodeLZ4(dst, src []byte) (int, error) {
	return eachLZ4Block(src, func(b lz4Block) (int, error) {
		switch {
		case !b.stored:
			return lz4.UncompressBlockWithDict(b.data, dst[b.at:], dst[b.history:b.at])
		case len(b.data) > len(dst)-b.at:
			return 0, errNoRoom
		default:
			return copy(dst[b.at:], b.data), nil
		}
	})
}

// measureLZ4 adds up the lengths in each block's sequences, which copies nothing.
func measureLZ4(src []byte, _ int) (int, error) {
	return eachLZ4Block(src, func(b lz4Block) (int, error) {
		if b.stored {
			return len(b.data), nil
		}
		var size, at int64
		end := int64(len(b.data))
		length := func(nibble byte) int64 {
			n := int64(nibble)
			for more := nibble == 15; more && at < end; at++ {
				n += int64(b.data[at])
				more = b.data[at] == 255
			}
			return n
		}
		for at < end {
			token := b.data[at]
			at++
			literals := length(token >> 4)
			size += literals
			at += literals
			if at < end { // the last sequence has no match
				at += 2
				size += length(token&15) + 4
			}
		}
		if at > end {
			return 0, errTruncated
		}
		return int(min(size, maxUncompressed+1)), nil
	})
}
