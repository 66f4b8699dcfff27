package parking

import (
	"hash/maphash"
	"sync/atomic"
)

var filterSeed = maphash.MakeSeed()

// filterSlots is enough for most records to miss some hundred parked keys.
const filterSlots = 1024

// filter says, with no lock, that a key is not parked. It counts the parked keys by their hash. Only the holder of
// the lot's lock changes it.
type filter struct {
	// counts is nil until a key has been parked.
	counts atomic.Pointer[[filterSlots]atomic.Int32]
}

func (f *filter) add(key string, n int32) {
	if f.counts.Load() == nil {
		f.counts.Store(new([filterSlots]atomic.Int32))
	}
	f.counts.Load()[maphash.String(filterSeed, key)%filterSlots].Add(n)
}

func (f *filter) mayHave(key []byte) bool {
	counts := f.counts.Load()
	return counts != nil && counts[maphash.Bytes(filterSeed, key)%filterSlots].Load() > 0
}
