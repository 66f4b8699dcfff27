package source

import (
	"time"

	"github.com/troupe-go/troupe/kafka"
)

// longWait is the wait for an entry from which the fetched records are dropped meanwhile.
const longWait = time.Second

// Retries is the Source of a retry or replay topic. It yields each entry once that is due. A topic has one delay, so
// no later entry is due before it.
type Retries struct {
	*Log
	// DueOf returns an entry's time. One that cannot be read is due at once, and fails in its call.
	DueOf func(kafka.Record) time.Time

	// The entry at offset next is due then.
	due  time.Time
	next int64
}

// Next implements Source.
func (r *Retries) Next(from kafka.Position) (Run, bool, error) {
	now := time.Now()
	if from.Offset == r.next && now.Before(r.due) {
		return Run{}, false, nil
	}
	records, ok, err := r.peek(from)
	if !ok {
		return Run{}, false, err
	}
	ready := 0
	for record := range records.All() {
		due := r.DueOf(record)
		if due.After(now) && ready > 0 {
			break
		}
		r.due, r.next = due, from.Offset
		if due.After(now) {
			if due.Sub(now) >= longWait {
				r.Drop()
			}
			return Run{}, false, nil
		}
		ready++
	}
	return r.take(ready), true, nil
}

// Due implements Source.
func (r *Retries) Due() time.Time { return r.due }
