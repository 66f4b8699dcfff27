package partitionworker

import (
	"context"
	"errors"
	"fmt"
	"sync"

	"github.com/troupe-go/troupe/internal/committer"
)

// MailLimit is how many casts and calls may wait for one handler.
const MailLimit = 10_000

// The errors of calls and casts.
var (
	// ErrMailboxFull means that the handler has MailLimit messages waiting.
	ErrMailboxFull = errors.New("the handler has too many messages waiting")
	// ErrCallCycle means that the call would wait, directly or not, for the handler that makes it.
	ErrCallCycle = errors.New("the call would wait for the handler that makes it; use Cast")
	// ErrNoCallback means that the handler's Actor has no function for the message.
	ErrNoCallback = errors.New("the handler does not take that kind of message")
	errCrashed    = errors.New("the handler crashed before it answered")
)

func (l letter) answer(value any, err error) {
	if l.reply != nil {
		select {
		case l.reply <- answer{value, err}:
		default: // it has been answered
		}
	}
}

// Cast queues a message for the handler. It survives a restart, but not the end of the ownership.
func (p *Partition) Cast(msg any) error { return p.post(letter{msg: msg}) }

func (p *Partition) post(l letter) error {
	var err error
	p.order(func(*orders) {
		switch {
		case p.drained != nil && p.runner == nil:
			err = committer.ErrNotOwned
		case len(p.mail) >= MailLimit && l.timer == nil:
			err = ErrMailboxFull
		case l.timer == nil && p.runner != nil && p.runner.refuses(l):
			err = ErrNoCallback
		default:
			p.mail = append(p.mail, l)
		}
	})
	return err
}

// callers says whom each handler that is inside Call is waiting for.
type callers struct {
	mu      sync.Mutex
	waiting map[*Partition]*Partition
}

// Call sends a message to the handler and waits for its answer.
func (p *Partition) Call(ctx context.Context, msg any) (any, error) {
	if from, ok := ctx.Value(callKey{}).(*call); ok && from.runner.lanes == nil && from.runner.p.cfg == p.cfg {
		done, err := p.cfg.callers.enter(from.runner.p, p)
		if err != nil {
			return nil, err
		}
		defer done()
	}
	ctx, cancel := context.WithTimeoutCause(ctx, p.cfg.CallTimeout,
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

// refuses needs the partition's lock. Until the handler is built, it takes everything.
func (r *runner) refuses(l letter) bool {
	return r.built && (l.reply != nil && r.actor.Call == nil || l.reply == nil && r.actor.Cast == nil)
}

// readMail delivers the letters that are waiting. Later ones wait their turn
// behind records, so that a flood of them cannot stall the partition.
func (r *runner) readMail(count int) {
	for ; count > 0 && !r.halted(); count-- {
		r.p.mu.Lock()
		if r.p.runner != r || len(r.p.mail) == 0 {
			r.p.mu.Unlock()
			return
		}
		l := r.p.mail[0]
		r.p.mail[0], r.p.mail = letter{}, r.p.mail[1:]
		refused := r.refuses(l)
		r.p.mu.Unlock()

		switch {
		case l.timer != nil && (l.timer.owner != r || l.timer.stopped.Load()):
		case refused:
			l.answer(nil, ErrNoCallback)
		case l.reply != nil:
			r.answerCall(l)
		default:
			r.callback(func(ctx context.Context) error { return r.actor.Cast(ctx, l.msg) })
		}
	}
}

func (r *runner) answerCall(l letter) {
	defer l.answer(nil, errCrashed)
	r.callback(func(ctx context.Context) error {
		l.answer(r.actor.Call(ctx, l.msg))
		return nil
	})
}
