package main

import (
	"fmt"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/troupe-go/troupe/bench/internal/child"
	"github.com/troupe-go/troupe/bench/internal/workload"
)

// runSmall runs the command at a tiny scale, on the cluster that the other modules' tests use.
func runSmall(t *testing.T, args ...string) string {
	t.Helper()
	args = append(args, "-runs=1", "-scale=0.001", "-stall=200ms")
	if brokers := os.Getenv("TROUPE_TEST_BROKERS"); brokers != "" {
		args = append(args, "-brokers="+brokers)
	}
	var out strings.Builder
	if err := run(t.Context(), args, &out); err != nil {
		t.Fatal(err)
	}
	return out.String()
}

// wantWholeReads relies on the suite's own check of the totals, and makes sure that every named client was run.
func wantWholeReads(t *testing.T, clients ...client) {
	t.Helper()
	var names []string
	for _, c := range clients {
		names = append(names, c.name)
	}
	out := runSmall(t, "consume", "-workloads=tiny,headers", "-clients="+strings.Join(names, ","))
	for _, name := range names {
		if !strings.Contains(out, "| "+name+" ") {
			t.Errorf("no row for %s in:\n%s", name, out)
		}
	}
}

func TestPeersReadWhatWasProduced(t *testing.T) {
	wantWholeReads(t, append([]client{franz, franzPools}, slowPeers...)...)
}

func TestMemorySuiteSeesTheHeapOfAStalledClient(t *testing.T) {
	out := runSmall(t, "memory", "-clients="+franz.name)
	_, row, _ := strings.Cut(out, "| "+franz.name+" |")
	var mib float64
	// franz-go decodes a whole fetch before it delivers any of it, and here that is the whole 10 MB.
	if _, err := fmt.Sscan(row, &mib); err != nil || mib < 9 {
		t.Fatalf("the live heap is %v MiB (%v) in:\n%s", mib, err, out)
	}
}

func TestWrongTotalsFailTheRun(t *testing.T) {
	topic := workload.Topic{Workload: workload.Headers, Partitions: 2, PerPartition: 3}
	right := child.Totals{Records: 3, ValueBytes: 600, HeaderBytes: 30}
	if err := checkTotals(topic, []child.Totals{right, right}); err != nil {
		t.Fatal(err)
	}
	for name, got := range map[string][]child.Totals{
		"a partition missing": {right},
		"a record twice":      {right, {Records: 4, ValueBytes: 800, HeaderBytes: 40}},
		"a value cut short":   {right, {Records: 3, ValueBytes: 599, HeaderBytes: 30}},
		"a header not found":  {right, {Records: 3, ValueBytes: 600, HeaderBytes: 20}},
	} {
		if checkTotals(topic, got) == nil {
			t.Errorf("accepted %s", name)
		}
	}
}

func TestTargetsAreJudgedOnMediansOfWhatWasRun(t *testing.T) {
	r := consumeResults{new(grid), new(grid), new(grid)}
	for i, w := range standardWorkloads {
		for _, noise := range []float64{10, 1, 0.5} {
			r.cpu.add(troupeEach, w.Name, 100*noise)
		}
		r.cpu.add(franz, w.Name, []float64{400, 100, 200, 200, 400}[i])
	}
	var got []string
	for _, row := range r.targets()[1:] {
		got = append(got, row[2]+" "+row[4])
	}
	if want := []string{"2.30 **missed**", "4.00 met", "2.00 **missed**", "1.00 **missed**"}; !slices.Equal(got, want) {
		t.Fatalf("verdicts are %q, want %q", got, want)
	}
}

func TestEachSuiteRewritesOnlyItsOwnRowsOfTheSummary(t *testing.T) {
	summary := summarize("", "produce", []finding{{"sent", "peer", "rate", 2, target{least: 2}}, {"not run", "peer", "rate", math.NaN(), target{}}})
	summary = summarize(summary, "daily", []finding{{"stale", "peer", "rate", 9, target{}}})
	summary = summarize(summary, "daily", []finding{{"slow", "peer", "cost", 2.51, target{most: 2.5}}, {"shown", "peer", "rate", 1, target{}}})
	want := table{
		{"slow", "peer", "cost", "2.51", "at most 2.5", "**missed**", "daily"},
		{"shown", "peer", "rate", "1.00", "", "", "daily"},
		{"sent", "peer", "rate", "2.00", "at least 2", "met", "produce"},
	}
	if got := parseTable(summary)[2:]; !slices.EqualFunc(got, want, slices.Equal) {
		t.Fatalf("the summary is:\n%s", summary)
	}
}

func TestPublishingRewritesOnlyItsOwnSection(t *testing.T) {
	docs := t.TempDir()
	path := filepath.Join(docs, "benchmarks.md")
	page := func(body string) string { return "above\n<!-- bench:a -->\n\n" + body + "\n<!-- /bench:a -->\nbelow\n" }
	if err := os.WriteFile(path, []byte(page("old\n")), 0o600); err != nil {
		t.Fatal(err)
	}
	for _, suite := range []string{"a", "b", "b"} {
		if err := (report{markdown: "new\n"}).publish(docs, suite); err != nil {
			t.Fatal(err)
		}
	}
	want := page("new\n") + "\n## b\n\n<!-- bench:b -->\n\nnew\n\n<!-- /bench:b -->\n"
	if got, err := os.ReadFile(path); err != nil || string(got) != want {
		t.Fatalf("the page is %q (%v), want %q", got, err, want)
	}
}
