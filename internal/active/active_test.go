package active_test

import (
	"slices"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/troupe-go/troupe/internal/active"
)

func TestAnItemIsListedOnceUntilItIsTaken(t *testing.T) {
	var list active.List[string]
	a, b := &active.Item[string]{Value: "a"}, &active.Item[string]{Value: "b"}
	expect := func(got []string, want ...string) {
		t.Helper()
		if !slices.Equal(got, want) {
			t.Fatalf("got %q, want %q", got, want)
		}
	}
	list.Add(a)
	list.Add(b)
	list.Add(a)
	expect(list.Peek(), "a", "b")
	expect(list.Take(), "a", "b")
	expect(list.Take())
	list.Add(b)
	expect(list.Take(), "b")
}

func TestOnlyTheFirstAdditionAfterSleepWakes(t *testing.T) {
	wakes := 0
	list := active.List[int]{Wake: func() { wakes++ }}
	list.Add(new(active.Item[int]))
	if list.Sleep() {
		t.Fatal("it sleeps with an item listed")
	}
	list.Add(new(active.Item[int]))
	list.Take()
	if wakes != 0 || !list.Sleep() {
		t.Fatalf("it was woken %d times while awake, or does not sleep when empty", wakes)
	}
	list.Add(new(active.Item[int]))
	list.Add(new(active.Item[int]))
	if wakes != 1 {
		t.Fatalf("it was woken %d times", wakes)
	}
}

// A change that is missed leaves the taker asleep for ever.
func TestATakerThatSleepsMissesNoChange(t *testing.T) {
	const writers, changes = 4, 2000
	woken := make(chan struct{}, 1)
	list := active.List[*atomic.Int64]{Wake: func() { woken <- struct{}{} }}
	var wg sync.WaitGroup
	defer wg.Wait()
	for range writers {
		wg.Go(func() {
			item := &active.Item[*atomic.Int64]{Value: new(atomic.Int64)}
			for range changes {
				item.Value.Add(1)
				list.Add(item)
			}
		})
	}
	for complete := map[*atomic.Int64]bool{}; len(complete) < writers; {
		if list.Sleep() {
			<-woken
		}
		for _, count := range list.Take() {
			if count.Load() == changes {
				complete[count] = true
			}
		}
	}
}
