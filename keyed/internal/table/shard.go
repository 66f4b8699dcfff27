package table

import (
	"encoding/binary"
	"hash/maphash"
	"sync"
)

type shard struct {
	mu sync.Mutex
	contents
}

type contents struct {
	// slots is probed linearly. A slot is zero, or has a key's hash above its record's place, which counts from 1.
	slots []uint64
	taken int
	arena arena
	waste int
}

func (c *contents) bytes() int { return 8*len(c.slots) + c.arena.reserved }

// find returns a key's slot and record, or nil.
func find[K string | []byte](s *shard, hash uint32, key K) (*uint64, record) {
	mask := len(s.slots) - 1
	for i := int(hash) & mask; mask > 0 && s.slots[i] != 0; i = (i + 1) & mask {
		if slot := &s.slots[i]; uint32(*slot>>32) == hash {
			if r := s.arena.at(uint32(*slot) - 1); string(r.key()) == string(key) {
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
	place := c.arena.add(size)
	if slot == nil {
		c.taken++
		if 4*c.taken > 3*len(c.slots) {
			c.growSlots()
		}
		slot = c.freeSlot(hash)
	}
	*slot = uint64(hash)<<32 | uint64(place+1)
	return c.arena.at(place)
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
	if s.waste > s.arena.used/3 {
		s.retain(s.arena.used-s.waste, 0)
	}
}

// retain keeps up to limit bytes of the records that have the flags, and takes those flags off. The old arena stays as
// it is, since entries that were handed out share it.
func (s *shard) retain(limit int, flags byte) {
	var kept contents
	for _, r := range s.arena.records() {
		if r[flagsAt]&flags == flags && kept.arena.used+len(r) <= limit {
			to := kept.add(nil, uint32(maphash.Bytes(seed, r.key())>>32), len(r))
			copy(to, r)
			to[flagsAt] &^= flags
		}
	}
	s.contents = kept
}

func (s *shard) evict() { s.retain(s.arena.used/2, read) }

func (s *shard) clean() {
	for _, r := range s.arena.records() {
		r[flagsAt] &^= dirty
		s.waste += r.waste()
	}
	s.compact()
}
