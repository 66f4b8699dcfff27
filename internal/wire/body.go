package wire

import (
	"bufio"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"math"
)

// ErrMalformed says that a broker's response does not follow the protocol.
var ErrMalformed = errors.New("malformed response")

// A bodyReader reads the protocol's types from a stream, never past the end of
// one response. After its first error it reads nothing, and returns zeros.
type bodyReader struct {
	r        *bufio.Reader
	left     int
	flexible bool // lengths are varints, and structures end in tagged fields
	err      error
}

func (b *bodyReader) fail(err error) {
	if b.err != nil {
		return
	}
	b.err = err
	if errors.Is(err, io.EOF) {
		b.err = io.ErrUnexpectedEOF
	}
}

func (b *bodyReader) malformed(what string) { b.fail(fmt.Errorf("%w: %s", ErrMalformed, what)) }

// claim accounts for n bytes that are about to be read, and reports whether to read them.
func (b *bodyReader) claim(n int) bool {
	if b.err == nil && n > b.left {
		b.malformed("it ends inside a field")
	}
	b.left -= n
	return b.err == nil
}

func (b *bodyReader) fill(dst []byte) {
	if b.claim(len(dst)) {
		_, err := io.ReadFull(b.r, dst)
		b.fail(err)
	}
}

func (b *bodyReader) discard(n int) {
	if b.claim(n) {
		_, err := b.r.Discard(n)
		b.fail(err)
	}
}

var zeros [16]byte

// next returns n bytes, at most 16, that are valid until the next read.
func (b *bodyReader) next(n int) []byte {
	if b.claim(n) {
		peeked, err := b.r.Peek(n)
		if err == nil {
			_, _ = b.r.Discard(n) // they are buffered
			return peeked
		}
		b.fail(err)
	}
	return zeros[:n]
}

func (b *bodyReader) int16() int16 { return int16(binary.BigEndian.Uint16(b.next(2))) }
func (b *bodyReader) int32() int32 { return int32(binary.BigEndian.Uint32(b.next(4))) }
func (b *bodyReader) int64() int64 { return int64(binary.BigEndian.Uint64(b.next(8))) }

func (b *bodyReader) uvarint() (v int64) {
	for i := range binary.MaxVarintLen32 {
		c := b.next(1)[0]
		v |= int64(c&0x7f) << (7 * i)
		if c < 0x80 {
			return v
		}
	}
	b.malformed("an endless varint")
	return 0
}

// within returns a length or count that the rest of the body can hold. Null counts as 0.
func (b *bodyReader) within(n int64) int {
	if b.err == nil && (n < -1 || n > int64(b.left)) {
		b.malformed("an impossible length")
	}
	if b.err != nil {
		return 0
	}
	return int(max(n, 0))
}

// length reads the length of an array or of bytes.
func (b *bodyReader) length() int {
	if b.flexible {
		return b.within(b.uvarint() - 1)
	}
	return b.within(int64(b.int32()))
}

func (b *bodyReader) string() string {
	var n int
	if b.flexible {
		n = b.length()
	} else {
		n = b.within(int64(b.int16()))
	}
	if n > math.MaxInt16 {
		b.malformed("an impossibly long string")
		return ""
	}
	s := make([]byte, n)
	b.fill(s)
	return string(s)
}

func (b *bodyReader) skipTags() {
	if !b.flexible {
		return
	}
	for count := b.uvarint(); count > 0 && b.err == nil; count-- {
		b.uvarint()
		b.discard(b.within(b.uvarint()))
	}
}
