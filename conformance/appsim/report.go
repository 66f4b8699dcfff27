//go:build unix

package main

import (
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"
	"sync"
	"text/tabwriter"
	"time"
	"unicode"

	"github.com/troupe-go/troupe/conformance/history"
)

type report struct {
	// Held says that every guarantee held.
	Held       bool   `json:"held"`
	Client     string `json:"client"`
	Seed       uint64 `json:"seed"`
	OwnCluster bool   `json:"own_cluster"`
	// Seconds runs from the first record to the last member's stop.
	Seconds    int               `json:"seconds"`
	Faults     map[faultKind]int `json:"faults,omitempty"`
	Producers  producersReport   `json:"producers"`
	Groups     []groupReport     `json:"groups"`
	Pipeline   pipelineReport    `json:"exactly_once"`
	AdminCalls int               `json:"admin_calls"`
	Mishaps    map[mishap]int    `json:"errors,omitempty"`
	Examples   []string          `json:"error_examples,omitempty"`
	Violations []string          `json:"violations,omitempty"`
}

type producersReport struct {
	Acknowledged int64 `json:"acknowledged"`
	// UnderFaults counts those that were acknowledged before the last fault ended.
	UnderFaults int64 `json:"acknowledged_under_faults"`
	InLog       int64 `json:"in_log"`
	Lost        int64 `json:"lost"`
	Duplicates  int64 `json:"duplicates"`
	OutOfOrder  int64 `json:"out_of_order"`
	Corrupt     int64 `json:"corrupt"`
	Committed   int64 `json:"transactions_committed"`
	Aborted     int64 `json:"transactions_aborted"`
	// Torn counts transactions of unknown outcome of which only a part is visible.
	Torn           int64 `json:"transactions_torn"`
	AbortedVisible int64 `json:"aborted_records_visible"`
}

// groupReport's Duplicates are allowed after a fault: a group promises at least once.
type groupReport struct {
	Name       string                 `json:"name"`
	Deliveries int64                  `json:"deliveries"`
	Lost       int64                  `json:"lost"`
	Duplicates int64                  `json:"duplicates"`
	OutOfOrder int64                  `json:"out_of_order"`
	Ownerships int64                  `json:"ownerships"`
	Broken     map[history.Rule]int64 `json:"broken_rules,omitempty"`
}

type pipelineReport struct {
	Outputs      int64 `json:"outputs"`
	Missing      int64 `json:"missing"`
	Duplicates   int64 `json:"duplicates"`
	OutOfOrder   int64 `json:"out_of_order"`
	WithoutInput int64 `json:"without_input"`
}

// conclude gives the verdict.
func (r *report) conclude() {
	p, o := r.Producers, r.Pipeline
	if p.Acknowledged == 0 {
		r.Violations = append(r.Violations, "producers: no record was acknowledged")
	}
	if p.Lost+p.Duplicates+p.OutOfOrder+p.Corrupt+p.Torn+p.AbortedVisible > 0 {
		r.Violations = append(r.Violations, "producers: the log differs from what they sent and were told")
	}
	if o.Missing+o.Duplicates+o.OutOfOrder+o.WithoutInput > 0 {
		r.Violations = append(r.Violations, "exactly once: the output does not have each input once and in order")
	}
	r.Held = len(r.Violations) == 0
}

func (r *report) write(out io.Writer, asJSON bool) error {
	if asJSON {
		encoder := json.NewEncoder(out)
		encoder.SetIndent("", "  ")
		return encoder.Encode(r)
	}
	p, o, w := r.Producers, r.Pipeline, tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	fmt.Fprintf(w, "%s, seed %d, %d s\n\n", r.Client, r.Seed, r.Seconds)
	fmt.Fprintln(w, "\trecords\tlost\tduplicates\tout of order")
	const row = "%s\t%d\t%d\t%d\t%d\n"
	fmt.Fprintf(w, row, "producers", p.Acknowledged, p.Lost, p.Duplicates, p.OutOfOrder)
	for _, g := range r.Groups {
		fmt.Fprintf(w, row, "group "+g.Name, g.Deliveries, g.Lost, g.Duplicates, g.OutOfOrder)
	}
	fmt.Fprintf(w, row, "exactly-once output", o.Outputs, o.Missing, o.Duplicates+o.WithoutInput, o.OutOfOrder)
	fmt.Fprintf(w, "\nfaults: %s\n", counts(r.Faults))
	fmt.Fprintf(w, "records: %d acknowledged before the last fault ended, %d in the log, %d corrupt\n", p.UnderFaults, p.InLog, p.Corrupt)
	fmt.Fprintf(w, "transactions: %d committed, %d aborted, %d torn; %d aborted records visible\n", p.Committed, p.Aborted, p.Torn, p.AbortedVisible)
	fmt.Fprintf(w, "admin calls: %d\nerrors that the application saw: %s\n", r.AdminCalls, counts(r.Mishaps))
	for _, example := range r.Examples {
		fmt.Fprintf(w, "  %s\n", printable(example))
	}
	if r.Held {
		fmt.Fprintln(w, "\nEvery guarantee held.")
	} else {
		fmt.Fprintln(w, "\nGuarantees were broken:")
	}
	for _, violation := range r.Violations {
		fmt.Fprintf(w, "  %s\n", printable(violation))
	}
	return w.Flush()
}

// printable keeps a broker's words from steering the terminal.
func printable(text string) string {
	return strings.Map(func(r rune) rune {
		if unicode.IsControl(r) {
			return ' '
		}
		return r
	}, text)
}

func counts[K ~string](byKind map[K]int) string {
	total, parts := 0, []string{}
	for _, kind := range slices.Sorted(maps.Keys(byKind)) {
		total, parts = total+byKind[kind], append(parts, fmt.Sprint(kind, " ", byKind[kind]))
	}
	if total == 0 {
		return "none"
	}
	return fmt.Sprintf("%d (%s)", total, strings.Join(parts, ", "))
}

// mishap is an error that reached the application. It breaks no guarantee, but a better client has fewer.
type mishap string

const (
	memberGaveUp      mishap = "member gave up"
	uncleanStop       mishap = "unclean stop"
	transactionFailed mishap = "transaction failed"
	outcomeUnknown    mishap = "outcome unknown"
	adminFailed       mishap = "admin call failed"

	examplesPerMishap = 5
)

// tally gathers what happens during a run, from any goroutine. The zero value is empty.
type tally struct {
	mu                   sync.Mutex
	faults               map[faultKind]int
	mishaps              map[mishap]int
	examples, violations []string
}

func increment[K comparable](counts *map[K]int, key K) int {
	if *counts == nil {
		*counts = map[K]int{}
	}
	(*counts)[key]++
	return (*counts)[key]
}

func (t *tally) fault(kind faultKind) {
	t.mu.Lock()
	defer t.mu.Unlock()
	increment(&t.faults, kind)
}

func (t *tally) mishap(kind mishap, who string, err error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if increment(&t.mishaps, kind) <= examplesPerMishap {
		t.examples = append(t.examples, fmt.Sprintf("%s %s: %s: %v", time.Now().Format(time.TimeOnly), kind, who, err))
	}
}

func (t *tally) violate(format string, args ...any) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.violations = append(t.violations, fmt.Sprintf(format, args...))
}
