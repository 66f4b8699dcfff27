package partitionworker

import (
	"github.com/troupe-go/troupe/internal/committer"
	"github.com/troupe-go/troupe/internal/partitionworker/core"
	"github.com/troupe-go/troupe/kafka"
)

// A side is a Partition that makes the calls of another which are not for that one's log: tries of parked records, or
// timers. So those have a runner, restarts, gates and a watchdog of their own. A side starts, pauses and ends with its
// source. Its records are tickets, whose offsets only number them: nothing commits or shows those.

// tickets is a session's work in a side. Each of its tasks stands for a call.
type tickets interface {
	// poll belongs in every turn.
	poll()
	invoke(*call, *core.Task) error
	// returned gives the core's event for the result of a call.
	returned(*call, *core.Task, *core.Outcome) core.Event
	// failed takes back a task that has not succeeded, and tells the session once it has.
	failed(*core.Task, *core.Outcome)
}

// addSide comes before the Start of p.
func addSide(p *Partition, tp kafka.TopicPartition, id kafka.TopicID) *Partition {
	side := New(p.workers, tp, committer.NewProgress(kafka.At(0), id, nil), p.ready)
	side.isSide, side.sideOf = true, p.TopicPartition
	p.sides = append(p.sides, side)
	return side
}

// allClosed returns a channel that is closed once all of these are.
func allClosed(channels []<-chan struct{}) <-chan struct{} {
	if len(channels) == 1 {
		return channels[0]
	}
	all := make(chan struct{})
	go func() {
		for _, c := range channels {
			<-c
		}
		close(all)
	}()
	return all
}

// locate returns the partition and offset that an offset of p's is shown as.
func (p *Partition) locate(offset int64) (kafka.TopicPartition, int64) {
	switch {
	case p.triesOf != nil:
		return p.sideOf, p.triesOf.lot.Tries.Locate(offset)
	case p.isSide:
		return p.sideOf, -1
	}
	return p.TopicPartition, offset
}

func (p *Partition) errorAt(offset int64, err error) error {
	tp, offset := p.locate(offset)
	return &kafka.RecordError{TopicPartition: tp, Offset: offset, Err: err}
}
