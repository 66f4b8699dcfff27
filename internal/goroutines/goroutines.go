// Package goroutines reuses goroutines, for work that starts thousands of times a second.
package goroutines

import (
	"context"
	"runtime/pprof"
	"slices"
	"sync"
	"time"
)

const (
	// maxParked is the most goroutines that a pool keeps.
	maxParked = 32
	// surplusAfter is how long a goroutine may stay parked while others do the work. No timer enforces it, since
	// that would wake an idle process.
	surplusAfter = 100 * time.Millisecond
)

// Pool stands in for the go statement. A new goroutine has a small stack, and growing that can cost more than a short
// function does. So a goroutine whose function has returned is parked, and runs a later one.
//
// No function ever waits for another: if no goroutine is parked, a new one starts. The zero value is ready for use.
// Its lock comes after any other.
type Pool struct {
	mu sync.Mutex
	// parked is in the order of arrival. The last is used first, since its stack is still in cache.
	parked []parked
	closed bool
}

// parked is a goroutine that waits for its next function. It ends if the channel is closed.
type parked struct {
	next  chan func()
	since time.Time
}

// Go runs f on a goroutine of its own. f has no profiler labels until it sets some.
func (p *Pool) Go(f func()) {
	if next := p.unpark(); next != nil {
		next <- f
	} else {
		go p.serve(f)
	}
}

// Close ends the parked goroutines, and parks no more. Go still works.
func (p *Pool) Close() {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, g := range p.parked {
		close(g.next)
	}
	p.parked, p.closed = nil, true
}

func (p *Pool) serve(f func()) {
	pprof.SetGoroutineLabels(context.Background()) // it has those of whoever called Go
	next := make(chan func(), 1)
	for f != nil {
		f()
		pprof.SetGoroutineLabels(context.Background())
		if !p.park(next) {
			return
		}
		f = <-next
	}
}

func (p *Pool) park(next chan func()) bool {
	now := time.Now()
	p.mu.Lock()
	defer p.mu.Unlock()
	for len(p.parked) > 0 && now.Sub(p.parked[0].since) > surplusAfter {
		close(p.parked[0].next)
		p.parked = slices.Delete(p.parked, 0, 1)
	}
	if p.closed || len(p.parked) == maxParked {
		return false
	}
	p.parked = append(p.parked, parked{next, now})
	return true
}

func (p *Pool) unpark() chan func() {
	p.mu.Lock()
	defer p.mu.Unlock()
	last := len(p.parked) - 1
	if last < 0 {
		return nil
	}
	next := p.parked[last].next
	p.parked = p.parked[:last]
	return next
}
