// Package sink writes a partition's output, and the records that it sets aside. Many writes can be under way, and none blocks.
package sink

import (
	"context"

	"github.com/troupe-go/troupe/internal/committer"
	"github.com/troupe-go/troupe/internal/output"
	"github.com/troupe-go/troupe/kafka"
)

// Sink takes the output of one partition. It outlives the partition's restarts.
type Sink interface {
	// Write takes the output over. It reports true if the records' offsets may pass at once, since the output will be
	// committed with them. Otherwise it calls Done, on any goroutine.
	Write(Write) (staged bool)
	// Flush waits until the output of finished records is where readers can see it, or until ctx ends.
	Flush(ctx context.Context)
}

// Write is the output of the records from its First to its Last.
type Write struct {
	Output *output.Output
	// Counter is the progress of the epoch that the records belong to.
	Counter *committer.Counter
	// Cautious sends the messages of the first record before any other. If they keep failing, those of the others do not pile up.
	Cautious bool
	// Done gets nil once the records' offsets may pass. Otherwise it gets the oldest record whose output failed. It must not block.
	Done func(*Failure)
}

// Failure is a message that was not written.
type Failure struct {
	Offset int64
	Err    error
}

// Staging is the Sink of an exactly-once consumer. Output waits in the partition's progress for the next transaction.
type Staging struct {
	Partition kafka.TopicPartition
	Progress  *committer.Progress
	Ledger    *committer.Ledger
}

// Write implements Sink.
func (s Staging) Write(w Write) bool {
	s.Progress.Stage(w.Counter, w.Output)
	return true
}

// Flush implements Sink.
func (s Staging) Flush(ctx context.Context) {
	if s.Progress.HasOutput() {
		_ = s.Ledger.Commit(ctx, s.Partition) // it fails only if the partition is lost or the consumer stops
	}
}
