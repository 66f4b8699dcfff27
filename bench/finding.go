package main

import (
	"fmt"
	"math"
	"slices"
	"strings"
)

// A target bounds a ratio. The zero value asks for nothing.
type target struct{ least, most float64 }

func (t target) String() string {
	switch {
	case t.least > 0:
		return fmt.Sprintf("at least %g", t.least)
	case t.most > 0:
		return fmt.Sprintf("at most %g", t.most)
	}
	return ""
}

// judge returns the cells of a table for a ratio, this target and the verdict.
func (t target) judge(ratio float64) []string {
	if math.IsNaN(ratio) { // one side was not run
		return []string{"", t.String(), ""}
	}
	cells := []string{fmt.Sprintf("%.2f", ratio), t.String(), ""}
	if t != (target{}) {
		cells[2] = verdict(ratio >= t.least && (t.most == 0 || ratio <= t.most))
	}
	return cells
}

// A finding is a row of the summary that leads the page: a measure of Troupe's, over the same of what it ran beside.
type finding struct {
	workload, beside, measure string
	ratio                     float64
	target                    target
}

const (
	summarySection = "summary"
	perCPUSecond   = "records per CPU-second"
)

// summarize returns the summary table with a suite's rows replaced. Its rows are in the order of the suites.
func summarize(old, suiteName string, findings []finding) string {
	header := []string{"workload", "beside", "measure", "Troupe's over theirs", "target", "verdict", "suite"}
	suiteOf := func(row []string) int {
		return slices.IndexFunc(suites, func(s suite) bool { return s.name == row[len(row)-1] })
	}
	rows := slices.DeleteFunc(parseTable(old), func(row []string) bool { return suiteOf(row) < 0 || row[len(row)-1] == suiteName })
	for _, f := range findings {
		if !math.IsNaN(f.ratio) {
			rows = append(rows, slices.Concat([]string{f.workload, f.beside, f.measure}, f.target.judge(f.ratio), []string{suiteName}))
		}
	}
	slices.SortStableFunc(rows, func(a, b []string) int { return suiteOf(a) - suiteOf(b) })
	return strings.TrimSuffix(append(table{header}, rows...).String(), "\n")
}

// parseTable returns the cells of each line of a Markdown table.
func parseTable(markdown string) (t table) {
	for line := range strings.Lines(strings.TrimSpace(markdown)) {
		cells := strings.Split(strings.Trim(line, "|\n"), "|")
		for i := range cells {
			cells[i] = strings.TrimSpace(cells[i])
		}
		t = append(t, cells)
	}
	return t
}
