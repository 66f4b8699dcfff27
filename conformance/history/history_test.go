package history_test

import (
	"bytes"
	"fmt"
	"io"
	"maps"
	"slices"
	"strconv"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/troupe-go/troupe/conformance/history"
)

// The log of every script. Offset 3 is a marker, and the keys alternate.
var visible = []int64{0, 1, 2, 4, 5}

func digest(offset int64) uint32 { return history.Digest(fmt.Append(nil, offset)) }

// check runs a script of events, a second apart: "member kind offsets", where "-" is no member. A Run has the offsets
// as listed, and "corrupt" before them spoils it. "handled" is a call that starts and finishes, and "output", "ordered"
// and "parked" add to the Log. "elsewhere" is in another partition, "long" lasts for a minute, and "wait" lets ten seconds pass.
func check(script string, byKey bool, opts history.Options) history.Report {
	log := &history.Log{ByKey: byKey}
	for i, offset := range visible {
		log.Add("t", 0, offset, []byte{byte(i % 2)}, digest(offset))
	}
	opts.Grace, opts.Settle = 3*time.Second, 2*time.Second
	checker := history.NewChecker(log, opts)
	notes := map[history.Kind]func(string, int32, int64){"output": log.AddOutput, "ordered": log.AddOrderedOutput, "parked": log.AddParked}
	var now time.Duration
	for line := range strings.SplitSeq(script, ";") {
		words := strings.Fields(line)
		if words[0] == "wait" {
			now += 10 * time.Second
			continue
		}
		now += time.Second
		e := history.Event{At: int64(now), Member: strings.Trim(words[0], "-"), Kind: history.Kind(words[1]), Topic: "t"}
		for _, word := range words[2:] {
			switch offset, _ := strconv.ParseInt(word, 10, 64); word {
			case "corrupt":
				e.Sum++
			case "same":
				e.SameCall = true
			case "elsewhere":
				e.Partition = 1
			case "long":
				e.Until = int64(now + time.Minute)
			case "slow":
				e.Since = 1
			default:
				e.Offset = offset
				e.Add(offset, digest(offset))
				if note := notes[e.Kind]; note != nil {
					note("t", 0, offset)
				}
			}
		}
		if e.Kind == "handled" {
			e.Kind = history.Started
			checker.Observe(e)
			e.Kind = history.Finished
		}
		if notes[e.Kind] == nil {
			checker.Observe(e)
		}
	}
	return checker.Report()
}

// overtaken is a hand-over after which the new owner has committed first.
const overtaken = "a assigned; a handled 0; a released; - fault; b assigned; b handled 0 1; b committed 2; "

func TestEachPlantedViolationIsCaughtAndItsLawfulTwinPasses(t *testing.T) {
	const lateSeek = "a assigned; a handled 0 1; a committed 2; a seeked 1; a released; b assigned; a committed 1; "
	const handedOver = "a assigned; a handled 0 1; a committed 1; a released; b assigned; "
	const waiting = "a assigned; - produced 0 1; "
	const unfinished = "a assigned; a started 0; a deferred 0; a started 1; a failed 1; a truncated 2; "
	const ahead = "a assigned; a started 0; a deferred 0; a handled 1; a committed 0; a died; b assigned; "
	mapped := history.Options{FinishedOffsets: true}
	progress, once := history.Options{Progress: 5 * time.Second}, history.Options{ExactlyOnce: true}
	// The keys have the offsets 0, 2, 5 and 1, 4.
	const parked = "- parked 0 2; a assigned; a started 0; a failed 0; a handled 1; a committed 4; "
	const drained = parked + "a handled 0; a handled 2; "
	parks, parksOnce := history.Options{KeyOrder: true, Parks: true}, history.Options{KeyOrder: true, Parks: true, ExactlyOnce: true}
	for _, c := range []struct {
		name            string
		rule            history.Rule
		planted, lawful string
		byKey           bool
		opts            history.Options
	}{
		{name: "changed content", rule: history.Integrity, planted: "a assigned; a handled corrupt 0 1", lawful: "a assigned; a handled 0 1"},
		{name: "shuffled batch", rule: history.Integrity, planted: "a assigned; a handled 0 2 1 4", lawful: "a assigned; a handled 0 1 2 4"},
		{name: "marker alone", rule: history.Visibility, planted: "a assigned; a handled 0 1 2; a handled 3", lawful: "a assigned; a handled 0 1 2; a handled 4"},
		{name: "marker in a batch", rule: history.Visibility, planted: "a assigned; a handled 0 1 2 3 4", lawful: "a assigned; a handled 0 1 2 4"},
		{name: "past the log", rule: history.Visibility, planted: "a assigned; a handled 0 1 2 4 5 6", lawful: "a assigned; a handled 0 1 2 4 5"},
		{name: "gap between calls", rule: history.Order, planted: "a assigned; a handled 0; a handled 2", lawful: "a assigned; a handled 0; a handled 1"},
		{name: "gap in a batch", rule: history.Order, planted: "a assigned; a handled 0 2", lawful: "a assigned; a handled 0 1 2"},
		{name: "two calls at once", rule: history.Order, planted: "a assigned; a started 0; a started 1", lawful: "a assigned; a started 0; a started same 1"},
		{name: "past a failure that is not being stored", rule: history.Order, opts: history.Options{Stores: true}, planted: "a assigned; a started 0; a failed 0; a handled 1; a handled 0", lawful: "a assigned; a started 0; a failed 0; a handled 1; a settled 0"},
		{name: "past a failure", rule: history.Order, planted: "a assigned; a started 0; a failed 0; a handled 1", lawful: "a assigned; a started 0; a failed 0; a settled 0; a handled 1"},
		{name: "needless repeat", rule: history.Order, planted: "a assigned; b fault; a handled 0; a handled 0", lawful: "a assigned; a fault; a handled 0; a handled 0"},
		{name: "repeat below a commit", rule: history.Order, planted: "a assigned; a handled 0 1; a committed 1; a fault; a handled 0", lawful: "a assigned; a handled 0 1; a committed 1; a fault; a handled 1"},
		{name: "backwards", rule: history.Order, planted: "a assigned; a handled 0 1; a died; b assigned; b handled 1; b handled 0", lawful: "a assigned; a handled 0 1; a died; b assigned; b handled 0; b handled 1"},
		{name: "key overtaken", rule: history.Order, byKey: true, planted: "a assigned; a started 0; a handled 2", lawful: "a assigned; a handled 1; a started 0; a handled 4"},
		{name: "live record passes its parked key", rule: history.KeyOrder, byKey: true, opts: parks, planted: parked + "a handled 5", lawful: parked + "a handled 4"},
		{name: "new owner forgets a parked key", rule: history.KeyOrder, byKey: true, opts: parks, planted: parked + "a died; b assigned; b handled 5", lawful: parked + "a died; b assigned; b handled 0; b handled same 2; b handled 5"},
		{name: "key is live before its last try ends", rule: history.KeyOrder, byKey: true, opts: parks, planted: parked + "a handled 0; a started 2; a handled 5", lawful: parked + "a handled 0; a started 2; a started same 5"},
		{name: "tried twice at once", rule: history.KeyOrder, byKey: true, opts: parks, planted: parked + "a started 0; a started 0", lawful: parked + "a started 0; a failed 0; a started 0"},
		{name: "drained again after a clean hand-over", rule: history.KeyOrder, byKey: true, opts: parks, planted: drained + "a released; b assigned; b handled 0", lawful: drained + "a died; b assigned; b handled 0"},
		{name: "drained again long after a fault", rule: history.KeyOrder, byKey: true, opts: parks, planted: "a fault; wait; " + drained + "a handled 2", lawful: drained + "a fault; wait; a handled 2"},
		{name: "rewind leaves a record out", rule: history.KeyOrder, byKey: true, opts: parks, planted: drained + "a died; b assigned; b handled 0; b handled 5", lawful: drained + "a died; b assigned; b handled 2; b handled 5"},
		{name: "owner follows a frozen member's lead", rule: history.KeyOrder, byKey: true, opts: parks, planted: parked + "a cut_off long; b assigned; a handled 0; b handled 5", lawful: parked + "a cut_off long; b assigned; b handled 0; b handled 2; a handled 0; b handled 5"},
		{name: "output out of its key's order", rule: history.KeyOrder, byKey: true, opts: parksOnce, planted: "- output 2; - ordered 5 1 4 0", lawful: "- output 2; - ordered 1 4 0 5"},
		{name: "commit of a record that was not parked", rule: history.CommitSafety, byKey: true, opts: parks, planted: parked + "a handled 4; a committed 6", lawful: "- parked 5; " + parked + "a handled 4; a committed 6"},
		{name: "start below the commit, and not parked", rule: history.Resume, byKey: true, opts: parks, planted: parked + "a died; b assigned; b handled 1", lawful: parked + "a died; b assigned; b handled 0"},
		{name: "commit of a running call", rule: history.CommitSafety, planted: "a assigned; a started 0; a committed 1", lawful: "a assigned; a handled 0 1 2; a committed 4"},
		{name: "commit of a deferred ack", rule: history.CommitSafety, planted: "a assigned; a started 0; a deferred 0; a handled 1; a committed 2", lawful: "a assigned; a started 0; a deferred 0; a handled 1; a settled 0; a committed 2"},
		{name: "commit goes back", rule: history.CommitOrder, planted: "a assigned; a handled 0 1; a committed 2; a committed 1", lawful: "a assigned; a handled 0 1; a committed 2; a seeked 0; a handled 0; a committed 1"},
		{name: "commit goes back, unless its reply was slow", rule: history.CommitOrder, planted: "a assigned; a handled 0 1; b committed 2; a committed 1", lawful: "a assigned; a handled 0 1; b committed 2; a committed slow 1"},
		{name: "commit goes back, unless from a former owner's late one", rule: history.CommitOrder, opts: history.Options{LateCommits: true}, planted: "a assigned; a handled 0 1; a released; - fault; b assigned; b handled 0 1; b committed 2; b committed 1", lawful: "a assigned; a handled 0 1; a released; - fault; b assigned; b handled 0; a committed 2; b committed 1"},
		{name: "former owner commits twice", rule: history.CommitOrder, opts: history.Options{LateCommits: true}, planted: overtaken + "a committed 1; b committed 2; a committed 1", lawful: overtaken + "a committed 1; b committed 2"},
		{name: "former owner moves the commit back", rule: history.CommitOrder, planted: overtaken + "a committed 1", lawful: overtaken + "b committed 2"},
		{name: "start below the commit", rule: history.Resume, planted: handedOver + "b started 0", lawful: handedOver + "b started 1"},
		{name: "start above the commit", rule: history.Resume, opts: history.Options{AllCommits: true}, planted: handedOver + "b started 2", lawful: handedOver + "b started 1"},
		{name: "passes a record that no owner finished", rule: history.Order, opts: mapped, planted: ahead + "b handled 0; b handled 4", lawful: ahead + "b handled 0; b handled 2"},
		{name: "passes an open ack with a finished record", rule: history.Resume, opts: mapped, planted: ahead + "b handled 2", lawful: ahead + "b handled 0"},
		{name: "passes a finished record after a seek", rule: history.Order, opts: mapped, planted: ahead + "b seeked 0; b handled 0; b handled 2", lawful: ahead + "b seeked 0; b handled 0 1 2"},
		{name: "start above any possible commit", rule: history.Resume, planted: handedOver + "b started 4", lawful: handedOver + "b started 2"},
		{name: "call after release", rule: history.Ownership, planted: "a assigned; a released; a handled 0", lawful: "a assigned; a handled 0; a released"},
		{name: "two owners", rule: history.Ownership, planted: "a assigned; a fault; b assigned", lawful: "a assigned; a cut_off; b assigned"},
		{name: "two owners, long after a cut", rule: history.Ownership, planted: "a assigned; a cut_off; b assigned; b handled 0; b handled 1; a handled 0", lawful: "a assigned; a died; b assigned; b handled 0; b handled 1; b handled 2"},
		{name: "call outlasts its ownership", rule: history.Ownership, planted: "a assigned; a started 0; a released; b assigned; b handled 0", lawful: "a assigned; a started 0; a hung; a released; b assigned; b handled 0"},
		{name: "duplicate", rule: history.CleanHandOver, planted: handedOver + "b handled 1", lawful: handedOver + "- fault; b handled 1"},
		{name: "never handled", rule: history.Completeness, planted: "- produced 0 1; a assigned; a handled 0", lawful: "- produced 0 1; a assigned; a handled 0 1"},
		{name: "acknowledged and gone", rule: history.Completeness, planted: "- produced 3", lawful: "- produced 0; a assigned; a handled 0"},
		{name: "endless rebalance", rule: history.Stability, planted: "- calm; a assigned; a rebalanced; a rebalanced", lawful: "- calm; a assigned; a rebalanced; - ended; a released"},
		{name: "output twice", rule: history.ExactlyOnce, opts: history.Options{ExactlyOnce: true}, planted: "- output 0 1 2 2 4 5", lawful: "- output 0 1 2 4 5"},
		{name: "output missing", rule: history.ExactlyOnce, opts: history.Options{ExactlyOnce: true}, planted: "- output 0 1 4 5", lawful: "- output 0 1 2 4 5"},
		{name: "output of no input", rule: history.ExactlyOnce, opts: history.Options{ExactlyOnce: true}, planted: "- output 0 1 2 3 4 5", lawful: "- output 0 1 2 4 5"},
		{name: "held up by another partition", rule: history.Progress, opts: progress, planted: waiting + "- stuck long elsewhere; wait; a handled 0 1; a committed 2", lawful: waiting + "- stuck long; wait; a handled 0 1; a committed 2"},
		{name: "held up by another's hung call", rule: history.Progress, opts: progress, planted: waiting + "a hung long elsewhere; wait; - calm; a handled 0 1", lawful: waiting + "a cut_off long; wait; - calm; a handled 0 1"},
		{name: "handled and not committed", rule: history.Progress, opts: progress, planted: waiting + "a handled 0 1; a committed 1; wait; - ended", lawful: waiting + "a handled 0 1; a committed 2; wait; - ended"},
		{name: "a new record does not end the wait", rule: history.Progress, opts: progress, planted: waiting + "wait; - produced 2; a handled 0 1 2; a committed 3", lawful: "a assigned; wait; - produced 0 1 2; a handled 0 1 2; a committed 3"},
		{name: "still stuck after the cure", rule: history.Progress, opts: progress, planted: waiting + "- stuck; wait; a handled 0 1; a committed 2", lawful: waiting + "- stuck; a handled 0 1; a committed 2"},
		{name: "reset skips a failed record", rule: history.ResetSafety, planted: unfinished + "a handled 2", lawful: unfinished + "a handled 1 2"},
		{name: "reset commits past an open ack", rule: history.ResetSafety, planted: unfinished + "a handled 1; a committed 2", lawful: unfinished + "a handled 1; a settled 0; a committed 2"},
		{name: "repeat below a truncation", rule: history.Order, planted: "a assigned; a handled 0 1 2; a truncated 2; a handled 1", lawful: "a assigned; a handled 0 1 2; a committed 3; a truncated 1; a handled 1; a committed 2"},
		{name: "commit goes back past a truncation", rule: history.CommitOrder, planted: "a assigned; a handled 0 1 2; a committed 3; a truncated 2; a committed 1", lawful: "a assigned; a handled 0 1 2; a committed 3; a truncated 2; a committed 2"},
		{name: "resumes below a seek that was committed late", rule: history.Resume, planted: lateSeek + "b handled 0", lawful: lateSeek + "b handled 1"},
		{name: "seek back ignored", rule: history.Order, planted: "a assigned; a handled 0 1; a seeked 0; a handled 2", lawful: "a assigned; a handled 0 1; a seeked 0; a handled 0"},
		{name: "seek forward ignored", rule: history.Resume, byKey: true, planted: "a assigned; a seeked 2; a handled 0", lawful: "- produced 0 1 2; a assigned; a seeked 2; a handled 2; a committed 3"},
		{name: "old position committed after a seek", rule: history.CommitSafety, planted: "a assigned; a handled 0 1; a seeked 0; wait; a committed 2", lawful: "a assigned; a handled 0 1; a seeked 0; a committed 2; wait; a handled 0; a committed 1"},
		{name: "output twice below a seek", rule: history.ExactlyOnce, opts: once, planted: "a seeked 4; - output 0 0 4 5", lawful: "a seeked 4; - output 0 4 4 5"},
		{name: "output missing above a seek", rule: history.ExactlyOnce, opts: once, planted: "a seeked 2; - output 4 5", lawful: "a seeked 2; - output 2 4 5"},
	} {
		t.Run(c.name, func(t *testing.T) { catches(t, c.rule, c.planted, c.lawful, c.byKey, c.opts) })
	}
}

// catches fails the test unless one script breaks that rule alone, and the other breaks none.
func catches(t *testing.T, rule history.Rule, planted, lawful string, byKey bool, opts history.Options) {
	report := check(planted, byKey, opts)
	if broken := slices.Collect(maps.Keys(report.Broken)); !slices.Equal(broken, []history.Rule{rule}) || report.Err() == nil {
		t.Errorf("broke %q, want only %q: %v", broken, rule, report.Err())
	}
	if err := check(lawful, byKey, opts).Err(); err != nil {
		t.Errorf("the lawful twin: %v", err)
	}
}

func TestReportCountsRecords(t *testing.T) {
	r := check("- produced 0 1 2 4; a assigned; a handled 0 1; a committed 1; a died; b assigned; b handled 1 2", false, history.Options{})
	got := []int64{r.Records, r.Produced, r.Deliveries, r.Duplicates, r.Lost, r.Ownerships, r.Commits, r.Faults}
	if want := []int64{5, 4, 4, 1, 1, 2, 1, 1}; !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}

func TestDigestTellsFieldsApart(t *testing.T) {
	a, b := []byte("a"), []byte("b")
	seen := map[uint32]bool{}
	for _, fields := range [][][]byte{{nil, nil}, {nil, {}}, {{}, nil}, {a, b}, {b, a}, {[]byte("ab"), {}}} {
		if seen[history.Digest(fields...)] {
			t.Errorf("%q has the digest of another", fields)
		}
		seen[history.Digest(fields...)] = true
	}
}

func TestMergeOrdersFilesByTimeAndDropsATornLine(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		files := []*bytes.Buffer{{}, {}, {}}
		var want, got []history.Event
		for i, file := range []int{1, 0, 0, 2, 1, 0} {
			time.Sleep(time.Second)
			e := history.Event{At: time.Now().UnixNano(), Kind: history.Started, Member: strconv.Itoa(file)}
			e.Add(int64(i), 7)
			want = append(want, e)
			if err := history.NewWriter(files[file]).Write(e); err != nil {
				t.Fatal(err)
			}
		}
		files[2].WriteString(`{"at":1,"ki`)
		if err := history.Merge(func(e history.Event) { got = append(got, e) }, files[0], files[1], files[2]); err != nil || !slices.Equal(got, want) {
			t.Errorf("got %v, %v; want %v", got, err, want)
		}
		if history.Merge(func(history.Event) {}, io.Reader(strings.NewReader("damaged\n"))) == nil {
			t.Error("a damaged line was accepted")
		}
	})
}

func BenchmarkCheckTenMillionRecords(b *testing.B) {
	const partitions, each, perCall = 10, 1_000_000, 100
	b.ReportAllocs()
	for b.Loop() {
		log := new(history.Log)
		checker := history.NewChecker(log, history.Options{})
		for p := range int32(partitions) {
			for offset := range int64(each) {
				log.Add("t", p, offset, nil, uint32(offset))
			}
			checker.Observe(history.Event{Kind: history.Assigned, Topic: "t", Partition: p})
			for first := int64(0); first < each; first += perCall {
				e := history.Event{Topic: "t", Partition: p, Offset: first + perCall}
				for offset := first; offset < e.Offset; offset++ {
					e.Add(offset, uint32(offset))
				}
				for _, e.Kind = range []history.Kind{history.Produced, history.Started, history.Finished, history.Committed} {
					checker.Observe(e)
				}
			}
		}
		if r := checker.Report(); r.Err() != nil || r.Produced != partitions*each {
			b.Fatal(r)
		}
	}
}
