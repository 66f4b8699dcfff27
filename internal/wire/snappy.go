package wire

import (
	"bytes"
	"encoding/binary"
	"slices"

	"github.com/klauspost/compress/s2"
)

// Java frames snappy as the xerial library does: this magic, two version
// numbers, then blocks that each follow their length. Others send one raw block.
const (
	xerialMagic      = "\x82SNAPPY\x00"
	xerialHeaderSize = 16
)

// snappyMaxRatio bounds what a block can honestly claim: at best, three bytes stand for 64.
const snappyMaxRatio = 22

func encodeSnappy(dst, src []byte) []byte {
	dst = slices.Grow(dst, s2.MaxEncodedLen(len(src)))
	return dst[:len(dst)+len(s2.EncodeSnappy(dst[len(dst):cap(dst)], src))]
}

// eachSnappyBlock visits each block with the place of its output, and returns their total size.
func eachSnappyBlock(src []byte, visit func(block []byte, at, size int) error) (total int, _ error) {
	framed := len(src) >= xerialHeaderSize && bytes.HasPrefix(src, []byte(xerialMagic))
	if framed {
		src = src[xerialHeaderSize:]
	}
	for len(src) > 0 {
		length := len(src)
		if framed {
			if len(src) < 4 || uint64(binary.BigEndian.Uint32(src)) > uint64(len(src)-4) {
				return 0, errTruncated
			}
			length, src = int(binary.BigEndian.Uint32(src)), src[4:]
		}
		size, err := s2.DecodedLen(src[:length])
		if err != nil {
			return 0, err
		}
		if size/snappyMaxRatio > length || size > maxUncompressed-total {
			return 0, s2.ErrCorrupt
		}
		if err := visit(src[:length], total, size); err != nil {
			return 0, err
		}
		total, src = total+size, src[length:]
	}
	return total, nil
}

func decodeSnappy(dst, src []byte) (int, error) {
	return eachSnappyBlock(src, func(block []byte, at, size int) error {
		if size > len(dst)-at {
			return errNoRoom
		}
		_, err := s2.Decode(dst[at:], block)
		return err
	})
}

func measureSnappy(src []byte, _ int) (int, error) {
	return eachSnappyBlock(src, func([]byte, int, int) error { return nil })
}
