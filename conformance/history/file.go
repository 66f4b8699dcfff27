package history

import (
	"bufio"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
	"sync"
	"time"
)

// Writer writes one process's events as lines of JSON. It is safe for concurrent use.
type Writer struct {
	mu   sync.Mutex
	out  *json.Encoder
	last int64
}

// NewWriter returns a Writer that makes one write to out for each event, so that killing the process loses none.
func NewWriter(out io.Writer) *Writer { return &Writer{out: json.NewEncoder(out)} }

// Write sets the event's At to the Unix time, and writes it.
func (w *Writer) Write(e Event) error {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.last = max(w.last, time.Now().UnixNano())
	e.At = w.last
	return w.out.Encode(e)
}

// Merge calls visit with the events of several Writers' files, in the order of their times. It holds one event of
// each file at once, and ignores a last line that a killed process left unfinished.
func Merge(visit func(Event), files ...io.Reader) error {
	type head struct {
		Event
		file  int
		lines *bufio.Reader
	}
	var heads []*head // the earliest last
	advance := func(h *head) error {
		line, err := h.lines.ReadBytes('\n')
		if errors.Is(err, io.EOF) {
			return nil
		}
		h.Event = Event{}
		if err = cmp.Or(err, json.Unmarshal(line, &h.Event)); err != nil {
			return fmt.Errorf("history file %d of %d: %w", h.file+1, len(files), err)
		}
		i, _ := slices.BinarySearchFunc(heads, h, func(a, b *head) int {
			return cmp.Or(cmp.Compare(b.At, a.At), cmp.Compare(b.file, a.file))
		})
		heads = slices.Insert(heads, i, h)
		return nil
	}
	for i, file := range files {
		if err := advance(&head{file: i, lines: bufio.NewReader(file)}); err != nil {
			return err
		}
	}
	for len(heads) > 0 {
		h := heads[len(heads)-1]
		heads = heads[:len(heads)-1]
		visit(h.Event)
		if err := advance(h); err != nil {
			return err
		}
	}
	return nil
}
