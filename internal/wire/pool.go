package wire

import (
	"runtime"
	"slices"
	"sync"
	"time"
)

const (
	// maxIdleBytes is the most that the whole process keeps in unused buffers.
	maxIdleBytes = 16 << 20
	// idleFor is how long an unused buffer is kept, at least.
	idleFor = time.Second
)

// idle holds unused buffers by size class. A sync.Pool empties in two garbage
// collections, and a busy consumer has one every few milliseconds: its buffers
// would be dropped between fetches, and the heap would shrink and fault back in.
var idle idleBuffers

type idleBuffers struct {
	mu       sync.Mutex
	classes  [sizeClasses][]*buffer
	bytes    int
	age      int // counts the sweeps
	swept    time.Time
	sweeping bool
}

func (p *idleBuffers) get(class int) (b *buffer) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if stack := p.classes[class]; len(stack) > 0 {
		b, stack[len(stack)-1] = stack[len(stack)-1], nil
		p.classes[class], p.bytes = stack[:len(stack)-1], p.bytes-len(b.bytes)
	}
	return b
}

// minKept is the size from which memory that records keep is taken from the pool too.
const minKept = 32 << 10

// replace adds a new buffer in the place of one that was taken for good. That keeps
// the live heap level. If it swung with the fetches in flight, the runtime would
// return memory to the system and fault it back in, for up to a quarter more CPU.
func (p *idleBuffers) replace(size int) {
	p.mu.Lock()
	fits := p.bytes+size <= maxIdleBytes
	p.mu.Unlock()
	if fits {
		p.put(newBuffer(size))
	}
}

func (p *idleBuffers) put(b *buffer) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.bytes+len(b.bytes) > maxIdleBytes {
		return
	}
	b.idleSince = p.age
	p.classes[b.class], p.bytes = append(p.classes[b.class], b), p.bytes+len(b.bytes)
	if !p.sweeping {
		p.sweeping = true
		p.sweepAfterCollection()
	}
}

// sweepAfterCollection lets the garbage collector drive the sweeps, so that they need no goroutine or timer.
func (p *idleBuffers) sweepAfterCollection() {
	runtime.AddCleanup(new(*buffer), (*idleBuffers).sweep, p)
}

// sweep drops the buffers that have been unused since before the last sweep.
func (p *idleBuffers) sweep() {
	p.mu.Lock()
	defer p.mu.Unlock()
	if now := time.Now(); now.Sub(p.swept) >= idleFor {
		for class, stack := range p.classes {
			p.classes[class] = slices.DeleteFunc(stack, func(b *buffer) bool {
				if b.idleSince < p.age {
					p.bytes -= len(b.bytes)
				}
				return b.idleSince < p.age
			})
		}
		p.age, p.swept = p.age+1, now
	}
	p.sweeping = p.bytes > 0
	if p.sweeping {
		p.sweepAfterCollection()
	}
}
