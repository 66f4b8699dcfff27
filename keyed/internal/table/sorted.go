package table

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"iter"
	"slices"
)

// sortable stands for a record while it is sorted. Most comparisons need only its head, and so never load the record.
type sortable struct {
	head         uint64 // the key's first bytes after those that all keys share
	shard, place uint32
}

// Dirty returns the dirty entries in the order of their keys. They share the table's memory, and can be read any number
// of times until the next Put.
func (t *Table) Dirty() iter.Seq[Entry] {
	// A Fill may add to an arena or replace it meanwhile, and changes none of the records that are here.
	arenas := make([]arena, shards)
	var places [shards][]uint32
	var shared []byte
	var count int
	for i := range t.shards {
		s := &t.shards[i]
		t.change(s, func() {
			arenas[i].chunks = slices.Clone(s.arena.chunks)
			for place, r := range s.arena.records() {
				if !r.is(dirty) {
					continue
				}
				if count++; count == 1 {
					shared = r.key()
				}
				for !bytes.HasPrefix(r.key(), shared) {
					shared = shared[:min(len(shared)-1, len(r.key()))]
				}
				places[i] = append(places[i], place)
			}
		})
	}
	order := make([]sortable, 0, count)
	for i := range places {
		for _, place := range places[i] {
			var head [8]byte
			copy(head[:], arenas[i].at(place).key()[len(shared):])
			order = append(order, sortable{binary.BigEndian.Uint64(head[:]), uint32(i), place})
		}
	}
	slices.SortFunc(order, func(a, b sortable) int {
		if a.head != b.head {
			return cmp.Compare(a.head, b.head)
		}
		return bytes.Compare(arenas[a.shard].at(a.place).key(), arenas[b.shard].at(b.place).key())
	})
	return func(yield func(Entry) bool) {
		for _, s := range order {
			if !yield(arenas[s.shard].at(s.place).entry()) {
				return
			}
		}
	}
}
