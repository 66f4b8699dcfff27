package committer

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/asynkron/protoactor-go/actor"

	"github.com/troupe-go/troupe/internal/actors"
	"github.com/troupe-go/troupe/internal/events"
	"github.com/troupe-go/troupe/kafka"
	"github.com/troupe-go/troupe/supervisor"
)

// Config says where and when to commit.
type Config struct {
	Group string
	Store Store
	// Transactions, unless nil, takes the place of the store's Save.
	Transactions *Transactions
	// Interval is the time between commits, and Every, unless zero, the number
	// of records that brings one forward. With Manual, neither applies.
	Interval time.Duration
	Every    int
	Manual   bool
	// MetadataPrefix goes in front of every Stamp.
	MetadataPrefix string
	Cluster        *actors.Cluster
	Bus            *events.Bus
	// Rejoin and Fail tell the group manager of stale and terminal failures. They must not block.
	Rejoin func(RejoinRequired)
	Fail   func(error)
}

// Ledger is the committer's stable handle, and the state that outlives its restarts.
type Ledger struct {
	cfg    Config
	handle supervisor.Handle
	// finished counts records since the last commit, when Every is set.
	finished atomic.Int64
	room     room
	stirring stirring

	mu      sync.Mutex
	entries map[kafka.TopicPartition]*entry
	due     map[*entry]struct{}
	term    *term // nil while no commit may go out
	flight  *flight
	// broken is the terminal failure of a transaction. No other follows it.
	broken *Error
}

// term is a stretch of time with one identity. Its end withdraws a commit that is not yet written.
type term struct {
	Identity
	ctx context.Context
	end context.CancelFunc
}

func newTerm(as Identity) *term {
	t := &term{Identity: as}
	t.ctx, t.end = context.WithCancel(context.Background())
	return t
}

type entry struct {
	partition kafka.TopicPartition
	progress  *Progress
	stamp     Stamp

	stored   mark // Offset is -1 if nothing is
	storedAt time.Time
	// doubtful is set from when a commit goes out until one succeeds: the store
	// may then hold something other than stored.
	doubtful bool
	target   mark      // what to commit, while the entry is due
	waiters  []*waiter // for the target
	failure  *Error    // of the latest commit
}

// refusedAsUnknown reports whether the coordinator knew no such partition at the latest commit.
func (e *entry) refusedAsUnknown() bool {
	return e.failure != nil && errors.Is(e.failure, kafka.UnknownTopicOrPartition)
}

// waiter is one call of Commit.
type waiter struct {
	left int
	done chan error
}

func (w *waiter) settle(err error) {
	if w.left--; w.left == 0 || err != nil && w.left > 0 {
		w.left = 0
		w.done <- err
	}
}

// NewLedger returns a ledger with no partitions, which commits nothing before Resume.
func NewLedger(cfg Config) *Ledger {
	l := &Ledger{cfg: cfg, entries: map[kafka.TopicPartition]*entry{}, due: map[*entry]struct{}{}}
	l.stirring.rouse = func() { l.handle.Send(roused{}) }
	if t := cfg.Transactions; t != nil {
		l.room = room{limit: t.Limit, commit: func() { l.handle.Send(tick{}) }, waiting: map[*Progress]func(){}}
	}
	return l
}

// Child returns the committer actor.
func (l *Ledger) Child(policy supervisor.Policy) supervisor.Child {
	return supervisor.Child{Name: "committer", New: func() actor.Actor { return &committer{Ledger: l} }, Policy: policy, Handle: &l.handle}
}

// Config returns the settings that the ledger was made with.
func (l *Ledger) Config() Config { return l.cfg }

// Track starts to commit a partition. Its start counts as committed if stored
// is set, and is otherwise due, even with manual commits.
func (l *Ledger) Track(tp kafka.TopicPartition, progress *Progress, original int32, stored bool) {
	start, _ := progress.read()
	e := &entry{partition: tp, progress: progress, stamp: Stamp{original, start.topicID}, stored: start, storedAt: time.Now()}
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.entries[tp] = e; !stored {
		e.stored = mark{Position: kafka.At(-1)}
		l.aim(e)
	}
	progress.ledger, progress.entry = l, e
	progress.relist()
}

// Forget stops committing partitions, and reports whether any had progress that is not committed.
func (l *Ledger) Forget(partitions []kafka.TopicPartition) (behind bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, tp := range partitions {
		if e := l.entries[tp]; e != nil {
			now, _ := e.progress.read()
			_, due := l.due[e]
			behind = behind || now.Offset != e.stored.Offset && (due || !l.cfg.Manual)
			l.settle(e, fmt.Errorf("committing %v: %w", tp, ErrNotOwned))
			if e.doubtful && l.term != nil {
				// A commit that still waits for its socket must not follow the release, which may leave the epoch as it is.
				l.term.end()
				l.term = newTerm(l.term.Identity)
			}
			delete(l.entries, tp)
			e.progress.abandon()
		}
	}
	return behind
}

func (l *Ledger) settle(e *entry, err error) {
	for _, w := range e.waiters {
		w.settle(err)
	}
	e.waiters = nil
	delete(l.due, e)
}

// Resume lets commits go out under an identity.
func (l *Ledger) Resume(as Identity) {
	l.Suspend()
	l.mu.Lock()
	l.term = newTerm(as)
	l.mu.Unlock()
	l.handle.Send(wake{})
}

// Suspend holds commits back. None is written after it returns, but for a transaction that has begun: see AwaitTransaction.
func (l *Ledger) Suspend() {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.term != nil {
		l.term.end()
		l.term = nil
	}
}

// Committed returns the offset last known to be stored for a partition, or -1.
func (l *Ledger) Committed(tp kafka.TopicPartition) int64 {
	l.mu.Lock()
	defer l.mu.Unlock()
	if e := l.entries[tp]; e != nil {
		return e.stored.Offset
	}
	return -1
}

// Finished counts records towards Every.
func (l *Ledger) Finished(records int) {
	if every := int64(l.cfg.Every); every > 0 {
		if total := l.finished.Add(int64(records)); total >= every && total-int64(records) < every {
			l.handle.Send(tick{})
		}
	}
}

// Commit stores the progress that the partitions have made by now, and waits
// until it is stored. It passes over those that are not tracked. If ctx ends
// first the commit goes on, and the error names its latest failure.
func (l *Ledger) Commit(ctx context.Context, partitions ...kafka.TopicPartition) error {
	return l.await(ctx, partitions, l.aim)
}

// Settle is the last commit of partitions that are being let go. With manual
// commits it adds nothing, and only waits for those that were asked for.
func (l *Ledger) Settle(ctx context.Context, partitions []kafka.TopicPartition) error {
	if !l.cfg.Manual {
		return l.Commit(ctx, partitions...)
	}
	return l.Flush(ctx, partitions)
}

// Flush waits for the partitions' commits that are already due. One that was given up on is due again.
func (l *Ledger) Flush(ctx context.Context, partitions []kafka.TopicPartition) error {
	return l.await(ctx, partitions, func(e *entry) bool {
		if e.failure != nil {
			l.due[e] = struct{}{}
		}
		_, due := l.due[e]
		return due
	})
}

func (l *Ledger) await(ctx context.Context, partitions []kafka.TopicPartition, due func(*entry) bool) error {
	w := &waiter{left: 1, done: make(chan error, 1)}
	l.mu.Lock()
	for _, tp := range partitions {
		if e := l.entries[tp]; e != nil && due(e) {
			w.left++
			e.waiters = append(e.waiters, w)
		}
	}
	w.settle(nil)
	l.mu.Unlock()
	l.handle.Send(wake{})

	select {
	case err := <-w.done:
		return err
	case <-ctx.Done():
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, tp := range partitions {
		if e := l.entries[tp]; e != nil && e.failure != nil {
			return errors.Join(context.Cause(ctx), e.failure)
		}
	}
	return context.Cause(ctx)
}

// aim makes an entry due at its present progress, unless that is known to be stored.
func (l *Ledger) aim(e *entry) bool {
	now, _ := e.progress.read()
	if _, due := l.due[e]; !due && now == e.stored && !e.doubtful {
		return false
	}
	e.target, l.due[e] = now, struct{}{}
	return true
}
