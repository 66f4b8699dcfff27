package sim_test

import (
	"bytes"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/troupe-go/troupe"
	"github.com/troupe-go/troupe/conformance/history"
	"github.com/troupe-go/troupe/internal/envelope"
)

// origin is where a record lies.
type origin struct {
	troupe.TopicPartition
	offset int64
}

func originOf(r troupe.Record) origin {
	return origin{troupe.TopicPartition{Topic: r.Topic, Partition: r.Partition}, r.Offset}
}

func placeOf(r *kgo.Record) origin {
	return origin{troupe.TopicPartition{Topic: r.Topic, Partition: r.Partition}, r.Offset}
}

func (o origin) encode() []byte { return fmt.Appendf(nil, "%v@%d", o.TopicPartition, o.offset) }

// fate is a set of things that have happened to a record.
type fate uint8

const (
	succeeded fate = 1 << iota
	// blamed: a call of it went wrong by the handler's own doing.
	blamed
	skipped
	deadLettered
	retried
	// passed: a seek went past it.
	passed
	// parked: its key was parked for it.
	parked
	// condemned: an operator has released it and what was parked behind it.
	condemned
)

var fateNames = map[fate]string{skipped: "skipped", deadLettered: "dead-lettered", retried: "sent to the retry topic"}

// fates is what a run knows beyond its history.
type fates struct {
	noting     sync.Mutex
	of         map[origin]fate
	counts     tally
	complaints []string
	// firstComplaint says where in the journal to look.
	firstComplaint history.Event
}

func (f *fates) mark(o origin, with fate) {
	f.noting.Lock()
	defer f.noting.Unlock()
	f.of[o] |= with
}

func (f *fates) count(what string) {
	f.noting.Lock()
	defer f.noting.Unlock()
	f.counts[what]++
}

// saw reports whether something has been counted so far.
func (f *fates) saw(what string) bool {
	f.noting.Lock()
	defer f.noting.Unlock()
	return f.counts[what] > 0
}

// complain fails the run for something that the history's rules do not cover.
func (w *world) complain(format string, args ...any) {
	w.complainAt(history.Event{At: time.Now().Add(time.Millisecond).UnixNano()}, format, args...)
}

func (w *world) complainAt(where history.Event, format string, args ...any) {
	text := fmt.Sprintf(format, args...)
	w.noting.Lock()
	defer w.noting.Unlock()
	if len(w.complaints) == 0 {
		w.remark("", func() string { return "FAILED: " + text })
		w.firstComplaint = where
	}
	w.complaints = append(w.complaints, text)
}

// read returns a topic's committed records, through franz-go.
func (w *world) read(topic string) []*kgo.Record {
	for _, p := range w.Fake.PartitionInfos(topic) {
		if p.HighWatermark > 0 {
			return w.ReadAll(topic)
		}
	}
	return nil
}

func (w *world) entryOf(r *kgo.Record) origin {
	entry, err := envelope.Decode(r.Value)
	if err != nil {
		w.complain("%s: %v", placeOf(r).encode(), err)
	}
	return originOf(entry.Record)
}

// readLog returns the input as the checker takes it, once it has checked that each record ended up where it should.
func (w *world) readLog() *history.Log {
	outputs, letters := map[string]int{}, map[origin]int{}
	var written []string
	for _, r := range slices.Concat(w.read(output), w.read(stalledOutput)) {
		name := string(bytes.TrimRight(r.Value, "\x00"))
		outputs[name]++
		written = append(written, name)
	}
	for _, r := range w.read(deadLetters) {
		letters[w.entryOf(r)]++
	}
	for _, r := range w.read(retries) {
		w.of[w.entryOf(r)] |= w.of[placeOf(r)]
	}
	log := &history.Log{ByKey: w.Concurrency > 1 || w.Parks || w.keyed()}
	records, origins, condemnedKeys := w.read(input), map[string]origin{}, map[string]bool{}
	keyOf := func(r *kgo.Record) string { return fmt.Sprintf("%d/%s", r.Partition, w.orderingKey(r)) }
	for _, r := range records {
		condemnedKeys[keyOf(r)] = condemnedKeys[keyOf(r)] || w.of[placeOf(r)]&condemned != 0
	}
	var previous *kgo.Record
	for _, r := range records {
		o := placeOf(r)
		fate, name := w.of[o], string(o.encode())
		origins[name] = o
		if condemnedKeys[keyOf(r)] {
			fate |= blamed
		}
		log.Add(input, r.Partition, r.Offset, w.orderingKey(r), history.Digest(r.Key, r.Value))
		for range letters[o] {
			log.AddOutput(input, r.Partition, r.Offset)
		}
		where := history.Event{Topic: input, Partition: r.Partition}
		switch {
		case previous != nil && previous.Partition == r.Partition && bytes.Compare(previous.Value, r.Value) >= 0:
			w.complainAt(where, "%s: the producer wrote %.7s after %.7s", name, r.Value, previous.Value)
		case fate&blamed == 0 && (fate&(skipped|deadLettered|retried|parked) != 0 || letters[o] > 0):
			w.complainAt(where, "%s was set aside, though no call of it went wrong", name)
		case fate&(skipped|passed) != 0 || letters[o] > 0:
		case fate&succeeded == 0:
			w.complainAt(where, "%s never succeeded, and is no dead letter", name)
		case w.Output != "none" && outputs[name] == 0:
			w.complainAt(where, "%s has no output", name)
		}
		previous = r
	}
	addOutput := log.AddOutput
	if w.exactlyOnce() && w.keepsKeyOrder() && !w.acksOverlap() {
		addOutput = log.AddOrderedOutput
	}
	for _, name := range written {
		if o, known := origins[name]; known {
			addOutput(input, o.Partition, o.offset)
		} else {
			w.complain("%s has output, and is not in the input", name)
		}
	}
	w.noteParked(log)
	return log
}

func (w *world) judge(totals tally) {
	opts := history.Options{Grace: sessionTimeout + heartbeat, Settle: settle, AllCommits: true, ExactlyOnce: w.exactlyOnce()}
	opts.FinishedOffsets = !w.exactlyOnce() || w.keyed()
	opts.GatedDrains = w.PerSecond > 0 && !opts.FinishedOffsets
	opts.KeyOrder, opts.Parks, opts.Queue = w.keepsKeyOrder(), w.Parks, w.shares()
	opts.LateCommits = w.Assignor == "consumer" && w.Network
	opts.Stores = w.Then == "dead_letter" || w.RetryTopic || w.Releases || w.besieged()
	if w.besieged() {
		opts.Progress = progress
	}
	if w.keyed() {
		w.judgeState()
	}
	checker := history.NewChecker(w.readLog(), opts)
	for _, l := range w.lines {
		if l.remark == nil {
			checker.Observe(l.Event)
		}
	}
	report := checker.Report()
	first := w.firstComplaint
	var failures []string
	for i, v := range report.Violations {
		failures = append(failures, v.Error())
		if i == 0 {
			first = v.Event
		}
	}
	const most = 5
	failures = slices.Concat(failures[:min(len(failures), most)], w.complaints[:min(len(w.complaints), most)])
	if len(failures) > 0 {
		w.t.Errorf("seed %d, with %v:\n%s\n%+v\n%s", w.seed, w.names(), strings.Join(failures, "\n"), w.plan, w.excerpt(first))
	}

	for what, n := range w.counts {
		totals[what] += n
	}
	for _, what := range []string{"runs", "runs with assignor " + w.Assignor, "runs with handler " + w.Handler, "runs with output " + w.Output} {
		totals[what]++
	}
	for _, name := range w.names() {
		totals["runs with "+name]++
	}
	if w.faultless() && len(w.names()) == 0 {
		totals["runs without faults"]++
	}
	totals["records"] += report.Records
	totals["records finished again after a fault"] += report.Duplicates
	totals["ownerships"] += report.Ownerships
	totals["commits"] += report.Commits
}
