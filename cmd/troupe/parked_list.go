package main

import (
	"cmp"
	"context"
	"fmt"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/spf13/cobra"

	"github.com/troupe-go/troupe/internal/parking"
	"github.com/troupe-go/troupe/telemetry"
)

type parkedRow struct {
	ID string `json:"id"`
	telemetry.ParkedKey
	// KeyBase64 takes the place of a Key that is not UTF-8.
	KeyBase64 []byte            `json:"key_base64,omitempty"`
	Pending   []parking.Pending `json:"pending,omitempty"`
	// Hidden says why the key and the error's text are missing.
	Hidden string `json:"hidden,omitempty"`
}

func (r parkedRow) cells() []any {
	var pending []string
	for _, p := range r.Pending {
		pending = append(pending, fmt.Sprintf("%s %d", p.Action, p.Records))
	}
	return []any{
		r.ID, fmt.Sprintf("%.60s", r.Key+string(r.KeyBase64)), r.Records, r.Since.Format(time.RFC3339), r.Attempts,
		strings.Join(pending, ", "), fmt.Sprintf("%.100s", cmp.Or(r.Hidden, r.Error)),
	}
}

func (k parkedKey) row(showKey bool) parkedRow {
	r := parkedRow{ID: k.id(), ParkedKey: k.ParkedKey, Pending: k.Pending}
	r.Since, r.Due = r.Since.UTC(), r.Due.UTC()
	if !showKey {
		r.Key = ""
	} else if !utf8.ValidString(r.Key) {
		r.Key, r.KeyBase64 = "", []byte(r.Key)
	}
	if k.Unreadable != nil {
		r.Hidden = k.Unreadable.Error()
	}
	return r
}

func (f *parkedFlags) listCommand() *cobra.Command {
	var showKeys bool
	cmd := &cobra.Command{
		Use:   "list",
		Short: "List the parked keys as of the last commit, the oldest first",
		Args:  cobra.NoArgs,
		RunE: f.withKeys(func(_ context.Context, s *session, keys []parkedKey, _ []string) error {
			rows := make([]parkedRow, len(keys))
			for i, k := range keys {
				rows[i] = k.row(showKeys || s.app.ShowKeys)
			}
			return table(s.output, "ID KEY RECORDS SINCE ATTEMPTS PENDING ERROR", rows)
		}),
	}
	cmd.Flags().BoolVar(&showKeys, "show-keys", false, "show the keys, as show_keys in the config does")
	return cmd
}
