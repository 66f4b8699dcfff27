package partitionworker

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/asynkron/protoactor-go/actor"

	"github.com/troupe-go/troupe/internal/committer"
	"github.com/troupe-go/troupe/internal/events"
	"github.com/troupe-go/troupe/kafka"
	"github.com/troupe-go/troupe/supervisor"
	"github.com/troupe-go/troupe/telemetry"
)

// Partition is one ownership of a partition, from assignment to release. Any
// goroutine may call its methods.
type Partition struct {
	kafka.TopicPartition
	cfg      *Config
	progress *committer.Progress
	policy   FailurePolicy
	// queued says that the partition is of a Queue. If not, queue has only its own topic, as the Source.
	queue  Queue
	queued bool
	// ready is closed when records may be delivered.
	ready <-chan struct{}
	end   atomic.Int64
	began time.Time
	meter meter
	// handling is nil unless totals are kept.
	handling *events.Histogram

	mu     sync.Mutex
	runner *runner // nil between incarnations
	// gone is that of the latest runner.
	gone   <-chan struct{}
	orders orders
	mail   []letter
	// strikes holds the attempts spent, by the first offset of what failed.
	strikes  map[int64]strike
	state    telemetry.PartitionState
	failure  *telemetry.Failure
	restarts int
	// crashing says that records have crashed the runner, and reviving that they have been dealt with since.
	crashing, reviving bool
	drained            chan struct{} // closed once a drain is over
}

// orders is what the runner has been told from outside.
type orders struct {
	paused bool
	drain  Reason // empty until the partition is to be let go
	// moved and released say that the progress, or the strikes, were changed under the runner.
	moved, released bool
}

// New returns a partition that will be read from its progress on, once ready is closed.
func New(cfg *Config, tp kafka.TopicPartition, progress *committer.Progress, ready <-chan struct{}) *Partition {
	p := &Partition{TopicPartition: tp, cfg: cfg, progress: progress, ready: ready, began: time.Now(), state: telemetry.Starting}
	p.end.Store(-1)
	p.place()
	p.meter.position = p.Position()
	p.handling = cfg.Bus.Handling(tp.Topic)
	return p
}

// Start adds the partition's worker to the supervisor.
func (p *Partition) Start() {
	p.disturb()
	p.cfg.Supervisor.Add(supervisor.Child{
		Name:   p.String(),
		New:    func() actor.Actor { return &worker{p: p} },
		Policy: p.cfg.Restart,
		GaveUp: p.cfg.Fail,
	})
}

// Remove takes the worker out of the supervisor, and then calls done. Drain or Fence comes first.
func (p *Partition) Remove(done func()) { p.cfg.Supervisor.Remove(p.String(), done) }

// revive ends a restart's backoff, once its cause has been dealt with. The crash
// may be reported, and acted on, before its worker has exited. It needs the lock.
func (p *Partition) revive() {
	if p.runner == nil {
		p.cfg.Supervisor.Hurry(p.String())
	} else if p.crashing {
		p.reviving = true
	}
}

// order changes the orders, and stops the runner before its next record.
func (p *Partition) order(change func(*orders)) {
	p.mu.Lock()
	defer p.mu.Unlock()
	change(&p.orders)
	p.runner.interrupt()
}

// SetPaused stops or restarts the delivery of records.
func (p *Partition) SetPaused(paused bool) {
	p.order(func(o *orders) { o.paused = paused })
}

// SeekTo moves the partition. Work from the old position no longer counts.
func (p *Partition) SeekTo(offset int64) error { return p.seek(offset, nil) }

// seek is refused if it comes from a runner that has been fenced.
func (p *Partition) seek(offset int64, by *runner) (err error) {
	if offset < 0 {
		return fmt.Errorf("%v: offset %d is negative", p.TopicPartition, offset)
	}
	var from int64
	p.order(func(*orders) {
		switch {
		case by != nil && by.ctx.Err() != nil:
			err = ErrFenced
		case p.drained != nil && (p.runner == nil || p.orders.drain == Lost):
			err = fmt.Errorf("%v: %w", p.TopicPartition, committer.ErrNotOwned)
		default:
			counter, id := p.progress.Current()
			from = counter.Next()
			p.move(kafka.At(offset), id)
			p.revive()
		}
	})
	if err == nil {
		p.cfg.Bus.Emit(telemetry.Seeked{TopicPartition: p.TopicPartition, From: from, To: offset})
	}
	return err
}

// move needs the lock.
func (p *Partition) move(to kafka.Position, id kafka.TopicID) {
	p.progress.Move(to, id)
	p.meter.note(time.Time{})
	p.meter.due.Store(0)
	p.strikes, p.orders.moved = nil, true
	p.runner.interrupt()
}

// Drain lets the work that was started finish, and starts no more. The channel
// closes once the handler has terminated.
func (p *Partition) Drain(reason Reason) <-chan struct{} {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.drained == nil {
		p.drained, p.orders.drain = make(chan struct{}), reason
		if p.runner == nil {
			p.finishDrain()
		} else {
			p.runner.endWaits()
			p.runner.interrupt()
		}
	}
	return p.drained
}

// finishDrain needs the lock.
func (p *Partition) finishDrain() {
	close(p.drained)
	for _, l := range p.mail {
		l.answer(nil, committer.ErrNotOwned)
	}
	p.mail = nil
}

// ErrFenced is why a handler's context ends when its work no longer counts.
var ErrFenced = errors.New("the partition's worker was fenced")

// Fence ends the ownership at once: the progress is frozen, and the handler's
// context ends. The channel is Drain's.
func (p *Partition) Fence() <-chan struct{} {
	drained := p.Drain(Lost)
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.runner != nil {
		p.orders.drain = Lost
		p.fence(p.runner, ErrFenced)
	}
	return drained
}

// fence needs the lock.
func (p *Partition) fence(r *runner, cause error) {
	if p.runner == r && r.ctx.Err() == nil {
		p.progress.Fence()
		r.cancel(cause)
		r.interrupt()
		r.worker(fenced{})
	}
}

// attach makes r the partition's runner, unless the partition is being let go.
func (p *Partition) attach(r *runner) (predecessor <-chan struct{}, ok bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.drained != nil {
		return nil, false
	}
	predecessor, p.gone = p.gone, r.gone
	p.runner, p.orders.moved = r, true
	return predecessor, true
}

// detach fences r, and leaves the partition without a runner.
func (p *Partition) detach(r *runner) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.runner != r {
		return
	}
	p.fence(r, ErrFenced)
	if p.runner = nil; p.reviving {
		p.revive()
	}
	p.meter.calling.Store(0)
	p.crashing, p.reviving = false, false
	if p.state != telemetry.Held {
		p.state = telemetry.Restarting
	}
	if p.drained != nil {
		p.finishDrain()
	} else {
		p.restarts++ // as its supervisor counts them: from the exit, not from the end of the backoff
	}
}

// commit stores the partition's progress, and waits for that.
func (p *Partition) commit(ctx context.Context) error {
	return p.cfg.Ledger.Commit(ctx, p.TopicPartition)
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
	return p.state != telemetry.Starting && p.state != telemetry.Restarting && p.Position() >= offset
}

// Snapshot returns the partition's state. It never waits for the handler.
func (p *Partition) Snapshot() telemetry.Partition {
	s := telemetry.Partition{
		TopicPartition: p.TopicPartition,
		Committed:      p.cfg.Ledger.Committed(p.TopicPartition),
		Position:       p.Position(),
		End:            p.end.Load(),
		Lag:            -1,
	}
	if s.End >= 0 {
		s.Lag = max(0, s.End-s.Position)
	}
	p.meter.read(&s)
	p.mu.Lock()
	defer p.mu.Unlock()
	s.State, s.Failure, s.Restarts = p.state, p.failure, p.restarts
	if held := p.oldestHeld(); held != nil {
		s.State, s.Failure = telemetry.Held, held
	}
	if p.drained != nil {
		s.State = telemetry.Draining
	} else if p.orders.paused {
		s.State = telemetry.Paused
	}
	return s
}
