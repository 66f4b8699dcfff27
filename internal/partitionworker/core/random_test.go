package core_test

import (
	"bytes"
	"cmp"
	"flag"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/troupe-go/troupe/internal/offsetmap"
	"github.com/troupe-go/troupe/internal/partitionworker/core"
	"github.com/troupe-go/troupe/internal/wire"
	"github.com/troupe-go/troupe/kafka"
	"github.com/troupe-go/troupe/telemetry"
)

var seeds = flag.Uint64("seeds", 300, "how many random runs to make")

func TestRandomEventsBreakNoRuleAndAllFinishesOnceFaultsStop(t *testing.T) {
	for seed := range *seeds {
		m := newModel(t, seed)
		for range 200 {
			m.act()
		}
		m.faulty = false
		m.step(core.Event{Kind: core.Paused}, core.Event{Kind: core.Committing}, core.Event{Kind: core.Allowed, N: 8})
		for steps := 0; m.position() < logEnd; steps++ {
			m.check(steps < 10_000, "the core is stuck: %+v", m.core.Status())
			m.act()
		}
		m.close()
	}
}

const logEnd = 60

type stage int

const (
	unfinished stage = iota
	queued
	running
	awaitingAck
	writing
	storing
	finished
	setAside
)

// model is a log, a runner and a handler that act at random, and check the core's rules.
type model struct {
	t      *testing.T
	seed   uint64
	rand   *rand.Rand
	faulty bool
	trace  []string

	cfg      core.Config
	core     *core.Core
	failures *core.Failures
	now      time.Time

	// records and lost are by offset, and so is stages, which says how far each record has got.
	records [logEnd]kafka.Record
	lost    [logEnd]bool
	stages  [logEnd]stage
	out     map[*core.Task]stage
	stream  wire.Batch
	unfreed map[*memory]bool
	// done is the offsets that a commit would say are finished.
	done []offsetmap.Range
	// lostLater is set once the log has lost a record since the start.
	lostLater bool
}

// memory wipes its records when it is released, so that whoever still uses them finds out.
type memory struct{ batch wire.Batch }

func (m *memory) Release() {
	for r := range m.batch.All() {
		clear(r.Value)
	}
}

func pick[T any](m *model, from ...T) T { return from[m.rand.IntN(len(from))] }

func newModel(t *testing.T, seed uint64) *model {
	m := &model{t: t, seed: seed, rand: rand.New(rand.NewPCG(seed, 0)), faulty: true, out: map[*core.Task]stage{}, unfreed: map[*memory]bool{}}
	m.cfg = core.Config{Batches: pick(m, false, true), Concurrency: pick(m, 1, 3), OverlapStores: pick(m, false, true), Unordered: m.oneIn(3)}
	if !m.cfg.Batches && m.cfg.Concurrency == 1 {
		m.cfg.StreamLimit = pick(m, 0, 4, logEnd)
	}
	m.failures = core.NewFailures(core.Policy{Attempts: pick(m, 1, 2), Backoff: tenthPerFailure, Then: pick(m, core.Hold, core.Skip, core.DeadLetter)})
	large := pick(m, 1, 1, core.KeptBytes/3)
	for offset := range int64(logEnd) {
		value := bytes.Repeat([]byte{byte(offset + 1)}, pick(m, 1, 1, large))
		m.records[offset], m.lost[offset] = kafka.Record{Offset: offset, Key: []byte{pick[byte](m, 0, 1, 2, 3)}, Value: value}, m.oneIn(10)
	}
	if m.oneIn(2) {
		m.cfg.LookAhead = core.LookAhead{MapChars: pick(m, 8, 10, 4000), Records: logEnd}
	}
	m.now = time.Unix(0, 0)
	m.core = core.New(m.cfg, m.failures, 0, m.now)
	return m
}

func (m *model) oneIn(n int) bool { return m.rand.IntN(n) == 0 }

func (m *model) log(format string, args ...any) {
	m.trace = append(m.trace, fmt.Sprintf(format, args...))
}

func (m *model) check(holds bool, format string, args ...any) {
	if !holds {
		m.t.Fatalf("seed %d, %+v: %s, after\n%s", m.seed, m.cfg, fmt.Sprintf(format, args...), strings.Join(m.trace[max(0, len(m.trace)-60):], "\n"))
	}
}

func (m *model) position() int64 {
	position, _ := m.core.Position()
	return position
}

func (m *model) act() {
	switch status := m.core.Status(); {
	case m.faulty && m.oneIn(6):
		m.disturb()
	case status.ReadFrom >= 0 && status.ReadFrom < logEnd && m.oneIn(3):
		m.read(status.ReadFrom)
	case !status.Due.IsZero() && m.oneIn(4):
		m.log("wait")
		m.now = status.Due
	case m.stream.Len() > 0:
		m.endStream()
	case len(m.out) > 0:
		m.advance(pick(m, m.tasks()...))
	}
	m.step(core.Event{Kind: core.Tick})
}

// tasks lists those that are out, oldest first: all of them, or those in some stages.
func (m *model) tasks(in ...stage) []*core.Task {
	tasks := slices.SortedFunc(maps.Keys(m.out), func(a, b *core.Task) int { return cmp.Compare(a.First, b.First) })
	return slices.DeleteFunc(tasks, func(t *core.Task) bool { return len(in) > 0 && !slices.Contains(in, m.out[t]) })
}

func (m *model) disturb() {
	offset := min(m.position()+m.rand.Int64N(8), logEnd-1)
	action := pick(m, "evict", "evict", "evict", "unload", "pause", "commit", "allow", "lose", "release", "restart")
	m.log("%s (%d)", action, offset)
	switch action {
	case "evict":
		m.step(append(m.recall(), core.Event{Kind: core.Evicted})...)
	case "unload":
		m.step(core.Event{Kind: core.Unloaded})
	case "pause":
		m.step(append(m.recall(), core.Event{Kind: core.Paused, Flag: true}, core.Event{Kind: core.Tick})...)
		m.step(core.Event{Kind: core.Paused, Flag: m.oneIn(8)})
	case "commit":
		m.step(append(m.recall(), core.Event{Kind: core.Committing, Flag: m.oneIn(4)})...)
	case "allow":
		m.step(core.Event{Kind: core.Allowed, N: pick(m, 1, 4, logEnd)})
	case "lose":
		m.lost[offset], m.lostLater = true, true
	case "release":
		m.failures.Release(offset, pick(m, core.Skip, core.DeadLetter))
		m.step(core.Event{Kind: core.Released})
	case "restart":
		m.restart()
	}
}

func (m *model) read(from int64) {
	run := &core.Run{From: from, Next: min(from+1+m.rand.Int64N(12), logEnd)}
	var records []kafka.Record
	for _, r := range m.records[from:run.Next] {
		if !m.lost[r.Offset] {
			records, run.Keys = append(records, r), append(run.Keys, uint64(r.Key[0]))
		}
	}
	run.Batch = wire.BatchOf(records...)
	run.Memory = m.allocate(run.Batch)
	m.log("read %d..%d: %s", from, run.Next-1, ranges(offsetsIn(run.Batch)))
	m.step(core.Event{Kind: core.Read, Run: run})
}

func (m *model) allocate(b wire.Batch) *memory {
	memory := &memory{b}
	m.unfreed[memory] = true
	return memory
}

func (m *model) endStream() {
	records := slices.Collect(m.stream.All())
	e := core.Event{Kind: core.Streamed, N: m.rand.IntN(len(records) + 1)}
	m.log("streamed %d", e.N)
	for _, r := range records[:e.N] {
		m.checkCall(r)
		m.stages[r.Offset] = finished
	}
	if e.N < len(records) && m.oneIn(2) {
		m.checkCall(records[e.N])
		e.Task = core.RecordTask(&records[e.N])
		m.move(e.Task, running)
	}
	m.stream = wire.Batch{}
	m.step(e)
	if e.Task != nil {
		m.advance(e.Task)
	}
}

// checkCall checks a record whose call begins, or those of a batch.
func (m *model) checkCall(records ...kafka.Record) {
	for _, r := range records {
		m.checkIntact(r)
		m.check(m.stages[r.Offset] <= queued, "%d is called again, in stage %d", r.Offset, m.stages[r.Offset])
		for _, earlier := range m.records[:r.Offset] {
			stage := m.stages[earlier.Offset]
			mayPass := m.lost[earlier.Offset] || stage >= finished || slices.ContainsFunc(records, func(r kafka.Record) bool { return r.Offset == earlier.Offset })
			switch {
			case m.cfg.Unordered:
				mayPass = true
			case m.cfg.ByKey():
				mayPass = mayPass || earlier.Key[0] != r.Key[0]
			default:
				mayPass = mayPass || stage > running
			}
			if !mayPass {
				m.check(false, "%d overtakes %d", r.Offset, earlier.Offset)
			}
		}
	}
}

func (m *model) checkIntact(records ...kafka.Record) {
	for _, r := range records {
		m.check(bytes.Equal(r.Value, m.records[r.Offset].Value), "the memory of %d was freed while in use", r.Offset)
	}
}

// move puts a task's records in a stage.
func (m *model) move(t *core.Task, to stage) {
	for _, r := range recordsOf(t) {
		m.stages[r.Offset] = to
	}
	m.out[t] = to
	if to == unfinished || to >= finished {
		delete(m.out, t)
	}
}

// advance takes a task one stage further.
func (m *model) advance(t *core.Task) {
	m.checkIntact(recordsOf(t)...)
	switch stage := m.out[t]; {
	case stage == queued:
		if len(m.tasks(running)) < m.cfg.Concurrency {
			t = m.tasks(queued)[0]
			m.log("begin %s", describe(t))
			m.checkCall(recordsOf(t)...)
			m.move(t, running)
		}
	case stage == running && m.oneIn(4):
		m.log("deferred %s", describe(t))
		m.move(t, awaitingAck)
		m.step(core.Event{Kind: core.Deferred, Task: t})
	case stage == running || stage == awaitingAck:
		m.endCall(t)
	default:
		e, next := core.Event{Kind: core.Written, Task: t}, finished
		if m.faulty && m.oneIn(4) {
			e.Outcome, next = core.Classify(errBoom), unfinished
		} else if stage == storing {
			next = setAside
		}
		m.log("written %s: %v", describe(t), e.Outcome == nil)
		m.move(t, next)
		m.step(e)
	}
}

func (m *model) endCall(t *core.Task) {
	records := recordsOf(t)
	e := core.Event{Kind: core.Returned, Task: t}
	if m.faulty && m.oneIn(3) {
		at := pick(m, records...).Offset
		e.Outcome = core.Classify(pick(m, errBoom, errBoom, core.ErrUntried, core.Poison(errBoom), core.RetryAfter(time.Hour, errBoom),
			core.FailedAt(at, errBoom), core.FailedAt(at, core.Poison(errBoom)), core.Postpone(at, time.Minute)))
		if m.oneIn(20) {
			e.Outcome = core.Crash(errBoom)
		}
		records = slices.DeleteFunc(records, func(r kafka.Record) bool { return r.Offset >= e.Outcome.Offset })
	}
	m.log("returned %s: %+v", describe(t), e.Outcome)
	m.move(t, unfinished)
	if len(records) > 0 && m.oneIn(4) {
		e.Output, records = m.allocate(wire.Batch{}), nil
	}
	for _, r := range records {
		m.stages[r.Offset] = finished
	}
	m.step(e)
	if e.Outcome != nil && e.Outcome.Crashed {
		m.restart()
	}
}

func (m *model) recall() (events []core.Event) {
	for _, t := range m.tasks(queued) {
		m.move(t, unfinished)
		events = append(events, core.Event{Kind: core.Recalled, Task: t})
	}
	return events
}

// close ends the epoch, lets its calls return, and checks that no memory is left.
func (m *model) close() {
	m.step(append(m.recall(), core.Event{Kind: core.Closed})...)
	position := m.position()
	for _, t := range m.tasks(running) {
		m.checkIntact(recordsOf(t)...)
		m.step(core.Event{Kind: core.Returned, Task: t, Output: m.allocate(wire.Batch{})})
	}
	if m.stream.Len() > 0 {
		m.checkIntact(slices.Collect(m.stream.All())...)
		m.step(core.Event{Kind: core.Streamed, N: m.stream.Len()})
	}
	m.check(len(m.unfreed) == 0, "%d buffers were never freed", len(m.unfreed))
	m.check(m.position() == position, "the position moved after the close")
}

// restart repeats what lies past the position, but for the records that were set aside, or are in the map.
func (m *model) restart() {
	m.close()
	if m.oneIn(4) {
		m.done = m.done[:m.rand.IntN(len(m.done)+1)] // the commit had no room for the rest
	}
	for offset := m.position(); offset < logEnd; offset++ {
		if m.stages[offset] != setAside && !m.isDone(offset) {
			m.stages[offset] = unfinished
		}
	}
	m.log("inherited %v", m.done)
	m.cfg.Finished = slices.Clone(m.done)
	clear(m.out)
	m.core, m.stream = core.New(m.cfg, m.failures, m.position(), m.now), wire.Batch{}
}

func (m *model) step(events ...core.Event) {
	before, recall := m.position(), false
	for _, e := range m.core.Step(m.now, events...) {
		recall = recall || e.Kind == core.Recall
		m.carryOut(e)
	}
	position := m.position()
	m.check(position >= before, "the position went back from %d to %d", before, position)
	for offset := before; offset < position; offset++ {
		m.check(m.lost[offset] && m.stages[offset] == unfinished || m.stages[offset] >= finished, "the position passed %d", offset)
	}
	if !m.core.Closed() {
		m.checkMap()
	}
	if recall {
		m.step(m.recall()...)
	}
}

func (m *model) isDone(offset int64) bool {
	return slices.ContainsFunc(m.done, func(r offsetmap.Range) bool { return r.From <= offset && offset < r.To })
}

// checkMap checks that the map has every record that was finished past the position, and no other.
func (m *model) checkMap() {
	m.done = offsetmap.Merge(append(m.done, m.core.TakeFinished()...), m.position())
	if m.cfg.LookAhead.MapChars == 0 {
		m.check(len(m.done) == 0, "there is a map: %v", m.done)
		return
	}
	// In order, acks may be outstanding in any number. Records that are lost while they are dropped may leave holes.
	if !m.core.Strict() && !m.lostLater {
		_, held := (&offsetmap.Map{Ranges: m.done, Epochs: []offsetmap.Epoch{{}}}).Encode(m.position(), m.cfg.LookAhead.MapChars)
		m.check(held == len(m.done), "the commit holds %d of %v", held, m.done)
	}
	_, known := m.core.Position()
	for offset := m.position(); known && offset < logEnd; offset++ {
		if stage := m.stages[offset]; m.isDone(offset) {
			m.check(stage >= finished || stage == unfinished && m.lost[offset], "%d is in the map, in stage %d", offset, stage)
		} else {
			m.check(stage != finished, "%d is finished, and not in the map", offset)
		}
	}
}

func (m *model) carryOut(e core.Effect) {
	if e.Memory != nil {
		memory := e.Memory.(*memory)
		m.check(m.unfreed[memory], "a buffer is freed twice")
		delete(m.unfreed, memory)
		memory.Release()
	}
	if e.Task != nil {
		m.log("  effect %d for %s", e.Kind, describe(e.Task))
		for _, r := range recordsOf(e.Task) {
			m.check(m.stages[r.Offset] == unfinished, "%d is handed out again, in stage %d", r.Offset, m.stages[r.Offset])
		}
		m.move(e.Task, map[core.EffectKind]stage{core.Call: queued, core.Write: writing, core.Store: storing}[e.Kind])
	}
	m.check(e.Kind != core.Fail, "the consumer is stopped")
	if e.Kind == core.Stream {
		m.stream = *e.Batch
	}
	if e.Kind == core.Report {
		if skipped, ok := e.Event.(telemetry.RecordSkipped); ok {
			m.log("  skipped %d", skipped.Offset)
			m.check(m.stages[skipped.Offset] == unfinished, "%d is skipped in stage %d", skipped.Offset, m.stages[skipped.Offset])
			m.stages[skipped.Offset] = setAside
		}
	}
}
