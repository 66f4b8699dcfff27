package disk

import (
	"encoding/binary"
	"fmt"
	"math/rand/v2"
	"testing"

	"github.com/troupe-go/troupe/internal/rig"
	"github.com/troupe-go/troupe/keyed/store"
)

const benchKeys, benchBatch = 500_000, 10_000

// forEachStore runs f with 500,000 keys of 100 B in no order, on a store that is empty.
func forEachStore(b *testing.B, f func(*testing.B, store.Store, []store.Change)) {
	random := rand.New(rand.NewPCG(1, 0))
	changes := make([]store.Change, benchKeys)
	for i, n := range random.Perm(benchKeys) {
		changes[i] = store.Change{Key: fmt.Sprintf("key-%06d", n), Value: make([]byte, 100)}
		for at := 0; at < 48; at += 8 {
			binary.LittleEndian.PutUint64(changes[i].Value[at:], random.Uint64())
		}
	}
	b.Run("memory", func(b *testing.B) { f(b, store.Memory(store.DefaultMemoryLimit), changes) })
	b.Run("disk", func(b *testing.B) { f(b, newStore(b, b.TempDir()), changes) })
	b.Run("disk-8MiB", func(b *testing.B) { f(b, newStore(b, b.TempDir(), Memory(8<<20)), changes) })
}

func restore(b *testing.B, s store.Store, changes []store.Change) store.Partition {
	p, err := s.Open("state", 0)
	rig.Is(b, err, nil)
	rig.Is(b, p.Clear(), nil)
	for at := 0; at < len(changes); at += benchBatch {
		rig.Is(b, p.Apply(changes[at:at+benchBatch], []byte{1}), nil)
	}
	rig.Is(b, p.Timers(func(string, int64) {}), nil)
	return p
}

func BenchmarkGetAndApply(b *testing.B) {
	forEachStore(b, func(b *testing.B, s store.Store, changes []store.Change) {
		p := restore(b, s, changes)
		var batch []store.Change
		var key []byte
		for i := 0; b.Loop(); i++ {
			c := changes[i*7919%benchKeys]
			key = append(key[:0], c.Key...)
			if value, err := p.Get(key); value == nil {
				b.Fatal("no value: ", err)
			}
			if batch = append(batch, c); len(batch) == benchBatch {
				rig.Is(b, p.Apply(batch, []byte{1}), nil)
				batch = batch[:0]
			}
		}
		rig.Is(b, p.Close(), nil)
	})
}

// BenchmarkRestoreAndClose includes writing every key to the disk.
func BenchmarkRestoreAndClose(b *testing.B) {
	forEachStore(b, func(b *testing.B, s store.Store, changes []store.Change) {
		for b.Loop() {
			rig.Is(b, restore(b, s, changes).Close(), nil)
		}
		b.ReportMetric(float64(b.Elapsed())/float64(b.N)/benchKeys, "ns/key")
	})
}

func BenchmarkReopen(b *testing.B) {
	forEachStore(b, func(b *testing.B, s store.Store, changes []store.Change) {
		rig.Is(b, restore(b, s, changes).Close(), nil)
		for b.Loop() {
			p, err := s.Open("state", 0)
			rig.Is(b, err, nil)
			rig.Is(b, p.Close(), nil)
		}
	})
}
