package producer

import (
	"runtime/debug"
	"slices"
	"sync"

	"github.com/troupe-go/troupe/telemetry"
)

// callback is a function that waits for the result of one record of a batch.
type callback struct {
	call func(Metadata, error)
	entry
}

// callbackList holds a batch's callbacks, in the order of their arrival.
type callbackList struct {
	all []callback
	// called counts those at the front that have had their turn.
	called int
}

// callbackLists spares a sender with a callback on every record an allocation for each batch, and its growth.
var callbackLists = sync.Pool{New: func() any { return new(callbackList) }}

func (l *callbackList) add(c callback) {
	if len(l.all) == cap(l.all) {
		l.all = slices.Grow(l.all, len(l.all)) // append alone grows a long list by quarters, and so copies it far more often
	}
	l.all = append(l.all, c)
}

func (l *callbackList) recycle() {
	clear(l.all)
	l.all, l.called = l.all[:0], 0
	callbackLists.Put(l)
}

func (o *outcome) addCallback(c callback) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.callbacks == nil {
		o.callbacks = callbackLists.Get().(*callbackList)
	}
	o.callbacks.add(c)
	o.startCallbacks()
}

// startCallbacks needs the lock.
func (o *outcome) startCallbacks() {
	if !o.resolved || o.calling || o.callbacks == nil {
		return
	}
	due := o.callbacks
	o.callbacks, o.calling = nil, true
	counted := o.producer != nil && o.producer.callbacks.TryAcquire(1)
	go o.runCallbacks(due, counted)
}

// runCallbacks goes on in a new goroutine when a callback takes this one down.
func (o *outcome) runCallbacks(due *callbackList, counted bool) {
	<-o.done
	defer func() {
		if due == nil {
			if counted {
				o.producer.callbacks.Release(1)
			}
			return
		}
		if recover() != nil && o.producer != nil {
			o.producer.cfg.Bus.Emit(telemetry.CallbackPanicked{Stack: string(debug.Stack())})
		}
		go o.runCallbacks(due, counted)
	}()
	for due != nil {
		for _, c := range due.all[due.called:] {
			due.called++
			c.call(o.result(c.entry))
		}
		due.recycle()
		o.mu.Lock()
		due, o.callbacks = o.callbacks, nil
		o.calling = due != nil
		o.mu.Unlock()
	}
}
