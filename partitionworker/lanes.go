package partitionworker

import (
	"container/heap"
	"context"
	"hash/maphash"
	"slices"
	"time"

	"github.com/troupe-go/troupe/kafka"
	"github.com/troupe-go/troupe/wire"
)

const (
	// The window is how far past the oldest unfinished record other keys may go.
	// It bounds what a crash repeats, and what a drain has to finish.
	windowPerCall = 16
	minWindow     = 256
)

// lanes runs a partition's calls concurrently, and in order for each key. Its
// methods do nothing on nil, which stands for one call at a time.
type lanes struct {
	limit int
	key   func(kafka.Record) []byte
	seed  maphash.Seed
	byKey map[uint64]*lane
	ready readyTasks
	// running counts goroutines that are in the handler, those from before a seek included.
	running int
	// settling is set from a seek until those from before it have returned.
	settling bool
	// highest is the highest offset whose call has begun.
	highest int64
}

// lane queues the tasks of one key. Only its first may be called.
type lane struct {
	key   uint64
	tasks []*task
}

// readyTasks is a heap, oldest first.
type readyTasks []*task

func (h readyTasks) Len() int           { return len(h) }
func (h readyTasks) Less(i, j int) bool { return h[i].first < h[j].first }
func (h readyTasks) Swap(i, j int)      { h[i], h[j] = h[j], h[i] }
func (h *readyTasks) Push(t any)        { *h = append(*h, t.(*task)) }
func (h *readyTasks) Pop() any {
	last := len(*h) - 1
	t := (*h)[last]
	(*h)[last], *h = nil, (*h)[:last]
	return t
}

func newLanes(limit int, key func(kafka.Record) []byte) *lanes {
	return &lanes{limit: limit, key: key, seed: maphash.MakeSeed(), byKey: map[uint64]*lane{}}
}

func (l *lanes) idle() bool { return l == nil || l.running == 0 }

func (l *lanes) clear() {
	if l != nil {
		clear(l.byKey)
		l.ready, l.highest, l.settling = nil, -1, true
	}
}

func (l *lanes) window() int { return max(minWindow, windowPerCall*l.limit) }

func (l *lanes) hasRoom(w *window) bool { return w.span() < l.window() }

// laneOf hashes the key. Two keys that collide share a lane, which costs no order.
func (l *lanes) laneOf(record kafka.Record) uint64 {
	if l.limit == 1 {
		return 0
	}
	if l.key != nil {
		return maphash.Bytes(l.seed, l.key(record))
	}
	return maphash.Bytes(l.seed, record.Key)
}

func (l *lanes) add(t *task, key uint64) {
	if t.lane = l.byKey[key]; t.lane == nil {
		t.lane = &lane{key: key}
		l.byKey[key] = t.lane
		heap.Push(&l.ready, t)
	}
	t.lane.tasks = append(t.lane.tasks, t)
}

func (l *lanes) insertAfter(t, next *task) {
	if l != nil {
		t.lane.tasks = slices.Insert(t.lane.tasks, 1, next)
	}
}

// remove takes a finished task off the front of its lane.
func (l *lanes) remove(t *task) {
	if l == nil {
		return
	}
	t.lane.tasks[0], t.lane.tasks = nil, t.lane.tasks[1:]
	if len(t.lane.tasks) == 0 {
		delete(l.byKey, t.lane.key)
	} else if next := t.lane.tasks[0]; next.state == ready {
		heap.Push(&l.ready, next)
	}
}

// dispatchToLanes queues records until the window is full. A batch handler gets
// one batch for each of limit groups of keys.
func (r *runner) dispatchToLanes(struck bool) {
	l := r.lanes
	count := min(r.rest.Len(), l.window()-r.window.span())
	if r.actor.Batch != nil {
		count = r.rest.Len()
	}
	records, rest := wire.Split(r.rest, count)
	r.run.outliveChunk(min(r.run.Batch.Len(), l.window()))
	type group struct {
		*task
		records []kafka.Record
	}
	groups := map[uint64]*group{}
	skipped := 0
	for record := range records.All() {
		// The key function is the application's, and may panic or hang on a record.
		if l.key != nil {
			r.dog.enter(span{record.Offset, record.Offset})
		}
		key := r.keyOf(record, struck)
		if l.key != nil {
			r.dog.leave()
		}
		if r.actor.Batch == nil {
			t := r.newTask(skipped, struck)
			t.record, t.first, t.last = record, record.Offset, record.Offset
			r.window.add(t)
			l.add(t, key)
		} else if g := groups[key%uint64(l.limit)]; g != nil {
			g.records = append(g.records, record)
		} else {
			groups[key%uint64(l.limit)] = &group{r.newTask(skipped, struck), []kafka.Record{record}}
		}
		skipped++
	}
	for key, g := range groups {
		g.setBatch(wire.BatchOf(g.records...))
		r.window.add(g.task)
		l.add(g.task, key)
	}
	r.advance(count, records.LastOffset()+1, rest)
}

// keyOf spares the key function a record that is about to be set aside, since it may be what crashed.
func (r *runner) keyOf(record kafka.Record, struck bool) uint64 {
	if struck && r.lanes.key != nil {
		policy := r.p.cfg.Failure
		if s, _, _ := r.p.strikeAt(record.Offset); s.last == record.Offset && s.spent(policy) && s.action(policy) != Hold {
			return 0
		}
	}
	return r.lanes.laneOf(record)
}

// startLanes begins the calls that may begin. A drain begins only those that
// close a gap, so that a clean hand-over repeats nothing.
func (r *runner) startLanes() (started bool) {
	l := r.lanes
	if l.settling = l.settling && l.running > 0; l.settling {
		return false
	}
	if len(r.window.failed) > 0 {
		now := time.Now()
		for t := range r.window.failed {
			if t.lane.tasks[0] != t {
				t.state = ready // half of a split batch; its lane will bring it up
				delete(r.window.failed, t)
			} else if !now.Before(t.due) && r.drain == "" {
				t.state = ready
				delete(r.window.failed, t)
				heap.Push(&l.ready, t)
			}
		}
	}
	for len(l.ready) > 0 && l.running < l.limit && !r.failed && !r.interrupted.Load() {
		if r.drain != "" && l.ready[0].first > l.highest {
			break
		}
		t := heap.Pop(&l.ready).(*task)
		l.highest, started = max(l.highest, t.last), true
		r.attempt(t)
	}
	if !started && !l.hasRoom(r.window) && l.running == 0 && len(r.window.failed) > 0 {
		r.shed() // a failing key has filled the window
	}
	return started
}

func (r *runner) callConcurrently(t *task, retries int) {
	ctx := &call{Context: r.ctx, runner: r, retries: retries, takesRecords: true}
	o := outcome{task: t, returned: true}
	finished := false
	defer func() {
		if !finished {
			o.crash = crashOf(recover())
		}
		if r.report(o); finished && !o.final {
			ctx.deferred.bind(t)
		}
	}()
	if slots := r.p.cfg.Slots; slots != nil {
		select {
		case slots <- struct{}{}:
		case <-r.ctx.Done():
			finished, o.final = true, true
			return
		}
		// A fence frees the slot too, or abandoned calls would use them all up.
		unfenced := context.AfterFunc(r.ctx, func() { <-slots })
		defer func() {
			if unfenced() {
				<-slots
			}
		}()
	}
	r.dog.add(&t.watch, span{t.first, t.last})
	o.err = r.handle(ctx, t)
	finished, o.final = true, o.err != nil || ctx.deferred == nil
}
