package troupe

import (
	"context"
	"iter"
	"time"

	"github.com/troupe-go/troupe/internal/partitionworker"
	"github.com/troupe-go/troupe/internal/wire"
)

// Limits says when [Collect] flushes: as soon as any one is reached. A zero limit does not apply.
type Limits struct {
	Records int
	// Bytes is about the size of the keys, values and headers.
	Bytes int
	// Wait is how long the oldest record may wait. It is required.
	Wait time.Duration
}

// Collection is the records of one flush. Each partition's batches are in order.
type Collection []Batch

func collectionOf(batches []wire.Batch) Collection {
	c := make(Collection, len(batches))
	for i, b := range batches {
		c[i] = Batch{b}
	}
	return c
}

// Len returns the number of records.
func (c Collection) Len() (n int) {
	for _, b := range c {
		n += b.Len()
	}
	return n
}

// All yields every record.
func (c Collection) All() iter.Seq[Record] {
	return func(yield func(Record) bool) {
		for _, b := range c {
			for r := range b.All() {
				if !yield(r) {
					return
				}
			}
		}
	}
}

// Collect gathers records across all of a consumer's partitions and calls flush
// with them, one call at a time. They are committed only after it returns nil. It
// flushes early when partitions are revoked, on shutdown, and when memory_limit is reached.
//
// After a flush fails, each of its batches is flushed alone, so that the failure
// policy applies only to the records that are at fault. handler_timeout applies to
// each call of flush; one that times out or panics is a flush that failed.
func Collect(limits Limits, flush func(ctx context.Context, c Collection) error) Handler {
	if flush == nil {
		return Handler{}
	}
	return Handler{bind: func(b *binding) route {
		b.Check(limits.Wait > 0 && limits.Records >= 0 && limits.Bytes >= 0, "handler", "Collect needs a Wait above zero, and no negative limit")
		b.Check(!b.cfg.ReuseBuffers, "reuse_buffers", "Collect keeps records after their call has returned; set it to false")
		// Topics that PerTopic gives the same handler share its collection.
		collector := b.collectors[&limits]
		if collector == nil {
			collector = &partitionworker.Collector{
				Limits: partitionworker.Limits(limits),
				Flush:  func(ctx context.Context, batches []wire.Batch) error { return flush(ctx, collectionOf(batches)) },
			}
			if b.collectors == nil {
				b.collectors = map[*Limits]*partitionworker.Collector{}
			}
			b.collectors[&limits] = collector
		}
		return Actors(func(p Partition) Actor { return actorOf(collector.Actor(p.control)) }).bind(b)
	}}
}
