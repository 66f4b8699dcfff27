package deadletter

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/troupe-go/troupe"
	"github.com/troupe-go/troupe/internal/envelope"
)

// maxInFlight is the most entries that wait for their acks together.
const maxInFlight = 4096

// Result is what a Replay or a Resolve did, also when it failed halfway.
type Result struct {
	// Closed counts the entries that are no longer open.
	Closed int
	// Left counts the records that the call could not close. The call's error then wraps the [*EntryError] of the first.
	Left int
}

// Replay gives the entries that f picks back to the groups that failed on them,
// and to no other reader of their topics. Each is resolved once its replay has
// been acknowledged, so a crash may repeat a record but loses none. One that fails
// again becomes a new entry. An encrypted entry is replayed sealed, with no need of its key.
func (s *Store) Replay(ctx context.Context, f Filter) (Result, error) {
	partitions, names, reached := map[string]int{}, map[string]string{}, map[troupe.TopicPartition]bool{}
	return s.closeAll(ctx, f, func(found stored) (*troupe.Future, error) {
		e := found.Entry
		if e.Payload == troupe.Redacted {
			return nil, found.fault(ErrRedacted)
		} else if e.Group == "" || envelope.Reserved(e.Topic) {
			return nil, found.fault(ErrNoReader)
		}
		topic := envelope.ReplayTopic(e.Group, e.Topic)
		if int(e.Partition) >= partitions[topic] {
			view, err := s.client.Metadata(ctx, e.Topic)
			if err != nil {
				return nil, err
			}
			source := troupe.TopicPartition{Topic: e.Topic, Partition: e.Partition}
			if err := view.Has(source); err != nil {
				return nil, found.fault(err)
			}
			partitions[topic] = len(view.Topics[e.Topic].Partitions)
			names[topic], err = s.topics.EnsureQueue(ctx, topic, partitions[topic], 0)
			if err != nil {
				return nil, err
			}
		}
		if to := (troupe.TopicPartition{Topic: names[topic], Partition: e.Partition}); !reached[to] {
			if err := s.client.CheckReplay(ctx, e.Group, to); err != nil {
				return nil, err
			}
			reached[to] = true
		}
		e.Replays++
		sent := s.client.Send(ctx, troupe.To(names[topic]).Partition(e.Partition), troupe.Message{Value: envelope.Encode(e)})
		return &sent, nil
	})
}

// Resolve closes the entries that f picks, for good: compaction then frees them.
// A record that is no entry is closed only if f names its key among IDs.
func (s *Store) Resolve(ctx context.Context, f Filter) (Result, error) {
	return s.closeAll(ctx, f, nil)
}

// pendingClose is an entry whose tombstone is to be written, after its replay if it has one.
type pendingClose struct {
	key       []byte
	partition int32
	replay    *troupe.Future
}

func (s *Store) closeAll(ctx context.Context, f Filter, replay func(stored) (*troupe.Future, error)) (result Result, _ error) {
	var (
		pending   []pendingClose
		firstLeft error
	)
	flush := func() error {
		n, err := s.writeTombstones(ctx, pending)
		result.Closed, pending = result.Closed+n, pending[:0]
		return err
	}
	err := s.scan(ctx, f, func(found stored) (err error) {
		c := pendingClose{key: bytes.Clone(found.at.Key), partition: found.at.Partition}
		if found.err != nil && (replay != nil || f.IDs == nil || errors.Is(found.err, ErrSealed)) {
			err = found.fault(found.err)
		} else if replay != nil {
			c.replay, err = replay(found)
		}
		if errors.As(err, new(*EntryError)) {
			result.Left, firstLeft = result.Left+1, cmp.Or(firstLeft, err)
			return nil
		} else if err != nil {
			return err
		}
		pending = append(pending, c)
		if len(pending) < maxInFlight {
			return nil
		}
		return flush()
	})
	if errors.Is(err, errStopScan) {
		err = nil
	}
	err = cmp.Or(err, flush())
	if err == nil && firstLeft != nil {
		err = fmt.Errorf("%d left open; the first is %w", result.Left, firstLeft)
	}
	return result, err
}

// writeTombstones closes the entries whose replays succeeded, and returns how many tombstones were acknowledged.
func (s *Store) writeTombstones(ctx context.Context, pending []pendingClose) (acked int, failure error) {
	if err := s.client.Flush(ctx); err != nil {
		return 0, err
	}
	var tombstones []troupe.Future
	for _, c := range pending {
		if c.replay != nil {
			if _, err := c.replay.Wait(ctx); err != nil {
				failure = cmp.Or(failure, fmt.Errorf("replaying %.300q: %w", c.key, err))
				continue
			}
			s.counters.replayed.Add(1)
		}
		tombstones = append(tombstones, s.client.Send(ctx, troupe.To(s.Topic()).Partition(c.partition), troupe.Message{Key: c.key}))
	}
	for _, sent := range tombstones {
		if _, err := sent.Wait(ctx); err != nil {
			failure = cmp.Or(failure, err)
		} else {
			acked++
		}
	}
	s.counters.resolved.Add(int64(acked))
	return acked, failure
}
