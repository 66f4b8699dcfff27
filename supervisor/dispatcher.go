package supervisor

import "github.com/troupe-go/troupe/internal/goroutines"

// throughput is how many messages an actor handles before it yields its
// thread; the value is protoactor's own.
const throughput = 300

// dispatcher runs one mailbox. A runtime.Goexit in Receive takes the mailbox's
// goroutine away while it is marked as running, so that nothing would schedule
// it again; the dispatcher carries on with a new goroutine.
type dispatcher struct {
	pool  *goroutines.Pool
	drain func() // the mailbox calls Schedule only while it is idle, so there is no race
	run   func() // keepDraining, bound once so that a wake-up does not allocate it
}

func newDispatcher(pool *goroutines.Pool) *dispatcher {
	d := &dispatcher{pool: pool}
	d.run = d.keepDraining
	return d
}

// Schedule implements actor.Dispatcher.
func (d *dispatcher) Schedule(drain func()) {
	d.drain = drain
	d.pool.Go(d.run)
}

// Throughput implements actor.Dispatcher.
func (*dispatcher) Throughput() int { return throughput }

func (d *dispatcher) keepDraining() {
	Guard(d.drain, func(error) { d.pool.Go(d.run) })
}
