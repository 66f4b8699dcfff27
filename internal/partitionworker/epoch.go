package partitionworker

import (
	"sync/atomic"

	"github.com/troupe-go/troupe/internal/committer"
	"github.com/troupe-go/troupe/internal/offsetmap"
	"github.com/troupe-go/troupe/kafka"
)

// Epoch is a stretch of a partition's life with no seek, restart or loss in it. Every task, call, ack and write
// belongs to one, and counts only until that is stale. Nothing else decides whether work counts.
type Epoch struct {
	// counter is the progress that the epoch's work moves, in the topic with this id.
	counter *committer.Counter
	topicID kafka.TopicID
	stale   atomic.Bool
}

// Stale reports whether the epoch has ended. It changes only under the lock of its Partition.
func (e *Epoch) Stale() bool { return e.stale.Load() }

// acker is told what is finished, as the core learns it.
type acker interface {
	// reached says that all before position is finished, and that so many more records are.
	reached(position int64, records int)
	// finished lists offsets that are finished, though earlier ones may not be.
	finished([]offsetmap.Range)
	// idle says whether nothing will be finished before the next call of idle.
	idle(bool)
}

// offsetAcker is the acker of a partition whose progress is one offset.
type offsetAcker struct {
	progress *committer.Progress
	ledger   *committer.Ledger
	counter  *committer.Counter
	isIdle   bool
}

func (a *offsetAcker) reached(position int64, records int) {
	if position != a.counter.Next() {
		a.idle(false)
		a.counter.Set(position)
	}
	if records > 0 {
		a.ledger.Finished(records)
	}
}

func (a *offsetAcker) finished(offsets []offsetmap.Range) { a.counter.Finish(offsets) }

func (a *offsetAcker) idle(idle bool) {
	if idle != a.isIdle {
		a.isIdle = idle
		a.progress.SetIdle(a.counter, idle)
	}
}
