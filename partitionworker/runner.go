package partitionworker

import (
	"context"
	"errors"
	"runtime/debug"
	"runtime/pprof"
	"sync"
	"sync/atomic"
	"time"

	"github.com/troupe-go/troupe/actors"
	"github.com/troupe-go/troupe/committer"
	"github.com/troupe-go/troupe/kafka"
	"github.com/troupe-go/troupe/supervisor"
	"github.com/troupe-go/troupe/telemetry"
)

// runner is the goroutine of one incarnation. It alone calls the handler, or
// starts the goroutines that do.
type runner struct {
	p       *Partition
	fetch   actors.FetchConfig
	account *actors.Account
	worker  func(any)
	dog     watchdog
	// ctx is the handler's. Only a fence ends it.
	ctx    context.Context
	cancel context.CancelCauseFunc
	// waits is for the runner's own waiting. A drain ends it too.
	waits    context.Context
	endWaits context.CancelFunc
	built    bool // actor is set; guarded by the partition's lock
	actor    Actor

	// interrupted is checked before each record.
	interrupted  atomic.Bool
	commitWanted atomic.Bool
	wake         chan struct{}
	inboxMu      sync.Mutex
	inbox        inbox

	// The rest is the goroutine's own.
	reader
	orders
	call    call
	counter *committer.Counter
	topicID kafka.TopicID
	window  *window
	lanes   *lanes // nil when calls are made one at a time
	timer   *time.Timer
	// displaced is why the position no longer exists.
	displaced error
	// troubled says that the partition's state is not Running.
	troubled bool
	// failed is set by a terminal failure, and crash by a call that did not return.
	failed bool
	crash  *supervisor.Reason
}

type inbox struct {
	deliveries []actors.Delivery
	outcomes   []outcome
	lease      actors.Lease
}

func newRunner(p *Partition, worker func(any)) *runner {
	r := &runner{p: p, fetch: p.cfg.Fetchers.Config(), worker: worker, wake: make(chan struct{}, 1), window: &window{}, troubled: true}
	r.dog.worker = worker
	r.ctx, r.cancel = context.WithCancelCause(pprof.WithLabels(p.cfg.Base, r.labels()))
	r.waits, r.endWaits = context.WithCancel(r.ctx)
	r.call = call{Context: r.ctx, runner: r}
	return r
}

func (r *runner) signal() {
	select {
	case r.wake <- struct{}{}:
	default:
	}
}

// interrupt makes the runner look up before its next record. There may be no runner.
func (r *runner) interrupt() {
	if r != nil {
		r.interrupted.Store(true)
		r.signal()
	}
}

func (r *runner) deliver(d actors.Delivery) {
	r.inboxMu.Lock()
	r.inbox.deliveries = append(r.inbox.deliveries, d)
	r.inboxMu.Unlock()
	r.signal()
}

func (r *runner) grant(lease actors.Lease) {
	r.inboxMu.Lock()
	r.inbox.lease = lease
	r.inboxMu.Unlock()
	r.signal()
}

func (r *runner) report(o outcome) {
	if r.ctx.Err() == nil || o.returned {
		r.inboxMu.Lock()
		r.inbox.outcomes = append(r.inbox.outcomes, o)
		r.inboxMu.Unlock()
		r.interrupt()
	}
}

// main tells the worker how it ended, even if the handler calls runtime.Goexit.
func (r *runner) main() {
	pprof.SetGoroutineLabels(r.ctx)
	defer func() {
		reason := supervisor.Reason{Kind: supervisor.Normal}
		if r.crash != nil {
			reason = *r.crash
		}
		r.worker(ended{reason})
	}()
	defer r.contain(r.terminate)
	r.contain(r.loop)
}

// contain runs step, and turns a panic or a Goexit in it into the runner's crash.
func (r *runner) contain(step func()) {
	returned := false
	defer func() {
		if !returned {
			r.crashed(r.dog.own(), crashOf(recover()))
		}
	}()
	step()
	returned = true
}

func crashOf(recovered any) *supervisor.Reason {
	return &supervisor.Reason{Kind: supervisor.Crash, Err: supervisor.Recovered(recovered), Stack: debug.Stack()}
}

// crashed spends an attempt of the records whose call crashed, if it was about any.
func (r *runner) crashed(s span, reason *supervisor.Reason) {
	if r.crash != nil {
		return
	}
	if find(reason.Err, terminal) != nil {
		r.fail(max(s.first, r.p.Position()), reason.Err)
		return
	}
	r.crash = reason
	if s.first >= 0 {
		r.p.charge(r, s.first, s.last, reason.Err, true)
	}
}

// fail stops the consumer.
func (r *runner) fail(offset int64, err error) {
	if !r.failed && r.ctx.Err() == nil {
		r.failed = true
		r.p.cfg.Fail(&RecordError{TopicPartition: r.p.TopicPartition, Offset: offset, Err: err})
		r.p.Drain(Shutdown)
	}
}

// halted reports whether the handler gets no further call, but Terminate.
func (r *runner) halted() bool { return r.crash != nil || r.ctx.Err() != nil }

func (r *runner) loop() {
	select {
	case <-r.p.ready:
	case <-r.waits.Done():
		return
	}
	r.build()
	for !r.halted() {
		r.interrupted.Store(false)
		r.takeOrders()
		r.takeInbox()
		r.commitIfAsked()
		switch {
		case r.halted() || r.step():
		case r.drain != "" && r.window.outstanding == 0 && r.lanes.idle():
			return
		default:
			r.sleep()
		}
	}
}

func (r *runner) build() {
	cfg := r.p.cfg
	handler := cfg.Handler(r.p.Topic)
	if handler.Stateless && (cfg.Concurrency > 1 || cfg.Slots != nil) {
		r.lanes = newLanes(cfg.Concurrency, handler.Key)
	}
	r.callback(func(ctx context.Context) error {
		actor := handler.New(Control{r.p.TopicPartition, r})
		r.p.mu.Lock()
		r.actor, r.built = actor, true
		r.p.mu.Unlock()
		if (actor.Record == nil) == (actor.Batch == nil) {
			return Terminal(errOneKind)
		}
		if actor.Init == nil {
			return nil
		}
		return actor.Init(ctx)
	})
}

var errOneKind = errors.New("the handler's Actor must set exactly one of Record and Batch")

// callback calls into the handler for something other than records.
func (r *runner) callback(fn func(context.Context) error) {
	r.call.takesRecords, r.call.retries = false, 0
	r.dog.enter(span{first: noRecord})
	err := fn(&r.call)
	r.dog.leave()
	if err != nil && r.ctx.Err() == nil {
		r.crashed(span{first: noRecord}, &supervisor.Reason{Kind: supervisor.Crash, Err: err})
	}
}

func (r *runner) flush(draining bool) {
	if r.actor.Flush != nil {
		r.callback(func(ctx context.Context) error { r.actor.Flush(ctx, draining); return nil })
	}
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
	}
	if r.troubled && r.failures == 0 && len(p.strikes) == 0 {
		r.troubled, p.state = false, telemetry.Running
	} else if p.state == telemetry.Restarting {
		p.state = telemetry.Retrying
	}
	letters := len(p.mail)
	p.mu.Unlock()

	if r.moved {
		r.dog.follow(r.counter)
		r.rewind()
		r.displaced, r.failures, r.troubled = nil, 0, true
		r.interrupted.Store(true)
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

// rewind forgets all work, and goes back to the progress.
func (r *runner) rewind() {
	r.shed()
	for t := r.window.head; t != nil; t = r.window.head {
		r.dog.forget(&t.watch)
		r.window.remove(t)
	}
	r.window, r.next = &window{}, r.counter.Next()
	r.lanes.clear()
}

func (r *runner) takeInbox() {
	r.inboxMu.Lock()
	in := r.inbox
	r.inbox = inbox{}
	r.inboxMu.Unlock()
	if in.lease.Size() > 0 {
		if r.lease, r.awaited = in.lease, false; r.decoder == nil {
			r.lease.Release()
		}
	}
	for i := range in.deliveries {
		if d := &in.deliveries[i]; d.Feed == r.feed {
			r.queue = append(r.queue, *d)
		} else {
			discard(d)
		}
	}
	for _, o := range in.outcomes {
		r.takeOutcome(o)
	}
}

func (r *runner) commitIfAsked() {
	if r.commitWanted.Swap(false) {
		// A failure is reported by the committer. During a drain, the handler's
		// request still counts, which under commit.manual is the only commit there is.
		_ = r.p.commit(r.ctx)
		r.interrupted.Store(true)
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
	case r.rest.Len() > 0:
		r.dispatch()
	default:
		return r.read()
	}
	return true
}

func (r *runner) sleep() {
	until := r.nextDue()
	if until.IsZero() {
		<-r.wake
		return
	}
	if r.timer == nil {
		r.timer = time.NewTimer(0)
	}
	r.timer.Reset(time.Until(until))
	select {
	case <-r.wake:
	case <-r.timer.C:
	}
}

// terminate makes the handler's last call, once its others have returned.
func (r *runner) terminate() {
	r.shed()
	p := r.p
	p.mu.Lock()
	reason := p.orders.drain
	if r.crash != nil {
		p.fence(r, r.crash.Err)
	}
	if r.ctx.Err() != nil && reason != Lost {
		reason = Crashed
	}
	p.mu.Unlock()
	if ahead := r.window.ahead(); ahead > 0 {
		p.cfg.Bus.Emit(telemetry.RecordsWillRepeat{TopicPartition: p.TopicPartition, Offset: r.window.head.first, Count: ahead})
	}
	if r.crash != nil {
		r.worker(crashing{*r.crash})
	}
	for !r.lanes.idle() {
		<-r.wake
		r.takeInbox()
	}
	if r.actor.Terminate != nil {
		r.callback(func(ctx context.Context) error {
			if ctx.Err() != nil {
				ctx = context.WithoutCancel(ctx) // cleaning up needs a context that works
			}
			r.actor.Terminate(ctx, reason)
			return nil
		})
		r.commitIfAsked()
	}
}
