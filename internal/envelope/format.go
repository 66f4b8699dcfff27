package envelope

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/troupe-go/troupe/internal/wire"
	"github.com/troupe-go/troupe/kafka"
)

const (
	magic   = "TRP"
	version = 1
)

// The limits of an entry's texts, in bytes. Encode cuts a longer error or stage.
// The key, value and headers are bounded by the entry's own size alone: Decode copies none of them.
const (
	maxError = 4096
	maxName  = 255
	maxGroup = math.MaxInt16
)

// payloads is indexed by the stored number.
var payloads = []kafka.Payload{kafka.Raw, kafka.Redacted, kafka.Encrypted}

// ErrMalformed means that a record is not an entry that this release can read.
var ErrMalformed = errors.New("not a retry or dead-letter entry")

// Encode returns an entry's stored form. Its Payload must be set.
func Encode(e Entry) []byte {
	return Append(make([]byte, 0, 256+len(e.Key)+len(e.Value)+len(e.Sealed)), e)
}

// Append is Encode into a buffer.
func Append(b []byte, e Entry) []byte {
	b = appendIdentity(b, &e)
	b = appendBytes(b, truncate(e.Stage, maxName))
	var due int64
	if !e.Due.IsZero() {
		due = e.Due.Add(time.Millisecond - 1).UnixMilli() // never early
	}
	b = appendInts(b, int64(e.Attempts), int64(e.Retries), int64(e.Replays), e.FailedAt.UnixMilli(), due)
	switch e.Payload {
	case kafka.Raw:
		return appendContents(b, &e)
	case kafka.Encrypted:
		return append(b, e.Sealed...)
	}
	return b
}

// appendIdentity writes the part that no retry or replay changes, to which a sealed payload is bound.
func appendIdentity(b []byte, e *Entry) []byte {
	b = append(append(b, magic...), version)
	b = appendBytes(appendBytes(b, []byte(e.Group)), []byte(e.Topic))
	b = appendInts(b, int64(e.Partition), e.Offset, e.Timestamp.UnixMilli(), int64(slices.Index(payloads, e.Payload)))
	return appendBytes(b, []byte(e.KeyID))
}

func appendContents(b []byte, e *Entry) []byte {
	b = appendBytes(appendBytes(appendBytes(b, truncate(e.Error, maxError)), e.Key), e.Value)
	if e.Headers.Len() == 0 {
		return appendInts(b, 0)
	}
	return append(b, wire.EncodedHeaders(e.Headers)...)
}

func truncate(text string, limit int) []byte {
	if len(text) > limit {
		text = strings.ToValidUTF8(text[:limit], "")
	}
	return []byte(text)
}

func appendInts(b []byte, numbers ...int64) []byte {
	for _, n := range numbers {
		b = binary.AppendVarint(b, n)
	}
	return b
}

func appendBytes(b, field []byte) []byte {
	if field == nil {
		return appendInts(b, -1)
	}
	return append(appendInts(b, int64(len(field))), field...)
}

// Decode reads an entry, which shares the bytes of b. An Encrypted one stays sealed.
func Decode(b []byte) (e Entry, _ error) {
	rest, ok := bytes.CutPrefix(b, []byte(magic))
	if !ok || len(rest) == 0 {
		return Entry{}, ErrMalformed
	}
	if rest[0] != version {
		return Entry{}, fmt.Errorf("%w: its format has version %d, and this release reads version %d", ErrMalformed, rest[0], version)
	}
	r := reader{rest: rest[1:]}
	e.Group, e.Topic = string(r.bytes("group", maxGroup)), string(r.bytes("topic", maxName))
	e.Partition, e.LeaderEpoch = int32(r.count("partition")), kafka.NoEpoch
	e.Offset, e.Timestamp = r.int("offset", 0, math.MaxInt64), r.time("timestamp")
	e.Payload = payloads[r.int("payload", 0, int64(len(payloads)-1))]
	e.KeyID, e.Stage = string(r.bytes("key id", maxName)), string(r.bytes("stage", maxName))
	e.Attempts, e.Retries, e.Replays = r.count("attempts"), r.count("retries"), r.count("replays")
	e.FailedAt = r.time("time of failure")
	if due := r.time("due time"); due.UnixMilli() > 0 {
		e.Due = due
	}
	switch e.Payload {
	case kafka.Raw:
		r.contents(&e)
	case kafka.Encrypted:
		r.check("sealed payload", len(r.rest) > 0)
		e.Sealed, r.rest = slices.Clip(r.rest), nil
	}
	r.check("length", len(r.rest) == 0)
	if r.err != nil {
		return Entry{}, r.err
	}
	return e, nil
}

// OffsetOf returns the original's offset from an entry's stored form, or 0 if that is malformed.
func OffsetOf(b []byte) int64 {
	r := reader{rest: b[min(len(b), len(magic)+1):]}
	r.bytes("group", maxGroup)
	r.bytes("topic", maxName)
	r.count("partition")
	return r.int("offset", 0, math.MaxInt64)
}

// reader keeps its first error, and reads only zeros after that.
type reader struct {
	rest []byte
	err  error
}

func (r *reader) check(field string, ok bool) bool {
	if !ok && r.err == nil {
		r.rest, r.err = nil, fmt.Errorf("%w: its %s is cut off or out of range", ErrMalformed, field)
	}
	return r.err == nil
}

func (r *reader) int(field string, least, most int64) int64 {
	n, size := binary.Varint(r.rest)
	if !r.check(field, size > 0 && least <= n && n <= most) {
		return 0
	}
	r.rest = r.rest[size:]
	return n
}

func (r *reader) count(field string) int { return int(r.int(field, 0, math.MaxInt32)) }

func (r *reader) time(field string) time.Time {
	return time.UnixMilli(r.int(field, math.MinInt64, math.MaxInt64))
}

func (r *reader) bytes(field string, limit int64) (b []byte) {
	n := int(r.int(field, -1, limit))
	if r.check(field, n <= len(r.rest)) && n >= 0 {
		b, r.rest = r.rest[:n:n], r.rest[n:]
	}
	return b
}

func (r *reader) contents(e *Entry) {
	e.Error = string(r.bytes("error", maxError))
	e.Key, e.Value = r.bytes("key", math.MaxInt32), r.bytes("value", math.MaxInt32)
	section := slices.Clip(r.rest)
	headers := r.count("header count")
	for i := 0; i < headers && r.err == nil; i++ {
		r.bytes("header key", math.MaxInt32)
		r.bytes("header value", math.MaxInt32)
	}
	if r.check("length", len(r.rest) == 0) && headers > 0 {
		e.Headers = wire.HeadersOf(section)
	}
}
