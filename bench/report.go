package main

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"unicode/utf8"
)

// report is a suite's findings.
type report struct {
	markdown string
	chart    string   // SVG, if the suite has one
	harness  *harness // if the suite ran on one of its own
}

// publish replaces what stands between the suite's markers in benchmarks.md. A page without them gains a section.
func (r report) publish(docs, suite string) error {
	path := filepath.Join(docs, "benchmarks.md")
	page, err := os.ReadFile(path)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	begin, end := "<!-- bench:"+suite+" -->", "<!-- /bench:"+suite+" -->"
	before, rest, begun := strings.Cut(string(page), begin)
	_, after, ended := strings.Cut(rest, end)
	switch {
	case !begun:
		before, after = before+"\n## "+suite+"\n\n", "\n"
	case !ended:
		return fmt.Errorf("%s has %s but no %s after it", path, begin, end)
	}
	body := r.markdown
	if r.chart != "" {
		name := "benchmarks-" + suite + ".svg"
		if err := os.WriteFile(filepath.Join(docs, name), []byte(r.chart), 0o644); err != nil {
			return err
		}
		body = fmt.Sprintf("![A chart of the %s figures below](%s)\n\n%s", suite, name, body)
	}
	return os.WriteFile(path, []byte(before+begin+"\n\n"+body+"\n"+end+after), 0o644)
}

// table is a header and rows of the same length.
type table [][]string

// String returns Markdown that also lines up in a terminal, or nothing if there are no rows.
func (t table) String() string {
	if len(t) < 2 {
		return ""
	}
	widths := make([]int, len(t[0]))
	for _, row := range t {
		for i, text := range row {
			widths[i] = max(widths[i], utf8.RuneCountInString(text))
		}
	}
	var b strings.Builder
	for n, row := range t {
		for i, text := range row {
			fmt.Fprintf(&b, "| %-*s ", widths[i], text)
		}
		b.WriteString("|\n")
		if n == 0 {
			for _, width := range widths {
				b.WriteString("|" + strings.Repeat("-", width+2))
			}
			b.WriteString("|\n")
		}
	}
	return b.String() + "\n"
}

func verdict(met bool) string {
	if met {
		return "met"
	}
	return "**missed**"
}
