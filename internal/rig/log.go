package rig

import (
	"slices"
	"strconv"
	"sync"
	"testing"
	"time"
)

// Patience is how long a test waits for something before it fails.
const Patience = 45 * time.Second

// Log is a list that goroutines append to and that a test waits on. The zero value is empty.
type Log[T any] struct {
	mu      sync.Mutex
	items   []T
	changed chan struct{}
}

// Add appends an item.
func (l *Log[T]) Add(item T) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.items = append(l.items, item)
	if l.changed != nil {
		close(l.changed)
		l.changed = nil
	}
}

// All returns the items so far.
func (l *Log[T]) All() []T {
	l.mu.Lock()
	defer l.mu.Unlock()
	return slices.Clip(l.items)
}

// Wait returns the items once they satisfy done. what names the wait if it fails.
func (l *Log[T]) Wait(t testing.TB, what string, done func([]T) bool) []T {
	t.Helper()
	deadline := time.NewTimer(Patience)
	defer deadline.Stop()
	for {
		l.mu.Lock()
		if l.changed == nil {
			l.changed = make(chan struct{})
		}
		items, changed := slices.Clip(l.items), l.changed
		l.mu.Unlock()
		if done(items) {
			return items
		}
		select {
		case <-changed:
		case <-deadline.C:
			t.Fatalf("gave up waiting for %s, with %d items", what, len(items))
		}
	}
}

// WaitLen returns the items once there are at least n.
func (l *Log[T]) WaitLen(t testing.TB, n int) []T {
	t.Helper()
	return l.Wait(t, strconv.Itoa(n)+" items", func(items []T) bool { return len(items) >= n })
}

// Eventually polls for a state that no event announces.
func Eventually(t testing.TB, what string, holds func() bool) {
	t.Helper()
	poll, deadline := time.NewTicker(10*time.Millisecond), time.Now().Add(Patience)
	defer poll.Stop()
	for !holds() {
		if (<-poll.C).After(deadline) {
			t.Fatalf("gave up waiting until %s", what)
		}
	}
}
