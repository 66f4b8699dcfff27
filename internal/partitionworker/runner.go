package partitionworker

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/troupe-go/troupe/internal/actors"
	"github.com/troupe-go/troupe/internal/committer"
	"github.com/troupe-go/troupe/kafka"
	"github.com/troupe-go/troupe/supervisor"
	"github.com/troupe-go/troupe/telemetry"
)

// runner is the work of one incarnation. It has one goroutine at a time, and none
// while it rests. It alone calls the handler, or starts the goroutines that do.
type runner struct {
	p       *Partition
	fetch   actors.FetchConfig
	account *actors.Account
	worker  func(any)
	dog     watchdog
	seat    *seat // nil unless max_concurrency applies
	// transactional says that output is staged, and not sent.
	transactional bool
	// ctx is the handler's. Only a fence ends it.
	ctx    context.Context
	cancel context.CancelCauseFunc
	// waits is for the runner's own waiting. A drain ends it too.
	waits    context.Context
	endWaits context.CancelFunc
	// gone is closed by leave, once the runner has ended or been abandoned.
	gone    chan struct{}
	leaving sync.Once
	handler Handler
	built   bool // actor is set; guarded by the partition's lock
	actor   Actor

	// interrupted is checked before each record.
	interrupted  atomic.Bool
	commitWanted atomic.Bool
	// lastFeed lets the worker close the feed of a runner that hangs.
	lastFeed atomic.Pointer[actors.Feed]
	wake     chan struct{}
	activity atomic.Int32
	inboxMu  sync.Mutex
	inbox    inbox

	// The rest is the goroutine's own.
	reader
	orders
	call    call
	counter *committer.Counter
	topicID kafka.TopicID
	window  *window
	lanes   *lanes // nil when calls are made one at a time
	timer   *time.Timer
	// spare is the slice that the inbox's outcomes alternate with.
	spare []outcome
	// acks covers the records that await theirs, and crowded says that it could not grow.
	acks    actors.Lease
	crowded bool
	// displaced is why the position no longer exists.
	displaced error
	// troubled says that the partition's state is not Running, and struck that it has strikes.
	troubled, struck bool
	// initialized says that Init has succeeded.
	initialized bool
	// failed is set by a terminal failure, and crash by a call that did not return.
	failed bool
	crash  *supervisor.Reason
}

func newRunner(p *Partition, worker func(any)) *runner {
	cfg := p.cfg
	r := &runner{
		p: p, fetch: cfg.Fetchers.Config(), worker: worker, handler: cfg.Handler(p.queue.Source),
		wake: make(chan struct{}, 1), gone: make(chan struct{}), window: &window{}, troubled: true,
	}
	r.transactional = cfg.Ledger.Config().Transactions != nil
	r.dog.worker = worker
	r.ctx, r.cancel = context.WithCancelCause(labelled(cfg.Base, p.TopicPartition, r))
	r.waits, r.endWaits = context.WithCancel(r.ctx)
	r.call = call{Context: r.ctx, runner: r}
	if r.handler.Stateless && cfg.Concurrency > 1 {
		r.lanes = newLanes(cfg.Concurrency, r.handler.Key)
	}
	if r.handler.Stateless && cfg.MaxConcurrency > 0 {
		r.seat = &seat{slots: &cfg.slots, limit: cfg.MaxConcurrency, wake: r.signal}
	}
	return r
}

// halted reports whether the handler gets no further call, but Terminate.
func (r *runner) halted() bool { return r.crash != nil || r.ctx.Err() != nil }

// loop works until the incarnation is over, or reports that the runner has gone to rest.
func (r *runner) loop() (rests bool) {
	for r.initialized && !r.halted() {
		if r.interrupted.Swap(false) || r.troubled {
			r.takeOrders()
		}
		r.takeInbox()
		if r.commitWanted.Load() && r.quiet() {
			r.commitIfAsked()
		}
		switch {
		case r.halted() || r.step():
		case r.drain != "" && r.window.outstanding == 0 && r.quiet():
			return false
		case r.sleep():
			return true
		}
	}
	return false
}

// quiet reports whether no call is running, and none is to begin that would close a gap.
func (r *runner) quiet() bool {
	return r.lanes.idle() && (r.failed || r.paused && r.drain == "" || !r.lanes.hasGap())
}

func (r *runner) takeOrders() {
	p, was := r.p, r.orders
	p.mu.Lock()
	if p.runner != r || r.ctx.Err() != nil {
		p.mu.Unlock()
		return
	}
	r.orders = p.orders
	p.orders.moved, p.orders.released = false, false
	if r.moved {
		r.counter, r.topicID = p.progress.Current()
		r.displaced, r.failures = nil, 0
	}
	r.noteTrouble()
	letters := len(p.mail)
	p.mu.Unlock()

	if r.moved {
		r.dog.follow(r.counter)
		r.rewind()
	}
	if r.moved || r.released {
		r.hurry()
	}
	if r.paused || r.drain != "" {
		r.shed()
	}
	if r.drain != "" && was.drain == "" {
		r.flush(true)
	}
	r.readMail(letters)
}

// noteTrouble brings the partition's state up to date. It needs the lock.
func (r *runner) noteTrouble() {
	p := r.p
	r.struck = p.pruneStrikes()
	if r.troubled = r.struck || r.failures > 0; !r.troubled {
		p.state = telemetry.Running
	} else if p.state == telemetry.Restarting {
		p.state = telemetry.Retrying
	}
}

// review comes before a sleep, since an outcome may have ended the trouble after the orders were taken.
func (r *runner) review() {
	if !r.troubled {
		return
	}
	r.p.mu.Lock()
	defer r.p.mu.Unlock()
	if r.p.runner == r && r.ctx.Err() == nil && !r.p.orders.moved {
		r.noteTrouble()
	}
}

// rewind forgets all work, and goes back to the progress.
func (r *runner) rewind() {
	r.shed()
	for t := r.window.head; t != nil; t = r.window.head {
		if t.running {
			r.dog.disown(&t.watch) // it may still hang, but no record is to blame for that
		} else {
			r.dog.forget(&t.watch)
		}
		r.window.remove(t)
	}
	r.window, r.next = &window{}, r.counter.Next()
	r.lanes.clear()
}

func (r *runner) commitIfAsked() {
	if r.commitWanted.Swap(false) && !r.halted() {
		// A failure is reported by the committer. During a drain, the handler's
		// request still counts, which under commit.manual is the only commit there is.
		_ = r.p.commit(r.ctx)
	}
}

// step does the next thing that there is to do, and reports whether there was one.
func (r *runner) step() bool {
	switch {
	case r.interrupted.Load():
		return true
	case r.paused && r.drain == "":
		return false
	case r.retry():
		return true
	case r.drain != "" || !r.hasRoom():
		return false
	case r.displaced != nil:
		if r.window.head != nil {
			return false
		}
		r.reposition()
		return true
	case r.rest.Len() > 0:
		return !r.crowdedOut() && r.dispatch()
	}
	r.trimAcks()
	more := r.read()
	r.lastFeed.Store(r.feed)
	return more
}

// disconnect takes back all that a fenced runner shares with other partitions.
// It is the worker's to call, since the runner may never return.
func (r *runner) disconnect() {
	if feed := r.lastFeed.Load(); feed != nil {
		feed.Close()
	}
	r.inboxMu.Lock()
	r.inbox.deliveries = nil
	r.inboxMu.Unlock()
	r.seat.close()
	r.account.Close()
}
