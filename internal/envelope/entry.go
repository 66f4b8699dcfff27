// Package envelope is the stored form of a record that was set aside: the bytes
// of a retry, replay or dead-letter entry, and the topics that hold them.
// docs/formats.md specifies both.
package envelope

import (
	"github.com/troupe-go/troupe/kafka"
)

// The stages of a failure whose error names none.
const (
	StageHandler = "handler"
	StageDecode  = "decode"
)

// Entry is [kafka.DeadLetterEntry].
type Entry = kafka.DeadLetterEntry

// withoutContents returns the entry with nothing that a payload protects.
func withoutContents(e Entry, p kafka.Payload) Entry {
	e.Payload, e.Key, e.Value, e.Headers, e.Error = p, nil, nil, kafka.Headers{}, ""
	return e
}
