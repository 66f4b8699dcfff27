package core

import (
	"math"
	"time"

	"github.com/troupe-go/troupe/internal/offsetmap"
	"github.com/troupe-go/troupe/internal/wire"
	"github.com/troupe-go/troupe/kafka"
	"github.com/troupe-go/troupe/telemetry"
)

// Config is what a core needs to know of its partition and handler.
type Config struct {
	Partition kafka.TopicPartition
	// Batches makes a task a batch, and not a record.
	Batches bool
	// MaxBatch, unless zero, is the most records in a call.
	MaxBatch int
	// Concurrency above 1 orders calls by key, unless they are Unordered.
	Concurrency int
	// Unordered lets no task hold back another, at any Concurrency.
	Unordered bool
	// KeyOrder lets no call begin before the earlier records of its key are finished, at any Concurrency. Records are
	// then ordered by key, so that a key that fails holds back no other. A batch waits for the batch before it.
	KeyOrder bool
	// Shared is set, with Unordered, for a partition of a share group. See shared.go.
	Shared bool
	// StreamLimit is the most records of one Stream effect. Zero allows none.
	StreamLimit int
	// OverlapStores lets calls go on while a record is being stored, once a store has succeeded.
	OverlapStores bool
	// ShownKey, unless nil, gives the key that events show of a record.
	ShownKey func(kafka.Record) string
	// LookAhead applies until a Bounded event.
	LookAhead LookAhead
	// Finished is the offsets past the start that are finished already, in order. Their records are passed.
	Finished []offsetmap.Range
}

// ByKey reports whether calls are ordered by key.
func (c *Config) ByKey() bool {
	return (c.Concurrency > 1 || c.KeyOrder && !c.Batches) && !c.Unordered
}

// Core is the state of one epoch of a partition: from a start or a seek, until the next seek or fence.
type Core struct {
	cfg      Config
	tasks    tasks
	input    input
	failing  failing
	origin   time.Time
	now      time.Duration // since origin
	mode     mode
	position int64 // once closed
	// collected is set if the acks are a collector's, which keeps a partition's batches in order itself.
	collected bool
}

// mode is what keeps calls from starting.
type mode struct {
	paused, committing, draining, graceOver, gaveUp, closed bool
	// frozen is the time at which a drain began. No backoff ends after it.
	frozen time.Duration
}

// New returns a core that reads from an offset. It shares failures with the cores before and after it.
func New(cfg Config, failures *Failures, from int64, now time.Time) *Core {
	c := &Core{cfg: cfg, origin: now.Add(-1)}
	c.tasks = tasks{failures: failures, highest: -1, scheduler: newScheduler(&cfg), ahead: cfg.LookAhead, interleaved: cfg.Batches && cfg.ByKey()}
	c.tasks.shared = cfg.Shared
	c.input = input{cfg: &c.cfg, tasks: &c.tasks, next: from, cursor: from, dealtTo: from, allowed: math.MaxInt}
	c.input.inherited, c.cfg.Finished = inherited{cfg.Finished, offsetmap.Count(cfg.Finished)}, nil
	c.failing = failing{cfg: &c.cfg, tasks: &c.tasks, policy: failures.policy}
	return c
}

// Step applies events, and returns their effects. The slice is valid until the next Step.
func (c *Core) Step(now time.Time, events ...Event) []Effect {
	clear(c.tasks.effects)
	c.tasks.effects = c.tasks.effects[:0]
	c.now = now.Sub(c.origin)
	c.failing.wall, c.failing.now = now, c.now
	for i := range events {
		if c.mode.closed {
			c.afterClose(&events[i])
		} else {
			c.apply(&events[i])
		}
	}
	if position, known := c.Position(); known && !c.mode.closed && !c.cfg.Shared {
		c.tasks.failures.prune(position)
	}
	return c.tasks.effects
}

func (c *Core) apply(e *Event) {
	if e.Task == c.input.unsettled {
		c.input.unsettled = nil
	}
	switch e.Kind {
	case Tick:
		c.schedule()
	case Read:
		if c.cfg.Shared {
			c.input.readShared(e.Run, &c.failing)
		}
		c.input.read(e.Run)
	case Streamed:
		c.input.streamed(e.N, e.Task)
	case Shortened:
		c.input.shorten(e.N)
	case Deferred:
		c.tasks.highest = max(c.tasks.highest, e.Task.Last)
		e.Task.Watch.Exempt, c.collected = e.Flag, e.Flag
		c.tasks.setState(e.Task, awaitingAck)
	case Returned:
		c.returned(e.Task, e.Outcome, e.Output)
	case Written:
		if e.Task.state == settingAside {
			c.failing.stored(e.Task, e.Outcome, e.Flag)
		} else {
			c.returned(e.Task, e.Outcome, nil)
		}
	case Recalled:
		c.tasks.offer(e.Task, 0)
	case Paused:
		c.mode.paused, c.tasks.evictable = e.Flag, true
	case Draining:
		if !c.mode.draining {
			c.mode.draining, c.mode.frozen = true, c.now
			c.tasks.noteCalls()
			c.input.drop()
		}
		c.mode.graceOver = e.Flag
	case Committing:
		c.mode.committing = e.Flag
		c.tasks.noteCalls()
	case Released:
		c.failing.hurry()
	case Allowed:
		c.input.allowed = e.N
	case Bounded:
		c.tasks.ahead, c.tasks.evictable = *e.LookAhead, true
	case Limited:
		c.cfg.MaxBatch, c.input.noStreams = e.N, e.Flag
	case Widened:
		c.input.widenTo = max(c.input.widenTo, e.N)
		c.tasks.scheduler.Widen(c.input.widenTo)
	case GaveUp:
		c.mode.gaveUp = true
	case Evicted:
		c.evict()
	case Unloaded:
		c.tasks.dropPending()
	case Withdrawn:
		c.withdraw(e.Flag)
	case Idle:
		c.tasks.spare = spares{}
	case Closed:
		c.close()
	}
}

// returned acts on the result of a task's call, of its ack, or of the write of its output.
func (c *Core) returned(t *Task, o *Outcome, output Memory) {
	c.tasks.highest = max(c.tasks.highest, t.Last)
	c.tasks.setState(t, undecided)
	var failed *Task
	switch {
	case o == nil:
	case o.Cuts(t.First, t.Last):
		failed = c.tasks.cutAt(t, o.Offset)
	default:
		failed, t = t, nil
	}
	if t != nil && output != nil {
		c.tasks.setState(t, writingOutput)
		c.tasks.emit(Effect{Kind: Write, Task: t, Memory: output})
	} else if t != nil {
		c.failing.succeeded()
		c.tasks.handled += int(t.Count)
		c.tasks.finish(t)
	}
	if failed != nil {
		c.failing.failed(failed, o)
	}
}

// schedule hands out the tasks that may be called, and makes more from the records that have been read.
func (c *Core) schedule() {
	c.input.wanted, c.input.crowded = nil, false
	for !c.failing.stopped && !c.failing.blocksCalls() && !c.input.streaming && c.input.unsettled == nil {
		t := c.nextTask()
		switch {
		case t == nil:
			if !c.accepting() || !c.input.admit() {
				c.evictIfStalled()
				return
			}
		case t.Payload == nil && !t.gone:
			c.input.reload(t)
			return
		default:
			c.tasks.scheduler.Take()
			c.tasks.setState(t, undecided)
			if c.failing.admits(t) {
				c.tasks.call(t)
			}
		}
	}
	c.evictIfStalled()
}

// nextTask returns the task whose turn it is, or nil. Before a hand-over or a commit, that is only one that lies
// below a task that has begun, so that nothing finished is left uncommitted.
func (c *Core) nextTask() *Task {
	m, s := &c.mode, c.tasks.scheduler
	if c.cfg.KeyOrder && s.Strict() && (c.keyAwaitsAck() || c.tasks.in[writingOutput] > 0) {
		return nil
	}
	if !m.draining && !m.committing && !m.paused {
		return s.Next(c.now, c.tasks.in[calling])
	}
	if s.Strict() || m.gaveUp || m.paused && !m.draining || !c.closesGaps() {
		return nil
	}
	now := c.now
	if m.draining {
		now = m.frozen
	}
	t := s.Next(now, c.tasks.in[calling])
	if t == nil || t.First > c.tasks.highest || m.graceOver && t.Payload == nil {
		return nil
	}
	return t
}

// keyAwaitsAck reports whether an ack is outstanding that holds back the later records of its key.
func (c *Core) keyAwaitsAck() bool {
	return c.cfg.KeyOrder && !c.collected && c.tasks.in[awaitingAck] > 0
}

// accepting reports whether new records may become tasks.
func (c *Core) accepting() bool {
	m := &c.mode
	return !m.paused && !m.draining && !m.committing && !m.closed && !c.failing.stopped && !c.failing.blocksCalls()
}

// Crash spends an attempt of the records from first to last, whose call is still running, or was no task's.
func (c *Core) Crash(now time.Time, first, last int64, o *Outcome, release Action) []Effect {
	c.Step(now)
	if !c.mode.closed {
		c.failing.crashed(first, last, c.shownKeyAt(first, last), o, release)
	}
	return c.tasks.effects
}

// shownKeyAt returns the key to show for a call that is running, in a task or in a stream. A batch has none.
func (c *Core) shownKeyAt(first, last int64) string {
	if c.cfg.ShownKey == nil || first != last {
		return ""
	}
	for t := range c.tasks.all {
		if t.First == first {
			return c.failing.shownKey(t)
		}
	}
	if _, rest := wire.Split(c.input.rest, wire.CountBelow(c.input.rest, first)); rest.Len() > 0 && rest.FirstOffset() == first {
		return c.cfg.ShownKey(wire.First(rest))
	}
	return ""
}

func (c *Core) close() {
	c.position, _ = c.Position()
	c.mode.closed = true
	c.input.drop()
	for t := range c.tasks.all {
		if t.state != calling {
			c.tasks.unload(t)
		}
		c.tasks.remove(t)
		t.key = keyLinks{} // an ack that the application keeps must not keep other tasks
	}
	c.tasks.scheduler, c.tasks.spare = &inOrder{}, spares{}
}

// afterClose frees the memory of calls that were running when the core was closed.
func (c *Core) afterClose(e *Event) {
	switch e.Kind {
	case Read:
		c.tasks.free(e.Run.Memory)
	case Streamed:
		c.input.streaming = false
		c.input.drop()
	case Deferred, Returned, Recalled:
		c.tasks.unload(e.Task)
		c.tasks.free(e.Output)
	}
}

// ByKey reports whether the core looks at the Keys of a Run.
func (c *Core) ByKey() bool { return c.cfg.ByKey() }

// HasTask reports whether a key, by its hash, may have a task. That is known only of calls that are ordered by key.
func (c *Core) HasTask(key uint64) bool {
	s, known := c.tasks.scheduler.(*byKey)
	return !known || s.newest.has(key)
}

// Strict reports whether tasks have to be called in the order of their offsets.
func (c *Core) Strict() bool { return c.tasks.scheduler.Strict() }

// OverlapsStores reports whether the calls that are queued would go on after a record was sent to be stored.
func (c *Core) OverlapsStores() bool { return c.failing.overlapsStores() }

// Closed reports whether the core's epoch has ended.
func (c *Core) Closed() bool { return c.mode.closed }

// Position returns the oldest unfinished offset. It is not known while records are being streamed.
func (c *Core) Position() (offset int64, known bool) {
	switch {
	case c.mode.closed:
		return c.position, true
	case c.tasks.head != nil:
		return c.tasks.head.First, true
	}
	return c.input.next, !c.input.streaming
}

// Status is what the runner needs to know of a core between steps.
type Status struct {
	// ReadFrom is where the next Run must begin, or -1 if none is wanted.
	ReadFrom int64
	// Rereading is the task whose turn it is, if it waits for that Run.
	Rereading *Task
	// Next follows the newest record that has been taken from a run.
	Next int64
	// Due is when time alone gives the core something to do, or zero.
	Due time.Time
	// Calling counts the tasks that are in a call or queued for one, and Awaiting those that await an ack or a write.
	Calling, Awaiting int
	// Streaming counts the records that a stream has yet to finish, as far as the core has heard.
	Streaming int
	// HeldByAcks is set if tasks wait for acks under KeyOrder, and no call is running.
	HeldByAcks bool
	// Writing counts those of Awaiting whose output is on its way.
	Writing int
	// Loaded counts the tasks whose records are in memory, and Crowded is set if more would be if Allowed.
	Loaded  int
	Crowded bool
	// Evictable is set if records have been read, or tasks have come back, since the last eviction.
	Evictable bool
	// Spares counts the finished tasks that are kept for reuse.
	Spares int
	// Kept is the bytes that the core holds outside any Run's Memory.
	Kept int
	// Unfinished counts the records that are tasks, and Ahead the finished ones that lie past the oldest of those.
	Unfinished, Ahead int
	// MapFull is set if records wait for room in the map of finished offsets.
	MapFull bool
	// Handled counts the records that the handler has finished as tasks, and Finished also those that were set aside.
	Handled, Finished int
	// Empty is set if the core has no task and no records.
	Empty bool
	// Quiet is set if no call is running, and none may begin. Drained is set once a drain is complete.
	Quiet, Drained bool
}

// Status describes the core as of the last Tick.
func (c *Core) Status() Status {
	ts, in := &c.tasks, &c.input
	s := Status{
		ReadFrom: -1, Rereading: in.wanted, Next: in.next, Calling: ts.in[calling], Awaiting: ts.in[awaitingAck] + ts.in[writingOutput] + ts.in[settingAside],
		Loaded: ts.loaded, Spares: len(ts.spare.tasks), Crowded: in.crowded, Kept: ts.keptBytes(), Ahead: max(0, ts.span()-ts.unfinished),
		Writing: ts.in[writingOutput], Handled: ts.handled, Finished: ts.finished, Empty: ts.head == nil && in.buffer == nil,
		Unfinished: ts.unfinished, MapFull: ts.mapFull, Streaming: in.stream.Len(), Evictable: ts.evictable || ts.offered > 0,
	}
	s.HeldByAcks = s.Calling == 0 && ts.in[pending] > 0 && c.keyAwaitsAck()
	if c.wantsRecords() {
		s.ReadFrom = in.cursor
	}
	if t := c.waiting(); t != nil {
		s.Due = c.origin.Add(t.due)
	}
	s.Quiet = s.Calling == 0 && !in.streaming && (c.failing.stopped || c.failing.blocksCalls() || c.nextTask() == nil)
	unstored := 0
	if c.mode.graceOver {
		unstored = ts.in[settingAside]
	}
	s.Drained = c.mode.draining && s.Quiet && s.Awaiting == unstored
	return s
}

func (c *Core) wantsRecords() bool {
	if c.input.wanted != nil {
		return !c.mode.closed
	}
	return c.accepting() && c.input.buffer == nil && c.tasks.room() > 0
}

// waiting returns the first task whose backoff will end, or nil.
func (c *Core) waiting() *Task {
	if !c.accepting() {
		return nil
	}
	return c.tasks.scheduler.Waiting(c.now)
}

// OldestTimestamp returns the timestamp of the record at the position, if that is in memory.
func (c *Core) OldestTimestamp() (time.Time, bool) {
	switch head := c.tasks.head; {
	case head != nil && head.Payload != nil:
		return head.FirstRecord().Timestamp, true
	case head == nil && c.input.rest.Len() > 0 && !c.input.streaming:
		return wire.First(c.input.rest).Timestamp, true
	}
	return time.Time{}, false
}

// AwaitingAcks yields the tasks whose ack is outstanding, oldest first.
func (c *Core) AwaitingAcks(yield func(*Task) bool) {
	if c.tasks.in[awaitingAck] == 0 {
		return
	}
	for t := range c.tasks.all {
		if t.state == awaitingAck && !yield(t) {
			return
		}
	}
}

// Awaiting returns the task that begins at offset if it awaits an ack or a write, and otherwise nil.
func (c *Core) Awaiting(offset int64) *Task {
	for t := range c.tasks.all {
		if t.First == offset && (t.state == awaitingAck || t.state == writingOutput) {
			return t
		}
	}
	return nil
}

func report(e telemetry.Event) Effect { return Effect{Kind: Report, Event: e} }
