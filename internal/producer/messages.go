package producer

import (
	"sync"
	"sync/atomic"
)

// wake is the actor's only message. It says to look at the inbox and the clock.
type wake struct{}

// inbox holds the sender's work outside the mailbox, where a crash would lose it.
type inbox struct {
	// woken is set while a wake is on its way.
	woken atomic.Bool
	// alarm is the instant by which the sender will look again unasked.
	alarm atomic.Int64

	mu         sync.Mutex
	partitions []*partition
	// answers are what came of the sender's requests, each to be run in its turn.
	answers []func(now instant)
}

func (in *inbox) list(pt *partition) {
	in.mu.Lock()
	defer in.mu.Unlock()
	in.partitions = append(in.partitions, pt)
}

// take appends the newly listed partitions to active, and returns the oldest answer, or nil.
func (in *inbox) take(active *[]*partition) (answer func(now instant)) {
	in.mu.Lock()
	defer in.mu.Unlock()
	*active, in.partitions = append(*active, in.partitions...), in.partitions[:0]
	if len(in.answers) > 0 {
		answer, in.answers[0] = in.answers[0], nil
		in.answers = in.answers[1:]
	}
	return answer
}

// answer hands the sender the outcome of a request. It never blocks.
func (p *Producer) answer(apply func(now instant)) {
	p.inbox.mu.Lock()
	p.inbox.answers = append(p.inbox.answers, apply)
	p.inbox.mu.Unlock()
	p.wake()
}

func (p *Producer) wake() {
	if !p.inbox.woken.Swap(true) {
		p.handle.Send(wake{}) // if none is running, the next incarnation looks when it starts
	}
}

// wakeBy spares the actor a message when it will look in time anyway.
func (p *Producer) wakeBy(due instant) {
	if instant(p.inbox.alarm.Load()) > due {
		p.wake()
	}
}
