// Package stream reads one partition without a group: a fetch at a time, or as a sequence of records.
package stream

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/troupe-go/troupe/internal/actors"
	"github.com/troupe-go/troupe/internal/admin"
	"github.com/troupe-go/troupe/internal/wire"
	"github.com/troupe-go/troupe/kafka"
	"github.com/troupe-go/troupe/supervisor"
)

// Source is where fetches and streams read from. Its methods are safe on any goroutine.
type Source struct {
	// Life ends, with the reason, when the cluster is closed.
	Life    context.Context
	Cluster *actors.Cluster
	// Fetching is the config of each stream's fetchers, but for a Budget of MemoryLimit bytes.
	Fetching    actors.FetchConfig
	MemoryLimit int
	// Supervisor runs each stream's fetchers.
	Supervisor                     *supervisor.Supervisor
	CommitInterval, RequestTimeout time.Duration

	streams atomic.Int64
	mu      sync.Mutex
	// idle holds the lanes that no fetch is parked on.
	idle []fetchLane
}

type fetchLane struct {
	*actors.Lane
	hangUp context.CancelFunc
}

// maxIdleLanes bounds the sockets that a burst of fetches leaves open.
const maxIdleLanes = 16

// Request is one fetch.
type Request struct {
	kafka.TopicPartition
	Offset             int64
	MaxWait            time.Duration
	MinBytes, MaxBytes int
	// uncommitted reads past open transactions, whatever the source's isolation.
	uncommitted bool
}

// Fetched is the answer to one fetch.
type Fetched struct {
	Records []kafka.Record
	// Next is the offset to fetch next. It can move past markers and aborted records, even with no Records.
	Next int64
	// End is the offset up to which the log can be read.
	End int64
}

// Fetch asks the partition's leader once, and again after a transient fault, until ctx ends.
func (s *Source) Fetch(ctx context.Context, req Request) (Fetched, error) {
	answer, err := s.askLeader(ctx, req)
	fetched := Fetched{Next: req.Offset, End: answer.HighWatermark}
	if s.Fetching.ReadCommitted {
		fetched.End = answer.LastStable
	}
	decoder := wire.NewDecoder(req.TopicPartition, answer.Chunk, req.Offset, wire.DecodeOptions{ReadCommitted: s.Fetching.ReadCommitted})
	defer answer.Chunk.Release()
	for room := req.MaxBytes; err == nil && room > 0 && !decoder.Done(); {
		var run wire.Run
		if run, err = s.decode(decoder, room); err == nil {
			fetched.Records = slices.AppendSeq(slices.Grow(fetched.Records, run.Batch.Len()), run.Batch.All())
			fetched.Next, room = max(fetched.Next, run.Next.Offset), room-run.Bytes
		}
	}
	if err != nil && fetched.Next == req.Offset { // else the next fetch begins with the bad batch
		return Fetched{Next: req.Offset}, fmt.Errorf("fetching %v at offset %d: %w", req.TopicPartition, req.Offset, err)
	}
	return fetched, nil
}

func (s *Source) askLeader(ctx context.Context, req Request) (answer wire.FetchedPartition, _ error) {
	view := s.Cluster.View()
	err := actors.Retry(ctx, func() (err error) {
		if view == nil || view.Has(req.TopicPartition) != nil {
			if view, err = admin.Locate(ctx, s.Cluster, req.TopicPartition); err != nil {
				return err
			}
		}
		answer, err = s.ask(ctx, view, req)
		view = nil
		return err
	})
	return answer, err
}

// hasCommitted reports whether the log has anything but open transactions from one offset up to another.
func (s *Source) hasCommitted(ctx context.Context, tp kafka.TopicPartition, from, end int64) (bool, error) {
	for from < end {
		answer, err := s.askLeader(ctx, Request{TopicPartition: tp, Offset: from, MinBytes: 1, MaxBytes: 1 << 20, uncommitted: true})
		next, settled := answer.Chunk.Scan(from).Next.Offset, answer.Chunk.HasSettled(end)
		answer.Chunk.Release()
		if err != nil || settled || next == from {
			return err == nil, err
		}
		from = next
	}
	return false, nil
}

func (s *Source) decode(decoder *wire.Decoder, target int) (wire.Run, error) {
	limit := s.Fetching.MaxBatchBytes
	run, err := decoder.Next(min(target, limit), limit)
	if errors.Is(err, wire.ErrLimit) {
		err = &actors.BatchTooLargeError{Limit: limit}
	}
	return run, err
}

func (s *Source) ask(ctx context.Context, view *actors.View, req Request) (answer wire.FetchedPartition, _ error) {
	leader, epoch, err := view.Leader(req.TopicPartition)
	if err != nil {
		return answer, err
	}
	partition := kmsg.NewFetchRequestTopicPartition()
	partition.Partition, partition.CurrentLeaderEpoch = req.Partition, epoch
	partition.FetchOffset, partition.PartitionMaxBytes = req.Offset, int32(req.MaxBytes)
	fetch := kmsg.NewPtrFetchRequest()
	fetch.SessionEpoch, fetch.MaxWaitMillis = -1, int32(req.MaxWait.Milliseconds())
	fetch.MinBytes, fetch.MaxBytes = int32(req.MinBytes), int32(req.MaxBytes)
	if s.Fetching.ReadCommitted && !req.uncommitted {
		fetch.IsolationLevel = 1
	}
	id := view.Topics[req.Topic].ID
	fetch.Topics = []kmsg.FetchRequestTopic{{Topic: req.Topic, TopicID: id, Partitions: []kmsg.FetchRequestTopicPartition{partition}}}
	call := wire.Call{
		Request: fetch,
		Timeout: req.MaxWait + s.RequestTimeout,
		Fetch:   wire.FetchOptions{Admit: func(n int) bool { return n <= max(req.MaxBytes, s.Fetching.MaxBatchBytes) }},
	}
	if id == (kafka.TopicID{}) {
		call.Ceiling = actors.LastFetchByName
	}

	lane := s.takeLane()
	reply := s.Cluster.At(leader.Addr, lane.Lane)(ctx, call)
	s.returnLane(lane, reply.Err == nil)
	switch {
	case reply.Err != nil:
		return answer, reply.Err
	case reply.Fetch.ErrorCode != 0:
		return answer, kafka.Code(reply.Fetch.ErrorCode)
	case len(reply.Fetch.Partitions) == 0:
		return answer, actors.ErrUnanswered
	case reply.Fetch.Partitions[0].Refused > 0:
		return answer, actors.Final(&actors.BatchTooLargeError{Limit: s.Fetching.MaxBatchBytes})
	}
	answer = reply.Fetch.Partitions[0]
	return answer, wire.ErrorFor(answer.ErrorCode)
}

func (s *Source) takeLane() (lane fetchLane) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if last := len(s.idle) - 1; last >= 0 {
		lane, s.idle = s.idle[last], s.idle[:last]
		return lane
	}
	sockets, hangUp := context.WithCancel(s.Life)
	return fetchLane{actors.NewLane(sockets), hangUp}
}

// returnLane keeps a lane only if its fetch was answered. Otherwise that may still be parked there.
func (s *Source) returnLane(lane fetchLane, answered bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if answered && len(s.idle) < maxIdleLanes {
		s.idle = append(s.idle, lane)
	} else {
		lane.hangUp()
	}
}
