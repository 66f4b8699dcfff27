package parking

import (
	"math/rand/v2"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/troupe-go/troupe/internal/committer"
	"github.com/troupe-go/troupe/internal/envelope"
	"github.com/troupe-go/troupe/internal/events"
	"github.com/troupe-go/troupe/internal/offsetmap"
	"github.com/troupe-go/troupe/internal/output"
	"github.com/troupe-go/troupe/internal/producer"
	"github.com/troupe-go/troupe/kafka"
	"github.com/troupe-go/troupe/telemetry"
)

// Config says whose records a Lot keeps, and where.
type Config struct {
	Source       kafka.TopicPartition
	Group, Topic string
	Protection   envelope.Protection
	// Backoff returns the wait after so many failures of a record.
	Backoff  func(failures int) time.Duration
	ShowKeys bool
	// Exact keeps a record out of the topic until the source's position has passed it, so that it is parked only once.
	Exact bool
	// SourceQuota counts the new entries that are not committed, and TryQuota what tries have written.
	SourceQuota, TryQuota *output.Quota
	// Check fails for a message that cannot be sent.
	Check func(*producer.Target, *kafka.Message) error
	// Changed says that a try has left something to commit. It is called with no lock held.
	Changed func()
	Bus     *events.Bus
}

// Lot is the parked records of one ownership of a partition. Any goroutine may call its methods. Its lock comes after
// that of the source's Progress, whose committer.Companion it is.
type Lot struct {
	cfg Config
	// diverts is false while Follow would take no record, which spares each record the lock.
	diverts atomic.Bool
	// These change under the lock, and let Follow pass most records without it. counter is the source's progress that
	// counts, and takenEnd lies past all of taken.
	filter   filter
	counter  atomic.Pointer[committer.Counter]
	takenEnd atomic.Int64
	// handled is the parked records that the handler has finished, less those that followed their key unhandled.
	handled  atomic.Int64
	restored chan struct{}

	mu      sync.Mutex
	index   index
	journal journal
	loader  loader
	orders  orders
	Tries   Tries
	restore restore
	// wake is that of the latest Reader. It does not block.
	wake   func()
	closed bool

	// taken lists, in order, the source offsets that have been parked and that the position has not passed. A batch
	// that is tried again, or a restart, brings such records back.
	taken []int64
	// ahead has the records that wait for the source's position, under Exact.
	ahead []aheadRecord
}

type aheadRecord struct {
	q      *queue
	offset int64
	value  []byte
}

// NewLot returns a lot that is yet to be restored, by a Reader.
func NewLot(cfg Config) *Lot {
	l := &Lot{cfg: cfg, restored: make(chan struct{}), wake: func() {}}
	l.Tries.lot = l
	l.journal = journal{cfg: &l.cfg, to: producer.Verbatim(producer.To(cfg.Topic).Partition(cfg.Source.Partition))}
	l.restore = restore{contents: NewContents(cfg.Source, cfg.Protection.Keys), began: time.Now(), end: -1}
	return l
}

// Restored is closed once the lot knows every parked key. The source must deliver nothing before.
func (l *Lot) Restored() <-chan struct{} { return l.restored }

// Diverts reports whether Follow may take any record.
func (l *Lot) Diverts() bool { return l.diverts.Load() }

// HandledOnBalance returns what the source's count of handled records lacks, since that includes those that Follow took.
func (l *Lot) HandledOnBalance() int64 { return l.handled.Load() }

func (l *Lot) publish() { l.diverts.Store(len(l.index.byKey)+len(l.taken) > 0 || l.closed) }

// change runs f under the lock, and has what that writes committed.
func (l *Lot) change(f func()) {
	l.mu.Lock()
	had := l.journal.tried != nil
	f()
	written := !had && l.journal.tried != nil
	l.publish()
	l.mu.Unlock()
	if written {
		l.cfg.Changed()
	}
}

// Park takes a record that is out of attempts, and from then on Follow takes the later ones of its key. With an empty
// key it is parked alone. Nothing happens unless by is the counter that counts.
func (l *Lot) Park(by *committer.Counter, key []byte, e envelope.Entry, cause error) (taken bool, err error) {
	l.change(func() {
		defer func() { taken = by == l.counter.Load() && err == nil }()
		if by != l.counter.Load() || l.hasTaken(e.Offset) {
			return
		}
		if q := l.index.byKey[string(key)]; q != nil {
			err = l.add(q, e)
			return
		}
		now := time.Now()
		q := &queue{
			id: rand.Uint64(), key: string(key), oldest: e.Offset, attempts: int32(e.Attempts), //nolint:gosec // An id need not be secret.
			since: now.UnixMilli(), due: millisAfter(now, l.cfg.Backoff(e.Attempts)),
		}
		q.setError(e.Error)
		l.enter(q)
		err = l.add(q, e)
		if err != nil {
			l.leave(q)
			return
		}
		l.cfg.Bus.Emit(telemetry.KeyParked{TopicPartition: l.cfg.Source, Offset: e.Offset, Key: l.shown(q.key), Attempts: e.Attempts, Err: cause})
		l.wake()
	})
	return taken, err
}

// millisAfter rounds up, so that nothing is tried early.
func millisAfter(now time.Time, d time.Duration) int64 {
	return now.Add(max(d, time.Millisecond)).Add(time.Millisecond - 1).UnixMilli()
}

func (l *Lot) shown(key string) string {
	if l.cfg.ShowKeys {
		return key
	}
	return ""
}

// Follow parks a record if its key is parked, and reports whether the handler is to be spared it, and whether the lot has it.
func (l *Lot) Follow(by *committer.Counter, key []byte, r *kafka.Record) (followed, taken bool, err error) {
	// The counter comes last, since Restart replaces it before it changes the others.
	if !l.filter.mayHave(key) && r.Offset >= l.takenEnd.Load() && by == l.counter.Load() {
		return false, false, nil
	}
	return l.follow(by, key, r)
}

func (l *Lot) follow(by *committer.Counter, key []byte, r *kafka.Record) (followed, taken bool, err error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	q := l.index.byKey[string(key)]
	switch {
	case by != l.counter.Load(), l.hasTaken(r.Offset): // a call that no longer counts cannot be told what was parked for it
		return true, by == l.counter.Load(), nil
	case q == nil:
		return false, false, nil
	}
	err = l.add(q, envelope.Entry{Record: *r, FailedAt: time.Now(), Stage: envelope.StageHandler})
	if err == nil {
		l.handled.Add(-1)
	}
	return true, err == nil, err
}

// Has reports whether a key is parked.
func (l *Lot) Has(key []byte) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.index.byKey[string(key)] != nil
}

func (l *Lot) hasTaken(offset int64) bool {
	_, found := slices.BinarySearch(l.taken, offset)
	return found
}

func (l *Lot) add(q *queue, e envelope.Entry) error {
	value := l.journal.encode(e)
	if err := l.cfg.Check(&l.journal.to, &kafka.Message{Key: longestName, Value: value}); err != nil {
		return err
	}
	l.forgetTaken(l.counter.Load().Next())
	at, _ := slices.BinarySearch(l.taken, e.Offset)
	l.taken = slices.Insert(l.taken, at, e.Offset)
	l.takenEnd.Store(l.taken[len(l.taken)-1] + 1)
	if l.cfg.Exact {
		q.ahead++
		l.ahead = append(l.ahead, aheadRecord{q, e.Offset, value})
		l.cfg.SourceQuota.Add(cap(value))
	} else {
		l.write(q, value)
		// The rest of its batch may stay unfinished, and the next owner must not park it again.
		l.counter.Load().Finish([]offsetmap.Range{{From: e.Offset, To: e.Offset + 1}})
	}
	return nil
}

func (l *Lot) forgetTaken(position int64) {
	passed, _ := slices.BinarySearch(l.taken, position)
	l.taken = l.taken[passed:]
	if len(l.taken) == 0 {
		l.taken = nil
	}
}

func (l *Lot) write(q *queue, value []byte) {
	key := l.journal.park(q, value)
	q.end++
	l.index.unlocated[q.id] = q
	l.loader.offer(q, stored{key, value})
	if q.work != nil && q.work.try == nil {
		l.wake()
	}
}

// Seal implements committer.Companion.
func (l *Lot) Seal(position int64) []*output.Output {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.forgetTaken(position)
	l.ahead = slices.DeleteFunc(l.ahead, func(r aheadRecord) bool {
		if r.offset < position {
			r.q.ahead--
			l.write(r.q, r.value)
			l.cfg.SourceQuota.Add(-cap(r.value))
		}
		return r.offset < position
	})
	l.publish()
	return l.journal.take()
}

// Restart implements committer.Companion.
func (l *Lot) Restart(c *committer.Counter, moved bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.counter.Store(c)
	if moved || l.cfg.Exact {
		l.taken = nil
		l.takenEnd.Store(0)
	}
	for _, r := range l.ahead {
		r.q.ahead--
		l.cfg.SourceQuota.Add(-cap(r.value))
		if r.q.len() == 0 && r.q.ahead == 0 {
			l.remove(r.q)
		}
	}
	l.ahead = nil // diverts stays as it is, for a call that is just beginning
}

// remove makes a key live again. Its queue is empty.
func (l *Lot) remove(q *queue) {
	if q.end > 0 {
		l.journal.remove(name{kind: kindStatus, queue: q.id}.encode())
	}
	l.orders.answerAll(q, &l.journal)
	l.loader.end(q)
	l.leave(q)
}

func (l *Lot) enter(q *queue) {
	l.filter.add(q.key, 1)
	l.index.add(q)
}

func (l *Lot) leave(q *queue) {
	l.index.remove(q)
	l.filter.add(q.key, -1)
}

// Close implements committer.Companion.
func (l *Lot) Close() {
	l.Restart(nil, true)
	l.mu.Lock()
	defer l.mu.Unlock()
	l.Tries.open, l.Tries.queued = nil, 0
	l.orders.abandon()
	for _, o := range l.journal.take() {
		o.Release()
	}
	l.index, l.loader, l.closed = index{}, loader{}, true
	l.publish()
}

// shownKeys is how many keys a snapshot lists.
const shownKeys = 10

// Snapshot returns the lot's keys. The progress of its restore, and why its topic cannot be read, may be nil.
func (l *Lot) Snapshot() (s telemetry.Parked, progress *telemetry.Restore, unreadable *telemetry.Failure) {
	l.mu.Lock()
	defer l.mu.Unlock()
	var oldest []*queue
	for q := range l.index.all {
		s.Keys++
		s.Records += q.len() + int(q.ahead)
		if len(oldest) < shownKeys || olderFirst(q, oldest[shownKeys-1]) < 0 {
			at, _ := slices.BinarySearchFunc(oldest, q, olderFirst)
			oldest = slices.Insert(oldest, at, q)
			oldest = oldest[:min(len(oldest), shownKeys)]
		}
	}
	for _, q := range oldest {
		key := q.describe(l.cfg.Source)
		key.Key = l.shown(key.Key)
		s.Oldest = append(s.Oldest, key)
	}
	if r := &l.restore; r.contents != nil && r.end > r.first {
		progress = &telemetry.Restore{Done: min(r.seen, r.end) - r.first, Total: r.end - r.first}
	}
	return s, progress, l.restore.unreadable
}

// List returns every parked key, the one that was parked first at the front.
func (l *Lot) List() (keys []telemetry.ParkedKey) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, q := range slices.SortedFunc(l.index.all, olderFirst) {
		keys = append(keys, q.describe(l.cfg.Source))
	}
	return keys
}
