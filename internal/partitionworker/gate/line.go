package gate

import (
	"container/list"
	"time"
)

// line is the runners that wait at a gate, the longest waiting first.
type line[T any] struct {
	waiting list.List // of *place[T]
	tickets uint64
}

// place is one runner's in a line. It keeps its ticket until it is served: an Actor leaves the line for each message,
// and would otherwise never reach the front.
type place[T any] struct {
	owner   T
	ticket  uint64
	element *list.Element
}

func (l *line[T]) len() int { return l.waiting.Len() }

// first returns the owner at the front. There must be one.
func (l *line[T]) first() T { return l.waiting.Front().Value.(*place[T]).owner }

// join does nothing for a place that is in the line.
func (l *line[T]) join(p *place[T]) {
	if p.element != nil {
		return
	}
	if p.ticket == 0 {
		l.tickets++
		p.ticket = l.tickets
	}
	for e := l.waiting.Back(); e != nil; e = e.Prev() {
		if e.Value.(*place[T]).ticket < p.ticket {
			p.element = l.waiting.InsertAfter(p, e)
			return
		}
	}
	p.element = l.waiting.PushFront(p)
}

func (l *line[T]) leave(p *place[T]) {
	if p.element != nil {
		l.waiting.Remove(p.element)
		p.element = nil
	}
}

// served sends the place to the back, the next time that it joins.
func (p *place[T]) served() { p.ticket = 0 }

// alarm calls ring once, at the time that was set last.
type alarm struct {
	ring  func()
	timer *time.Timer
}

func (a *alarm) set(wait time.Duration) {
	if a.timer == nil {
		a.timer = time.AfterFunc(wait, a.ring)
	} else {
		a.timer.Reset(wait)
	}
}

func (a *alarm) stop() {
	if a.timer != nil {
		a.timer.Stop()
	}
}
