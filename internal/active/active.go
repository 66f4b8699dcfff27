// Package active lists the few of many things that need a look, so that idle ones cost nothing.
package active

import (
	"slices"
	"sync"
	"sync/atomic"
)

// List holds the items that were added since they were last taken. The zero value is empty. Its lock comes after any other.
type List[T comparable] struct {
	// Wake, unless nil, is called for the first addition after Sleep. It must not block.
	Wake func()

	mu     sync.Mutex
	items  []*Item[T]
	asleep bool
}

// Item is one thing's place in a List.
type Item[T comparable] struct {
	Value  T
	listed atomic.Bool
}

// Add lists an item, unless it is listed.
func (l *List[T]) Add(item *Item[T]) {
	if item.listed.Load() || item.listed.Swap(true) {
		return
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.items = append(l.items, item)
	if l.asleep {
		l.asleep = false
		l.Wake()
	}
}

// Take empties the list. A change that comes before an item's Add is visible to whoever takes the item.
func (l *List[T]) Take() []T {
	l.mu.Lock()
	items := l.items
	l.items = nil
	l.mu.Unlock()
	for _, item := range items {
		item.listed.Store(false)
	}
	return values(items)
}

// Peek returns what is listed, and leaves it there.
func (l *List[T]) Peek() []T {
	l.mu.Lock()
	items := slices.Clone(l.items)
	l.mu.Unlock()
	return values(items)
}

// Sleep reports whether the list is empty. If it is, the next addition calls Wake.
func (l *List[T]) Sleep() bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.asleep = len(l.items) == 0
	return l.asleep
}

func values[T comparable](items []*Item[T]) []T {
	all := make([]T, len(items))
	for i, item := range items {
		all[i] = item.Value
	}
	return all
}
