package state

import (
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"slices"

	"github.com/troupe-go/troupe/internal/envelope"
	"github.com/troupe-go/troupe/kafka"
)

// docs/formats.md specifies the state topic's records.
const (
	version = 1
	// A record's key is checkpointKey, or keyPrefix and then one of the actor's keys.
	checkpointKey = "c"
	keyPrefix     = 'k'
)

var errMalformed = errors.New("a record is cut off, or is not Troupe's")

// Timer is one of a key's timers.
type Timer struct {
	Name string
	// Due is in milliseconds since 1970, and at least 1.
	Due int64
}

// Value is what is kept of a key. The zero Value is a key that does not exist.
type Value struct {
	// State is the codec's bytes, or nil if the key has only timers.
	State []byte
	// Timers are stored in the order in which they fire.
	Timers []Timer
}

// encode returns the form that stores keep, which is nil for a key that does not exist. It sorts the timers.
func (v Value) encode() []byte {
	if v.State == nil && len(v.Timers) == 0 {
		return nil
	}
	slices.SortFunc(v.Timers, func(a, b Timer) int { return cmp.Or(cmp.Compare(a.Due, b.Due), cmp.Compare(a.Name, b.Name)) })
	size := 2 + len(v.State)
	for _, t := range v.Timers {
		size += 8 + len(t.Name)
	}
	b := binary.AppendUvarint(make([]byte, 0, size), uint64(len(v.Timers)))
	for _, t := range v.Timers {
		b = appendText(binary.AppendUvarint(b, uint64(t.Due)), t.Name) // it is positive
	}
	if v.State == nil {
		return b
	}
	return append(append(b, 1), v.State...)
}

func appendText(b []byte, text string) []byte {
	return append(binary.AppendUvarint(b, uint64(len(text))), text...)
}

// cutNumber reads a number from the front of b. rest is nil if there is none.
func cutNumber(b []byte) (n int64, rest []byte) {
	u, size := binary.Uvarint(b)
	if size <= 0 || u>>63 != 0 {
		return 0, nil
	}
	return int64(u), b[size:]
}

// cutText is cutNumber for a text.
func cutText(b []byte) (text, rest []byte) {
	n, rest := cutNumber(b)
	if rest == nil || n > int64(len(rest)) {
		return nil, nil
	}
	return rest[:n], rest[n:]
}

// DecodeValue reads the form that stores keep. The State shares its bytes.
func DecodeValue(b []byte) (v Value, _ error) {
	if b == nil {
		return v, nil
	}
	count, b := cutNumber(b)
	for ; count > 0 && b != nil; count-- {
		var due int64
		var name []byte
		due, b = cutNumber(b)
		name, b = cutText(b)
		if due == 0 {
			return Value{}, errMalformed
		}
		v.Timers = append(v.Timers, Timer{string(name), due})
	}
	switch {
	case b == nil, len(b) > 0 && b[0] != 1:
		return Value{}, errMalformed
	case len(b) > 0:
		v.State = b[1:]
	}
	return v, nil
}

// firstDue returns when an encoded value's first timer is due, or zero.
func firstDue(value []byte) int64 {
	if count, rest := cutNumber(value); count > 0 {
		due, _ := cutNumber(rest)
		return due
	}
	return 0
}

// recordOverhead bounds what a record and its batch add to a key and its encoded value, encryption included.
const recordOverhead = 512

// recordWriter makes the records of keys, in buffers that it uses again.
type recordWriter struct {
	protection envelope.Protection
	key, value []byte
}

// message is valid until the next call.
func (w *recordWriter) message(key string, value []byte) kafka.Message {
	w.key = append(append(w.key[:0], keyPrefix), key...)
	switch p := &w.protection; {
	case value == nil:
		return kafka.Message{Key: w.key}
	case p.Payload == kafka.Encrypted:
		w.value = p.Keys[p.KeyID].Seal(appendText(append(w.value[:0], version), p.KeyID), nil, value, w.key)
	default:
		w.value = append(append(w.value[:0], version, 0), value...)
	}
	return kafka.Message{Key: w.key, Value: w.value}
}

// cutVersion returns what follows the first byte of a record's value.
func cutVersion(value []byte) ([]byte, error) {
	switch {
	case len(value) == 0:
		return nil, errMalformed
	case value[0] != version:
		return nil, fmt.Errorf("a record's format has version %d, and this release reads version %d", value[0], version)
	}
	return value[1:], nil
}

// KeyOf returns the actor's key that a record of the state topic is about, or nil. It shares the record's bytes.
func KeyOf(r *kafka.Record) []byte {
	if len(r.Key) < 2 || r.Key[0] != keyPrefix {
		return nil
	}
	return r.Key[1:]
}

// ValueOf returns such a record's value in the form that stores keep, in bytes of its own. It is nil for a key that was deleted.
func ValueOf(r *kafka.Record, keys envelope.Keys) ([]byte, error) {
	if r.Value == nil {
		return nil, nil
	}
	rest, err := cutVersion(r.Value)
	if err != nil {
		return nil, err
	}
	id, rest := cutText(rest)
	switch {
	case len(rest) == 0:
		return nil, errMalformed
	case len(id) == 0:
		return slices.Clone(rest), nil
	}
	return keys.Decrypt(string(id), rest, r.Key)
}
