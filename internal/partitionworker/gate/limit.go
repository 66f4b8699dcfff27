package gate

import (
	"container/list"
	"sync"

	"github.com/troupe-go/troupe/internal/partitionworker/core"
)

// Limit caps the calls that run at once across a consumer's partitions. Partitions that wait for a permit take turns,
// so a busy one starves no other. Its lock comes after any other.
type Limit struct {
	mu      sync.Mutex
	free    int
	waiting list.List // of *permits
}

// NewLimit returns a limit of so many calls.
func NewLimit(calls int) *Limit { return &Limit{free: calls} }

// Gate returns one runner's gate. wake must not block.
func (l *Limit) Gate(wake func()) Gate { return &permits{limit: l, wake: wake} }

// permits is one runner's part in a Limit, whose lock guards it.
type permits struct {
	limit *Limit
	wake  func()
	// inUse counts those of running calls, and granted those that came after a wait and are not used yet.
	inUse, granted int
	place          *list.Element
	closed         bool
}

func (p *permits) Admit(bool) bool {
	l := p.limit
	l.mu.Lock()
	defer l.mu.Unlock()
	switch {
	case p.closed:
		return false
	case p.granted > 0:
		p.granted--
	case l.free > 0:
		l.free--
	default:
		if p.place == nil {
			p.place = l.waiting.PushBack(p)
		}
		return false
	}
	p.inUse++
	return true
}

func (p *permits) Done(*core.Outcome) {
	p.limit.mu.Lock()
	defer p.limit.mu.Unlock()
	if !p.closed {
		p.inUse--
		p.limit.give(1)
	}
}

func (p *permits) Yield() {
	p.limit.mu.Lock()
	defer p.limit.mu.Unlock()
	p.yield()
}

func (p *permits) yield() {
	if p.place != nil {
		p.limit.waiting.Remove(p.place)
		p.place = nil
	}
	granted := p.granted
	p.granted = 0
	p.limit.give(granted)
}

// Close returns the permits of running calls too, or abandoned calls would use them all up.
func (p *permits) Close() {
	p.limit.mu.Lock()
	defer p.limit.mu.Unlock()
	p.yield()
	p.limit.give(p.inUse)
	p.inUse, p.closed = 0, true
}

// give passes permits on to those that wait. It needs the lock.
func (l *Limit) give(n int) {
	for ; n > 0 && l.waiting.Len() > 0; n-- {
		next := l.waiting.Remove(l.waiting.Front()).(*permits)
		next.place = nil
		next.granted++
		next.wake()
	}
	l.free += n
}
