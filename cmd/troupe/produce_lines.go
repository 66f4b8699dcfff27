package main

import (
	"bufio"
	"bytes"
	"context"
	"fmt"
	"io"
	"sync"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// scanLines reads lines of up to limit bytes. Its reads end with ctx, as those of standard input do not.
func scanLines(ctx context.Context, r io.Reader, limit int) *bufio.Scanner {
	out, in := io.Pipe()
	context.AfterFunc(ctx, func() { in.CloseWithError(ctx.Err()) })
	go func() {
		_, err := io.Copy(in, r)
		in.CloseWithError(err)
	}()
	lines := bufio.NewScanner(transform.NewReader(out, unicode.BOMOverride(transform.Nop)))
	lines.Buffer(nil, limit)
	// ScanLines alone would search a long line from its start again after every read.
	searched := 0
	lines.Split(func(data []byte, atEOF bool) (int, []byte, error) {
		if !atEOF && bytes.IndexByte(data[searched:], '\n') < 0 {
			searched = len(data)
			return 0, nil, nil
		}
		searched = 0
		return bufio.ScanLines(data, atEOF)
	})
	return lines
}

// place is a line's number, and how many records came before it.
type place struct{ line, records int64 }

// tally counts what became of the lines.
type tally struct {
	Topic   string `json:"topic"`
	Written int64  `json:"written"`
	Failed  int64  `json:"failed"`
	Blank   int64  `json:"blank"`
	// FirstFailed is the lowest line that was not written. Every line before it was.
	FirstFailed int64 `json:"first_failed_line,omitempty"`

	mu sync.Mutex
	// before counts the records ahead of FirstFailed, and err is its error.
	before int64
	err    error
}

func (t *tally) add(at place, err error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if err == nil {
		t.Written++
		return
	}
	t.Failed++
	if t.err == nil || at.line < t.FirstFailed {
		t.FirstFailed, t.before, t.err = at.line, at.records, fmt.Errorf("line %d: %w", at.line, err)
	}
}

func (t *tally) summary() string {
	text := fmt.Sprintf("Wrote %s to %s", counted(t.Written, "record"), t.Topic)
	if t.Blank > 0 {
		text += ", leaving out " + counted(t.Blank, "blank line")
	}
	if t.err != nil && t.Written > 0 {
		text += fmt.Sprintf(": all %d before line %d, and %d after it", t.before, t.FirstFailed, t.Written-t.before)
	}
	return text + "."
}
