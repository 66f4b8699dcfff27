package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/troupe-go/troupe"
	"github.com/troupe-go/troupe/deadletter"
)

// listPage is how many entries a listing holds at a time.
const listPage = 1000

type entryRow struct {
	ID    string `json:"id"`
	Group string `json:"group"`
	troupe.TopicPartition
	Offset   int64          `json:"offset"`
	Stage    string         `json:"stage"`
	Error    string         `json:"error"`
	Attempts int            `json:"attempts"`
	Replays  int            `json:"replays"`
	FailedAt time.Time      `json:"failed_at"`
	Payload  troupe.Payload `json:"payload"`
	// Hidden says why the error's text and the record are missing.
	Hidden string      `json:"hidden,omitempty"`
	Record *recordJSON `json:"record,omitempty"`
}

// rowOf returns an entry's row, or else the error that came with it. One that does not decrypt
// has a row too, since a replay or a resolve takes it as any other.
func rowOf(e deadletter.Entry, err error) (entryRow, error) {
	if err != nil && !errors.Is(err, deadletter.ErrWrongKey) {
		return entryRow{}, err
	}
	row := entryRow{
		ID: e.ID(), Group: e.Group, TopicPartition: troupe.TopicPartition{Topic: e.Topic, Partition: e.Partition}, Offset: e.Offset,
		Stage: e.Stage, Error: e.Error, Attempts: e.Attempts, Replays: e.Replays, FailedAt: e.FailedAt.UTC(), Payload: e.Payload,
	}
	switch {
	case err != nil:
		row.Hidden = fmt.Sprintf("does not decrypt with the key %q of failure.dead_letter_keys", e.KeyID)
	case e.Sealed != nil:
		row.Hidden = fmt.Sprintf("encrypted with the key %q, which failure.dead_letter_keys lacks", e.KeyID)
	case e.Payload == troupe.Redacted:
		row.Hidden = "redacted"
	}
	return row, nil
}

func (r entryRow) cells() []any {
	return []any{r.ID, r.FailedAt.Format(time.RFC3339), r.Stage, r.Attempts, fmt.Sprintf("%.100s", cmp.Or(r.Hidden, r.Error))}
}

func (d *dlq) list(ctx context.Context) error {
	var (
		page               []entryRow
		listed, unreadable int64
		failure            error
	)
	heading := "ID FAILED STAGE ATTEMPTS ERROR"
	flush := func() error {
		err := table(d.output, heading, page)
		page, heading = page[:0], ""
		return err
	}
	for e, err := range d.Entries(ctx, d.filter) {
		row, err := rowOf(e, err)
		if errors.As(err, new(*deadletter.EntryError)) {
			unreadable++
			if unreadable <= maxNotes {
				d.notef("Passing over %v", err)
			}
			continue
		} else if err != nil {
			failure = err
			break
		}
		page, listed = append(page, row), listed+1
		if len(page) == listPage {
			if err := flush(); err != nil {
				return err
			}
		}
	}
	if failure != nil && listed == 0 {
		return failure
	} else if failure == nil && unreadable > 0 {
		failure = fmt.Errorf("%s of %s could not be read", counted(unreadable, "record"), d.Topic())
	}
	return cmp.Or(flush(), partial(listed, failure))
}

func (d *dlq) show(ctx context.Context) error {
	for e, err := range d.Entries(ctx, d.filter) {
		row, err := rowOf(e, err)
		if err != nil {
			return err
		}
		return d.print(e, row)
	}
	if d.filter.Group != "" {
		return fmt.Errorf("%.300q: no open entry of the group %q has that id", d.filter.IDs[0], d.filter.Group)
	}
	return fmt.Errorf("%.300q: %w", d.filter.IDs[0], deadletter.ErrNotFound)
}

func (d *dlq) print(e deadletter.Entry, row entryRow) error {
	if d.json {
		if row.Hidden == "" {
			row.Record = new(encodeRecord(e.Record))
		}
		return d.result(row, "")
	}
	var text []byte
	about := func(name, value string) { text = fmt.Appendf(text, "%-10s%s\n", name, escaped(value)) }
	data := func(name string, value []byte) {
		if value == nil {
			value = []byte("(null)")
		}
		text = append(d.appendData(fmt.Appendf(text, "%-10s", name), value), '\n')
	}
	about("id", row.ID)
	about("group", cmp.Or(e.Group, "(none)"))
	about("origin", fmt.Sprintf("%v at offset %d, written %s", row.TopicPartition, e.Offset, e.Timestamp.UTC().Format(time.RFC3339Nano)))
	about("failed", fmt.Sprintf("%s at stage %s, after %s and %s",
		row.FailedAt.Format(time.RFC3339), e.Stage, counted(e.Attempts, "attempt"), counted(e.Replays, "replay")))
	if row.Hidden != "" {
		about("record", row.Hidden)
		return d.write(text)
	}
	about("error", e.Error)
	for key, value := range e.Headers.All() {
		data("header", fmt.Appendf(nil, "%s=%s", key, value))
	}
	data("key", e.Key)
	data("value", e.Value)
	return d.write(text)
}
