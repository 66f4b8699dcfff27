package partitionworker

import (
	"context"
	"fmt"

	"github.com/troupe-go/troupe/internal/actors"
	"github.com/troupe-go/troupe/internal/committer"
	"github.com/troupe-go/troupe/internal/partitionworker/core"
	"github.com/troupe-go/troupe/kafka"
	"github.com/troupe-go/troupe/telemetry"
)

// reset finds a reader somewhere to go on, once the offset that it wants has ceased to exist.
//
// Its rule: the position never moves forward past an unfinished record that is still in the log, or in memory. So the
// way back starts a new epoch at the oldest unfinished record at the latest, and the way forward is only a gap in
// what the core reads.
type reset struct {
	reader *reader
	// truncatedTo is set once the log is known to have been cut short.
	truncatedTo *int64
	// replaced is set once the topic is known to have been created again.
	replaced *newTopic
}

type newTopic struct {
	id    kafka.TopicID
	first int64
}

// pending reports whether the reader must read no more before it has moved.
func (rs *reset) pending() bool { return rs.truncatedTo != nil || rs.replaced != nil }

// goBack follows a truncation of the log to limit.
func (rs *reset) goBack(limit int64) { rs.truncatedTo = &limit }

// move makes the pending move, if it is time to. It reports whether it gave the core an event instead.
func (rs *reset) move() bool {
	if rs.replaced != nil {
		return rs.leaveReplacedTopic()
	}
	s := rs.reader.s
	p := s.r.p
	if s.status.Calling+s.status.Awaiting > 0 {
		return false // work that is under way would be repeated
	}
	event := telemetry.LogTruncated{TopicPartition: p.TopicPartition, From: s.status.Next}
	if p.move(s.epoch, func(progress *committer.Progress) { event.To = progress.MoveBack(*rs.truncatedTo) }) {
		p.workers.Bus.Emit(event)
	}
	return false
}

// lookUpBounds asks for the log's first offset and its high watermark, and then decides.
// rolledBack says that the position is not of this log, even if it lies between them.
func (rs *reset) lookUpBounds(from int64, rolledBack bool) {
	rd := rs.reader
	r := rd.s.r
	rd.busy = true
	r.background(func() func() {
		first, end, err := r.p.workers.bounds(r.ctx, r.p.TopicPartition)
		return func() {
			rd.busy = false
			// If the core now wants something else, the next fetch finds out whether that is there.
			if !rd.s.epoch.Stale() && rd.s.status.ReadFrom == from {
				rs.decide(from, first, end, rolledBack, err)
			}
		}
	})
}

// bounds returns a log's first offset and its high watermark.
func (w *Workers) bounds(ctx context.Context, tp kafka.TopicPartition) (first, end int64, _ error) {
	ctx, cancel := context.WithTimeout(ctx, w.RequestTimeout)
	defer cancel()
	return w.Cluster.Bounds(ctx, tp)
}

func (rs *reset) decide(from, first, end int64, rolledBack bool, err error) {
	rd := rs.reader
	r, p, cfg := rd.s.r, rd.s.r.p, &rd.s.r.p.workers.Config
	to := first
	// The entries that remain in a queue are still owed their retry.
	if cfg.OutOfRange == actors.LatestTimestamp && !p.aside.isQueue {
		to = end
	}
	switch view := cfg.Cluster.View(); {
	case err != nil && actors.Retriable(err):
		rd.notBefore = r.now.Add(actors.RetryBackoff.Max) // the next fetch meets the same fault
	case err != nil:
		rd.fail(from, err)
	case view.Replaced(p.Topic, rd.s.epoch.topicID):
		rs.replaced = &newTopic{view.Identity(p.Topic), first}
	case rolledBack && cfg.OutOfRange == 0:
		rd.fail(from, fmt.Errorf("%w, and out_of_range is none", actors.ErrRolledBack))
	case p.keyed != nil && (rolledBack || from > end):
		rd.fail(from, p.keyed.lostRecords(from, end))
	case rolledBack:
		rs.goBack(first)
	case first <= from && from <= end:
		rd.notBefore = r.now.Add(actors.RetryBackoff.Min) // a new leader had not caught up yet
	case cfg.OutOfRange == 0:
		rd.fail(from, fmt.Errorf("%w: the log holds offsets %d to %d, and out_of_range is none", kafka.OffsetOutOfRange, first, end))
	case from > end && actors.IsLocalID(rd.s.epoch.topicID):
		rs.goBack(first) // with no id to tell by, this may be a new topic, none of which has been read
	case from > end:
		rs.goBack(to)
	default:
		if first <= rd.s.status.Next {
			to = first // only records that were to be read again are gone
		}
		rs.skip(from, to)
		cfg.Bus.Emit(telemetry.OffsetReset{TopicPartition: p.TopicPartition, From: from, To: to, Passed: to - from})
	}
}

// skip tells the core that the log has no records from one offset up to another.
func (rs *reset) skip(from, to int64) {
	gap := &core.Run{From: from, Next: to}
	rs.reader.noteRead(gap, kafka.NoEpoch) // it has no record that could disprove anything
	rs.reader.s.add(core.Event{Kind: core.Read, Run: gap})
}

// leaveReplacedTopic goes to the new topic's start, once the old one's records that are in memory are finished. It
// reports whether it gave the core an event.
func (rs *reset) leaveReplacedTopic() bool {
	s := rs.reader.s
	p := s.r.p
	if from := s.status.ReadFrom; from >= 0 && from < s.status.Next {
		rs.skip(from, s.status.Next)
		return true
	}
	move := func(progress *committer.Progress) { progress.Move(kafka.At(rs.replaced.first), rs.replaced.id) }
	if s.status.Empty && p.move(s.epoch, move) {
		p.workers.Bus.Emit(telemetry.TopicRecreated{TopicPartition: p.TopicPartition})
	}
	return false
}
