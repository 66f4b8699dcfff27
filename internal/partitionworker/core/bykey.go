package core

import (
	"hash/maphash"
	"math/bits"
)

// keySeed outlives restarts, so that a batch that crashed is made of the same keys again.
var keySeed = maphash.MakeSeed()

// HashKey returns what stands for a key. Two keys that collide share their order, which breaks neither's.
func HashKey(key []byte) uint64 { return maphash.Bytes(keySeed, key) }

// byKey calls the tasks of one key in order, each once the one before it is finished. Different keys are independent.
type byKey struct {
	// unordered has the tasks on offer that are the oldest of their key.
	unordered
	newest newestByKey
}

// keyLinks is a task's place among those of its key.
type keyLinks struct {
	hash         uint64
	older, newer *Task
	// sameBucket continues a chain of newestByKey.
	sameBucket *Task
}

func (s *byKey) Add(t, cutFrom *Task) {
	if cutFrom != nil {
		t.key.hash = cutFrom.key.hash
	}
	if cutFrom != nil && cutFrom.key.newer != nil {
		t.key.older, t.key.newer = cutFrom, cutFrom.key.newer
		t.key.newer.key.older = t
	} else {
		t.key.older = s.newest.replace(t.key.hash, t)
	}
	if t.key.older != nil {
		t.key.older.key.newer = t
	}
}

func (s *byKey) Remove(t *Task) {
	older, newer := t.key.older, t.key.newer
	if older != nil {
		older.key.newer = newer
	}
	if newer == nil {
		s.newest.replace(t.key.hash, older)
		return
	}
	newer.key.older = older
	if newer.state == pending {
		s.Offer(newer)
	}
}

func (s *byKey) Offer(t *Task) {
	if t.key.older == nil {
		s.unordered.Offer(t)
	}
}

// newestByKey is a hash table of each key's newest task, chained through the tasks. Unlike a Go map, it hashes
// no key a second time.
type newestByKey struct {
	buckets []*Task
	count   int
}

// replace makes t, which may be nil, the newest task of a key, and returns the one that was.
func (n *newestByKey) replace(hash uint64, t *Task) (was *Task) {
	if n.count >= len(n.buckets) {
		n.grow()
	}
	link := &n.buckets[hash&uint64(len(n.buckets)-1)] // a length
	for *link != nil && (*link).key.hash != hash {
		link = &(*link).key.sameBucket
	}
	was = *link
	if was != nil {
		*link, was.key.sameBucket = was.key.sameBucket, nil
		n.count--
	}
	if t != nil {
		t.key.sameBucket, *link = *link, t
		n.count++
	}
	return was
}

func (n *newestByKey) has(hash uint64) bool {
	if n.count == 0 {
		return false
	}
	t := n.buckets[hash&uint64(len(n.buckets)-1)] // a length
	for t != nil && t.key.hash != hash {
		t = t.key.sameBucket
	}
	return t != nil
}

func (n *newestByKey) grow() {
	old := n.buckets
	*n = newestByKey{buckets: make([]*Task, 4<<bits.Len(uint(len(old))))}
	for _, t := range old {
		for t != nil {
			next := t.key.sameBucket
			n.replace(t.key.hash, t)
			t = next
		}
	}
}
