package core

// window lists the unfinished tasks by their first offset, and counts them.
type window struct {
	head, tail *Task
	// read counts the records that have been taken from runs, and unfinished those of them that are in the list.
	read, unfinished int
	// in counts the tasks in each state.
	in [taskStates]int
}

// add inserts t, searching from the task before it, or if that is nil from the end.
func (w *window) add(t, before *Task) {
	if before == nil {
		before = w.tail
	}
	for before != nil && before.next != nil && before.next.First < t.First {
		before = before.next
	}
	for before != nil && before.First > t.First {
		before = before.prev
	}
	t.prev = before
	if before == nil {
		t.next, w.head = w.head, t
	} else {
		t.next, before.next = before.next, t
	}
	if t.next == nil {
		w.tail = t
	} else {
		t.next.prev = t
	}
	w.unfinished += int(t.Count)
	w.in[t.state]++
}

func (w *window) remove(t *Task) {
	if t.prev == nil {
		w.head = t.next
	} else {
		t.prev.next = t.next
	}
	if t.next == nil {
		w.tail = t.prev
	} else {
		t.next.prev = t.prev
	}
	t.prev, t.next = nil, nil
	w.unfinished -= int(t.Count)
	w.in[t.state]--
}

// resize lets change alter which records a task has.
func (w *window) resize(t *Task, change func()) {
	before := t.prev
	if before == nil {
		before = t.next
	}
	w.remove(t)
	change()
	w.add(t, before)
}

func (w *window) setState(t *Task, s taskState) {
	w.in[t.state]--
	w.in[s]++
	t.state = s
}

// span counts the records from the oldest unfinished one to the newest that was read.
func (w *window) span() int {
	if w.head == nil {
		return 0
	}
	return w.read - w.head.index
}

// all yields the tasks, oldest first. The loop may remove the one that it has.
func (w *window) all(yield func(*Task) bool) {
	for t := w.head; t != nil; {
		next := t.next
		if !yield(t) {
			return
		}
		t = next
	}
}
