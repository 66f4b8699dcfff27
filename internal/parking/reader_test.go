package parking

import (
	"testing"
	"time"

	"github.com/troupe-go/troupe/internal/actors"
)

func TestAKeyThatWasPassedOverForAnOrderIsReadOnceTheCacheIsFreed(t *testing.T) {
	rd, q, now := &Reader{lot: new(Lot), budget: actors.NewBudget(1 << 20), wake: func() {}}, &queue{end: 2}, time.Now()
	q.offsets.push(7)
	ld := &rd.lot.loader
	ld.limit = minCache
	ld.begin(q)
	ld.put(q.work, 1, stored{[]byte("later"), make([]byte, minCache)})
	ld.passOver()

	if w, _ := rd.wanted(now); w != nil {
		t.Fatal("an entry is wanted for a full cache")
	}
	if want := now.Add(stuckAfter); !rd.Due().Equal(want) {
		t.Fatalf("the next poll is due at %v, want %v", rd.Due(), want)
	}
	rd.wanted(rd.Due())
	if w, offset := rd.wanted(rd.Due()); w == nil || offset != 7 {
		t.Fatalf("wanted %v at offset %d, want the key's oldest entry at 7", w, offset)
	}
}
