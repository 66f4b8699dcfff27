package partitionworker

import (
	"context"
	"runtime/pprof"
	"sync/atomic"
	"time"

	"github.com/troupe-go/troupe/internal/goroutines"
)

// job is a call into the application's code. It reports its result before it returns.
type job func()

// turns runs a runner's turns one at a time, on goroutines that it has only while there is something to do.
//
// A turn may start jobs. The goroutine that had the turn gives that up, runs the first job itself, and then tries
// for the next turn. So records reach a handler with no hand-over between goroutines, and yet a job that blocks keeps
// no turn from running.
type turns struct {
	// labels marks the goroutines, in profiles and in stack dumps.
	labels context.Context
	turn   func() job
	state  atomic.Int32
	pool   *goroutines.Pool
	// runTurns is run with no job, bound once so that a wake-up does not allocate it.
	runTurns func()

	// soon is set while a timer from signalSoon is running.
	soon atomic.Bool
	// alarm is the turn's own, and rings at alarmAt.
	alarm   *time.Timer
	alarmAt time.Time
}

const (
	free int32 = iota
	taken
	// signalled is taken, with another turn due.
	signalled
)

// batchingDelay is how long results may gather while more calls are queued. A turn for each would cost more than the calls.
const batchingDelay = 2 * time.Millisecond

func (t *turns) init(labels context.Context, turn func() job, pool *goroutines.Pool) {
	t.labels, t.turn, t.pool = labels, turn, pool
	t.runTurns = func() { t.run(nil) }
}

// signal has a turn run soon. Any goroutine may call it.
func (t *turns) signal() {
	if t.take() {
		t.pool.Go(t.runTurns)
	}
}

// signalSoon is signal, within batchingDelay.
func (t *turns) signalSoon() {
	if !t.soon.Load() && !t.soon.Swap(true) {
		time.AfterFunc(batchingDelay, func() {
			t.soon.Store(false)
			t.signal()
		})
	}
}

// signalAt has a turn run no later than at, unless that is zero. Only a turn may call it.
func (t *turns) signalAt(at, now time.Time) {
	switch {
	case at.IsZero() || t.alarmAt.After(now) && !at.Before(t.alarmAt):
		return
	case !at.After(now):
		t.signal()
		return
	case t.alarm == nil:
		t.alarm = time.AfterFunc(at.Sub(now), t.signal)
	default:
		t.alarm.Reset(at.Sub(now))
	}
	t.alarmAt = now.Add(at.Sub(now)) // on the monotonic clock, as the timer is
}

func (t *turns) stopAlarm() {
	if t.alarm != nil {
		t.alarm.Stop()
	}
}

// take reports whether the caller now has the turn. If not, whoever has it will take another.
func (t *turns) take() bool { return t.state.Swap(signalled) == free }

// run runs a job, if there is one, and then turns and their jobs. With no job, the caller has the turn.
func (t *turns) run(next job) {
	pprof.SetGoroutineLabels(t.labels)
	inJob := false
	defer func() {
		if inJob { // the application called runtime.Goexit
			t.signal()
		}
	}()
	for {
		if next != nil {
			inJob = true
			next()
			inJob = false
			if !t.take() {
				return
			}
		}
		t.state.Store(taken)
		next = t.turn()
		switch released := t.state.CompareAndSwap(taken, free); {
		case released && next == nil:
			return
		case !released && next != nil:
			t.pool.Go(t.runTurns)
		}
	}
}

// interrupts counts the reasons for calls to stop and let a turn run. A call may begin only while the count is what
// the last turn saw.
type interrupts struct{ count atomic.Uint64 }

// interruptsSeen is a reading of interrupts.
type interruptsSeen uint64

// urgent is for commands and failures. mail lets one more call begin, so that a flood of messages cannot starve records.
func (i *interrupts) urgent() { i.count.Add(1) }
func (i *interrupts) mail()   { i.count.Add(1 << 32) }

func (i *interrupts) read() interruptsSeen { return interruptsSeen(i.count.Load()) }

func (i *interrupts) since(seen interruptsSeen) bool { return i.read() != seen }

func (i *interrupts) urgentSince(seen interruptsSeen) bool { return (i.read()-seen)<<32 != 0 }
