package partitionworker

import (
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/asynkron/protoactor-go/actor"

	"github.com/troupe-go/troupe/internal/active"
	"github.com/troupe-go/troupe/internal/committer"
	"github.com/troupe-go/troupe/internal/output"
	"github.com/troupe-go/troupe/internal/partitionworker/core"
	"github.com/troupe-go/troupe/internal/partitionworker/sink"
	"github.com/troupe-go/troupe/internal/state"
	"github.com/troupe-go/troupe/kafka"
	"github.com/troupe-go/troupe/supervisor"
	"github.com/troupe-go/troupe/telemetry"
)

// Partition is one ownership of a partition, from assignment to release. It holds what outlives a restart. Any
// goroutine may call its methods, and only this file takes its lock.
type Partition struct {
	kafka.TopicPartition
	// Parked is nil unless the partition has a parked topic, and triesOf unless it makes the tries for one that has.
	Parked, triesOf *Parked
	// keyed is nil unless the handler is a keyed actor, and timersOf unless the partition runs that one's timers.
	keyed    *keyed
	timersOf *state.Table
	// sides make the partition's other calls. sideOf is set if it is one.
	sides  []*Partition
	isSide bool
	sideOf kafka.TopicPartition
	// Shared is nil unless the partition is of a share group.
	Shared *Shared

	workers  *Workers
	progress *committer.Progress
	// ready is closed when records may be delivered.
	ready  <-chan struct{}
	quota  *output.Quota
	output sink.Sink
	aside  setAside
	meter  meter
	mail   mailbox
	listed active.Item[*Partition]
	// moveUnsaved is set from a seek or a reset until the application's store, if there is one, has the new position.
	moveUnsaved atomic.Bool

	mu       sync.Mutex
	epoch    *Epoch
	failures *core.Failures
	commands commands
	runner   *runner // nil between incarnations
	// runnerExited is closed when the most recent runner has ended.
	runnerExited <-chan struct{}
	// state is Starting, Running or Restarting. A snapshot refines it.
	state telemetry.PartitionState
	// unreadable is set while the partition is held at a batch that cannot be decoded.
	unreadable *telemetry.Failure
	restarts   int
	// hurry says that the cause of a crash was dealt with before its worker had exited.
	hurry      bool
	drained    chan struct{}   // closed once a drain is over
	allDrained <-chan struct{} // closed once those of the sides are too
}

// commands is what a runner has been told from outside.
type commands struct {
	epoch  *Epoch // nil for a runner that is fenced
	paused bool
	drain  Reason // empty until the partition is to be let go
	// releases counts the calls of Release that changed the failures.
	releases int
}

// New returns a partition that will be read from its progress on, once ready is closed.
func New(w *Workers, tp kafka.TopicPartition, progress *committer.Progress, ready <-chan struct{}) *Partition {
	p := &Partition{TopicPartition: tp, workers: w, progress: progress, ready: ready, quota: w.Room.Open(), state: telemetry.Starting}
	p.listed.Value = p
	p.output = newSink(p, w.Producer, w.StartProducer)
	p.aside.init(p)
	p.failures = core.NewFailures(p.aside.policy())
	p.renewEpoch()
	p.meter.init(w.Bus, tp, p.Position())
	return p
}

// Start adds the partition's worker to the supervisor.
func (p *Partition) Start() {
	p.markActive()
	cfg := &p.workers.Config
	cfg.Supervisor.Add(supervisor.Child{
		Name:   p.String(),
		New:    func() actor.Actor { return &worker{p: p} },
		Policy: cfg.Restart,
		GaveUp: cfg.Fail,
	})
	for _, side := range p.sides {
		side.Start()
	}
}

// Remove takes the worker out of the supervisor, and then calls done. Drain or Fence comes first.
func (p *Partition) Remove(done func()) {
	for _, side := range p.sides {
		side.Remove(func() {})
	}
	p.workers.Supervisor.Remove(p.String(), done)
}

func (p *Partition) markActive() { p.workers.active.Add(&p.listed) }

// renewEpoch follows each replacement of the progress's counter. It needs the lock.
func (p *Partition) renewEpoch() {
	if p.epoch != nil {
		p.epoch.stale.Store(true)
	}
	p.epoch = &Epoch{}
	p.epoch.counter, p.epoch.topicID = p.progress.Current()
	p.runner.interrupt()
}

// skipBackoff ends a restart's backoff, once its cause has been dealt with. It needs the lock.
func (p *Partition) skipBackoff() {
	if p.runner == nil {
		p.workers.Supervisor.Hurry(p.String())
	} else if p.runner.ctx.Err() != nil {
		p.hurry = true
	}
}

// SetPaused stops or restarts the delivery of records.
func (p *Partition) SetPaused(paused bool) {
	for _, side := range p.sides {
		side.SetPaused(paused)
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.commands.paused = paused
	p.runner.interrupt()
}

// SeekTo moves the partition. Work from the old position no longer counts.
func (p *Partition) SeekTo(offset int64) error { return p.seek(offset, nil) }

// seek is refused if it comes from the handler of a runner that has been fenced.
func (p *Partition) seek(offset int64, by *runner) (err error) {
	if p.Shared != nil {
		return errSharedSeek
	} else if offset < 0 {
		return fmt.Errorf("%v: offset %d is negative", p.TopicPartition, offset)
	}
	if p.keyed != nil {
		return fmt.Errorf("%v cannot seek: %w", p.TopicPartition, errKeyedSeek)
	}
	var from int64
	// In a turn, so that the calls that have returned keep their output.
	p.inTurn(func(*runner) {
		p.mu.Lock()
		defer p.mu.Unlock()
		switch {
		case by != nil && by.ctx.Err() != nil:
			err = ErrFenced
		case p.drained != nil && (p.runner == nil || p.commands.drain == Lost):
			err = fmt.Errorf("%v: %w", p.TopicPartition, committer.ErrNotOwned)
		default:
			from = p.epoch.counter.Next()
			p.progress.Move(kafka.At(offset), p.epoch.topicID)
			p.moved()
			p.skipBackoff()
		}
	})
	if err == nil {
		p.workers.Bus.Emit(telemetry.Seeked{TopicPartition: p.TopicPartition, From: from, To: offset})
	}
	return err
}

// UpdateProgress returns once the progress counts all calls and acks that have ended. Their results may gather otherwise.
func (p *Partition) UpdateProgress() {
	if r := p.currentRunner(); r == nil || r.idle.Load() {
		return
	}
	for range 2 { // the first turn may be under way, and have taken its results already
		p.inTurn(func(*runner) {})
	}
}

// inTurn runs f in a turn of the runner, and waits for that. Between incarnations it calls f with nil.
func (p *Partition) inTurn(f func(*runner)) {
	r := p.currentRunner()
	if r == nil {
		f(nil)
		return
	}
	done := make(chan struct{})
	r.post(func() {
		defer close(done)
		f(r)
	})
	<-done
}

func (p *Partition) currentRunner() *runner {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.runner
}

// move lets a reader replace the position of its epoch, unless that has ended. It reports whether it did.
func (p *Partition) move(e *Epoch, move func(*committer.Progress)) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	if e.Stale() {
		return false
	}
	move(p.progress)
	p.moved()
	return true
}

// moved needs the lock.
func (p *Partition) moved() {
	p.failures.Clear()
	p.moveUnsaved.Store(p.workers.handlerStoresOffsets())
	p.unreadable = nil
	p.meter.forgetRecord()
	p.renewEpoch()
}

// releaseGrace is how long Release lets a call run on, so that a stale request passes no healthy record.
const releaseGrace = time.Second

// Release applies action to the record at offset, if that stops the partition or its key: it is held, waits for
// another call, or is in a call that has not ended. A batch is split, and only the records that fail alone are set aside.
func (p *Partition) Release(offset int64, action core.Action) error {
	if action != core.Skip && action != core.DeadLetter && action != core.DeadLetterAndStop {
		return fmt.Errorf("a held record cannot be released by %q", action)
	}
	if action != core.Skip && !p.aside.takesDeadLetters() {
		return errNowhere
	}
	inCall, released := false, false
	p.inTurn(func(r *runner) {
		_, inCall = r.outstanding(offset)
		released = !inCall && p.releaseFailure(offset, action)
	})
	if inCall {
		time.Sleep(releaseGrace)
		p.inTurn(func(r *runner) { released = r.releaseCall(offset, action) || p.releaseFailure(offset, action) })
	}
	if !released {
		return fmt.Errorf("%v at offset %d: %w", p.TopicPartition, offset, ErrNotHeld)
	}
	return nil
}

func (p *Partition) releaseFailure(offset int64, action core.Action) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	if offset < p.epoch.counter.Next() || !p.failures.Release(offset, action) {
		return false
	}
	p.commands.releases++
	p.runner.interrupt()
	p.skipBackoff()
	return true
}

// Drain lets the work that was started finish, and starts no more. The channel
// closes once the handler has terminated.
func (p *Partition) Drain(reason Reason) <-chan struct{} {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.drained == nil {
		p.drained, p.commands.drain = make(chan struct{}), reason
		if p.runner == nil {
			p.finishDrain()
		}
		p.runner.interrupt()
		drains := []<-chan struct{}{p.drained}
		for _, side := range p.sides {
			drains = append(drains, side.Drain(reason))
		}
		p.allDrained = allClosed(drains)
	}
	return p.allDrained
}

// finishDrain needs the lock.
func (p *Partition) finishDrain() {
	p.mail.close()
	p.quota.Close()
	close(p.drained)
}

// Fence ends the ownership at once: the progress is frozen, and the handler's
// context ends. The channel is Drain's.
func (p *Partition) Fence() <-chan struct{} {
	drained := p.Drain(Lost)
	for _, side := range p.sides {
		side.Fence()
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.runner != nil {
		p.commands.drain = Lost
		p.fenceLocked(p.runner, ErrFenced)
	}
	return drained
}

// fence ends a runner's epoch, and then its handler's context.
func (p *Partition) fence(r *runner, cause error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.fenceLocked(r, cause)
}

func (p *Partition) fenceLocked(r *runner, cause error) {
	if p.runner == r && r.ctx.Err() == nil {
		p.progress.Fence()
		p.renewEpoch()
		r.cancel(cause)
		r.worker(fenced{})
	}
}

// attach makes r the partition's runner, unless the partition is being let go.
func (p *Partition) attach(r *runner) (predecessorExited <-chan struct{}, ok bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.drained != nil {
		return nil, false
	}
	predecessorExited = p.runnerExited
	p.runner, p.runnerExited = r, r.exited
	return predecessorExited, true
}

// detach fences r, and leaves the partition without a runner.
func (p *Partition) detach(r *runner, restarts bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.runner != r {
		return
	}
	p.fenceLocked(r, ErrFenced)
	p.runner, p.state = nil, telemetry.Restarting
	if p.hurry {
		p.hurry = false
		p.skipBackoff()
	}
	p.meter.calling.Store(0)
	p.meter.kept.Store(0)
	p.markActive()
	if p.drained != nil {
		p.finishDrain()
	} else if restarts {
		p.restarts++ // as its supervisor counts them: from the exit, not from the end of the backoff
	}
}

// commandsFor returns what r is to do. With running, it also notes that r's handler is ready for records.
func (p *Partition) commandsFor(r *runner, running bool) commands {
	p.mu.Lock()
	defer p.mu.Unlock()
	c := p.commands
	if p.runner == r && r.ctx.Err() == nil {
		c.epoch = p.epoch
		if running {
			p.state = telemetry.Running
		}
	}
	return c
}

// withFailures runs f, which must not block, with the failures and whether the epoch has ended. The epoch cannot end meanwhile.
func (p *Partition) withFailures(e *Epoch, f func(failures *core.Failures, stale bool)) {
	p.mu.Lock()
	defer p.mu.Unlock()
	f(p.failures, e.Stale())
}

// setUnreadable notes why the partition cannot be read, or with nil that it can.
func (p *Partition) setUnreadable(e *Epoch, failure *telemetry.Failure) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if !e.Stale() {
		p.unreadable = failure
	}
}

// Position returns the oldest unfinished offset.
func (p *Partition) Position() int64 {
	counter, _ := p.progress.Current()
	return counter.Next()
}

// Reached reports whether everything before offset is finished. It is false
// until the handler's Init, which may choose another start, has returned.
func (p *Partition) Reached(offset int64) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.Shared != nil {
		return p.Shared.reached(offset)
	}
	return p.state == telemetry.Running && p.Position() >= offset
}

// Snapshot returns the partition's state. It never waits for the handler.
func (p *Partition) Snapshot() telemetry.Partition {
	s := telemetry.Partition{TopicPartition: p.TopicPartition, Committed: p.workers.Ledger.Committed(p.TopicPartition), Position: p.Position()}
	if p.Shared != nil {
		p.Shared.snapshot(&p.meter, &s)
	} else {
		p.meter.read(&s)
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	s.Restarts = p.restarts
	if p.runner != nil {
		s.Gate = p.runner.pool.admission.waiting()
	}
	s.State, s.Failure = p.failures.Status(s.Position)
	if s.State != telemetry.Held && p.unreadable != nil {
		s.State, s.Failure = telemetry.Held, p.unreadable
	}
	switch {
	case p.drained != nil:
		s.State = telemetry.Draining
	case p.commands.paused:
		s.State = telemetry.Paused
	case s.State != telemetry.Held && p.state != telemetry.Running:
		s.State = p.state
	}
	p.Parked.snapshot(&s)
	return s
}

// Sample notes whether the partition has moved. It returns the log's end as last heard, and whether fetches may have
// stopped bringing news of that: they go on only while the handler keeps up.
func (p *Partition) Sample(now time.Time) (end int64, stale bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	end, position := p.meter.end.Load(), p.Position()
	p.meter.stalled(now, position, end > position)
	stale = end != position || p.commands.paused || p.state != telemetry.Running || p.meter.calling.Load() > 0
	if stale || p.runner == nil || !p.runner.idle.Load() {
		p.markActive()
	}
	return end, stale
}

// UpdateEnd replaces the end that Sample gave, unless a fetch has done so since.
func (p *Partition) UpdateEnd(was, is int64) {
	if was != is && p.meter.end.CompareAndSwap(was, is) {
		p.markActive()
		p.currentRunner().endMoved()
	}
}
