package core

import "container/heap"

// Queue gives tasks back by rank, the lowest first. The zero value is empty.
type Queue struct {
	// Tasks nearly always come in order. Those that do are in sorted, from index next on, and the others in rest.
	sorted []ranked
	next   int
	rest   rankHeap
}

type ranked struct {
	rank int64
	task *Task
}

// Len returns the number of tasks.
func (q *Queue) Len() int { return len(q.sorted) - q.next + len(q.rest) }

// Put adds a task.
func (q *Queue) Put(t *Task, rank int64) {
	if n := len(q.sorted); n > 0 && q.sorted[n-1].rank > rank {
		heap.Push(&q.rest, ranked{rank, t})
		return
	}
	if len(q.sorted) == cap(q.sorted) && q.next > len(q.sorted)/2 {
		n := copy(q.sorted, q.sorted[q.next:])
		clear(q.sorted[n:])
		q.sorted, q.next = q.sorted[:n], 0
	}
	q.sorted = append(q.sorted, ranked{rank, t})
}

func (q *Queue) restIsFirst() bool {
	return len(q.rest) > 0 && (q.next == len(q.sorted) || q.rest[0].rank < q.sorted[q.next].rank)
}

// First returns what Take would, or nil.
func (q *Queue) First() *Task {
	switch {
	case q.restIsFirst():
		return q.rest[0].task
	case q.next < len(q.sorted):
		return q.sorted[q.next].task
	}
	return nil
}

// Take removes the first task. There must be one.
func (q *Queue) Take() *Task {
	if q.restIsFirst() {
		return heap.Pop(&q.rest).(ranked).task
	}
	t := q.sorted[q.next].task
	q.sorted[q.next].task = nil
	q.next++
	if q.next == len(q.sorted) {
		q.sorted, q.next = q.sorted[:0], 0
	}
	return t
}

type rankHeap []ranked

func (h rankHeap) Len() int           { return len(h) }
func (h rankHeap) Less(i, j int) bool { return h[i].rank < h[j].rank }
func (h rankHeap) Swap(i, j int)      { h[i], h[j] = h[j], h[i] }
func (h *rankHeap) Push(r any)        { *h = append(*h, r.(ranked)) }
func (h *rankHeap) Pop() any {
	last := len(*h) - 1
	r := (*h)[last]
	(*h)[last], *h = ranked{}, (*h)[:last]
	return r
}
