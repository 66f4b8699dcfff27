package committer

import (
	"context"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/troupe-go/troupe/internal/active"
	"github.com/troupe-go/troupe/internal/actors"
	"github.com/troupe-go/troupe/internal/events"
	"github.com/troupe-go/troupe/kafka"
	"github.com/troupe-go/troupe/supervisor"
)

// Config says where and when to commit.
type Config struct {
	Group string
	Store Store
	// Transactions is nil unless offsets are kept in Kafka.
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
	// Rejoin, Reload and Fail tell the group manager of failures, and must not block. Reload
	// asks it to drop every partition, and to start each again from its committed offset.
	Rejoin func(RejoinRequired)
	Reload func(cause error)
	Fail   func(error)
}

// Exact reports whether the consumer is exactly-once.
func (c *Config) Exact() bool { return c.Transactions != nil && c.Transactions.Exact }

// Ledger is the committer's stable handle, and the state that outlives its restarts.
type Ledger struct {
	cfg    Config
	handle supervisor.Handle
	// finished counts records since the last commit, when Every is set.
	finished atomic.Int64
	// hurried is set while a tick that Hurry has asked for is on its way, or waits for the commit in flight.
	hurried atomic.Bool
	// metadataLimit is the most characters in a commit's metadata. It falls when a broker refuses some.
	metadataLimit atomic.Int64
	// active lists the entries whose progress may have changed, so that idle partitions cost nothing.
	active active.List[*entry]

	mu       sync.Mutex
	entries  map[kafka.TopicPartition]*entry
	sharings sharings
	// due holds the entries whose state is due, so that a commit need not look at the others.
	due      map[*entry]struct{}
	scope    *scope // nil while no commit may go out
	inFlight *commit
	// fatal is the terminal failure of a transaction. No other transaction follows it.
	fatal *Error
}

// scope is a stretch of time in which commits go out under one identity.
// Cancelling it withdraws a commit that is not yet written to its socket.
type scope struct {
	Identity
	ctx    context.Context
	cancel context.CancelFunc
}

func newScope(as Identity) *scope {
	ctx, cancel := context.WithCancel(context.Background())
	return &scope{as, ctx, cancel}
}

// entry is one ownership of one partition. The ledger's lock guards state and waiters.
type entry struct {
	partition kafka.TopicPartition
	progress  *Progress
	stamp     Stamp
	state     commitState
	waiters   []*waiter
	// sharing is nil unless the partition shares a State.
	sharing *sharing
}

// NewLedger returns a ledger with no partitions, which commits nothing before Resume.
func NewLedger(cfg Config) *Ledger {
	l := &Ledger{cfg: cfg, entries: map[kafka.TopicPartition]*entry{}, sharings: sharings{}, due: map[*entry]struct{}{}}
	l.metadataLimit.Store(defaultMetadataLimit)
	l.active.Wake = func() { l.handle.Send(activated{}) }
	if cfg.Exact() {
		cfg.Transactions.Room.OnFull = l.Hurry
	}
	return l
}

// Config returns the settings that the ledger was made with.
func (l *Ledger) Config() *Config { return &l.cfg }

// Track starts to commit a partition. Its start counts as committed if stored
// is set, and is otherwise due, even with manual commits.
func (l *Ledger) Track(tp kafka.TopicPartition, progress *Progress, stamp Stamp, stored bool) {
	start, _ := progress.read()
	e := &entry{partition: tp, progress: progress, stamp: stamp, state: commitState{stored: start, storedAt: time.Now()}}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.entries[tp] = e
	if !stored {
		e.state.stored = mark{extent: extent{Position: kafka.At(-1)}}
		l.request(e)
	}
	progress.list, progress.item.Value = &l.active, e
	progress.relist()
	if progress.state != nil {
		l.sharings.add(e, progress.state)
	}
}

// Forget stops committing partitions, and reports whether any had progress that is not committed.
func (l *Ledger) Forget(partitions []kafka.TopicPartition) (behind bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, tp := range partitions {
		e := l.entries[tp]
		if e == nil {
			continue
		}
		present, _ := e.progress.read()
		behind = behind || e.state.behind(present, l.cfg.Manual)
		l.giveUp(e, fmt.Errorf("committing %v: %w", tp, ErrNotOwned))
		if e.state.unconfirmed && l.scope != nil {
			// A commit that still waits for its socket must not follow the release, which may leave the epoch as it is.
			l.setScope(newScope(l.scope.Identity))
		}
		delete(l.entries, tp)
		l.sharings.remove(e)
		e.progress.abandon()
	}
	return behind
}

// Resume lets commits go out under an identity.
func (l *Ledger) Resume(as Identity) {
	l.mu.Lock()
	l.setScope(newScope(as))
	l.mu.Unlock()
	l.handle.Send(wake{})
}

// Suspend holds commits back. None is written after it returns, but for a transaction that has begun: see AwaitTransaction.
func (l *Ledger) Suspend() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.setScope(nil)
}

// Renew commits offsets again that were just loaded, of partitions that the member does not own, and returns those that
// it stored. It stores none under exactly-once, where overwriting an owner's newer commit would repeat output, nor
// in the application's store, where they do not expire.
func (l *Ledger) Renew(ctx context.Context, offsets map[kafka.TopicPartition]kafka.Offset) (stored []kafka.TopicPartition) {
	l.mu.Lock()
	in := l.scope
	l.mu.Unlock()
	if _, expires := l.cfg.Store.(*KafkaStore); !expires || l.cfg.Exact() || in == nil || len(offsets) == 0 {
		return nil
	}
	errs := l.cfg.Store.Save(ctx, Request{Identity: in.Identity, Offsets: offsets})
	for tp := range offsets {
		if errs[tp] == nil {
			stored = append(stored, tp)
		}
	}
	return stored
}

// setScope ends the present scope. It needs the lock.
func (l *Ledger) setScope(next *scope) {
	if l.scope != nil {
		l.scope.cancel()
	}
	l.scope = next
}

// Committed returns the offset last known to be stored for a partition, or -1.
func (l *Ledger) Committed(tp kafka.TopicPartition) int64 {
	l.mu.Lock()
	defer l.mu.Unlock()
	if e := l.entries[tp]; e != nil {
		return e.state.stored.Offset
	}
	return -1
}

// Hurry brings the next transaction forward.
func (l *Ledger) Hurry() {
	if !l.hurried.Load() && !l.hurried.Swap(true) {
		l.handle.Send(tick{})
	}
}

// Finished says that the progress has passed so many more records. Enough of them, or of their output, bring a commit forward.
func (l *Ledger) Finished(records int) {
	if l.cfg.Exact() {
		l.Staged()
	}
	if every := int64(l.cfg.Every); every > 0 {
		if total := l.finished.Add(int64(records)); total >= every && total-int64(records) < every {
			l.handle.Send(tick{})
		}
	}
}

// requestActive makes the progress of the active partitions due, and reports whether anything is due.
func (l *Ledger) requestActive() (due bool) {
	l.finished.Store(0)
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.inFlight == nil {
		l.hurried.Store(false)
	}
	for _, e := range l.active.Take() {
		if l.entries[e.partition] != e {
			continue
		}
		e.progress.relist()
		if !l.cfg.Manual {
			l.request(e)
		}
	}
	return len(l.due) > 0
}

// requestRenewals makes due the offsets that were stored long ago.
func (l *Ledger) requestRenewals(now time.Time) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, e := range l.entries {
		e.state.renew(now)
		l.index(e)
	}
}

// request makes an entry's present progress due, unless that is known to be stored. It needs the lock.
func (l *Ledger) request(e *entry) {
	present, _ := e.progress.read()
	e.state.request(present)
	l.index(e)
}

// giveUp ends an entry's commit, and gives its waiters the reason. It needs the lock.
func (l *Ledger) giveUp(e *entry, reason error) {
	e.state.due = false
	l.index(e)
	e.answer(len(e.waiters), reason)
}

// index keeps the set of due entries in step with an entry's state. It needs the lock.
func (l *Ledger) index(e *entry) {
	if e.state.due {
		l.due[e] = struct{}{}
	} else {
		delete(l.due, e)
	}
}
