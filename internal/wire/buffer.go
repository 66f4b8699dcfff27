package wire

import (
	"math/bits"
	"strings"
	"sync/atomic"
	"unsafe"
)

// Pooled buffers come in four sizes per power of two, so that one wastes at most a fifth.
const (
	minPooledLog = 8
	maxPooledLog = 23
	maxPooled    = 1 << maxPooledLog
	sizeClasses  = (maxPooledLog-minPooledLog)*4 + 1
)

// A buffer is pooled memory. It goes back when its last holder releases it;
// a holder that never does only leaves it to the garbage collector.
type buffer struct {
	bytes            []byte
	class, idleSince int
	holders          atomic.Int32
}

// classOf returns the smallest size class that holds n bytes, and its size.
func classOf(n int) (class, size int) {
	last := max(n, 1<<minPooledLog) - 1
	shift := bits.Len(uint(last)) - 3
	quarters := last>>shift + 1 // 5 to 8
	return (shift+2-minPooledLog)*4 + quarters - 4, quarters << shift
}

func newBuffer(n int) *buffer {
	class, size := classOf(n)
	return &buffer{bytes: uncleared(size), class: class}
}

// takeBuffer returns at least n bytes of arbitrary content, for n up to maxPooled.
func takeBuffer(n int) *buffer {
	class, _ := classOf(n)
	b := idle.get(class)
	if b == nil {
		b = newBuffer(n)
	}
	b.holders.Store(1)
	return b
}

// hold adds a holder. Like release, it does nothing to a nil buffer.
func (b *buffer) hold() *buffer {
	if b != nil {
		b.holders.Add(1)
	}
	return b
}

func (b *buffer) release() {
	if b != nil && b.holders.Add(-1) == 0 {
		idle.put(b)
	}
}

// uncleared allocates n > 0 bytes of arbitrary content, for a caller that
// overwrites all that it exposes. Growing a strings.Builder is the one way to
// that which the standard library offers; make would write every byte first.
func uncleared(n int) []byte {
	var b strings.Builder
	b.Grow(n)
	b.WriteByte(0)
	return unsafe.Slice(unsafe.StringData(b.String()), n) //nolint:gosec // no string of this memory survives
}
