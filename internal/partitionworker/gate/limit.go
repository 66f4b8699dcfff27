package gate

import (
	"sync"

	"github.com/troupe-go/troupe/telemetry"
)

// Limit caps the calls that run at once across a consumer's partitions. The zero value admits all. Its lock comes after
// any other.
type Limit struct {
	mu sync.Mutex
	// taken counts the permits that are in use or kept for a call.
	calls, taken int
	line         line[*permits]
}

// Set changes the limit to so many calls, or with zero to none. Calls that are running go on.
func (l *Limit) Set(calls int) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.calls = calls
	l.serve()
}

// Gate returns one runner's gate. wake must not block.
func (l *Limit) Gate(wake func()) Gate {
	p := &permits{limit: l, wake: wake}
	p.place.owner = p
	return p
}

// take needs the lock.
func (l *Limit) take() bool {
	if l.calls > 0 && l.taken >= l.calls {
		return false
	}
	l.taken++
	return true
}

// serve passes free permits on to those that wait. It needs the lock.
func (l *Limit) serve() {
	for l.line.len() > 0 && l.take() {
		next := l.line.first()
		l.line.leave(&next.place)
		next.kept = true
		next.wake()
	}
}

// permits is one runner's part in a Limit, whose lock guards it.
type permits struct {
	limit *Limit
	wake  func()
	place place[*permits]
	// inUse counts the permits of running calls. kept is set while there is one for the next call.
	inUse        int
	kept, closed bool
}

func (*permits) Name() telemetry.Gate { return telemetry.ConcurrencyGate }

func (p *permits) Ready(*Call) bool {
	l := p.limit
	l.mu.Lock()
	defer l.mu.Unlock()
	if p.closed {
		return false
	}
	p.kept = p.kept || l.take()
	if !p.kept {
		l.line.join(&p.place)
	}
	return p.kept
}

func (p *permits) Begin(*Call) {
	p.limit.mu.Lock()
	defer p.limit.mu.Unlock()
	if p.kept {
		p.kept = false
		p.inUse++
		p.place.served()
	}
}

func (p *permits) Done(*Call) {
	p.limit.mu.Lock()
	defer p.limit.mu.Unlock()
	if !p.closed {
		p.inUse--
		p.limit.taken--
		p.limit.serve()
	}
}

func (p *permits) Yield() {
	p.limit.mu.Lock()
	defer p.limit.mu.Unlock()
	p.yield()
}

func (p *permits) yield() {
	p.limit.line.leave(&p.place)
	if p.kept {
		p.kept = false
		p.limit.taken--
	}
	p.limit.serve()
}

// Close returns the permits of running calls too, or abandoned calls would use them all up.
func (p *permits) Close() {
	p.limit.mu.Lock()
	defer p.limit.mu.Unlock()
	p.limit.taken -= p.inUse
	p.inUse, p.closed = 0, true
	p.yield()
}
