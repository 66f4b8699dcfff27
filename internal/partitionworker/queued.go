package partitionworker

import (
	"fmt"
	"time"

	"github.com/troupe-go/troupe/internal/envelope"
	"github.com/troupe-go/troupe/internal/wire"
	"github.com/troupe-go/troupe/kafka"
)

// Queue is a retry or replay topic. Its records are entries, and the handler is
// given the originals, one to a call. Tasks, strikes and the progress all count
// in the queue's own offsets.
type Queue struct {
	// Source is the topic whose records it holds, each in the partition of the same number.
	Source string
	// Retry counts the retry topics from 1, and is 0 for the replay topic.
	Retry int
}

// place finds out where the partition lies on a record's way through the retry topics.
func (p *Partition) place() {
	if p.queue, p.queued = p.cfg.Aside.QueueOf(p.Topic); !p.queued {
		p.queue.Source = p.Topic
	}
	replay := p.queued && p.queue.Retry == 0
	p.policy = p.cfg.Failure
	p.policy.retries = !replay && p.queue.Retry < len(p.cfg.Aside.Delays)
}

// open returns the entry that a queue's record holds. No policy may pass one that
// cannot be opened: the cure is a key, or a newer release.
func (r *runner) open(record kafka.Record) (envelope.Entry, error) {
	e, err := envelope.Decode(record.Value)
	if err == nil {
		e, err = r.p.cfg.Aside.Protection.Keys.Open(e)
	}
	if err == nil && (e.Group != r.p.cfg.Aside.Group || e.Topic != r.p.queue.Source) {
		err = fmt.Errorf("the entry belongs to group %.300q and topic %q", e.Group, e.Topic)
	}
	if err != nil {
		return e, &verdict{kind: unopened, err: Poison(err)}
	}
	return e, nil
}

// dispatchEntry delivers a queue's next record if that is due, and reports whether
// it did anything. A queue has one delay, so no later record is due before it.
func (r *runner) dispatchEntry() bool {
	var record kafka.Record
	cursor := wire.NewCursor(r.rest)
	cursor.Next(&record)
	e, _ := r.open(record) // its call fails, if it cannot be opened
	r.p.meter.due.Store(e.Due.UnixMilli())
	if wait := time.Until(e.Due); wait > 0 {
		if r.notBefore = e.Due; wait < longWait {
			return false
		}
		r.shed()
		return true
	}
	r.notBefore = time.Time{}
	if r.lanes == nil && (!r.affordsAck() || !r.seat.take()) {
		return false
	}
	t := r.newTask(0)
	t.setRecord(record)
	_, rest := wire.Split(r.rest, 1)
	if r.lanes == nil {
		r.begin(t, rest)
		return true
	}
	lane := r.laneOf(e.Record, record.Offset)
	r.run.outliveChunk(min(r.run.Batch.Len(), r.lanes.window()))
	r.window.add(t)
	r.lanes.add(t, lane)
	r.advance(1, record.Offset+1, rest)
	return true
}

func (r *runner) handleEntry(ctx *call, t *task) error {
	e, err := r.open(t.record)
	if err != nil {
		return err
	}
	ctx.earlier = e.Attempts
	if r.actor.Batch != nil {
		return r.actor.Batch(ctx, wire.BatchOf(e.Record))
	}
	return r.actor.Record(ctx, e.Record)
}
