package wire

import (
	"bytes"
	"errors"
	"sync"

	"github.com/klauspost/compress/zstd"
)

const (
	// zstdMaxWindow is the largest that the reference decoder accepts by default.
	zstdMaxWindow = 128 << 20
	// zstdUsualWindow is the largest that a level below the "ultra" ones asks for.
	zstdUsualWindow = 8 << 20
	// zstdEncoderWindow is one full block. Less makes more blocks, each with its
	// own tables; more leaves the cache, and records mostly repeat their neighbours.
	zstdEncoderWindow = 128 << 10
)

// zstdDecoder holds one decoding state per core, each grown on first use. It
// hands them out through a channel, and a channel made inside a synctest bubble
// is fatal outside it, so it is made at start-up instead of pooled. It starts no
// goroutine, and skips the frame checksum, since the batch's CRC covers the frame.
var zstdDecoder = mustConfigure(zstd.NewReader(nil,
	zstd.WithDecoderConcurrency(0),
	zstd.WithDecodeAllCapLimit(true),
	zstd.IgnoreChecksum(true),
))

// A zstdEncoder can be pooled because it is used as a stream, which involves no channel.
type zstdEncoder struct {
	out    appender
	writer *zstd.Encoder
}

var zstdEncoders sync.Pool

// mustConfigure is for constructors that fail only on options out of range.
func mustConfigure[T *zstd.Decoder | *zstd.Encoder](codec T, err error) T {
	if err != nil {
		panic(err)
	}
	return codec
}

func encodeZstd(dst, src []byte) []byte {
	e, ok := zstdEncoders.Get().(*zstdEncoder)
	if !ok {
		e = &zstdEncoder{writer: mustConfigure(zstd.NewWriter(nil,
			zstd.WithEncoderConcurrency(1),
			zstd.WithWindowSize(zstdEncoderWindow),
			zstd.WithEncoderCRC(false),
		))}
	}
	defer zstdEncoders.Put(e)
	e.writer.ResetContentSize(&e.out, int64(len(src)))
	return e.out.encode(e.writer, dst, src)
}

func decodeZstd(dst, src []byte) (int, error) {
	out, err := zstdDecoder.DecodeAll(src, dst[:0])
	if err != nil {
		return 0, err
	}
	if len(out) > len(dst) {
		return 0, errNoRoom
	}
	if len(out) > 0 && &out[0] != &dst[0] { // it wanted slack, and moved
		copy(dst, out)
	}
	return len(out), nil
}

// measureZstd decodes src and discards it, as frames need not declare their
// size, nor be honest about it. That costs a window, which limit therefore bounds.
func measureZstd(src []byte, limit int) (int, error) {
	window := min(max(limit, zstdUsualWindow), zstdMaxWindow)
	r, err := zstd.NewReader(bytes.NewReader(src),
		zstd.WithDecoderConcurrency(1),
		zstd.WithDecoderMaxWindow(uint64(window)),
		zstd.WithDecoderMaxMemory(uint64(max(limit, window))),
		zstd.IgnoreChecksum(true),
	)
	if err != nil {
		return 0, err
	}
	defer r.Close()
	size, err := measureStream(r, limit)
	if errors.Is(err, zstd.ErrDecoderSizeExceeded) || errors.Is(err, zstd.ErrWindowSizeExceeded) && window < zstdMaxWindow {
		return 0, ErrLimit
	}
	return size, err
}
