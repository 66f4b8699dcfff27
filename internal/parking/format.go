package parking

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"math"

	"github.com/troupe-go/troupe/kafka"
)

// docs/formats.md specifies the parked topic's records.
const (
	magic   = "TRP"
	version = 1
)

// kind says what a record of the parked topic holds.
type kind byte

const (
	// kindEntry is a parked record, and kindStatus the key of a queue with its latest failure.
	kindEntry  kind = 'e'
	kindStatus kind = 's'
	kindOrder  kind = 'o'
)

// name is a record's key in the parked topic.
type name struct {
	kind  kind
	queue uint64
	// number counts a queue's entries from 0. An order applies to those below its own.
	number int64
}

func (n name) encode() []byte {
	b := append(append(make([]byte, 0, 24), magic...), version, byte(n.kind))
	return binary.AppendUvarint(binary.BigEndian.AppendUint64(b, n.queue), uint64(n.number)) // it is not negative
}

var longestName = name{number: math.MaxInt64}.encode()

// parseName gives a key that is not Troupe's no kind. One that this release cannot read is an error.
func parseName(key []byte) (name, error) {
	rest, ours := bytes.CutPrefix(key, []byte(magic))
	if !ours || len(rest) == 0 {
		return name{}, nil
	}
	if rest[0] != version {
		return name{}, fmt.Errorf("a record's format has version %d, and this release reads version %d", rest[0], version)
	}
	const fixed = 2 + 8
	if len(rest) <= fixed {
		return name{}, nil
	}
	number, size := binary.Uvarint(rest[fixed:])
	if fixed+size != len(rest) || number >= math.MaxInt64 {
		return name{}, nil
	}
	return name{kind(rest[1]), binary.BigEndian.Uint64(rest[2:]), int64(number)}, nil
}

// Action is what an operator wants done with a parked key.
type Action string

// The actions, as they are stored.
const (
	// Try tries the oldest record now.
	Try        Action = "try"
	Skip       Action = "skip"
	DeadLetter Action = "dead_letter"
)

func (a Action) setsAside() bool { return a == Skip || a == DeadLetter }

// Order returns the record that has the owner of the key's partition apply an action to the oldest of the records that
// were listed, or to all of them. It belongs in the same partition of the parked topic. The owner answers with a
// tombstone once none of those records is left.
func (k Listed) Order(action Action, all bool) kafka.Message {
	n := name{kind: kindOrder, queue: k.queue}
	if action != Try {
		n.number = k.first + 1
		if all {
			n.number = k.first + int64(k.Records)
		}
	}
	return kafka.Message{Key: n.encode(), Value: []byte(action)}
}
