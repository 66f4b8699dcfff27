package parking

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/troupe-go/troupe/internal/committer"
)

// orderGrace is how long a call may run on once its key has an order, so that no record is set aside that is about to pass.
const orderGrace = time.Second

// order is an operator's wish to set a queue's entries aside, up to the one numbered until.
type order struct {
	action Action
	until  int64
	// key is that of its record, if it came through the topic. Otherwise answer gets its outcome.
	key    []byte
	answer chan error
}

// orders holds those that are not yet met.
type orders struct {
	byQueue map[*queue][]order
	// overdue has the attempts that are in the way of an order, each with the time at which its call is to be ended.
	overdue map[int64]time.Time
}

func (o order) met(j *journal) {
	if o.key != nil {
		j.remove(o.key)
	} else {
		o.answer <- nil
	}
}

// answerMet answers the orders whose entries have all left a queue, and reports whether there were any.
func (os *orders) answerMet(q *queue, j *journal) bool {
	before := len(os.byQueue[q])
	left := slices.DeleteFunc(os.byQueue[q], func(o order) bool {
		if o.until <= q.first {
			o.met(j)
		}
		return o.until <= q.first
	})
	if len(left) == 0 {
		delete(os.byQueue, q)
	} else {
		os.byQueue[q] = left
	}
	return len(left) < before
}

func (os *orders) answerAll(q *queue, j *journal) {
	for _, o := range os.byQueue[q] {
		o.met(j)
	}
	delete(os.byQueue, q)
}

// abandon leaves the orders that are in the topic to the next owner.
func (os *orders) abandon() {
	for _, list := range os.byQueue {
		for _, o := range list {
			if o.key == nil {
				o.answer <- committer.ErrNotOwned
			}
		}
	}
	*os = orders{}
}

// Order applies an action to the oldest record of the key that is parked at a source offset, or to all that the key
// has now. It returns nil if there is no such key. The channel gets the outcome, before that is committed.
func (l *Lot) Order(offset int64, action Action, all bool) (outcome <-chan error) {
	l.change(func() {
		q := l.index.at(offset)
		if q == nil {
			return
		}
		o := order{action: action, until: q.first + 1, answer: make(chan error, 1)}
		if all {
			o.until = q.end + int64(q.ahead)
		}
		outcome = o.answer
		l.obey(q, o)
	})
	return outcome
}

// obeyStored takes orders from the topic. It passes over the queues once, however many orders there are.
func (l *Lot) obeyStored(stored map[name]Action) {
	if len(stored) == 0 {
		return
	}
	named := map[uint64]*queue{}
	for n := range stored {
		named[n.queue] = nil
	}
	for q := range l.index.all {
		if _, is := named[q.id]; is {
			named[q.id] = q
		}
	}
	for _, n := range narrowestFirst(stored) {
		l.obey(named[n.queue], order{action: stored[n], until: n.number, key: n.encode()})
	}
}

// narrowestFirst sorts orders, so that one to skip all cannot take a record that is to be dead-lettered.
func narrowestFirst(stored map[name]Action) []name {
	return slices.SortedFunc(maps.Keys(stored), func(a, b name) int { return cmp.Compare(a.number, b.number) })
}

// obey begins to carry out an order. One that comes too late, when q may be nil, is met already.
func (l *Lot) obey(q *queue, o order) {
	if q != nil && o.action == Try {
		l.makeDue(q, false)
	}
	if q == nil || o.until <= q.first || !o.action.setsAside() {
		o.met(&l.journal)
		return
	}
	os := &l.orders
	if os.byQueue == nil {
		os.byQueue, os.overdue = map[*queue][]order{}, map[int64]time.Time{}
	}
	os.byQueue[q] = append(os.byQueue[q], o)
	l.loader.takeBack() // the queue may have been passed over for an earlier order
	l.makeDue(q, false)
	switch a := q.work.try; {
	case a == nil || a.Action != "":
	case a.begun:
		os.overdue[a.Number] = time.Now().Add(orderGrace)
	default:
		l.Tries.close(a.Number)
		l.makeDue(q, true)
	}
	l.wake()
}

// ordered returns the attempts that carry orders out, for the queues whose entries are in memory.
func (l *Lot) ordered() (attempts []*Attempt) {
	// A few at a time, since each may run the application's dead-letter sink.
	const most = 64
	for q, list := range l.orders.byQueue {
		if len(attempts) == most || l.loader.cache == nil {
			break
		}
		if w := q.work; w != nil && w.try == nil && w.next > q.first {
			w.passed++ // so that its entries are read ahead
			attempts = append(attempts, l.Tries.issue(w, list[0].action, int(list[0].until-q.first)))
		}
	}
	return attempts
}

// inTheWay returns the attempts whose calls are to be ended now, and when the next one is.
func (l *Lot) inTheWay(now time.Time) (numbers []int64, next time.Time) {
	for number, at := range l.orders.overdue {
		switch {
		case l.Tries.open[number] == nil:
			delete(l.orders.overdue, number)
		case !at.After(now):
			delete(l.orders.overdue, number)
			numbers = append(numbers, number)
		case next.IsZero() || at.Before(next):
			next = at
		}
	}
	return numbers, next
}
