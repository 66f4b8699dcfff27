package main

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"syscall"
	"text/tabwriter"
	"unicode"
	"unicode/utf8"

	"golang.org/x/term"
)

// output is where a command's results go, and its notes.
type output struct {
	stdout, stderr io.Writer
	json           bool
	// terminal says that stdout is one, so that what is written there must not be able to control it.
	terminal bool
}

func (g *globals) output() output {
	stdout := g.root.OutOrStdout()
	return output{stdout: stdout, stderr: asText{g.root.ErrOrStderr()}, json: g.json, terminal: isTerminal(stdout)}
}

func isTerminal(w io.Writer) bool {
	file, ok := w.(*os.File)
	return ok && term.IsTerminal(int(file.Fd()))
}

// write passes p to the system, with no buffer between.
func (o output) write(p []byte) error {
	switch _, err := o.stdout.Write(p); {
	case err == nil:
		return nil
	case errors.Is(err, syscall.EPIPE):
		return errOutputClosed
	default:
		return fmt.Errorf("writing the output: %w", err)
	}
}

// notef writes a line for people to standard error.
func (o output) notef(format string, args ...any) { fmt.Fprintf(o.stderr, format+"\n", args...) }

// appendData appends a record's bytes: exactly, unless they go to a terminal.
func (o output) appendData(dst, data []byte) []byte {
	if o.terminal {
		return appendEscaped(dst, data)
	}
	return append(dst, data...)
}

// appendJSON appends v as one line.
func (o output) appendJSON(dst []byte, v any) ([]byte, error) {
	buffer := bytes.NewBuffer(dst)
	encoder := json.NewEncoder(buffer)
	encoder.SetEscapeHTML(false)
	if err := encoder.Encode(v); err != nil || !o.terminal {
		return buffer.Bytes(), err
	}
	line := bytes.Clone(buffer.Bytes()[len(dst) : buffer.Len()-1])
	return append(appendEscaped(dst, line), '\n'), nil
}

// result writes v under --json, and otherwise the sentence.
func (o output) result(v any, format string, args ...any) error {
	if !o.json {
		return o.write([]byte(escaped(fmt.Sprintf(format, args...)) + "\n"))
	}
	line, err := o.appendJSON(nil, v)
	if err != nil {
		return err
	}
	return o.write(line)
}

// row is one line of a table. Its fields are its JSON form.
type row interface{ cells() []any }

// table writes rows in columns, under a heading whose words name them; or under --json, as one object each.
func table[R row](o output, heading string, rows []R) (err error) {
	if o.json {
		var lines []byte
		for _, r := range rows {
			lines, err = o.appendJSON(lines, r)
			if err != nil {
				return err
			}
		}
		return o.write(lines)
	}
	var text bytes.Buffer
	columns := tabwriter.NewWriter(&text, 0, 0, 2, ' ', 0)
	if heading != "" {
		fmt.Fprintln(columns, strings.ReplaceAll(heading, " ", "\t"))
	}
	for _, r := range rows {
		var cells []string
		for _, value := range r.cells() {
			cells = append(cells, cell(value))
		}
		fmt.Fprintln(columns, strings.Join(cells, "\t"))
	}
	_ = columns.Flush() // into memory
	return o.write(text.Bytes())
}

func cell(value any) string {
	if optional, ok := value.(*int64); ok && optional != nil {
		value = *optional
	} else if ok || value == "" {
		return "-"
	}
	return escaped(fmt.Sprint(value))
}

// known is nil for the -1 that stands for no offset.
func known(offset int64) *int64 {
	if offset < 0 {
		return nil
	}
	return &offset
}

// counted returns "1 record" or "2 records".
func counted[N int | int32 | int64](n N, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", n, noun)
}

// appendEscaped spells out what could move a terminal's cursor, change its state or reorder its text.
// The spellings are JSON's, so that a line of JSON keeps its meaning.
func appendEscaped(dst, text []byte) []byte {
	for len(text) > 0 {
		r, size := utf8.DecodeRune(text)
		switch i := strings.IndexRune("\n\r\t", r); {
		case i >= 0:
			dst = append(dst, '\\', "nrt"[i])
		case r == utf8.RuneError && size == 1:
			dst = fmt.Appendf(dst, `\x%02x`, text[0])
		case unicode.In(r, unicode.Cc, unicode.Bidi_Control, unicode.Zl, unicode.Zp):
			dst = fmt.Appendf(dst, `\u%04x`, r)
		default:
			dst = append(dst, text[:size]...)
		}
		text = text[size:]
	}
	return dst
}

func escaped(text string) string { return string(appendEscaped(nil, []byte(text))) }

// asText escapes all that is written to it, but for the ends of lines and the tabs that indent them.
type asText struct{ io.Writer }

func (w asText) Write(p []byte) (int, error) {
	var safe []byte
	for line := range bytes.Lines(p) {
		text := bytes.TrimLeft(line, "\t")
		safe = append(safe, line[:len(line)-len(text)]...)
		text, ended := bytes.CutSuffix(text, []byte("\n"))
		safe = appendEscaped(safe, text)
		if ended {
			safe = append(safe, '\n')
		}
	}
	_, err := w.Writer.Write(safe)
	return len(p), err
}
