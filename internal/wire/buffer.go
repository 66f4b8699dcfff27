package wire

import (
	"math/bits"
	"sync/atomic"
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
	return &buffer{bytes: make([]byte, size), class: class}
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
