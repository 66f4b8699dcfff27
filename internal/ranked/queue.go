// Package ranked has a priority queue that is cheap for items that come in order.
package ranked

import "container/heap"

// Queue gives items back by rank, the lowest first. The zero value is empty.
type Queue[T any] struct {
	// Items that came in order are in sorted, from index next on, and the others in rest.
	sorted []entry[T]
	next   int
	rest   entries[T]
}

type entry[T any] struct {
	rank int64
	item *T
}

// Len returns the number of items.
func (q *Queue[T]) Len() int { return len(q.sorted) - q.next + len(q.rest) }

// Put adds an item.
func (q *Queue[T]) Put(item *T, rank int64) {
	if n := len(q.sorted); n > 0 && q.sorted[n-1].rank > rank {
		heap.Push(&q.rest, entry[T]{rank, item})
		return
	}
	if len(q.sorted) == cap(q.sorted) && q.next > len(q.sorted)/2 {
		n := copy(q.sorted, q.sorted[q.next:])
		clear(q.sorted[n:])
		q.sorted, q.next = q.sorted[:n], 0
	}
	q.sorted = append(q.sorted, entry[T]{rank, item})
}

func (q *Queue[T]) restIsFirst() bool {
	return len(q.rest) > 0 && (q.next == len(q.sorted) || q.rest[0].rank < q.sorted[q.next].rank)
}

// Peek returns what Take would, or nil, and its rank.
func (q *Queue[T]) Peek() (item *T, rank int64) {
	switch {
	case q.restIsFirst():
		return q.rest[0].item, q.rest[0].rank
	case q.next < len(q.sorted):
		return q.sorted[q.next].item, q.sorted[q.next].rank
	}
	return nil, 0
}

// First is Peek, without the rank.
func (q *Queue[T]) First() *T {
	item, _ := q.Peek()
	return item
}

// Take removes the first item. There must be one.
func (q *Queue[T]) Take() *T {
	if q.restIsFirst() {
		return heap.Pop(&q.rest).(entry[T]).item
	}
	item := q.sorted[q.next].item
	q.sorted[q.next].item = nil
	q.next++
	if q.next == len(q.sorted) {
		q.sorted, q.next = q.sorted[:0], 0
	}
	return item
}

type entries[T any] []entry[T]

func (h entries[T]) Len() int           { return len(h) }
func (h entries[T]) Less(i, j int) bool { return h[i].rank < h[j].rank }
func (h entries[T]) Swap(i, j int)      { h[i], h[j] = h[j], h[i] }
func (h *entries[T]) Push(e any)        { *h = append(*h, e.(entry[T])) }
func (h *entries[T]) Pop() any {
	last := len(*h) - 1
	e := (*h)[last]
	(*h)[last], *h = entry[T]{}, (*h)[:last]
	return e
}
