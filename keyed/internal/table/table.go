// Package table is the hash table in which the stores keep keys in memory. Its entries lie in large slices of
// bytes, so the garbage collector has nothing to follow, and its size is known exactly.
package table

import (
	"bytes"
	"errors"
	"hash/maphash"
	"iter"
	"slices"
	"sync/atomic"
)

// A table is locked, grown and copied one shard at a time, so that no reader waits long.
const shards = 64

var seed = maphash.MakeSeed()

// Table maps keys to values and their timers. It is safe for concurrent use.
//
// An entry is dirty from the Put that says so until Clean. The removal of a key is remembered while it is dirty.
type Table struct {
	shards [shards]shard
	bytes  atomic.Int64
	total  *atomic.Int64
	clears atomic.Int64 // odd during a Clear
}

// Entry is a key with its value, which is nil if the key was removed.
type Entry struct {
	Key, Value []byte
	Due        int64
}

// New returns an empty table, whose bytes are counted in total too.
func New(total *atomic.Int64) *Table { return &Table{total: total} }

// Bytes returns how much memory the entries take, with the room that is kept for more.
func (t *Table) Bytes() int64 { return t.bytes.Load() }

// change runs f with the shard locked, and counts what that does to its size.
func (t *Table) change(s *shard, f func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	before := s.bytes()
	f()
	if grown := int64(s.bytes() - before); grown != 0 {
		t.bytes.Add(grown)
		t.total.Add(grown)
	}
}

func (t *Table) shardOf(hash uint64) (*shard, uint32) {
	return &t.shards[hash%shards], uint32(hash >> 32)
}

// Get returns a copy of a key's value. A key that is known may be known to have none.
func (t *Table) Get(key []byte) (value []byte, known bool) {
	s, hash := t.shardOf(maphash.Bytes(seed, key))
	s.mu.Lock()
	defer s.mu.Unlock()
	_, r := find(s, hash, key)
	if r == nil {
		return nil, false
	}
	r[flagsAt] |= read
	return bytes.Clone(r.value()), true
}

// IsDirty reports whether a key has a dirty entry.
func (t *Table) IsDirty(key string) bool {
	s, hash := t.shardOf(maphash.String(seed, key))
	s.mu.Lock()
	defer s.mu.Unlock()
	_, r := find(s, hash, key)
	return r != nil && r.is(dirty)
}

// Put copies in a key's value, or with nil removes the key.
func (t *Table) Put(key string, value []byte, due int64, isDirty bool) {
	var flags byte
	if isDirty {
		flags = dirty
	}
	s, hash := t.shardOf(maphash.String(seed, key))
	t.change(s, func() { s.put(hash, key, value, due, flags) })
}

// Fill adds a clean value with no timer, unless the key is known.
func (t *Table) Fill(key, value []byte) {
	s, hash := t.shardOf(maphash.Bytes(seed, key))
	t.change(s, func() {
		if _, r := find(s, hash, key); r == nil {
			s.put(hash, string(key), value, 0, 0)
		}
	})
}

// All yields copies of the keys that have values. No lock is held while it yields.
func (t *Table) All() iter.Seq2[string, []byte] {
	return func(yield func(string, []byte) bool) {
		for i := range t.shards {
			for _, e := range t.copyOf(&t.shards[i], func(r record) bool { return r.value() != nil }) {
				if !yield(string(e.Key), e.Value) {
					return
				}
			}
		}
	}
}

// Timers yields the keys that were put with timers. No lock is held while it yields.
func (t *Table) Timers(yield func(key string, due int64)) {
	for i := range t.shards {
		for _, e := range t.copyOf(&t.shards[i], func(r record) bool { return r.due() != 0 }) {
			yield(string(e.Key), e.Due)
		}
	}
}

func (t *Table) copyOf(s *shard, wanted func(record) bool) (entries []Entry) {
	t.change(s, func() {
		for _, r := range s.arena.records() {
			if wanted(r) {
				entries = append(entries, slices.Clone(r).entry())
			}
		}
	})
	return entries
}

func (t *Table) changeAll(f func(*shard)) {
	for i := range t.shards {
		t.change(&t.shards[i], func() { f(&t.shards[i]) })
	}
}

// Clean makes every entry clean.
func (t *Table) Clean() { t.changeAll((*shard).clean) }

// Evict frees about half, or more, of a clean table. What it keeps has been read since the last time.
func (t *Table) Evict() { t.changeAll((*shard).evict) }

// Clear removes every entry.
func (t *Table) Clear() {
	t.clears.Add(1)
	t.changeAll(func(s *shard) { s.contents = contents{} })
	t.clears.Add(1)
}

// Uncleared runs a scan, and fails if the table was cleared meanwhile, since the scan may then have missed keys.
func (t *Table) Uncleared(scan func() error) error {
	before := t.clears.Load()
	err := scan()
	if before%2 == 1 || t.clears.Load() != before {
		return errors.New("the partition began to be rebuilt during the scan; scan it again")
	}
	return err
}
