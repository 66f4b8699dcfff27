package parking

import (
	"slices"
	"time"

	"github.com/troupe-go/troupe/internal/envelope"
	"github.com/troupe-go/troupe/internal/output"
	"github.com/troupe-go/troupe/internal/producer"
	"github.com/troupe-go/troupe/kafka"
)

// journal gathers what is to be written with the source partition's next commit.
type journal struct {
	cfg *Config
	to  producer.Target
	// parked has new entries, and tried what tries have written, each charged to its own quota. They are committed in
	// that order, so that a tombstone follows its entry. Either may be nil.
	parked, tried *output.Output
	// emitted is the output of tries, which is committed with their tombstones.
	emitted []*output.Output
}

func (j *journal) empty() bool { return j.parked == nil && j.tried == nil && len(j.emitted) == 0 }

func (j *journal) add(to **output.Output, quota *output.Quota, key, value []byte) {
	if *to == nil {
		*to = output.New()
	}
	(*to).Add(0, &j.to, &kafka.Message{Key: key, Value: value})
	*to = (*to).Charge(quota)
}

// park writes a queue's next entry, and returns its key.
func (j *journal) park(q *queue, value []byte) (key []byte) {
	if q.end == 0 {
		j.add(&j.parked, j.cfg.SourceQuota, name{kind: kindStatus, queue: q.id}.encode(), j.status(q))
	}
	key = name{kindEntry, q.id, q.end}.encode()
	j.add(&j.parked, j.cfg.SourceQuota, key, value)
	return key
}

// update writes a queue's latest failure.
func (j *journal) update(q *queue) {
	j.add(&j.tried, j.cfg.TryQuota, name{kind: kindStatus, queue: q.id}.encode(), j.status(q))
}

// remove writes a tombstone.
func (j *journal) remove(key []byte) { j.add(&j.tried, j.cfg.TryQuota, key, nil) }

func (j *journal) status(q *queue) []byte {
	source := j.cfg.Source
	return j.encode(envelope.Entry{
		Record: kafka.Record{Topic: source.Topic, Partition: source.Partition, Offset: q.oldest, Timestamp: time.UnixMilli(q.since), Key: []byte(q.key)},
		Error:  q.err.Value(), Attempts: int(q.attempts), FailedAt: time.Now(), Due: time.UnixMilli(q.due),
	})
}

// encode returns an entry's stored form. With a due time it is a retry, from which redaction takes only the error.
func (j *journal) encode(e envelope.Entry) []byte {
	e.Group = j.cfg.Group
	if e.Due.IsZero() {
		e.Due = e.FailedAt
	}
	return envelope.Encode(j.cfg.Protection.Apply(e))
}

func (j *journal) take() []*output.Output {
	if j.empty() {
		return nil
	}
	all := slices.DeleteFunc(append(j.emitted, j.parked, j.tried), func(o *output.Output) bool { return o == nil })
	j.parked, j.tried, j.emitted = nil, nil, nil
	return all
}
