package deadletter

import (
	"bytes"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/troupe-go/troupe"
	"github.com/troupe-go/troupe/internal/envelope"
)

// Filter picks entries. A field that is zero picks all.
type Filter struct {
	// Group is that of the consumer, or the pipeline, that failed.
	Group string
	// Topic is the one that the record was first read from.
	Topic string
	Stage string
	// Key is the record's whole key. One that is empty and not nil picks the records with an empty key, or none.
	Key []byte
	// Error is a part of the error's text, in the same case. Neither it nor Key picks a redacted entry. An encrypted
	// entry that the config cannot decrypt is reported with [ErrSealed], and stays open.
	Error string
	// Since and Until pick the entries that failed at Since or later, and before Until.
	Since, Until time.Time
	// IDs lists entries by what their ID method returns. An empty list that is not nil picks none.
	IDs []string
	// Limit is the most entries to take.
	Limit int
}

func (f *Filter) check() error {
	if f.Limit < 0 {
		return errors.New("the filter's Limit must not be negative")
	}
	if !f.Until.IsZero() && !f.Since.Before(f.Until) {
		return errors.New("the filter's Since must be before its Until")
	}
	return nil
}

func (f *Filter) picksAll() bool {
	return f.Group+f.Topic+f.Stage+f.Error == "" && f.Key == nil && f.IDs == nil && f.Since.IsZero() && f.Until.IsZero()
}

// matches decrypts the entry only if its other fields match, and the filter asks for its key or its error.
func (f *Filter) matches(e Entry, keys envelope.Keys) (bool, error) {
	origin := (f.Group == "" || f.Group == e.Group) && (f.Topic == "" || f.Topic == e.Topic) && (f.Stage == "" || f.Stage == e.Stage)
	switch {
	case !origin, e.FailedAt.Before(f.Since), !f.Until.IsZero() && !e.FailedAt.Before(f.Until):
		return false, nil
	case f.Key == nil && f.Error == "":
		return true, nil
	case e.Payload == troupe.Redacted:
		return false, nil
	}
	opened, err := keys.Open(e)
	if err != nil {
		return false, fmt.Errorf("%w: it takes the right key %q in failure.dead_letter_keys", ErrSealed, e.KeyID)
	}
	return (f.Key == nil || bytes.Equal(f.Key, opened.Key)) && strings.Contains(opened.Error, f.Error), nil
}
