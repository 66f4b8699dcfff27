package supervisor

import (
	"context"
	"runtime/pprof"
)

// throughput is how many messages an actor handles before it yields its
// thread; the value is protoactor's own.
const throughput = 300

// dispatcher runs one mailbox. A runtime.Goexit in Receive takes the mailbox's
// goroutine away while it is marked as running, so that nothing would schedule
// it again; the dispatcher carries on with a new goroutine.
type dispatcher struct {
	drain func() // the mailbox calls Schedule only while it is idle, so there is no race
	run   func() // keepDraining, bound once so that a wake-up does not allocate it
}

func newDispatcher() *dispatcher {
	d := &dispatcher{}
	d.run = d.keepDraining
	return d
}

// Schedule implements actor.Dispatcher.
func (d *dispatcher) Schedule(drain func()) {
	d.drain = drain
	go d.run()
}

// Throughput implements actor.Dispatcher.
func (*dispatcher) Throughput() int { return throughput }

func (d *dispatcher) keepDraining() {
	// The goroutine has the profiler labels of whoever sent the message, and would pass them on.
	pprof.SetGoroutineLabels(context.Background())
	Guard(d.drain, func(error) { go d.run() })
}
