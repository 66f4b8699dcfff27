package parking

import (
	"errors"
	"sync/atomic"
	"time"

	"github.com/troupe-go/troupe/internal/actors"
	"github.com/troupe-go/troupe/internal/source"
	"github.com/troupe-go/troupe/internal/wire"
	"github.com/troupe-go/troupe/kafka"
)

const (
	// The cache has the partition's fair part of the budget, within these bounds.
	minCache, maxCache = 64 << 10, 2 << 20
	// recordsPerPoll keeps a turn, and the hold on the lot's lock, short.
	recordsPerPoll = 512
	// triesPerRun is how many attempts the core is given at once.
	triesPerRun = 64
	// linger is how long the reader stays where it has read entries back, since more are likely to be wanted there.
	linger = 100 * time.Millisecond
	// While entries keep being wanted, what is new at the topic's end is read every tailEvery.
	tailEvery = time.Second
	// stuckAfter is how long the cache may stay full before keys lose the entries that they cannot use yet.
	stuckAfter = time.Second
)

// Reader reads the parked topic for a lot, during one epoch of the partition that makes its tries. As a source.Source
// it yields a record for each attempt, whose offset is the attempt's Number. One goroutine at a time may use it.
type Reader struct {
	// Batch is the most records that the handler takes in one call.
	Batch int

	lot     *Lot
	cursor  cursor
	budget  *actors.Budget
	account *actors.Account
	lease   actors.Lease
	end     atomic.Int64
	wake    func()

	// tailTo is the offset up to which the topic is read before any more entries are read back.
	tailTo int64
	// evicted is set from a Drop until attempts are wanted again.
	evicted                               bool
	loadedAt, tailedAt, fullSince, heldTo time.Time
	due                                   time.Time
}

// NewReader returns a reader of the topic that cfg names.
func NewReader(lot *Lot, cfg source.Config) *Reader {
	rd := &Reader{lot: lot, budget: cfg.Fetchers.Config().Budget, account: cfg.Account, lease: cfg.Account.Charge(0), wake: cfg.Wake, Batch: 1}
	cfg.End, cfg.EndMoved = &rd.end, nil
	rd.cursor.log = source.NewLog(cfg)
	lot.mu.Lock()
	defer lot.mu.Unlock()
	lot.wake = cfg.Wake
	for _, number := range lot.Tries.calls(0) { // the calls of earlier epochs no longer count
		a := lot.Tries.open[number]
		a.interrupted = a.interrupted || a.begun
		lot.Tries.turnBack(number)
	}
	return rd
}

// Polled is what a Poll leaves to its caller.
type Polled struct {
	// Ordered are attempts that carry out an operator's order. Each has to succeed or fail.
	Ordered []*Attempt
	// InTheWay has the numbers of the attempts whose call is to be ended for such an order.
	InTheWay []int64
	// Uncommitted says that a key which is due waits for a commit.
	Uncommitted bool
	// Moved says that something was read.
	Moved bool
}

// Poll reads what there is to read. It belongs in every turn, whether or not attempts are wanted.
func (rd *Reader) Poll(now time.Time) (p Polled, err error) {
	l := rd.lot
	l.change(func() {
		rd.due = time.Time{}
		if l.closed {
			return
		}
		if l.loader.bytes == 0 {
			// A lease that was written off stays so, and what is read from now on has to count.
			rd.lease.Release()
			rd.lease = rd.account.Charge(0)
		}
		l.loader.limit = min(max(rd.budget.FairPart()/2, minCache), maxCache)
		for q := l.index.nextDue(); q != nil && q.due <= now.UnixMilli(); q = l.index.nextDue() {
			l.loader.begin(q)
		}
		if now.Before(rd.heldTo) {
			rd.dueBy(rd.heldTo)
		} else if l.restore.end >= 0 {
			p.Moved, err = rd.read(now)
		}
		if err != nil && !mustRestart(err) {
			rd.heldTo, err = now.Add(rd.hold(err, now)), nil
			rd.dueBy(rd.heldTo)
		}
		l.obeyStored(l.restore.orders)
		l.restore.orders = nil
		if len(l.orders.byQueue) > 0 && l.cfg.TryQuota.Admit(rd.wake) {
			p.Ordered = l.ordered()
		} else if len(l.orders.byQueue) > 0 {
			rd.dueBy(now.Add(linger))
		}
		var next time.Time
		p.InTheWay, next = l.inTheWay(now)
		rd.dueBy(next)
		if q := l.index.nextDue(); q != nil {
			rd.dueBy(time.UnixMilli(q.due))
		}
		if !rd.due.IsZero() && !rd.due.After(now) {
			rd.wake() // keys that were just restored are overdue, and no alarm is set for the past
		}
		p.Uncommitted, l.loader.uncommitted = l.loader.uncommitted, false
		rd.lease.Resize(l.loader.bytes)
	})
	return p, err
}

// mustRestart reports whether an error of reading is one that waiting does not mend.
func mustRestart(err error) bool {
	return errors.Is(err, ErrLost) || errors.As(err, new(kafka.Code))
}

func (rd *Reader) dueBy(t time.Time) {
	if !t.IsZero() && (rd.due.IsZero() || t.Before(rd.due)) {
		rd.due = t
	}
}

func (rd *Reader) read(now time.Time) (moved bool, err error) {
	l := rd.lot
	if now.Sub(rd.tailedAt) >= tailEvery {
		rd.tailTo, rd.tailedAt = rd.end.Load(), now
	}
	for range recordsPerPoll {
		w, offset := rd.wanted(now)
		var ok bool
		switch {
		case w != nil && l.restore.seen >= rd.tailTo:
			rd.loadedAt = now
			ok, err = rd.load(w, offset)
		case now.Sub(rd.loadedAt) < linger && l.restore.seen >= rd.tailTo && !l.loader.uncommitted:
			rd.dueBy(rd.loadedAt.Add(linger))
		case l.restore.seen < rd.tailTo:
			ok, err = rd.tail()
		default:
			// All that is new is read first. To go back for each entry as it is found would cost a fetch for each.
			if ok, err = rd.tail(); ok {
				rd.tailTo = rd.end.Load()
			}
		}
		if err != nil {
			rd.cursor.release()
			return moved, lostIfGone(err)
		}
		if !ok {
			return moved, nil
		}
		moved, l.restore.unreadable = true, nil
	}
	rd.wake()
	return moved, nil
}

func lostIfGone(err error) error {
	if errors.As(err, new(*actors.TruncatedError)) || errors.Is(err, actors.ErrTopicReplaced) || errors.Is(err, kafka.OffsetOutOfRange) {
		return errors.Join(ErrLost, err)
	}
	return err
}

// tail reads the first record that the lot has not seen, and reports whether there was one.
func (rd *Reader) tail() (bool, error) {
	l := rd.lot
	unreadable := rd.finishRestore() // an order that is yet to be read may mend it
	var record kafka.Record
	ok, err := rd.cursor.read(l.restore.seen, &record)
	if ok {
		err = rd.see(&record)
	}
	if err != nil {
		return false, err
	}
	ok = rd.cursor.at > l.restore.seen // markers count too
	l.restore.seen = max(l.restore.seen, rd.cursor.at)
	if !ok {
		return false, unreadable
	}
	return true, nil
}

// load reads an entry back, and reports whether it has come.
func (rd *Reader) load(w *work, offset int64) (bool, error) {
	var record kafka.Record
	ok, err := rd.cursor.read(offset, &record)
	if !ok {
		if err == nil && rd.cursor.at > offset {
			err = ErrLost
		}
		return false, err
	}
	if n, _ := parseName(record.Key); record.Offset != offset || n.kind != kindEntry || n.queue != w.q.id || record.Value == nil {
		return false, ErrLost
	}
	rd.lot.loader.load(w, &record)
	return true, nil
}

// wanted returns the work whose next entry is to be read back now, if the cache has room for it.
func (rd *Reader) wanted(now time.Time) (*work, int64) {
	l, ld := rd.lot, &rd.lot.loader
	// Calls that hang, or records larger than the cache, must not keep every other key from its try.
	idle := len(ld.cache) == 0 && l.Tries.queued == 0 && !rd.budget.Starved()
	if !rd.evicted && (ld.bytes < ld.limit || idle) {
		rd.fullSince = time.Time{}
		ld.takeBack()
		return ld.wanted()
	}
	if rd.fullSince.IsZero() {
		rd.fullSince = now
	}
	if now.Sub(rd.fullSince) >= stuckAfter {
		rd.fullSince = now
		ld.forget(l.mustGiveWay)
		rd.wake()
	} else if ld.sweep.Len()+ld.nextSweep.Len()+len(ld.passedOver) > 0 {
		rd.dueBy(rd.fullSince.Add(stuckAfter))
	}
	for len(l.orders.byQueue) > 0 {
		w, offset := ld.wanted()
		switch {
		case w == nil, len(l.orders.byQueue[w.q]) > 0 && ld.bytes >= 2*ld.limit && len(ld.cache) > 0:
			return nil, 0
		case len(l.orders.byQueue[w.q]) > 0:
			return w, offset
		}
		ld.passOver()
	}
	return nil, 0
}

// mustGiveWay reports whether work loses its entries once the cache has stayed full.
func (l *Lot) mustGiveWay(w *work) bool {
	switch {
	case len(l.orders.byQueue) > 0 && len(l.orders.byQueue[w.q]) == 0:
		return true // it may be waiting for a call, which an order does not need
	case w.try != nil:
		return w.try.begun
	}
	return w.next == w.q.first // it has only later entries, which were kept as they were parked
}

// Next implements source.Source.
func (rd *Reader) Next(from kafka.Position) (source.Run, bool, error) {
	l := rd.lot
	l.mu.Lock()
	defer l.mu.Unlock()
	if rd.evicted {
		rd.evicted = false
		rd.wake()
	}
	var tickets []kafka.Record
	if from.Offset < l.Tries.issued {
		for _, number := range l.Tries.calls(from.Offset) {
			tickets = append(tickets, l.Tries.ticket(number))
		}
	}
	for len(tickets) < triesPerRun {
		w := l.loader.takeReady()
		if w == nil {
			break
		}
		if len(l.orders.byQueue[w.q]) == 0 {
			tickets = append(tickets, l.Tries.ticket(l.Tries.issue(w, "", min(w.passed+1, rd.Batch)).Number))
		}
	}
	run := source.Run{Batch: wire.BatchOf(tickets...), From: from.Offset, Next: kafka.At(l.Tries.issued)}
	return run, from.Offset < l.Tries.issued, nil
}

// Due implements source.Source.
func (rd *Reader) Due() time.Time { return rd.due }

// Holding implements source.Source.
func (rd *Reader) Holding() bool {
	return rd.lease.Size() > 0 || rd.cursor.holding() || rd.cursor.log.Holding()
}

// Starved implements source.Source.
func (rd *Reader) Starved() bool { return rd.cursor.log.Starved() }

// Rest implements source.Source. The topic is read all the same.
func (*Reader) Rest() {}

// Drop implements source.Source. Entries are read back again once attempts are wanted.
func (rd *Reader) Drop() {
	rd.cursor.release()
	rd.cursor.log.Drop()
	l := rd.lot
	l.mu.Lock()
	defer l.mu.Unlock()
	l.loader.forget(func(*work) bool { return true })
	rd.evicted = true
	rd.lease.Release()
	rd.wake()
}
