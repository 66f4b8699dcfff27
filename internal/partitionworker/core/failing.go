package core

import (
	"errors"
	"fmt"
	"time"

	"github.com/troupe-go/troupe/internal/wire"
	"github.com/troupe-go/troupe/kafka"
	"github.com/troupe-go/troupe/telemetry"
)

// ErrDeadLettered is why a consumer stops under dead_letter_and_stop.
var ErrDeadLettered = errors.New("the record was dead-lettered, and the policy is to stop")

const (
	// After a record was set aside, batches have at most smallBatch records, and double with each success. A handler
	// may do work for a whole batch before it fails at the first record, and a run of bad records would be quadratic.
	smallBatch = 16
	// largeBatch is the limit at which there is none again.
	largeBatch = 1 << 16
)

// failing keeps the histories of tasks, and carries out what Decide says.
type failing struct {
	cfg    *Config
	tasks  *tasks
	policy Policy
	wall   time.Time
	now    time.Duration

	// stopped is set once the consumer is to stop, or the worker to restart. No call starts after that.
	stopped bool
	// storesWork is set while the latest store has succeeded.
	storesWork bool
	// blocker is the task, if any, whose store must succeed before another call starts.
	blocker *Task
	// batchLimit, unless zero, is the most records in a call.
	batchLimit int
}

func (f *failing) blocksCalls() bool { return f.blocker != nil }

// overlapsStores reports whether calls may go on while a record is being stored. Going on past a store that then
// fails would repeat those records after a stop.
func (f *failing) overlapsStores() bool { return f.cfg.OverlapStores && f.storesWork }

func (f *failing) succeeded() {
	f.batchLimit *= 2
	if f.batchLimit >= largeBatch {
		f.batchLimit = 0
	}
}

// historyOf returns the history of the records from first to last, which may be a new one.
func (f *failing) historyOf(first, last int64) (h History, found bool) {
	h, found = f.tasks.failures.histories[first]
	if found && first == last && h.Last > last && !h.Guilty {
		// This is all that is left of a batch, whose attempts may have been spent for another record.
		h = History{Failures: h.Failures, Excused: h.Excused, Crashes: h.Crashes, Cause: h.Cause, Release: h.Release, Counted: h.Counted}
	}
	h.First, h.Last = first, last
	return h, found
}

// shownKey returns the key of a task's first record, if events are to show it and the record is in memory.
func (f *failing) shownKey(t *Task) string {
	if f.cfg.ShownKey == nil || t.Payload == nil {
		return ""
	}
	return f.cfg.ShownKey(t.FirstRecord())
}

// blamedKey is shownKey for a failure, which a batch may have had at any of its records.
func (f *failing) blamedKey(t *Task, o *Outcome) string {
	if t.Count > 1 && (!o.Named || o.Offset != t.First) {
		return ""
	}
	return f.shownKey(t)
}

// record adds an outcome to a history, and reports it.
func (f *failing) record(h History, key string, o *Outcome) History {
	failures := h.Failures
	h = h.after(o, f.wall, f.policy)
	f.tasks.failures.set(h)
	if h.Failures == failures {
		return h // postponed
	}
	tp := f.cfg.Partition
	f.tasks.failures.latest = failure{h.First, h.Attempts, o.Err, f.wall}
	f.tasks.emit(report(telemetry.HandlerFailed{TopicPartition: tp, Offset: h.First, LastOffset: h.Last, Key: key, Attempts: h.Attempts, Err: o.Err}))
	if h.held(f.policy) {
		f.tasks.emit(report(telemetry.PartitionHeld{TopicPartition: tp, Offset: h.First, Key: key, Attempts: h.Attempts, Err: o.Err}))
	}
	return h
}

// failed acts on an attempt that did not succeed.
func (f *failing) failed(t *Task, o *Outcome) {
	h, _ := f.historyOf(t.First, t.Last)
	t.hasHistory = true
	switch {
	case o.Terminal:
		f.stop(t.First, o.Err)
	case o.Untried:
		f.retry(t, 0, false)
	case o.Crashed:
		f.crashed(t.First, t.Last, f.blamedKey(t, o), o, "")
	default:
		h = f.record(h, f.blamedKey(t, o), o)
		f.carryOut(t, h, Decide(h, o, f.policy))
	}
}

// crashed spends an attempt. The worker restarts, and its next core decides what follows.
func (f *failing) crashed(first, last int64, key string, o *Outcome, release Action) {
	h, _ := f.historyOf(first, last)
	h = f.record(h, key, o)
	if release != "" {
		f.tasks.failures.set(h.released(release))
	}
	f.stopped = true
}

// admits reports whether the handler is to be called for a task whose turn it is. If not, a policy has taken it over.
func (f *failing) admits(t *Task) bool {
	ts := f.tasks
	if t.gone {
		ts.finish(t)
		return false
	}
	if limit := f.cfg.MaxBatch; 0 < limit && limit < int(t.Count) {
		ts.offer(ts.cut(t, limit), 0)
	}
	if !t.hasHistory && f.batchLimit == 0 {
		return true
	}
	if n := f.extent(t); n < int(t.Count) {
		ts.offer(ts.cut(t, n), 0)
	}
	h, found := f.historyOf(t.First, t.Last)
	if !found {
		return true
	}
	if h.Passed {
		f.pass(t, h)
		return false
	}
	ts.failures.set(h)
	t.Retries, t.Released = int32(min(h.Failures, 1<<30))+t.redelivered, h.Release != "" // it is capped
	t.Counted = h.Counted
	d := Decide(h, nil, f.policy)
	if d.Next == Retry || d.Next == KeepHolding {
		if h.Crashes > 0 && t.size() <= KeptBytes {
			ts.keep(t, KeptBytes) // each call that hangs and is abandoned keeps only its own records
		}
		return true
	}
	f.carryOut(t, h, d)
	return false
}

// extent returns how many of a task's records belong in one call. Records that were fetched again may be cut
// differently, but what failed is tried with no record added.
func (f *failing) extent(t *Task) (n int) {
	histories := f.tasks.failures.histories
	if t.Count == 1 {
		return 1
	}
	h, found := histories[t.First]
	var r kafka.Record
	for cursor := wire.NewCursor(t.Batch); cursor.Next(&r); n++ {
		_, another := histories[r.Offset]
		if n > 0 && (another || found && r.Offset > h.Last || !found && n == f.batchLimit) {
			break
		}
	}
	return n
}

func (f *failing) carryOut(t *Task, h History, d Decision) {
	ts := f.tasks
	if h.Crashes > 0 && (d.Next == Split || d.Next == SetAside) {
		// Each step of a search is refunded too, or it would spend the budget and wait ever longer.
		ts.emit(Effect{Kind: Refund, Detail: &Detail{N: h.Crashes}})
		h.Crashes = 0
	}
	switch d.Next {
	case Retry, KeepHolding:
		f.retry(t, d.Delay, d.Next == KeepHolding)
	case Split:
		for _, half := range []*Task{t, ts.cut(t, int(t.Count)/2)} {
			ts.failures.set(History{First: half.First, Last: half.Last, Half: true, Release: h.Release, Failures: 1, Counted: half == t})
			half.hasHistory = true
			ts.offer(half, 0)
		}
		f.recallIfStrict()
	case SetAside:
		if t.Count > 1 {
			ts.offer(ts.cut(t, 1), 0)
			f.recallIfStrict()
		}
		h.Last = h.First
		f.setAside(t, h, d.Action)
	case StopConsumer:
		f.stop(t.First, h.Cause.Err)
	}
}

func (f *failing) retry(t *Task, delay time.Duration, held bool) {
	const longest = 100 * 365 * 24 * time.Hour // a longer delay could overflow
	t.held = held
	f.tasks.offer(t, f.now+min(max(delay, 0), longest))
	f.recallIfStrict()
}

func (f *failing) recallIfStrict() {
	if f.tasks.scheduler.Strict() && f.tasks.in[calling] > 0 {
		f.tasks.emit(Effect{Kind: Recall})
	}
}

func (f *failing) stop(offset int64, err error) {
	if !f.stopped {
		f.stopped = true
		f.tasks.emit(Effect{Kind: Recall})
		f.tasks.emit(Effect{Kind: Fail, Detail: &Detail{Offset: offset, Err: err}})
	}
}

func (f *failing) setAside(t *Task, h History, action Action) {
	ts := f.tasks
	if f.cfg.Batches {
		f.batchLimit = smallBatch
	}
	if action == Skip {
		ts.emit(report(telemetry.RecordSkipped{TopicPartition: f.cfg.Partition, Offset: t.First, Key: f.shownKey(t), Attempts: h.Attempts, Err: h.Cause.Err}))
		f.pass(t, History{First: t.First, Last: t.First, Passed: true})
		return
	}
	ts.failures.set(h)
	ts.setState(t, settingAside)
	ts.emit(Effect{Kind: Store, Task: t, Detail: &Detail{History: h, Action: action}})
	overlaps := f.overlapsStores() && action != DeadLetterAndStop
	if !overlaps && f.blocker == nil && ts.scheduler.Strict() {
		f.blocker = t
		f.recallIfStrict()
	}
}

// pass finishes a record that was set aside. Until the position has passed it too, it keeps a history.
func (f *failing) pass(t *Task, h History) {
	oldest := t == f.tasks.head
	t.hasHistory = true
	f.tasks.finish(t)
	if !oldest && !f.cfg.Shared {
		f.tasks.failures.set(h)
	}
}

// stored acts on the result of a store. If it failed, what is tried again is the store, and not the handler.
func (f *failing) stored(t *Task, o *Outcome, staged bool) {
	h, _ := f.historyOf(t.First, t.Last)
	if f.blocker == t {
		f.blocker = nil
	}
	f.storesWork = o == nil
	if o != nil {
		h.WriteErr = fmt.Errorf("setting the record aside: %w", o.Err)
		h.Writes++
		f.tasks.failures.set(h)
		f.tasks.failures.latest = failure{h.First, h.Attempts, h.WriteErr, f.wall}
		f.tasks.emit(report(telemetry.SetAsideFailed{TopicPartition: f.cfg.Partition, Offset: t.First, Writes: h.Writes, Err: o.Err}))
		f.retry(t, f.policy.Backoff(h.Writes), true)
		return
	}
	if h.action(f.policy) == DeadLetterAndStop {
		f.stop(t.First, fmt.Errorf("%w: %w", ErrDeadLettered, h.Cause.Err))
	}
	if staged {
		h.WriteErr = nil // a restart drops what is staged past the position, and must store it again
	} else {
		h = History{First: t.First, Last: t.First, Passed: true}
	}
	f.pass(t, h)
}

// hurry ends the backoff of the tasks that an operator has released.
func (f *failing) hurry() {
	for t := range f.tasks.all {
		if t.state == pending && t.due > f.now && f.tasks.failures.histories[t.First].Release != "" {
			t.due = f.now
		}
	}
	f.tasks.scheduler.Reconsider()
}
