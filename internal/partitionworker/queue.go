package partitionworker

import "container/heap"

// taskQueue gives tasks back by their rank, the lowest first.
type taskQueue []*task

func (q *taskQueue) put(t *task, rank int64) {
	t.rank = rank
	heap.Push(q, t)
}

func (q *taskQueue) take() *task { return heap.Pop(q).(*task) }

// first returns what take would, or nil.
func (q taskQueue) first() *task {
	if len(q) == 0 {
		return nil
	}
	return q[0]
}

func (q taskQueue) Len() int           { return len(q) }
func (q taskQueue) Less(i, j int) bool { return q[i].rank < q[j].rank }
func (q taskQueue) Swap(i, j int)      { q[i], q[j] = q[j], q[i] }
func (q *taskQueue) Push(t any)        { *q = append(*q, t.(*task)) }
func (q *taskQueue) Pop() any {
	last := len(*q) - 1
	t := (*q)[last]
	(*q)[last], *q = nil, (*q)[:last]
	return t
}
