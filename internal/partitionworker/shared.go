package partitionworker

import (
	"cmp"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/troupe-go/troupe/internal/committer"
	"github.com/troupe-go/troupe/internal/offsetmap"
	"github.com/troupe-go/troupe/internal/partitionworker/core"
	"github.com/troupe-go/troupe/internal/share"
	"github.com/troupe-go/troupe/internal/source"
	"github.com/troupe-go/troupe/kafka"
	"github.com/troupe-go/troupe/telemetry"
)

var (
	// ErrDeliveriesSpent is the failure of a record that is set aside because the broker is about to drop it.
	ErrDeliveriesSpent = errors.New("no member has finished the record, so it may be what ends their processes")

	errSharedSeek = errors.New("a member of a share group has no position to move; stop the group, and use `troupe groups reset`")
)

// handBackAfter is how long records may wait for a call that was expected to be free at once, or for a pause to end.
// Other members could have them meanwhile.
const handBackAfter = 2 * time.Second

// Shared is the part of a Partition that only one of a share group has.
type Shared struct {
	locks *share.Partition
	// progress is nil until the broker has been asked.
	progress atomic.Pointer[GroupProgress]
}

// GroupProgress is how far a whole share group is in a partition. What is not known is -1.
type GroupProgress struct {
	// End is the log's, from before the others were read.
	Start, End, Lag int64
}

// NewShared returns a partition of a share group, whose records are delivered once ready is closed.
func NewShared(w *Workers, locks *share.Partition, ready <-chan struct{}) *Partition {
	p := New(w, locks.TopicPartition, committer.NewProgress(kafka.At(0), kafka.TopicID{}, nil), ready)
	p.Shared = &Shared{locks: locks}
	return p
}

// Observe takes the group's progress in a partition.
func (sh *Shared) Observe(p *Partition, progress GroupProgress) {
	sh.progress.Store(&progress)
	sh.snapshot(&p.meter, new(telemetry.Partition)) // a stall counts from when it could first be seen
}

// reached reports whether the group has finished everything before offset.
func (sh *Shared) reached(offset int64) bool {
	g := sh.progress.Load()
	return g != nil && (g.Start >= offset || g.Lag == 0 && g.End >= offset)
}

// snapshot fills in the offsets, which are the group's, and what follows from them.
func (sh *Shared) snapshot(m *meter, s *telemetry.Partition) {
	g, holding, now := cmp.Or(sh.progress.Load(), &GroupProgress{-1, -1, -1}), sh.locks.Holding(), time.Now()
	s.Position, s.Committed, s.End, s.Lag, s.Locked = g.Start, g.Start, g.End, g.Lag, holding.Records
	s.Handled, _ = m.progress()
	s.Calling = time.Duration(m.calling.Load())
	// Lag includes what other members are working on. With none of its own, this one is stuck only if it can get none.
	waiting := holding.Records > 0 || g.Lag > 0 && (holding.Failing || g.End-g.Start > holding.Window)
	s.Stalled = m.stalled(now, max(0, g.End-g.Lag)+s.Handled, waiting)
	s.Moving, s.LagTime = m.moving(now), s.Stalled
	if holding.Oldest.UnixMilli() > 0 {
		s.LagTime = max(s.LagTime, now.Sub(holding.Oldest))
	}
}

// sharing joins one session to the records that the member has locked: it is the session's source, and its acker.
type sharing struct {
	*share.Reader
	s *session
	// batch is the records to acquire for each call of a batch handler.
	batch int
	// pausedAt is zero unless the session is paused. trimmed is the arrival of records whose surplus was handed back.
	pausedAt, trimmed time.Time
	// arrivedAt is when records last came.
	arrivedAt time.Time
	// draining is set once a drain has begun, and handedBack once that has let go of all first deliveries.
	draining, handedBack bool
}

func newSharing(s *session, shape *core.Config) *sharing {
	shape.Shared, shape.Unordered = true, true
	sh := &sharing{Reader: s.r.p.Shared.locks.Read(s.r.turns.signal), s: s}
	if shape.Batches {
		sh.batch = cmp.Or(shape.MaxBatch, share.UsualBatch)
	}
	return sh
}

// describe tells the core what the broker has counted of a run.
func (*sharing) describe(read *core.Run, run source.Run) {
	read.Redelivered = int32(run.Redelivered) // it came as an int16
	if run.Spent {
		read.Spent = core.Classify(core.InStage("delivery", fmt.Errorf("after %d deliveries, %w", run.Redelivered, ErrDeliveriesSpent)))
	}
}

func (sh *sharing) reached(position int64, _ int) { sh.s.epoch.counter.Set(position) }

func (sh *sharing) finished(offsets []offsetmap.Range) {
	if len(offsets) > 0 {
		sh.Accept(sh.s.r.now, offsets)
	}
}

func (*sharing) idle(bool) {}

// shortenStream has a stream that is still running end with its current call, which may be a slow one.
func (sh *sharing) shortenStream() {
	if sh == nil || sh.s.status.Streaming <= 1 {
		return
	}
	s := sh.s
	// A stream moves the counter, and then looks for an interrupt. So it calls no record past the one that is read here.
	s.r.interrupts.urgent()
	s.add(core.Event{Kind: core.Shortened, N: int(s.epoch.counter.Next() - s.status.Next)})
	s.flush()
}

// cancelIfLost ends the incarnation once a lock is lost, and spends no restart. A call can be cancelled only with all
// others. The next incarnation gets the records that are still locked.
func (sh *sharing) cancelIfLost() {
	if sh != nil && sh.Lost() {
		r := sh.s.r
		r.crash(core.Crash(share.ErrLockLost), share.ErrLockLost, true)
		r.p.withFailures(sh.s.epoch, func(failures *core.Failures, _ bool) { failures.Clear() })
	}
}

// delaysDrain reports whether calls may still begin, though a drain has. Records that have been delivered before get
// a moment to start: handing them back too, deploy after deploy, would spend all their deliveries.
func (sh *sharing) delaysDrain() bool {
	if sh == nil || sh.s.mode.draining {
		return false
	}
	if !sh.handedBack {
		sh.draining = true
		sh.handBack(false)
		sh.handedBack = sh.s.status.Streaming == 0 // a stream may end before the record that it was left
	}
	load := sh.load()
	return (load.Calling+load.Unread > 0 || sh.Expecting()) && !load.Paused && !sh.overdue(sh.s.r.drainingSince)
}

// rest ends a turn: it hands back what will not start soon, and says how much more the worker can take.
func (sh *sharing) rest() {
	s, r := sh.s, sh.s.r
	if !s.mode.paused {
		sh.pausedAt = time.Time{}
	} else if sh.pausedAt.IsZero() {
		sh.pausedAt = r.now
	}
	if s.status.Streaming > 1 {
		r.turns.signalAt(r.now.Add(batchingDelay), r.now)
	}
	load := sh.load()
	sh.arrivedAt = sh.Report(r.now, load)
	switch {
	case s.mode.draining, s.mode.paused && sh.overdue(sh.pausedAt):
		sh.handBack(true)
	case sh.draining:
		if !sh.delaysDrain() {
			r.turns.signal()
		}
	case !s.mode.paused && load.Calling+load.Unread > load.Slots && sh.arrivedAt != sh.trimmed && sh.overdue(sh.arrivedAt):
		sh.trimmed = sh.arrivedAt
		sh.handBack(false)
		r.turns.signal() // the records that stay are queued again
	}
}

// expectsMore reports whether records have come so recently that the core should keep its spare tasks.
func (sh *sharing) expectsMore() bool { return sh != nil && !sh.overdue(sh.arrivedAt) }

// overdue reports whether a wait that began then has lasted too long, and otherwise has a turn run when it will have.
func (sh *sharing) overdue(since time.Time) bool {
	r := sh.s.r
	at := since.Add(min(handBackAfter, r.p.workers.DrainGrace))
	if at.After(r.now) {
		r.turns.signalAt(at, r.now)
	}
	return !at.After(r.now)
}

func (sh *sharing) handBack(all bool) {
	s := sh.s
	sh.shortenStream()
	s.recall()
	s.add(core.Event{Kind: core.Withdrawn, Flag: all})
	s.flush()
	sh.HandBack(s.r.now, s.core.TakeWithdrawn(), all)
	sh.Report(s.r.now, sh.load())
}

func (sh *sharing) load() share.Load {
	s, admission := sh.s, &sh.s.r.pool.admission
	inHand := min(1, s.status.Streaming)
	return share.Load{
		Slots: s.mode.limits.calls, Batch: sh.batch, Calling: s.status.Calling + inHand, Awaiting: s.status.Awaiting, Unread: s.core.Unread() - inHand,
		Begun: s.status.Finished + s.status.Awaiting, Paused: s.mode.paused, Draining: sh.draining, Ended: s.mode.draining,
		Gated: admission.waitsForTime() || admission.waiting() == telemetry.OutputGate,
	}
}

// close does nothing to nil.
func (sh *sharing) close() {
	if sh != nil {
		sh.Close()
	}
}
