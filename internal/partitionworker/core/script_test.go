package core_test

import (
	"errors"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/troupe-go/troupe/internal/offsetmap"
	"github.com/troupe-go/troupe/internal/partitionworker/core"
	"github.com/troupe-go/troupe/internal/wire"
	"github.com/troupe-go/troupe/kafka"
	"github.com/troupe-go/troupe/telemetry"
)

var rewrite = flag.Bool("rewrite", false, "replace the expected output in testdata with the actual output")

var errBoom = errors.New("boom")

// TestScripts runs the scripts in testdata, whose README describes them.
func TestScripts(t *testing.T) {
	paths, err := filepath.Glob("testdata/*.txt")
	if err != nil || len(paths) == 0 {
		t.Fatalf("found no scripts: %v", err)
	}
	for _, path := range paths {
		t.Run(filepath.Base(path), func(t *testing.T) {
			text, err := os.ReadFile(path)
			if err != nil {
				t.Fatal(err)
			}
			want := strings.Split(string(text), "\n")
			got := (&script{t: t}).run(want)
			if *rewrite {
				if err := os.WriteFile(path, []byte(strings.Join(got, "\n")), 0o600); err != nil {
					t.Fatal(err)
				}
				return
			}
			for i := range max(len(got), len(want)) {
				if i >= len(got) || i >= len(want) || got[i] != want[i] {
					t.Fatalf("%s:%d: got\n%s", path, i+1, strings.Join(got[max(0, i-4):min(len(got), i+4)], "\n"))
				}
			}
		})
	}
}

// named is a run's or an output's memory.
type named string

func (named) Release() { panic("the core must leave that to its runner") }

// script stands in for a runner.
type script struct {
	t        *testing.T
	cfg      core.Config
	core     *core.Core
	failures *core.Failures
	now      time.Time
	// keys has a letter for each offset, and repeats. size is that of a value.
	keys string
	size int
	// out holds the tasks that the core has handed out, by their first offset.
	out    map[int64]*core.Task
	stream wire.Batch
	// done is the offsets that are finished past the position.
	done  []offsetmap.Range
	lines []string
}

// run returns the lines with the output of each command in place of what was expected.
func (s *script) run(lines []string) []string {
	for _, line := range lines {
		if strings.HasPrefix(line, " ") {
			continue
		}
		s.lines = append(s.lines, line)
		if words := strings.Fields(line); len(words) > 0 && words[0] != "#" {
			s.command(words[0], words[1:])
			s.step(core.Event{Kind: core.Tick})
			s.printStatus()
		}
	}
	return s.lines
}

func (s *script) command(name string, args arguments) {
	switch name {
	case "new":
		s.configure(args)
		s.done = nil
		s.start(0)
	case "restart":
		s.step(core.Event{Kind: core.Closed})
		position, _ := s.core.Position()
		s.start(position)
	case "read":
		s.read(args)
	case "streamed":
		s.streamed(args.numbers()[0], args.has("called"))
	case "shortened":
		s.step(core.Event{Kind: core.Shortened, N: int(args.numbers()[0])})
	case "ok", "fail", "deferred", "recalled", "written", "unwritten":
		for _, offset := range args.numbers() {
			s.result(name, offset, args)
		}
	case "timeout":
		t := s.out[args.numbers()[0]]
		s.print(s.core.Crash(s.now, t.First, t.Last, core.Crash(errBoom), core.Action(args.text("release", ""))))
	case "release":
		if !s.failures.Release(args.numbers()[0], core.Action(args[1])) {
			s.printf("refused")
		}
		s.step(core.Event{Kind: core.Released})
	case "wait":
		s.now = s.now.Add(duration(args[0]))
	case "allow":
		s.step(core.Event{Kind: core.Allowed, N: int(args.numbers()[0])})
	default:
		e, known := plainEvents[name]
		if !known {
			s.t.Fatalf("%q is no command", name)
		}
		s.step(e)
	}
}

var plainEvents = map[string]core.Event{
	"pause": {Kind: core.Paused, Flag: true}, "resume": {Kind: core.Paused},
	"commit": {Kind: core.Committing, Flag: true}, "committed": {Kind: core.Committing},
	"drain": {Kind: core.Draining}, "hurry": {Kind: core.Draining, Flag: true},
	"withdraw": {Kind: core.Withdrawn}, "evict": {Kind: core.Evicted}, "close": {Kind: core.Closed},
}

func (s *script) configure(args arguments) {
	s.cfg = core.Config{
		Batches: args.has("batches"), OverlapStores: args.has("overlap"),
		Unordered: args.has("unordered") || args.has("shared"), Shared: args.has("shared"),
		Concurrency: args.number("concurrency", 1), StreamLimit: args.number("stream", 0),
		LookAhead: core.LookAhead{MapChars: args.number("map", 0)},
	}
	s.keys, s.size, s.now = args.text("keys", "a"), args.number("size", 1), time.Unix(0, 0)
	s.failures = core.NewFailures(core.Policy{
		Attempts: args.number("attempts", 2), Backoff: tenthPerFailure,
		Then: core.Action(args.text("then", "hold")), OnDecode: core.Action(args.text("on_decode", "hold")),
	})
}

func tenthPerFailure(failures int) time.Duration { return time.Duration(failures) * time.Second / 10 }

func (s *script) start(from int64) {
	s.cfg.Finished = slices.Clone(s.done)
	s.core, s.out = core.New(s.cfg, s.failures, from, s.now), map[int64]*core.Task{}
}

func (s *script) read(args arguments) {
	offsets := args.numbers()
	run := &core.Run{From: offsets[0], Next: offsets[len(offsets)-1] + 1, Memory: named("run " + args[0])}
	run.Redelivered = int32(args.number("redelivered", 0))
	if run.OtherLog = args.has("other_log"); run.OtherLog {
		s.done = nil
	}
	lost := arguments(strings.Split(args.text("lost", ""), ",")).numbers()
	var records []kafka.Record
	for _, offset := range offsets {
		if !slices.Contains(lost, offset) {
			records = append(records, kafka.Record{Offset: offset, Value: make([]byte, s.size)})
			run.Keys = append(run.Keys, uint64(s.keys[int(offset)%len(s.keys)]))
		}
	}
	run.Batch = wire.BatchOf(records...)
	s.step(core.Event{Kind: core.Read, Run: run})
}

// streamed ends a stream. If the next record was called too, the next command has to give its result.
func (s *script) streamed(n int64, called bool) {
	e := core.Event{Kind: core.Streamed, N: int(n)}
	if called {
		e.Task = core.RecordTask(&slices.Collect(s.stream.All())[n])
		s.out[e.Task.First] = e.Task
	}
	s.step(e)
}

func (s *script) result(name string, offset int64, args arguments) {
	e := core.Event{Task: s.out[offset], Flag: args.has("staged")}
	if e.Task == nil {
		s.t.Fatalf("%s: no task is out at offset %d, after\n%s", name, offset, strings.Join(s.lines[max(0, len(s.lines)-12):], "\n"))
	}
	e.Kind = map[string]core.EventKind{
		"ok": core.Returned, "fail": core.Returned, "deferred": core.Deferred, "recalled": core.Recalled,
		"written": core.Written, "unwritten": core.Written,
	}[name]
	if name == "fail" || name == "unwritten" {
		e.Outcome = outcomeOf(offset, args)
	}
	if args.has("output") {
		e.Output = named("output")
	}
	if e.Kind != core.Deferred {
		delete(s.out, offset)
	}
	s.step(e)
}

func outcomeOf(offset int64, args arguments) *core.Outcome {
	err := errBoom
	for word, verdict := range map[string]func(error) error{"poison": core.Poison, "terminal": core.Terminal, "undecodable": core.Undecodable} {
		if args.has(word) {
			err = verdict(err)
		}
	}
	if delay := args.text("retry_after", ""); delay != "" {
		err = core.RetryAfter(duration(delay), err)
	}
	switch at, delay := int64(args.number("at", -1)), args.text("postpone", ""); {
	case args.has("untried"):
		err = core.ErrUntried
	case args.has("panic"):
		return core.Crash(err)
	case delay != "":
		err = core.Postpone(max(at, offset), duration(delay))
	case at >= 0:
		err = core.FailedAt(at, err)
	}
	return core.Classify(err)
}

func (s *script) step(e core.Event) { s.print(s.core.Step(s.now, e)) }

func (s *script) print(effects []core.Effect) {
	var calls []string
	for _, e := range effects {
		if e.Task != nil {
			s.out[e.Task.First] = e.Task
		}
		switch e.Kind {
		case core.Call:
			call := describe(e.Task)
			if e.Task.Retries > 0 {
				call += fmt.Sprintf("(retry %d)", e.Task.Retries)
			}
			calls = append(calls, call)
		case core.Stream:
			s.stream = *e.Batch
			s.printf("stream %s", ranges(offsetsIn(s.stream)))
		case core.Recall:
			s.printf("recall")
		case core.Write:
			s.printf("write the %s of %s", e.Memory, describe(e.Task))
		case core.Store:
			s.printf("store %s as %s, attempts %d", describe(e.Task), e.Detail.Action, e.Detail.History.Attempts)
		case core.Free:
			s.printf("free %s", e.Memory)
		case core.StopReading:
			s.printf("stop reading")
		case core.Report:
			s.printReport(e.Event)
		case core.Refund:
			s.printf("refund %d restarts", e.Detail.N)
		case core.Fail:
			s.printf("stop the consumer at %d: %v", e.Detail.Offset, e.Detail.Err)
		}
	}
	if len(calls) > 0 {
		s.printf("call %s", strings.Join(calls, " "))
	}
}

func (s *script) printReport(event telemetry.Event) {
	switch e := event.(type) {
	case telemetry.HandlerFailed:
		s.printf("report %d..%d failed, attempts %d", e.Offset, e.LastOffset, e.Attempts)
	case telemetry.PartitionHeld:
		s.printf("report %d held", e.Offset)
	case telemetry.RecordSkipped:
		s.printf("report %d skipped", e.Offset)
	case telemetry.SetAsideFailed:
		s.printf("report %d not stored, writes %d", e.Offset, e.Writes)
	default:
		s.printf("report %+v", e)
	}
}

func (s *script) printStatus() {
	position, known := s.core.Position()
	status := s.core.Status()
	state, _ := s.failures.Status(position)
	var facts []string
	note := func(holds bool, format string, args ...any) {
		if holds {
			facts = append(facts, fmt.Sprintf(format, args...))
		}
	}
	note(known, "position %d", position)
	note(!known, "streaming")
	note(state != telemetry.Running, "%s", state)
	note(status.Ahead > 0, "%d ahead", status.Ahead)
	if finished := s.core.TakeFinished(); s.cfg.Shared {
		withdrawn := s.core.TakeWithdrawn()
		note(len(finished) > 0, "finished %s", ranges(offsetsOf(finished)))
		note(len(withdrawn) > 0, "withdrawn %s", ranges(offsetsOf(withdrawn)))
	} else {
		s.done = offsetmap.Merge(append(s.done, finished...), position)
		note(len(s.done) > 0, "map %s", ranges(offsetsOf(s.done)))
	}
	note(status.MapFull, "map full")
	note(!status.Due.IsZero(), "due in %v", status.Due.Sub(s.now))
	note(status.ReadFrom >= 0, "wants %d", status.ReadFrom)
	note(status.Crowded, "crowded")
	note(status.Drained, "drained")
	s.printf("= %s", strings.Join(facts, ", "))
}

func (s *script) printf(format string, args ...any) {
	s.lines = append(s.lines, "    "+fmt.Sprintf(format, args...))
}

// recordsOf returns what the handler would be given.
func recordsOf(t *core.Task) []kafka.Record {
	if t.Batch.Len() > 0 {
		return slices.Collect(t.Batch.All())
	}
	return []kafka.Record{t.Record}
}

func describe(t *core.Task) string {
	if t.Batch.Len() > 0 {
		return "[" + ranges(offsetsIn(t.Batch)) + "]"
	}
	return strconv.FormatInt(t.Record.Offset, 10)
}

func offsetsIn(b wire.Batch) (offsets []int64) {
	for r := range b.All() {
		offsets = append(offsets, r.Offset)
	}
	return offsets
}

func offsetsOf(all []offsetmap.Range) (offsets []int64) {
	for _, r := range all {
		for offset := r.From; offset < r.To; offset++ {
			offsets = append(offsets, offset)
		}
	}
	return offsets
}

// ranges writes 1, 2, 3 and 5 as "1..3 5".
func ranges(offsets []int64) string {
	var parts []string
	for len(offsets) > 0 {
		n := 1
		for n < len(offsets) && offsets[n] == offsets[n-1]+1 {
			n++
		}
		part := strconv.FormatInt(offsets[0], 10)
		if n > 1 {
			part += ".." + strconv.FormatInt(offsets[n-1], 10)
		}
		parts, offsets = append(parts, part), offsets[n:]
	}
	return strings.Join(parts, " ")
}

// arguments are words, name=value pairs, numbers and ranges such as 1..3.
type arguments []string

func (a arguments) has(word string) bool { return slices.Contains(a, word) }

func (a arguments) text(name, otherwise string) string {
	for _, arg := range a {
		if value, found := strings.CutPrefix(arg, name+"="); found {
			return value
		}
	}
	return otherwise
}

func (a arguments) number(name string, otherwise int) int {
	return must(strconv.Atoi(a.text(name, strconv.Itoa(otherwise))))
}

func (a arguments) numbers() (all []int64) {
	for _, arg := range a {
		from, to, isRange := strings.Cut(arg, "..")
		first, err := strconv.ParseInt(from, 10, 64)
		if err != nil {
			continue
		}
		last := first
		if isRange {
			last = must(strconv.ParseInt(to, 10, 64))
		}
		for n := first; n <= last; n++ {
			all = append(all, n)
		}
	}
	return all
}

func duration(text string) time.Duration { return must(time.ParseDuration(text)) }

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}
