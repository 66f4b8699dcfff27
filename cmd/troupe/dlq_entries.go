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

func rowOf(e deadletter.Entry) entryRow {
	row := entryRow{
		ID: e.ID(), Group: e.Group, TopicPartition: troupe.TopicPartition{Topic: e.Topic, Partition: e.Partition}, Offset: e.Offset,
		Stage: e.Stage, Error: e.Error, Attempts: e.Attempts, Replays: e.Replays, FailedAt: e.FailedAt.UTC(), Payload: e.Payload,
	}
	if e.Sealed != nil {
		row.Hidden = fmt.Sprintf("encrypted with the key %q, which failure.dead_letter_keys lacks", e.KeyID)
	} else if e.Payload == troupe.Redacted {
		row.Hidden = "redacted"
	}
	return row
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
		if errors.As(err, new(*deadletter.EntryError)) {
			if unreadable++; unreadable <= maxNotes {
				d.notef("Passing over %v", err)
			}
			continue
		} else if failure = err; err != nil {
			break
		}
		if page, listed = append(page, rowOf(e)), listed+1; len(page) == listPage {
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
	e, err := d.Get(ctx, d.filter.IDs[0])
	if err != nil {
		return err
	}
	row := rowOf(e)
	if d.json {
		if row.Hidden == "" {
			row.Record = new(encodeRecord(e.Record))
		}
		return d.result(row, "")
	}
	var text []byte
	field := func(name string, value []byte) {
		if value == nil {
			value = []byte("(null)")
		}
		text = append(d.appendData(fmt.Appendf(text, "%-10s", name), value), '\n')
	}
	field("id", []byte(row.ID))
	field("group", []byte(cmp.Or(e.Group, "(none)")))
	field("origin", fmt.Appendf(nil, "%v at offset %d, written %s", row.TopicPartition, e.Offset, e.Timestamp.UTC().Format(time.RFC3339Nano)))
	field("failed", fmt.Appendf(nil, "%s at stage %s, after %s and %s",
		row.FailedAt.Format(time.RFC3339), e.Stage, counted(e.Attempts, "attempt"), counted(e.Replays, "replay")))
	if row.Hidden != "" {
		field("record", []byte(row.Hidden))
		return d.write(text)
	}
	field("error", []byte(e.Error))
	for key, value := range e.Headers.All() {
		field("header", fmt.Appendf(nil, "%s=%s", key, value))
	}
	field("key", e.Key)
	field("value", e.Value)
	return d.write(text)
}
