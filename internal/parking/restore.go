package parking

import (
	"errors"
	"fmt"
	"maps"
	"time"

	"github.com/troupe-go/troupe/kafka"
	"github.com/troupe-go/troupe/telemetry"
)

// ErrLost means that the parked topic no longer has what the lot knows of it. A new lot has to be restored.
var ErrLost = errors.New("the parked topic has lost records that were written to it")

// restore is how far a lot has read its topic.
type restore struct {
	// contents is nil once the lot is restored.
	contents *Contents
	began    time.Time
	// first and end are the topic's bounds as the ownership began. end is -1 until they are known.
	first, end int64
	// seen follows the last offset that has been read.
	seen       int64
	unreadable *telemetry.Failure
	// orders has those that have been read, and not yet obeyed.
	orders map[name]Action
}

// NeedsBounds reports whether SetBounds is yet to be called.
func (rd *Reader) NeedsBounds() bool {
	l := rd.lot
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.restore.end < 0
}

// SetBounds gives the topic's first offset and its high watermark. They must have been looked up after the source's
// stable offset was: a transaction that had not added its offsets by then can no longer commit.
func (rd *Reader) SetBounds(first, end int64) {
	l := rd.lot
	l.mu.Lock()
	defer l.mu.Unlock()
	if r := &l.restore; r.end < 0 {
		r.first, r.seen, r.end = first, first, end
	}
}

// see takes the topic's next record.
func (rd *Reader) see(record *kafka.Record) error {
	l := rd.lot
	r := &l.restore
	if r.contents != nil {
		return r.contents.Add(record)
	}
	n, _ := parseName(record.Key) // while the lot is the owner, only orders come from elsewhere
	switch {
	case record.Value == nil:
	case n.kind == kindOrder:
		if r.orders == nil {
			r.orders = map[name]Action{}
		}
		r.orders[n] = Action(record.Value)
	case n.kind == kindEntry:
		q, lost := l.index.locate(n, record.Offset)
		if lost {
			return ErrLost
		}
		if q != nil && q.work != nil {
			l.loader.review(q.work)
		}
	}
	return nil
}

// finishRestore takes the contents over, if they are complete.
func (rd *Reader) finishRestore() error {
	l := rd.lot
	r := &l.restore
	if r.contents == nil || r.end < 0 || r.seen < r.end {
		return nil
	}
	if err := r.contents.check(); err != nil {
		return err
	}
	event := telemetry.ParkedRestored{TopicPartition: l.cfg.Source, Took: time.Since(r.began)}
	for id, q := range r.contents.queues {
		if q.len() == 0 {
			l.journal.remove(name{kind: kindStatus, queue: id}.encode())
			continue
		}
		l.enter(q.settled())
		event.Keys++
		event.Records += q.len()
	}
	r.contents, r.orders = nil, maps.Clone(r.contents.orders)
	l.publish()
	close(l.restored)
	if event.Keys > 0 {
		l.cfg.Bus.Emit(event)
	}
	return nil
}

// hold notes why the topic cannot be read, and returns how long to wait.
func (rd *Reader) hold(cause error, now time.Time) time.Duration {
	l := rd.lot
	r, attempts := &l.restore, 1
	if r.unreadable != nil {
		attempts += r.unreadable.Attempts
	}
	err := fmt.Errorf("reading topic %q: %w", l.cfg.Topic, cause)
	r.unreadable = &telemetry.Failure{Offset: -1, Attempts: attempts, Error: err.Error(), At: now}
	l.cfg.Bus.Emit(telemetry.PartitionHeld{TopicPartition: l.cfg.Source, Offset: -1, Attempts: attempts, Err: err})
	return max(l.cfg.Backoff(attempts), time.Millisecond)
}
