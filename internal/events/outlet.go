package events

import (
	"sync"
	"sync/atomic"
	"time"

	"github.com/troupe-go/troupe/internal/inbox"
)

// outlet hands items to the application's code, in order, on a goroutine of its own. Code that
// stalls or panics thus costs only its own items.
type outlet[T any] struct {
	handle func(T)
	// panicked runs on the goroutine of the call that panicked or called runtime.Goexit.
	panicked func()

	inbox inbox.Inbox[T]
	// pending counts the items that have been offered and not yet handled.
	pending atomic.Int32
	start   sync.Once
	wake    chan struct{}
	closed  atomic.Bool
	done    chan struct{}
}

func newOutlet[T any](handle func(T), panicked func()) *outlet[T] {
	return &outlet[T]{handle: handle, panicked: panicked, wake: make(chan struct{}, 1), done: make(chan struct{})}
}

// offer queues an item, unless room items are pending already. It never waits.
func (o *outlet[T]) offer(item T, room int32) (queued bool) {
	if o.pending.Add(1) > room {
		o.pending.Add(-1)
		return false
	}
	if first := o.inbox.Put(item); first {
		o.start.Do(func() { go o.serve(nil) })
		o.signal()
	}
	return true
}

func (o *outlet[T]) signal() {
	select {
	case o.wake <- struct{}{}:
	default:
	}
}

// close has done closed once the items that are queued have been handled.
func (o *outlet[T]) close() {
	o.closed.Store(true)
	o.start.Do(func() { close(o.done) })
	o.signal()
}

// serve handles due, and then the inbox. If a call takes the goroutine down, a new one goes on after that item.
func (o *outlet[T]) serve(due []T) {
	finished := false
	defer func() {
		if finished {
			close(o.done)
			return
		}
		_ = recover() // the value is the application's own, and may hold anything
		o.pending.Add(-1)
		o.panicked()
		go o.serve(due[1:])
	}()
	var taken []T
	for {
		for ; len(due) > 0; due = due[1:] {
			o.handle(due[0])
			o.pending.Add(-1)
		}
		closed := o.closed.Load()
		taken = o.inbox.Take(taken)
		due = taken
		switch {
		case len(due) > 0:
		case closed:
			finished = true
			return
		default:
			<-o.wake
		}
	}
}

// await waits until a closed outlet has handled its items, or until the deadline.
func (o *outlet[T]) await(deadline time.Time) {
	select {
	case <-o.done:
	case <-time.After(time.Until(deadline)):
	}
}
