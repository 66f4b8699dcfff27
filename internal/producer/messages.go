package producer

import (
	"sync/atomic"

	"github.com/troupe-go/troupe/internal/inbox"
	"github.com/troupe-go/troupe/supervisor"
)

// wake is the actor's only message. It says to look at the mail and the clock.
type wake struct{}

// answer applies the outcome of one of the sender's requests, in the sender's turn.
type answer func(now instant)

// mail holds the sender's work outside the mailbox, where a crash would lose it.
type mail struct {
	// woken is set while a wake is on its way.
	woken atomic.Bool
	// alarm is the instant by which the sender will look again unasked.
	alarm atomic.Int64
	// partitions have begun a batch, and are not yet among the sender's active ones.
	partitions inbox.Inbox[*partition]
	answers    inbox.Inbox[answer]
}

// answer hands the sender the outcome of a request. It never blocks.
func (p *Producer) answer(apply answer) {
	p.mail.answers.Put(apply)
	p.wake()
}

// inBackground runs work on a goroutine, and then done in the sender's turn. A panic in work is its error.
func (p *Producer) inBackground(work func() error, done func(error)) {
	report := func(err error) { p.answer(func(instant) { done(err) }) }
	go supervisor.Guard(func() { report(work()) }, report)
}

func (p *Producer) wake() {
	if !p.mail.woken.Swap(true) {
		p.handle.Send(wake{}) // if none is running, the next incarnation looks when it starts
	}
}

// wakeBy spares the actor a message when it will look in time anyway.
func (p *Producer) wakeBy(due instant) {
	if instant(p.mail.alarm.Load()) > due {
		p.wake()
	}
}
