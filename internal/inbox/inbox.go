// Package inbox has the queue through which any goroutine leaves work for one reader.
package inbox

import "sync"

// Inbox is an unbounded queue with many writers and one reader. The zero value is empty. Its lock comes after any other.
type Inbox[T any] struct {
	mu    sync.Mutex
	items []T
}

// Put adds an item, and reports whether the inbox was empty. If it was not, the reader has been woken already.
func (in *Inbox[T]) Put(item T) (first bool) {
	in.mu.Lock()
	defer in.mu.Unlock()
	in.items = append(in.items, item)
	return len(in.items) == 1
}

// Take empties the inbox, and returns its items in order. It reuses the memory of spare, which may be nil or what
// an earlier Take returned.
func (in *Inbox[T]) Take(spare []T) []T {
	clear(spare)
	in.mu.Lock()
	defer in.mu.Unlock()
	taken := in.items
	in.items = spare[:0]
	return taken
}
