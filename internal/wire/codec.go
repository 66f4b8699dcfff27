package wire

import (
	"errors"
	"fmt"
	"io"
	"math"
	"strconv"
	"strings"
)

// Codec is a record batch's compression. Its values are Kafka's.
type Codec int8

// The codecs that Kafka defines.
const (
	None Codec = iota
	Gzip
	Snappy
	LZ4
	Zstd
)

// maxUncompressed is the most that a batch's length field can describe.
const maxUncompressed = math.MaxInt32 - headerSize

var (
	errNoRoom    = errors.New("more data than was declared")
	errTruncated = errors.New("the data ends early")
)

var codecs = [...]struct {
	name string
	// encode appends the compressed form of src to dst.
	encode func(dst, src []byte) []byte
	// decode fills the start of dst, and fails if that is too small.
	decode func(dst, src []byte) (int, error)
	// measure finds the size that decode needs, without spending that memory.
	// It may stop early with any size above limit.
	measure func(src []byte, limit int) (int, error)
}{
	None:   {name: "none"},
	Gzip:   {"gzip", encodeGzip, decodeGzip, measureGzip},
	Snappy: {"snappy", encodeSnappy, decodeSnappy, measureSnappy},
	LZ4:    {"lz4", encodeLZ4, decodeLZ4, measureLZ4},
	Zstd:   {"zstd", encodeZstd, decodeZstd, measureZstd},
}

// String returns the name that Kafka's configuration uses.
func (c Codec) String() string {
	if c < None || c > Zstd {
		return "codec " + strconv.Itoa(int(c))
	}
	return codecs[c].name
}

// ParseCodec returns the codec of a name, in any letter case.
func ParseCodec(name string) (Codec, error) {
	for c := None; c <= Zstd; c++ {
		if strings.EqualFold(name, c.String()) {
			return c, nil
		}
	}
	return None, fmt.Errorf("unknown compression %q: use none, gzip, snappy, lz4 or zstd", name)
}

// measureStream counts what r yields, up to one byte past limit.
func measureStream(r io.Reader, limit int) (int, error) {
	n, err := io.Copy(io.Discard, io.LimitReader(r, int64(min(limit, maxUncompressed))+1))
	return int(n), err
}

// An appender is the output of a streaming encoder. As it never fails, neither does the encoder.
type appender struct{ bytes []byte }

func (a *appender) Write(p []byte) (int, error) {
	a.bytes = append(a.bytes, p...)
	return len(p), nil
}

// encode appends to dst what w, which writes to a, makes of src.
func (a *appender) encode(w io.WriteCloser, dst, src []byte) []byte {
	a.bytes = dst
	_, _ = w.Write(src)
	_ = w.Close()
	dst, a.bytes = a.bytes, nil
	return dst
}
