package coordinator

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/troupe-go/troupe/internal/actors"
	"github.com/troupe-go/troupe/internal/committer"
	"github.com/troupe-go/troupe/internal/coordinator/assignor"
	"github.com/troupe-go/troupe/kafka"
	"github.com/troupe-go/troupe/telemetry"
)

// start is where a newly assigned partition begins.
type start struct {
	partition kafka.TopicPartition
	at        kafka.Position
	topicID   kafka.TopicID
	original  int32
	// why is nil if the position is the committed one.
	why telemetry.Event
}

// resolver finds the starts of an assignment. It hands each on as soon as it is
// known, so that a partition with no leader delays no other.
type resolver struct {
	member  *Member
	pending map[kafka.TopicPartition]bool
	// wanted reports whether a partition is still part of the assignment.
	wanted func(kafka.TopicPartition) bool
	found  func([]start)
	err    error // of the latest attempt
}

func (r *resolver) run(ctx context.Context) {
	attempts := 0
	err := actors.Retry(ctx, func() error {
		maps.DeleteFunc(r.pending, func(tp kafka.TopicPartition, _ bool) bool { return !r.wanted(tp) })
		r.err = nil
		if len(r.pending) > 0 {
			r.attempt(ctx)
		}
		attempts++
		if r.err != nil && actors.Persistent(attempts) && ctx.Err() == nil {
			r.member.cfg.Workers.Bus.Emit(telemetry.PartitionsUnavailable{Partitions: sorted(r.pending), Err: r.err})
		}
		return r.err
	})
	if err != nil && ctx.Err() == nil {
		r.member.Stop(fmt.Errorf("finding where group %q starts: %w", r.member.cfg.Group.Name, err))
	}
}

// failed keeps the error that matters most: one that no retry will overcome.
func (r *resolver) failed(err error) {
	if r.err == nil || actors.Retriable(r.err) {
		r.err = err
	}
}

func (r *resolver) deliver(starts []start) {
	for _, s := range starts {
		delete(r.pending, s.partition)
	}
	if len(starts) > 0 {
		r.found(starts)
	}
}

func (r *resolver) attempt(ctx context.Context) {
	workers := r.member.cfg.Workers
	topics := slices.Collect(maps.Keys(actors.ByTopic(maps.Keys(r.pending))))
	view, err := workers.Cluster.Refresh(ctx, topics...)
	if err != nil {
		r.failed(err)
		return
	}
	// The other partitions' commits say how many the topic had at the group's first start.
	var siblings []kafka.TopicPartition
	for _, topic := range topics {
		for number := range view.Topics[topic].Partitions {
			siblings = append(siblings, kafka.TopicPartition{Topic: topic, Partition: int32(number)})
		}
	}
	loaded := workers.Ledger.Load(ctx, siblings)
	original, unsure := r.originals(view, loaded)

	var known []start
	asked, times := map[kafka.TopicPartition]start{}, map[kafka.TopicPartition]int64{}
	for tp := range r.pending {
		l, exists := loaded[tp]
		s := start{partition: tp, at: l.Position, topicID: view.Topics[tp.Topic].ID, original: original[tp.Topic]}
		stamp, _ := committer.ParseStamp(l.Metadata)
		explicit, isExplicit := r.member.cfg.Start.Offsets[tp]
		switch {
		case !exists:
			_, _, err := view.Leader(tp)
			r.failed(cmp.Or(err, actors.ErrUnanswered))
		case l.Err != nil:
			r.failed(fmt.Errorf("%v: %w", tp, l.Err))
		case l.Found && view.Replaced(tp.Topic, stamp.TopicID):
			s.why = telemetry.TopicRecreated{TopicPartition: tp}
			asked[tp], times[tp] = s, actors.EarliestTimestamp
		case l.Found:
			if r.member.cfg.Start.Upgrade {
				s.at.Offset = assignor.UpgradeOffset(l.Offset.Offset, l.Metadata)
			}
			known = append(known, s)
		case isExplicit:
			s.at, s.why = kafka.At(explicit), telemetry.StartResolved{TopicPartition: tp, Offset: explicit, Reason: "start_offsets"}
			known = append(known, s)
		case tp.Partition >= s.original:
			s.why = telemetry.StartResolved{TopicPartition: tp, Reason: "the partition is newer than the group"}
			asked[tp], times[tp] = s, actors.EarliestTimestamp
		case unsure[tp.Topic] != nil && r.member.cfg.Start.Timestamp != actors.EarliestTimestamp:
			r.failed(unsure[tp.Topic])
		case r.member.cfg.Start.Refuse:
			r.failed(actors.Final(fmt.Errorf("%v: %w", tp, ErrNoOffset)))
		default:
			s.why = telemetry.StartResolved{TopicPartition: tp, Reason: "start_at"}
			asked[tp], times[tp] = s, r.member.cfg.Start.Timestamp
		}
	}
	if r.err != nil && !actors.Retriable(r.err) {
		return
	}
	r.deliver(known)
	if len(times) > 0 {
		r.lookUp(ctx, asked, times)
	}
}

func (r *resolver) lookUp(ctx context.Context, asked map[kafka.TopicPartition]start, times map[kafka.TopicPartition]int64) {
	for results := range r.member.cfg.Workers.Cluster.ListOffsets(ctx, times, r.member.cfg.Workers.Fetchers.Config().ReadCommitted) {
		var starts []start
		for tp, result := range results {
			if result.Err != nil {
				r.failed(result.Err)
				continue
			}
			s := asked[tp]
			s.at = kafka.At(result.Offset)
			if why, ok := s.why.(telemetry.StartResolved); ok {
				why.Offset = result.Offset
				s.why = why
			}
			starts = append(starts, s)
		}
		r.deliver(starts)
	}
}

// originals returns each topic's partition count at the group's first start: the
// lowest that this consumer saw or that any commit records. A topic is unsure if
// no commit told, and one that might have could not be read.
func (r *resolver) originals(view *actors.View, loaded map[kafka.TopicPartition]committer.Loaded) (counts map[string]int32, unsure map[string]error) {
	r.member.mu.Lock()
	seen := maps.Clone(r.member.original)
	r.member.mu.Unlock()
	counts, unsure = map[string]int32{}, map[string]error{}
	told := map[string]bool{}
	for tp, l := range loaded {
		topic := view.Topics[tp.Topic]
		if _, begun := counts[tp.Topic]; !begun {
			counts[tp.Topic] = int32(len(topic.Partitions))
			if stamp, noted := seen[tp.Topic]; noted {
				counts[tp.Topic] = stamp.For(topic.ID).Original
			}
		}
		if stamp, ours := committer.ParseStamp(l.Metadata); ours {
			counts[tp.Topic], told[tp.Topic] = min(counts[tp.Topic], stamp.For(topic.ID).Original), true
		} else if l.Err != nil && !errors.Is(l.Err, kafka.UnknownTopicOrPartition) {
			unsure[tp.Topic] = fmt.Errorf("%v: %w", tp, l.Err)
		}
	}
	maps.DeleteFunc(unsure, func(topic string, _ error) bool { return told[topic] })
	return counts, unsure
}
