package actors

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"maps"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/troupe-go/troupe/kafka"
	"github.com/troupe-go/troupe/supervisor"
)

// The timestamps by which ListOffsets names a log's two ends.
const (
	LatestTimestamp   int64 = -1
	EarliestTimestamp int64 = -2
)

// OffsetResult is one partition's answer to a question about offsets.
type OffsetResult struct {
	Offset int64
	Err    error
}

// ByTopic groups partitions as requests nest them.
func ByTopic(partitions iter.Seq[kafka.TopicPartition]) map[string][]int32 {
	topics := map[string][]int32{}
	for tp := range partitions {
		topics[tp.Topic] = append(topics[tp.Topic], tp.Partition)
	}
	return topics
}

// ListOffsets asks each leader, once, for the first offset at or after each
// partition's timestamp, which is the log's end if no record is that new. It
// yields each leader's results as they come, and covers every partition.
func (c *Cluster) ListOffsets(ctx context.Context, times map[kafka.TopicPartition]int64, readCommitted bool) iter.Seq[map[kafka.TopicPartition]OffsetResult] {
	return func(yield func(map[kafka.TopicPartition]OffsetResult) bool) {
		view, err := c.Refresh(ctx, slices.Collect(maps.Keys(ByTopic(maps.Keys(times))))...)
		leaderless := map[kafka.TopicPartition]OffsetResult{}
		byLeader := map[string]map[kafka.TopicPartition]int64{}
		for tp, timestamp := range times {
			leader, err := Broker{}, err
			if err == nil {
				leader, _, err = view.Leader(tp)
			}
			if err != nil {
				leaderless[tp] = OffsetResult{Err: err}
				continue
			}
			if byLeader[leader.Addr] == nil {
				byLeader[leader.Addr] = map[kafka.TopicPartition]int64{}
			}
			byLeader[leader.Addr][tp] = timestamp
		}
		results := make(chan map[kafka.TopicPartition]OffsetResult, len(byLeader)+1)
		results <- leaderless
		for addr, times := range byLeader {
			go supervisor.Guard(func() { results <- listAtLeader(ctx, c.At(addr, nil), view, times, readCommitted) }, func(err error) {
				failed := make(map[kafka.TopicPartition]OffsetResult, len(times))
				for tp := range times {
					failed[tp] = OffsetResult{Err: err}
				}
				results <- failed
			})
		}
		for range len(byLeader) + 1 {
			if !yield(<-results) {
				return
			}
		}
	}
}

// Offsets is ListOffsets, tried again until every partition has its answer.
func (c *Cluster) Offsets(ctx context.Context, times map[kafka.TopicPartition]int64, readCommitted bool) (map[kafka.TopicPartition]int64, error) {
	offsets, missing := make(map[kafka.TopicPartition]int64, len(times)), maps.Clone(times)
	err := Retry(ctx, func() (failure error) {
		for results := range c.ListOffsets(ctx, maps.Clone(missing), readCommitted) {
			for tp, result := range results {
				if result.Err == nil {
					offsets[tp] = result.Offset
					delete(missing, tp)
				} else if failure == nil || Retriable(failure) {
					failure = result.Err
				}
			}
		}
		return failure
	})
	return offsets, err
}

// Timestamp is t in the form that ListOffsets takes.
func Timestamp(t time.Time) int64 { return max(0, t.UnixMilli()) }

func listAtLeader(ctx context.Context, leader Destination, view *View, times map[kafka.TopicPartition]int64, readCommitted bool) map[kafka.TopicPartition]OffsetResult {
	// The ends are read before the search by time. A record that arrives between
	// the two is then either found by the search or at or past the end.
	ends, searches := maps.Clone(times), map[kafka.TopicPartition]int64{}
	for tp, timestamp := range times {
		if timestamp >= 0 {
			ends[tp], searches[tp] = LatestTimestamp, timestamp
		}
	}
	results := listOnce(ctx, leader, view, ends, readCommitted)
	for tp, end := range results {
		if end.Err == nil && end.Offset < 0 { // the leader does not know yet
			results[tp] = OffsetResult{Err: fmt.Errorf("%v: %w", tp, kafka.OffsetNotAvailable)}
		}
	}
	if len(searches) > 0 {
		for tp, found := range listOnce(ctx, leader, view, searches, readCommitted) {
			if found.Err != nil || found.Offset >= 0 {
				results[tp] = found
			}
		}
	}
	return results
}

func listOnce(ctx context.Context, leader Destination, view *View, times map[kafka.TopicPartition]int64, readCommitted bool) map[kafka.TopicPartition]OffsetResult {
	req := kmsg.NewPtrListOffsetsRequest()
	req.IsolationLevel = isolationLevel(readCommitted)
	for topic, numbers := range ByTopic(maps.Keys(times)) {
		t := kmsg.ListOffsetsRequestTopic{Topic: topic}
		for _, number := range numbers {
			tp := kafka.TopicPartition{Topic: topic, Partition: number}
			p := kmsg.NewListOffsetsRequestTopicPartition()
			p.Partition, p.Timestamp = number, times[tp]
			_, p.CurrentLeaderEpoch, _ = view.Leader(tp)
			t.Partitions = append(t.Partitions, p)
		}
		req.Topics = append(req.Topics, t)
	}
	resp, err := Ask[*kmsg.ListOffsetsResponse](ctx, leader, req)
	results := unanswered(maps.Keys(times), err)
	if err == nil {
		for _, t := range resp.Topics {
			for _, p := range t.Partitions {
				results.answer(kafka.TopicPartition{Topic: t.Topic, Partition: p.Partition}, p.Offset, p.ErrorCode)
			}
		}
	}
	return results
}

func isolationLevel(readCommitted bool) int8 {
	if readCommitted {
		return 1
	}
	return 0
}

type offsetResults map[kafka.TopicPartition]OffsetResult

// unanswered fails every partition, so that one left out of a response is never taken for offset 0.
func unanswered(partitions iter.Seq[kafka.TopicPartition], err error) offsetResults {
	if err == nil {
		err = ErrUnanswered
	}
	results := offsetResults{}
	for tp := range partitions {
		results[tp] = OffsetResult{Err: err}
	}
	return results
}

// ErrUnanswered is the error of a partition that a response left out.
var ErrUnanswered = errors.New("the broker's response left the partition out")

func (r offsetResults) answer(tp kafka.TopicPartition, offset int64, code int16) {
	if _, asked := r[tp]; asked && code != 0 {
		r[tp] = OffsetResult{Err: fmt.Errorf("%v: %w", tp, kafka.Code(code))}
	} else if asked {
		r[tp] = OffsetResult{Offset: offset}
	}
}

// epochCheck asks where a leader's log for the epoch of a feed's last record ends.
type epochCheck struct {
	feed        *Feed
	leaderEpoch int32
}

func epochEnds(ctx context.Context, leader Destination, req *kmsg.OffsetForLeaderEpochRequest, asked []kafka.TopicPartition) offsetResults {
	resp, err := Ask[*kmsg.OffsetForLeaderEpochResponse](ctx, leader, req)
	results := unanswered(slices.Values(asked), err)
	if err == nil {
		for _, t := range resp.Topics {
			for _, p := range t.Partitions {
				results.answer(kafka.TopicPartition{Topic: t.Topic, Partition: p.Partition}, p.EndOffset, p.ErrorCode)
			}
		}
	}
	return results
}

// Bounds returns a log's first offset and its high watermark.
func (c *Cluster) Bounds(ctx context.Context, tp kafka.TopicPartition) (first, end int64, _ error) {
	firsts, err := c.Offsets(ctx, map[kafka.TopicPartition]int64{tp: EarliestTimestamp}, false)
	if err != nil {
		return 0, 0, err
	}
	ends, err := c.Offsets(ctx, map[kafka.TopicPartition]int64{tp: LatestTimestamp}, false)
	return firsts[tp], ends[tp], err
}
