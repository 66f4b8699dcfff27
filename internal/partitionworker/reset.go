package partitionworker

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/troupe-go/troupe/internal/actors"
	"github.com/troupe-go/troupe/kafka"
	"github.com/troupe-go/troupe/telemetry"
)

// reposition finds the partition a new position after its own has ceased to
// exist. It runs once the window is empty, so that no unfinished record is passed.
func (r *runner) reposition() {
	cause, p := r.displaced, r.p
	r.displaced = nil
	var truncated *actors.TruncatedError
	if errors.As(cause, &truncated) {
		r.moveTo(truncated.At, r.topicID, telemetry.LogTruncated{TopicPartition: p.TopicPartition, From: r.next, To: truncated.At})
		return
	}

	first, end, err := r.bounds()
	view := p.cfg.Cluster.View()
	reset := p.cfg.OutOfRange
	if p.queued && reset == actors.LatestTimestamp {
		reset = actors.EarliestTimestamp // the entries that remain are still owed their retry
	}
	switch {
	case err != nil && (r.waits.Err() != nil || actors.Retriable(err)):
		// The next fetch meets the same fault, and brings the runner back here.
		r.notBefore = time.Now().Add(actors.RetryBackoff.Max)
	case err != nil:
		r.fail(r.next, err)
	case view.Replaced(p.Topic, r.topicID):
		r.moveTo(first, view.Topics[p.Topic].ID, telemetry.TopicRecreated{TopicPartition: p.TopicPartition})
	case first <= r.next && r.next <= end:
		// A new leader had not caught up yet.
		r.notBefore = time.Now().Add(actors.RetryBackoff.Min)
	case reset == 0:
		r.fail(r.next, fmt.Errorf("%w: the log holds offsets %d to %d, and out_of_range is none", kafka.OffsetOutOfRange, first, end))
	default:
		to := first
		if reset == actors.LatestTimestamp {
			to = end
		}
		var event telemetry.Event = telemetry.OffsetReset{TopicPartition: p.TopicPartition, From: r.next, To: to, Passed: to - r.next}
		if r.next > end {
			event = telemetry.LogTruncated{TopicPartition: p.TopicPartition, From: r.next, To: to}
		}
		r.moveTo(to, r.topicID, event)
	}
}

// bounds returns the log's first offset and its high watermark.
func (r *runner) bounds() (first, end int64, err error) {
	ctx, cancel := context.WithTimeout(r.waits, r.p.cfg.CallTimeout)
	defer cancel()
	ask := func(timestamp int64) int64 {
		var offsets map[kafka.TopicPartition]int64
		if err == nil {
			offsets, err = r.p.cfg.Cluster.Offsets(ctx, map[kafka.TopicPartition]int64{r.p.TopicPartition: timestamp}, false)
		}
		return offsets[r.p.TopicPartition]
	}
	first, end = ask(actors.EarliestTimestamp), ask(actors.LatestTimestamp)
	return first, end, err
}

// moveTo gives way to a seek that came meanwhile.
func (r *runner) moveTo(offset int64, id kafka.TopicID, why telemetry.Event) {
	moved := false
	r.p.editStrikes(r, func(map[int64]strike) {
		r.p.move(kafka.At(offset), id)
		moved = true
	})
	if moved {
		r.interrupt()
		r.p.cfg.Bus.Emit(why)
	}
}
