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
	findings []finding // for the summary
	chart    string    // SVG, if the suite has one
	harness  *harness  // if the suite ran on one of its own
}

// publish rewrites the suite's section of benchmarks.md, and its rows of the summary.
func (r report) publish(docs, suite string) error {
	path := filepath.Join(docs, "benchmarks.md")
	old, err := os.ReadFile(path)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	body := r.markdown
	if r.chart != "" {
		name := "benchmarks-" + suite + ".svg"
		if err := os.WriteFile(filepath.Join(docs, name), []byte(r.chart), 0o644); err != nil {
			return err
		}
		body = fmt.Sprintf("![A chart of the %s figures below](%s)\n\n%s", suite, name, body)
	}
	page, err := rewriteSection(string(old), suite, func(string) string { return body })
	if err == nil && len(r.findings) > 0 {
		page, err = rewriteSection(page, summarySection, func(old string) string { return summarize(old, suite, r.findings) })
	}
	if err != nil {
		return fmt.Errorf("%s: %w", path, err)
	}
	return os.WriteFile(path, []byte(page), 0o644)
}

// rewriteSection replaces what stands between a section's markers. A page without them gains the section.
func rewriteSection(page, name string, rewrite func(old string) string) (string, error) {
	begin, end := "<!-- bench:"+name+" -->", "<!-- /bench:"+name+" -->"
	before, rest, begun := strings.Cut(page, begin)
	old, after, ended := strings.Cut(rest, end)
	switch {
	case !begun:
		before, after = before+"\n## "+name+"\n\n", "\n"
	case !ended:
		return "", fmt.Errorf("it has %s but no %s after it", begin, end)
	}
	return before + begin + "\n\n" + rewrite(old) + "\n" + end + after, nil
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
