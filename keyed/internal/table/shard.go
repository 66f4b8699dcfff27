package table

import (
	"encoding/binary"
	"hash/maphash"
	"iter"
	"sync"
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

// waste returns the record's size if it can be forgotten.
func (r record) waste() int {
	if r.is(moved) || !r.is(dirty) && r.field(valueLenAt) == 0 {
		return len(r)
	}
	return 0
}

func recordAt(arena []byte, at int) record { return arena[at : at+record(arena).field(at+sizeAt)] }

// records yields those that cannot be forgotten.
func records(arena []byte) iter.Seq[record] {
	return func(yield func(record) bool) {
		for at := 0; at < len(arena); {
			r := recordAt(arena, at)
			at += len(r)
			if r.waste() == 0 && !yield(r) {
				return
			}
		}
	}
}

type shard struct {
	mu sync.Mutex
	contents
}

type contents struct {
	// slots is probed linearly. A slot is zero, or has a key's hash above its record's place, which counts from 1.
	slots []uint64
	taken int
	arena []byte
	waste int
}

func (c *contents) bytes() int { return 8*len(c.slots) + cap(c.arena) }

// find returns a key's slot and record, or nil.
func find[K string | []byte](s *shard, hash uint32, key K) (*uint64, record) {
	mask := len(s.slots) - 1
	for i := int(hash) & mask; mask > 0 && s.slots[i] != 0; i = (i + 1) & mask {
		if slot := &s.slots[i]; uint32(*slot>>32) == hash {
			if r := recordAt(s.arena, int(uint32(*slot)-1)*align); string(r.key()) == string(key) {
				return slot, r
			}
		}
	}
	return nil, nil
}

func (s *shard) put(hash uint32, key string, value []byte, due int64, flags byte) {
	if value == nil {
		due = 0
	}
	slot, r := find(s, hash, key)
	if r != nil {
		flags |= r[flagsAt] & read
		s.waste -= r.waste()
	}
	need := header + len(key) + len(value)
	// A value that has shrunk a lot moves too, or its room would never be given back.
	if need > len(r) || value != nil && need < len(r)/2 {
		if r != nil {
			r[flagsAt] = moved
			s.waste += len(r)
			need += len(value) / 8 // a value that has changed its size may well again
		}
		r = s.add(slot, hash, (need+align-1)/align*align)
		binary.LittleEndian.PutUint32(r[keyLenAt:], uint32(len(key)))
		copy(r[header:], key)
	}
	r[flagsAt] = flags
	binary.LittleEndian.PutUint32(r[valueLenAt:], uint32(len(value)))
	binary.LittleEndian.PutUint64(r[dueAt:], uint64(due))
	copy(r[header+len(key):], value)
	s.waste += r.waste()
	s.compact()
}

// add makes a record at the arena's end, and points the slot at it. Without a slot, it takes a free one.
func (c *contents) add(slot *uint64, hash uint32, size int) record {
	at := len(c.arena)
	if at+size > cap(c.arena) {
		c.arena = append(make([]byte, 0, at+size+at/4), c.arena...)
	}
	c.arena = c.arena[:at+size]
	binary.LittleEndian.PutUint32(c.arena[at+sizeAt:], uint32(size))
	if slot == nil {
		c.taken++
		if 4*c.taken > 3*len(c.slots) {
			c.growSlots()
		}
		slot = c.freeSlot(hash)
	}
	*slot = uint64(hash)<<32 | uint64(at/align+1)
	return c.arena[at:]
}

func (c *contents) freeSlot(hash uint32) *uint64 {
	mask := len(c.slots) - 1
	i := int(hash) & mask
	for c.slots[i] != 0 {
		i = (i + 1) & mask
	}
	return &c.slots[i]
}

func (c *contents) growSlots() {
	old := c.slots
	c.slots = make([]uint64, max(2, 2*len(old)))
	for _, slot := range old {
		if slot != 0 {
			*c.freeSlot(uint32(slot >> 32)) = slot
		}
	}
}

// compact gives back the room of wasted records, once that is worth copying the others.
func (s *shard) compact() {
	if s.waste > len(s.arena)/3 {
		s.retain(len(s.arena)-s.waste, 0)
	}
}

// retain keeps up to limit bytes of the records that have the flags, and takes those flags off. The old arena stays as
// it is, since entries that were handed out share it.
func (s *shard) retain(limit int, flags byte) {
	kept := contents{arena: make([]byte, 0, limit)}
	for r := range records(s.arena) {
		if r[flagsAt]&flags == flags && len(kept.arena)+len(r) <= limit {
			to := kept.add(nil, uint32(maphash.Bytes(seed, r.key())>>32), len(r))
			copy(to, r)
			to[flagsAt] &^= flags
		}
	}
	s.contents = kept
}

func (s *shard) evict() {
	var wanted int
	for r := range records(s.arena) {
		if r.is(read) {
			wanted += len(r)
		}
	}
	s.retain(min(wanted, len(s.arena)/2), read)
}

func (s *shard) clean() {
	for r := range records(s.arena) {
		r[flagsAt] &^= dirty
		s.waste += r.waste()
	}
	s.compact()
}
