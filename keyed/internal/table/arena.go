package table

import (
	"encoding/binary"
	"iter"
)

// record is an entry as it lies in an arena: a header, the key, the value, and room for the value to grow.
type record []byte

// The places of a header's fields.
const (
	sizeAt     = 0
	keyLenAt   = 4
	valueLenAt = 8
	flagsAt    = 12
	dueAt      = 16
	header     = 24
)

// A record's flags.
const (
	dirty = 1 << iota
	read  // since the last eviction
	moved // the key has a later record
)

// align is the unit of records' sizes and places.
const align = 8

func (r record) field(at int) int  { return int(binary.LittleEndian.Uint32(r[at:])) }
func (r record) is(flag byte) bool { return r[flagsAt]&flag != 0 }
func (r record) due() int64        { return int64(binary.LittleEndian.Uint64(r[dueAt:])) }
func (r record) key() []byte       { return r[header : header+r.field(keyLenAt)] }

func (r record) value() []byte {
	start := header + r.field(keyLenAt)
	if end := start + r.field(valueLenAt); end > start {
		return r[start:end:end]
	}
	return nil
}

func (r record) entry() Entry { return Entry{r.key(), r.value(), r.due()} }

// waste returns the record's size if it can be forgotten.
func (r record) waste() int {
	if r.is(moved) || !r.is(dirty) && r.field(valueLenAt) == 0 {
		return len(r)
	}
	return 0
}

// A place is a chunk's number above a record's offset in it, which has offsetBits.
const (
	offsetBits = 12
	chunkBytes = align << offsetBits
)

// arena holds records in chunks, so that growing copies nothing. A chunk is up to chunkBytes, or one larger record.
type arena struct {
	chunks         [][]byte
	used, reserved int
}

func (a *arena) at(place uint32) record {
	r := record(a.chunks[place>>offsetBits][place%(1<<offsetBits)*align:])
	return r[:r.field(sizeAt)]
}

// add makes a record of this size, and returns its place.
func (a *arena) add(size int) uint32 {
	last := len(a.chunks) - 1
	if last < 0 || len(a.chunks[last])+size > cap(a.chunks[last]) {
		room := size * max(1, min(chunkBytes, a.used/4)/size)
		a.chunks, a.reserved = append(a.chunks, make([]byte, 0, room)), a.reserved+room
		last++
	}
	offset := len(a.chunks[last])
	a.chunks[last], a.used = a.chunks[last][:offset+size], a.used+size
	binary.LittleEndian.PutUint32(a.chunks[last][offset+sizeAt:], uint32(size))
	return uint32(last<<offsetBits | offset/align)
}

// records yields those that cannot be forgotten, with their places.
func (a *arena) records() iter.Seq2[uint32, record] {
	return func(yield func(uint32, record) bool) {
		for n, chunk := range a.chunks {
			for offset := 0; offset < len(chunk); {
				place := uint32(n<<offsetBits | offset/align)
				r := a.at(place)
				offset += len(r)
				if r.waste() == 0 && !yield(place, r) {
					return
				}
			}
		}
	}
}
