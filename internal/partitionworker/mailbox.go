package partitionworker

import (
	"context"
	"fmt"
	"sync"
	"sync/atomic"

	"github.com/troupe-go/troupe/internal/committer"
)

// MailLimit is how many casts and calls may wait for one handler.
const MailLimit = 10_000

// letter goes to the handler: a cast, a timer's message, a call, or a retried record.
type letter struct {
	msg   any
	reply chan<- answer // nil unless it is a call
	timer *timer
	// relayed is a call from a companion partition.
	relayed *relayed
}

type answer struct {
	value any
	err   error
}

func (l letter) answer(value any, err error) {
	select {
	case l.reply <- answer{value, err}:
	default: // it is no call, or has been answered
	}
}

// deliver gives the letter to the actor of r.
func (l letter) deliver(ctx context.Context, r *runner, actor *Actor) error {
	defer l.answer(nil, errCrashed)
	switch {
	case l.timer != nil && (l.timer.owner != r || l.timer.stopped.Load()):
	case l.reply != nil && actor.Call != nil:
		l.answer(actor.Call(ctx, l.msg))
	case l.reply == nil && actor.Cast != nil:
		return actor.Cast(ctx, l.msg)
	default:
		l.answer(nil, ErrNoCallback)
	}
	return nil
}

// mailbox holds a partition's letters. They survive a restart, but not the end of the ownership.
type mailbox struct {
	count atomic.Int32

	mu      sync.Mutex
	letters []letter
	// Until a handler has been built, the mailbox takes every kind.
	noCalls, noCasts, closed bool
}

func (m *mailbox) waiting() int { return int(m.count.Load()) }

func (m *mailbox) accept(calls, casts bool) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.noCalls, m.noCasts = !calls, !casts
}

func (m *mailbox) put(l letter) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	switch {
	case m.closed:
		return committer.ErrNotOwned
	case l.timer != nil, l.relayed != nil:
	case len(m.letters) >= MailLimit:
		return ErrMailboxFull
	case l.reply != nil && m.noCalls || l.reply == nil && m.noCasts:
		return ErrNoCallback
	}
	m.letters = append(m.letters, l)
	m.count.Add(1)
	return nil
}

func (m *mailbox) take() (l letter, ok bool) {
	if m.waiting() == 0 {
		return l, false
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	if len(m.letters) == 0 {
		return l, false
	}
	l, m.letters[0], m.letters = m.letters[0], letter{}, m.letters[1:]
	m.count.Add(-1)
	return l, true
}

func (m *mailbox) close() {
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, l := range m.letters {
		l.answer(nil, committer.ErrNotOwned)
	}
	m.letters, m.closed = nil, true
	m.count.Store(0)
}

// Cast queues a message for the handler.
func (p *Partition) Cast(msg any) error { return p.post(letter{msg: msg}) }

func (p *Partition) post(l letter) error {
	err := p.mail.put(l)
	if r := p.currentRunner(); r != nil && err == nil {
		r.interrupts.mail()
		r.turns.signal()
	}
	return err
}

// Call sends a message to the handler and waits for its answer.
func (p *Partition) Call(ctx context.Context, msg any) (any, error) {
	if from := callOf(ctx); from != nil && from.session.r.host.exclusive() && from.session.r.p.workers == p.workers {
		done, err := p.workers.callers.enter(from.session.r.withActor().p, p)
		if err != nil {
			return nil, err
		}
		defer done()
	}
	ctx, cancel := context.WithTimeoutCause(ctx, p.workers.RequestTimeout,
		fmt.Errorf("the handler of %v did not answer within request_timeout: %w", p.TopicPartition, context.DeadlineExceeded))
	defer cancel()
	reply := make(chan answer, 1)
	if err := p.post(letter{msg: msg, reply: reply}); err != nil {
		return nil, err
	}
	select {
	case a := <-reply:
		return a.value, a.err
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	}
}

// callers says whom each handler that is inside Call is waiting for.
type callers struct {
	mu      sync.Mutex
	waiting map[*Partition]*Partition
}

func (c *callers) enter(from, to *Partition) (done func(), err error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for p := to; p != nil; p = c.waiting[p] {
		if p == from {
			return nil, ErrCallCycle
		}
	}
	if c.waiting == nil {
		c.waiting = map[*Partition]*Partition{}
	}
	c.waiting[from] = to
	return func() {
		c.mu.Lock()
		defer c.mu.Unlock()
		delete(c.waiting, from)
	}, nil
}
