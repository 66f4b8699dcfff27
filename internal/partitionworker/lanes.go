package partitionworker

import (
	"hash/maphash"
	"time"

	"github.com/troupe-go/troupe/internal/wire"
	"github.com/troupe-go/troupe/kafka"
)

const (
	// The window is how far past the oldest unfinished record other keys may go.
	// It bounds what a crash repeats, and what a drain has to finish.
	windowPerCall = 16
	minWindow     = 256
)

// laneSeed outlives restarts, so that a batch that crashed is made of the same keys again.
var laneSeed = maphash.MakeSeed()

// lanes runs a partition's calls concurrently, and in order for each key. A lane
// is the tasks of one key, linked by behind, and only its first may be called.
// The methods that the runner always calls take nil, which stands for one call at a time.
type lanes struct {
	limit int
	key   func(kafka.Record) []byte
	// tails holds the last task of each lane.
	tails map[uint64]*task
	ready taskQueue // by offset
	// running counts goroutines that are in the handler, those from before a seek included.
	running int
	// settling is set from a seek until those from before it have returned.
	settling bool
	// highest is the highest offset whose call has begun.
	highest int64
}

func newLanes(limit int, key func(kafka.Record) []byte) *lanes {
	return &lanes{limit: limit, key: key, tails: map[uint64]*task{}, highest: -1}
}

func (l *lanes) idle() bool { return l == nil || l.running == 0 }

// hasGap reports whether a task is ready that lies below one that has begun.
func (l *lanes) hasGap() bool { return l != nil && len(l.ready) > 0 && l.ready[0].first <= l.highest }

func (l *lanes) clear() {
	if l != nil {
		clear(l.tails)
		l.ready, l.highest, l.settling = nil, -1, true
	}
}

func (l *lanes) window() int { return max(minWindow, windowPerCall*l.limit) }

// hasRoom also keeps records from becoming tasks long before they can be called.
func (l *lanes) hasRoom(w *window) bool { return w.span() < l.window() && len(l.ready) < l.limit }

func (l *lanes) add(t *task, lane uint64) {
	if tail := l.tails[lane]; tail != nil {
		tail.behind = t
	} else {
		l.ready.put(t, t.first)
	}
	t.lane, l.tails[lane] = lane, t
}

func (l *lanes) insertAfter(t, next *task) {
	next.lane, next.behind, t.behind = t.lane, t.behind, next
	if next.behind == nil {
		l.tails[t.lane] = next
	}
}

// remove takes a finished task off the front of its lane.
func (l *lanes) remove(t *task) {
	switch {
	case l == nil:
	case t.behind == nil:
		delete(l.tails, t.lane)
	default:
		l.ready.put(t.behind, t.behind.first)
		t.behind = nil // an Ack that the application keeps must not pin the lane
	}
}

// queueRecords makes a task of each of the next few records.
func (r *runner) queueRecords() {
	l := r.lanes
	records, rest := wire.Split(r.rest, min(l.window()-r.window.span(), max(l.limit, minWindow/4)))
	r.run.outliveChunk(min(r.run.Batch.Len(), l.window()))
	skipped := 0
	for record := range records.All() {
		lane, t := r.laneOf(record, record.Offset), r.newTask(skipped)
		t.setRecord(record)
		r.window.add(t)
		l.add(t, lane)
		skipped++
	}
	r.advance(skipped, records.LastOffset()+1, rest)
}

// queueBatches deals the decoded records out by key, into as many batches as there may be calls.
func (r *runner) queueBatches() {
	l, all := r.lanes, r.rest
	r.run.outliveChunk(min(all.Len(), l.window()))
	var tasks []*task
	records, skipped := map[uint64][]kafka.Record{}, 0
	for record := range all.All() {
		lane := r.laneOf(record, record.Offset) % uint64(l.limit)
		if records[lane] == nil {
			t := r.newTask(skipped)
			t.lane, tasks = lane, append(tasks, t)
		}
		records[lane] = append(records[lane], record)
		skipped++
	}
	for _, t := range tasks {
		t.setBatch(wire.BatchOf(records[t.lane]...))
		r.window.add(t)
		l.add(t, t.lane)
	}
	r.advance(skipped, all.LastOffset()+1, wire.Batch{})
}

// laneOf hashes the key of the record at offset. Two keys that collide share a lane, which costs no order.
func (r *runner) laneOf(record kafka.Record, offset int64) uint64 {
	if r.lanes.key == nil {
		return maphash.Bytes(laneSeed, record.Key)
	}
	// The key function is the application's, and may be what keeps crashing on the record.
	if r.struck && r.p.condemned(offset) {
		return 0
	}
	r.dog.enter(span{offset, offset})
	key := r.lanes.key(record)
	r.dog.leave()
	return maphash.Bytes(laneSeed, key)
}

// startLanes begins the calls that may begin. Before a hand-over or a commit it
// begins only those that close a gap, so that nothing finished is left uncommitted.
func (r *runner) startLanes() (started bool) {
	l, w := r.lanes, r.window
	if l.settling = l.settling && l.running > 0; l.settling {
		return false
	}
	for r.drain == "" && len(w.failed) > 0 && !time.Now().Before(w.failed[0].due) {
		t := w.failed.take()
		l.ready.put(t, t.first)
	}
	for len(l.ready) > 0 && l.running < l.limit && !r.failed && !r.interrupted.Load() {
		if (r.drain != "" || r.commitWanted.Load()) && !l.hasGap() || !r.seat.take() {
			break
		}
		t := l.ready.take()
		l.highest, started = max(l.highest, t.last), true
		r.attempt(t)
	}
	return started
}

// launch makes a task's call on a goroutine of its own.
func (r *runner) launch(t *task, retries int) {
	r.lanes.running++
	t.running = true
	t.run.users++ // a seek must not let its buffer be reused under the call
	r.dog.add(&t.watch, span{t.first, t.last})
	go r.callConcurrently(t, &call{Context: r.ctx, runner: r, retries: retries, takesRecords: true})
}

func (r *runner) callConcurrently(t *task, ctx *call) {
	o := outcome{task: t, returned: true, final: true}
	finished := false
	defer func() {
		if !finished {
			if o.crash = crashOf(recover()); find(o.crash.Err, terminal) != nil {
				o.err, o.crash = o.crash.Err, nil
			}
		}
		r.seat.give()
		if r.report(o); !o.final {
			ctx.deferred.bind(t)
		}
	}()
	o.err = r.handle(ctx, t)
	finished, o.final = true, o.err != nil || ctx.deferred == nil
}
