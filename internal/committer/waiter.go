package committer

import (
	"context"
	"errors"

	"github.com/troupe-go/troupe/kafka"
)

// Commit stores the progress that the partitions have made by now, and waits
// until it is stored. It passes over those that are not tracked. If ctx ends
// first the commit goes on, and the error names its latest failure.
func (l *Ledger) Commit(ctx context.Context, partitions ...kafka.TopicPartition) error {
	return l.await(ctx, partitions, l.request)
}

// FinalCommit is the last commit of partitions that are being let go. With manual
// commits it adds nothing, and only waits for those that were asked for.
func (l *Ledger) FinalCommit(ctx context.Context, partitions []kafka.TopicPartition) error {
	if !l.cfg.Manual {
		return l.Commit(ctx, partitions...)
	}
	return l.Flush(ctx, partitions)
}

// Flush waits for the partitions' commits that are already due. One that was given up on is due again.
func (l *Ledger) Flush(ctx context.Context, partitions []kafka.TopicPartition) error {
	return l.await(ctx, partitions, func(e *entry) {
		e.state.requestFailed()
		l.index(e)
	})
}

// await applies request to the partitions, and waits for those that are due then.
func (l *Ledger) await(ctx context.Context, partitions []kafka.TopicPartition, request func(*entry)) error {
	w := l.newWaiter(partitions, request)
	l.handle.Send(wake{})
	select {
	case err := <-w.done:
		return err
	case <-ctx.Done():
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, tp := range partitions {
		if e := l.entries[tp]; e != nil && e.state.failure != nil {
			return errors.Join(context.Cause(ctx), e.state.failure)
		}
	}
	return context.Cause(ctx)
}

// waiter is one call that waits for the commits of some partitions. The ledger's lock guards it.
type waiter struct {
	pending int
	done    chan error
}

func (l *Ledger) newWaiter(partitions []kafka.TopicPartition, request func(*entry)) *waiter {
	l.mu.Lock()
	defer l.mu.Unlock()
	w := &waiter{done: make(chan error, 1)}
	for _, tp := range partitions {
		e := l.entries[tp]
		if e == nil {
			continue
		}
		request(e)
		if e.state.due {
			w.pending++
			e.waiters = append(e.waiters, w)
		}
	}
	if w.pending == 0 {
		w.done <- nil
	}
	return w
}

// answer gives the waiter one partition's outcome. The first error, or the last success, ends the wait.
func (w *waiter) answer(err error) {
	if w.pending == 0 {
		return
	}
	w.pending--
	if w.pending == 0 || err != nil {
		w.pending = 0
		w.done <- err
	}
}

// answer gives an outcome to the entry's first n waiters.
func (e *entry) answer(n int, err error) {
	for _, w := range e.waiters[:n] {
		w.answer(err)
	}
	e.waiters = e.waiters[n:]
}
