package kafka

import (
	"net/url"
	"strconv"
	"time"
)

// Payload says how a [DeadLetterEntry] keeps the record's key, value and headers, and the error's text.
type Payload string

// The kinds of payload.
const (
	// Raw keeps them as they are.
	Raw Payload = "raw"
	// Redacted leaves them out, so that the entry cannot be replayed.
	Redacted Payload = "redacted"
	// Encrypted keeps them in Sealed.
	Encrypted Payload = "encrypted"
)

// DeadLetterEntry is a record that failed, with its history.
type DeadLetterEntry struct {
	// Record is the original, with the topic, partition and offset that it was first read from.
	Record
	// Group is the group whose handler failed.
	Group string
	// Stage is where it failed, and Error how.
	Stage, Error string
	// Attempts counts the calls that failed, Retries is the number of the last retry
	// topic that it was written to, and Replays how often it has been replayed.
	Attempts, Retries, Replays int
	FailedAt                   time.Time
	// Due is when a retry may be handled. It is zero for a dead letter and a replay.
	Due time.Time

	Payload Payload
	// KeyID names the key of an Encrypted payload. While Sealed is not nil, it
	// stands in for Key, Value, Headers and Error.
	KeyID  string
	Sealed []byte
}

// ID is a dead letter's storage key. A redelivery has the same one. The timestamp
// tells apart records that had one offset in two lives of a topic; the count of
// replays keeps a replay's tombstone from deleting the entry of its next failure.
func (e DeadLetterEntry) ID() string {
	id := append(append(append(make([]byte, 0, 256), url.PathEscape(e.Group)...), '/'), e.Topic...)
	for _, n := range []int64{int64(e.Partition), e.Offset, e.Timestamp.UnixMilli()} {
		id = strconv.AppendInt(append(id, '/'), n, 10)
	}
	if e.Replays > 0 {
		id = strconv.AppendInt(append(id, "/r"...), int64(e.Replays), 10)
	}
	return string(id)
}
