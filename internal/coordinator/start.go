package coordinator

import (
	"cmp"
	"context"
	"fmt"
	"iter"
	"maps"
	"slices"
	"sync"

	"github.com/troupe-go/troupe/internal/actors"
	"github.com/troupe-go/troupe/internal/committer"
	"github.com/troupe-go/troupe/internal/coordinator/assignor"
	"github.com/troupe-go/troupe/internal/envelope"
	"github.com/troupe-go/troupe/internal/offsetmap"
	"github.com/troupe-go/troupe/kafka"
	"github.com/troupe-go/troupe/telemetry"
)

// start is where a newly assigned partition begins.
type start struct {
	partition kafka.TopicPartition
	at        kafka.Position
	stamp     committer.Stamp
	// finished, unless nil, is what the commit says is finished past the position.
	finished *offsetmap.Map
	// committed says that the group has an offset, and withState that a keyed actor committed it.
	committed, withState bool
	// rewind says that the position replaces a stored offset of another log.
	rewind bool
	// why is nil if the position is the committed one.
	why telemetry.Event
	// parked has no Partitions unless the partition has a parked topic.
	parked envelope.Queue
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
	commits, past, err := r.load(ctx)
	if err != nil {
		r.failed(err)
		return
	}
	// The view is from after the assignment, so it has any topic that an earlier owner has parked in.
	parked := map[string]func() (envelope.Queue, error){}
	parkedTopic := func(source string) (envelope.Queue, error) {
		if parked[source] == nil {
			parked[source] = sync.OnceValues(func() (envelope.Queue, error) { return r.member.cfg.Queues.Parked(ctx, past.view, source) })
		}
		return parked[source]()
	}
	parkedIsGone := map[string]bool{}
	var known []start
	asked, times := map[kafka.TopicPartition]start{}, map[kafka.TopicPartition]int64{}
	for tp := range r.pending {
		commit, exists := commits[tp]
		if !exists {
			_, _, err := past.view.Leader(tp)
			r.failed(cmp.Or(err, actors.ErrUnanswered))
			continue
		}
		s, timestamp, err := r.member.cfg.Start.choose(tp, commit, past)
		if err == nil {
			s.parked, err = parkedTopic(tp.Topic)
		}
		if err == nil && s.stamp.Parked && s.parked.Partitions == 0 && !parkedIsGone[tp.Topic] {
			err = r.member.cfg.Queues.CheckParkedIsGone(ctx, tp.Topic)
			parkedIsGone[tp.Topic] = err == nil
		}
		s.stamp.Parked = s.parked.Partitions > 0
		switch {
		case err != nil:
			r.failed(err)
		case s.at == unknownPosition:
			asked[tp], times[tp] = s, timestamp
		default:
			if s.why == nil && r.member.cfg.Workers.Ledger.MapChars(s.stamp.TopicID) > 0 {
				place := committer.Place{ClusterID: past.view.ClusterID, TopicPartition: tp, TopicID: s.stamp.TopicID, Offset: s.at.Offset}
				s.finished = place.ParseMap(commit.Metadata)
			}
			known = append(known, s)
		}
	}
	if r.err != nil && !actors.Retriable(r.err) {
		return
	}
	for _, s := range known {
		if listed, ok := r.member.cfg.Start.Offsets[s.partition]; ok && listed != s.at.Offset {
			r.member.cfg.Workers.Bus.Emit(telemetry.StartOffsetIgnored{TopicPartition: s.partition, Listed: listed, Committed: s.at.Offset})
		}
	}
	r.deliver(known)
	if len(times) > 0 {
		r.lookUp(ctx, asked, times)
	}
}

// load returns the commits in all partitions of the pending ones' topics, and the group's history.
func (r *resolver) load(ctx context.Context) (map[kafka.TopicPartition]committer.Loaded, *history, error) {
	m := r.member
	pending := actors.ByTopic(maps.Keys(r.pending))
	topics := slices.Collect(maps.Keys(pending))
	view, err := m.cfg.Workers.Cluster.Refresh(ctx, slices.Concat(topics, m.cfg.Queues.ParkedNames(topics))...)
	if err != nil {
		return nil, nil, err
	}
	m.mu.Lock()
	past := &history{view: view, survey: m.survey, mirrorable: m.cfg.Start.Mirrorable, seen: maps.Clone(m.original), topics: map[string]*topicHistory{}}
	m.mu.Unlock()
	commits := m.cfg.Workers.Ledger.Load(ctx, allPartitions(view, topics))
	past.add(commits)

	// Only a partition that has no commit needs the other topics' commits.
	others := slices.DeleteFunc(slices.Clone(past.survey.existing), func(topic string) bool { return pending[topic] != nil })
	if len(others) > 0 && slices.ContainsFunc(sorted(r.pending), func(tp kafka.TopicPartition) bool { return !commits[tp].Found }) {
		past.add(m.cfg.Workers.Ledger.Load(ctx, allPartitions(view, others)))
	}
	return commits, past, nil
}

func allPartitions(view *actors.View, topics []string) (partitions []kafka.TopicPartition) {
	for _, topic := range topics {
		for number := range view.Topics[topic].Partitions {
			partitions = append(partitions, kafka.TopicPartition{Topic: topic, Partition: int32(number)})
		}
	}
	return partitions
}

// unknownPosition is that of a start whose offset has yet to be looked up.
var unknownPosition = kafka.At(-1)

// choose decides a partition's start. If its position is unknown, the timestamp is what to look up.
func (cfg Start) choose(tp kafka.TopicPartition, commit committer.Loaded, past *history) (s start, timestamp int64, err error) {
	if commit.Err != nil {
		return s, 0, fmt.Errorf("%v: %w", tp, commit.Err)
	}
	before, _ := committer.ParseStamp(commit.Metadata)
	s = start{partition: tp, at: unknownPosition, stamp: past.stamp(tp.Topic, before), committed: commit.Found, withState: before.State.Placements != 0}
	if commit.Found {
		err = cfg.resume(&s, commit.Offset, past.provenance(tp.Topic, before))
		return s, actors.EarliestTimestamp, err
	}
	if offset, listed := cfg.Offsets[tp]; listed {
		s.at, s.why = kafka.At(offset), telemetry.StartResolved{TopicPartition: tp, Offset: offset, Reason: "start_offsets"}
		return s, 0, nil
	}
	isNew := tp.Partition >= s.stamp.Original
	switch {
	case isNew:
	case cfg.Refuse:
		return s, 0, cmp.Or(past.unreadIn(tp.Topic), actors.Final(fmt.Errorf("%v: %w", tp, ErrNoOffset)))
	case cfg.passesRecords():
		isNew, err = past.startedBefore(tp.Topic)
		if isNew {
			s.stamp.Original = 0
		}
	}
	if isNew {
		s.why = telemetry.StartResolved{TopicPartition: tp, Reason: "the partition is newer than the group"}
		return s, actors.EarliestTimestamp, nil
	}
	s.why = telemetry.StartResolved{TopicPartition: tp, Reason: "start_at"}
	return s, cfg.Timestamp, err
}

// resume sets the start of a partition that has a commit. An offset that cannot be used leaves the position unknown.
func (cfg Start) resume(s *start, commit kafka.Offset, provenance committer.Provenance) error {
	switch provenance {
	case committer.ThisLog:
		s.at = commit.Position
		if cfg.Upgrade {
			s.at.Offset = assignor.UpgradeOffset(commit.Offset, commit.Metadata)
		}
	case committer.Mirrored:
		s.at = kafka.At(commit.Offset) // a leader epoch, if it was copied, is the other cluster's
		s.why = telemetry.StartResolved{TopicPartition: s.partition, Offset: commit.Offset, Reason: "a mirror translated the offset"}
	case committer.DeletedLog:
		s.rewind, s.why = true, telemetry.TopicRecreated{TopicPartition: s.partition}
	case committer.MirroredOrDeleted:
		if cfg.Refuse {
			return actors.Final(fmt.Errorf("%v: %w: offset %d was committed under another topic id. %s", s.partition, ErrNoOffset, commit.Offset, mirrorAdvice))
		}
		s.rewind, s.why = true, telemetry.TopicRecreated{TopicPartition: s.partition, Doubt: fmt.Sprintf("offset %d is not used. %s", commit.Offset, mirrorAdvice)}
	}
	return nil
}

const mirrorAdvice = "If a mirror translated it, confirm it with `troupe groups reset`"

// lookUp finds the offsets of timestamps, and how many offsets come before each.
func (r *resolver) lookUp(ctx context.Context, asked map[kafka.TopicPartition]start, times map[kafka.TopicPartition]int64) {
	for results := range r.listOffsets(ctx, times) {
		starts, passing := map[kafka.TopicPartition]start{}, map[kafka.TopicPartition]int64{}
		for tp, offset := range results {
			s := asked[tp]
			s.at = kafka.At(offset)
			asked[tp] = s
			if times[tp] == actors.EarliestTimestamp {
				starts[tp] = s.from(offset)
			} else {
				passing[tp] = actors.EarliestTimestamp
			}
		}
		if len(passing) > 0 {
			for firsts := range r.listOffsets(ctx, passing) {
				for tp, first := range firsts {
					starts[tp] = asked[tp].from(first)
				}
			}
		}
		r.deliver(slices.Collect(maps.Values(starts)))
	}
}

// from completes the report of a start in a log that begins at first.
func (s start) from(first int64) start {
	if why, ok := s.why.(telemetry.StartResolved); ok {
		why.Offset, why.Passed = s.at.Offset, max(0, s.at.Offset-first)
		s.why = why
	}
	return s
}

// listOffsets yields each leader's answers as they come, and notes the failures.
func (r *resolver) listOffsets(ctx context.Context, times map[kafka.TopicPartition]int64) iter.Seq[map[kafka.TopicPartition]int64] {
	workers := r.member.cfg.Workers
	return func(yield func(map[kafka.TopicPartition]int64) bool) {
		for results := range workers.Cluster.ListOffsets(ctx, times, workers.Fetchers.Config().ReadCommitted) {
			offsets := map[kafka.TopicPartition]int64{}
			for tp, result := range results {
				if result.Err != nil {
					r.failed(result.Err)
				} else {
					offsets[tp] = result.Offset
				}
			}
			if !yield(offsets) {
				return
			}
		}
	}
}
