package partitionworker

import (
	"context"
	"sync"
	"sync/atomic"
	"time"
)

// No clock is read when a call begins. A call's start is the first time that anyone looks at it: the watchdog, or the
// handler, by asking its context for the deadline. Both go by that one start, so the call is cancelled at the deadline
// that it was told. Times are on the watchdog's clock, where zero means none.

// startOf returns the start that is noted in began, which becomes now if there is none.
func startOf(began *atomic.Int64, now time.Duration) time.Duration {
	began.CompareAndSwap(0, int64(now))
	return time.Duration(began.Load())
}

// walkStart is the start of the call that a walk is in. Any goroutine may use it.
type walkStart struct {
	inHand func() int64

	mu     sync.Mutex
	offset int64
	began  time.Duration
}

// get returns the offset in hand and the start of its call, which becomes now if there is none.
func (w *walkStart) get(now time.Duration) (offset int64, began time.Duration) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if offset := w.inHand(); offset != w.offset || w.began == 0 {
		w.offset, w.began = offset, now
	}
	return w.offset, w.began
}

// Deadline is when handler_timeout ends the call. A call that is over has none, since its context may be kept.
func (c *call) Deadline() (time.Time, bool) {
	r, state := c.session.r, c.state.Load()
	timeout := r.p.workers.HandlerTimeout
	if timeout == 0 || state&(over|unwatched) != 0 {
		return time.Time{}, false
	}
	began := time.Since(r.watchdog.origin)
	if state&(shared|returned) == shared {
		_, began = c.session.streamStart.Load().get(began)
	} else {
		began = startOf(&c.began, began)
	}
	return r.watchdog.origin.Add(began + timeout), true
}

func (c *call) Err() error {
	ctx := c.session.r.ctx
	err := ctx.Err()
	if err != nil && context.Cause(ctx) == ErrHandlerTimeout { //nolint:errorlint // the watchdog gives this very cause
		return context.DeadlineExceeded
	}
	return err
}
