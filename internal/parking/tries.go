package parking

import (
	"maps"
	"slices"
	"time"

	"github.com/troupe-go/troupe/internal/envelope"
	"github.com/troupe-go/troupe/internal/output"
	"github.com/troupe-go/troupe/kafka"
	"github.com/troupe-go/troupe/telemetry"
)

// Attempt is one try of the oldest records of a key: a handler's call, or an operator's order.
type Attempt struct {
	// Number counts a lot's attempts. The core that makes the calls takes it for an offset.
	Number int64
	// Action is empty if the handler is to be called.
	Action Action
	// Failures counts the earlier failures of the first record, and Error is the latest.
	Failures int
	Error    string

	q       *queue
	entries []stored
	begun   bool
	// interrupted is set if a restart has come after its call began.
	interrupted bool
	// done is how many entries leave the queue if the attempt succeeds. failure, unless nil, is that of the next.
	done    int
	failure *Failure
}

// Failure is why an attempt did not succeed.
type Failure struct {
	Err error
	// Delay, unless zero, is the wait for the next attempt.
	Delay time.Duration
	// Excused is set if the record is not to blame, so that the failure is not counted.
	Excused bool
}

// Entries returns the records as they were parked, up to the first that does not follow in the source's order. An
// Encrypted one is still sealed.
func (a *Attempt) Entries() (entries []envelope.Entry, _ error) {
	for _, s := range a.entries {
		e, err := envelope.Decode(s.value)
		if len(entries) > 0 && (err != nil || e.Offset <= entries[len(entries)-1].Offset) {
			break
		} else if err != nil {
			return nil, err
		}
		entries = append(entries, e)
	}
	return entries, nil
}

// Tries holds a lot's attempts that are open. Any goroutine may call its exported methods, which take the lot's lock.
type Tries struct {
	lot    *Lot
	open   map[int64]*Attempt
	issued int64
	// queued counts those that have not begun.
	queued int
}

// issue opens an attempt for up to most of the work's entries.
func (ts *Tries) issue(w *work, action Action, most int) *Attempt {
	l := ts.lot
	q := w.q
	w.try = &Attempt{Number: ts.issued, Action: action, Failures: int(q.attempts), Error: q.err.Value(), q: q, entries: l.loader.take(w, most)}
	w.try.done = len(w.try.entries)
	if ts.open == nil {
		ts.open = map[int64]*Attempt{}
	}
	ts.open[ts.issued] = w.try
	ts.issued++
	ts.queued++
	l.loader.review(w)
	return w.try
}

// calls returns the numbers of the open attempts, from one on, that are for the handler.
func (ts *Tries) calls(from int64) []int64 {
	numbers := slices.Sorted(maps.Keys(ts.open))
	return slices.DeleteFunc(numbers, func(n int64) bool { return n < from || ts.open[n].Action != "" })
}

// close ends an attempt, and returns it unless that was done before.
func (ts *Tries) close(number int64) *Attempt {
	l := ts.lot
	a := ts.open[number]
	if a != nil {
		delete(ts.open, number)
		if !a.begun {
			ts.queued--
		}
		l.loader.free(a.entries)
		a.q.work.try = nil
		l.wake()
	}
	return a
}

// Begin returns an attempt whose turn has come, or nil if it is over. A new one takes the place of one that was
// interrupted, so that a late result of the earlier call is not taken for that of the later.
func (ts *Tries) Begin(number int64) *Attempt {
	l := ts.lot
	l.mu.Lock()
	defer l.mu.Unlock()
	a := ts.open[number]
	switch {
	case a == nil:
	case a.interrupted:
		ts.close(number)
		l.makeDue(a.q, true)
		return nil
	case !a.begun:
		a.begun = true
		ts.queued--
	}
	return a
}

// TurnedBack says that an attempt which has begun waits for its turn again, perhaps for a whole outage.
func (ts *Tries) TurnedBack(number int64) {
	l := ts.lot
	l.mu.Lock()
	defer l.mu.Unlock()
	ts.turnBack(number)
}

// turnBack keeps orders from waiting for an attempt that is in no call.
func (ts *Tries) turnBack(number int64) {
	l := ts.lot
	a := ts.open[number]
	if a == nil || !a.begun {
		return
	}
	a.begun = false
	ts.queued++
	if len(l.orders.byQueue[a.q]) > 0 {
		ts.close(number)
		l.makeDue(a.q, true)
	}
}

// Locate returns the source offset of an attempt's first record, or -1.
func (ts *Tries) Locate(number int64) int64 {
	l := ts.lot
	l.mu.Lock()
	defer l.mu.Unlock()
	if a := ts.open[number]; a != nil {
		return a.q.oldest
	}
	return -1
}

// Size returns how many records an attempt has, or zero if it is over.
func (ts *Tries) Size(number int64) int {
	l := ts.lot
	l.mu.Lock()
	defer l.mu.Unlock()
	if a := ts.open[number]; a != nil {
		return len(a.entries)
	}
	return 0
}

// Cut says that only the first done records of an attempt can succeed. failure, unless nil, is that of the next.
func (ts *Tries) Cut(number int64, done int, failure *Failure) {
	l := ts.lot
	l.mu.Lock()
	defer l.mu.Unlock()
	if a := ts.open[number]; a != nil {
		a.done, a.failure = done, failure
	}
}

// CutAt is Cut, before the record at a source offset. It reports whether that is one of the attempt's, and not its first.
func (ts *Tries) CutAt(number, offset int64, failure Failure) bool {
	l := ts.lot
	l.mu.Lock()
	defer l.mu.Unlock()
	a := ts.open[number]
	if a == nil {
		return false
	}
	done := slices.IndexFunc(a.entries[:a.done], func(s stored) bool { return envelope.OffsetOf(s.value) >= offset })
	if done > 0 {
		a.done, a.failure = done, &failure
	}
	return done > 0
}

// Succeeded takes an attempt's records out of their queue. It takes their output over, which may be nil, to be
// committed with that. It reports whether the attempt still counted.
func (ts *Tries) Succeeded(number int64, emitted *output.Output) (counted bool) {
	l := ts.lot
	l.change(func() {
		a := ts.close(number)
		counted = a != nil
		if !counted {
			emitted.Release()
			return
		}
		if emitted != nil {
			l.journal.emitted = append(l.journal.emitted, emitted)
		}
		ts.pass(a)
	})
	return counted
}

func (ts *Tries) pass(a *Attempt) {
	l := ts.lot
	q := a.q
	for _, s := range a.entries[:a.done] {
		l.journal.remove(s.key)
		if q.offsets.len > 0 {
			q.offsets.pop()
		}
		q.first++
	}
	q.oldest, q.attempts = -1, 0
	q.work.passed += a.done
	if a.Action == "" {
		l.handled.Add(int64(a.done))
	}
	if q.len() == 0 && q.ahead == 0 {
		last, parkedFor := envelope.OffsetOf(a.entries[a.done-1].value), time.Since(time.UnixMilli(q.since))
		l.cfg.Bus.Emit(telemetry.KeyResumed{TopicPartition: l.cfg.Source, Offset: last, Key: l.shown(q.key), ParkedFor: parkedFor})
		l.remove(q)
		return
	}
	if q.located() == q.end {
		delete(l.index.unlocated, q.id)
	}
	if l.orders.answerMet(q, &l.journal) {
		q.work.passed = 0 // the next record has not been tried
	}
	if a.done < len(a.entries) {
		q.oldest = envelope.OffsetOf(a.entries[a.done].value)
	}
	switch {
	case a.failure != nil:
		ts.fail(a, *a.failure)
	case a.done < len(a.entries):
		l.makeDue(q, true)
	default:
		l.loader.review(q.work)
	}
}

// Failed has an attempt's records wait again.
func (ts *Tries) Failed(number int64, f Failure) {
	l := ts.lot
	l.change(func() {
		if a := ts.close(number); a != nil {
			ts.fail(a, f)
		}
	})
}

func (ts *Tries) fail(a *Attempt, f Failure) {
	l := ts.lot
	q := a.q
	l.loader.end(q)
	if a.Action == "" && len(l.orders.byQueue[q]) > 0 {
		l.makeDue(q, false)
		return
	}
	if !f.Excused {
		q.attempts = min(q.attempts+1, 1<<30)
	}
	if f.Delay == 0 {
		f.Delay = l.cfg.Backoff(int(q.attempts))
	}
	l.index.wait(q, millisAfter(time.Now(), f.Delay))
	if f.Err == nil {
		return
	}
	q.setError(f.Err.Error())
	l.journal.update(q)
	if a.Action == "" {
		l.cfg.Bus.Emit(telemetry.HandlerFailed{TopicPartition: l.cfg.Source, Offset: q.oldest, LastOffset: q.oldest, Attempts: int(q.attempts), Err: f.Err})
	} else {
		l.cfg.Bus.Emit(telemetry.SetAsideFailed{TopicPartition: l.cfg.Source, Offset: q.oldest, Writes: 1, Err: f.Err})
	}
}

// makeDue has a queue's oldest record read back now. With afresh, so it does for a queue that is due and has no try.
func (l *Lot) makeDue(q *queue, afresh bool) {
	if q.work == nil || afresh {
		l.loader.end(q)
		l.loader.begin(q)
		l.wake()
	}
}

// TrySince has the keys that were parked from a time on tried now.
func (l *Lot) TrySince(t time.Time) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for q := range l.index.all {
		if q.since >= t.UnixMilli() {
			l.makeDue(q, false)
		}
	}
}

// ticket returns the record that stands for an attempt in the core.
func (ts *Tries) ticket(number int64) kafka.Record {
	l := ts.lot
	return kafka.Record{Topic: l.cfg.Topic, Partition: l.cfg.Source.Partition, Offset: number, Timestamp: time.UnixMilli(0)}
}
