package control

import (
	"bytes"
	"context"
	"time"

	"github.com/troupe-go/troupe/internal/stream"
	"github.com/troupe-go/troupe/kafka"
)

// longPoll is how long a fetch waits at the broker for the next order.
const longPoll = 5 * time.Second

// Log is the requests that reading a control topic takes. Each gives up by itself after request_timeout.
type Log interface {
	// Bounds returns a partition's first offset and its end.
	Bounds(ctx context.Context, tp kafka.TopicPartition) (start, end int64, err error)
	Fetch(ctx context.Context, tp kafka.TopicPartition, offset int64, maxWait time.Duration) (stream.Fetched, error)
}

// Topic is a group's control topic.
type Topic struct {
	Log
	Name string
}

func (t Topic) partition(n int32) kafka.TopicPartition {
	return kafka.TopicPartition{Topic: t.Name, Partition: n}
}

// readFrom visits a partition's records up to the end that it has now, and returns the offset that it has come to.
func (t Topic) readFrom(ctx context.Context, partition int32, next int64, visit func(*kafka.Record)) (int64, error) {
	for end := int64(-1); end < 0 || next < end; {
		fetched, err := t.Fetch(ctx, t.partition(partition), next, time.Millisecond)
		if err != nil {
			return next, err
		}
		for i := range fetched.Records {
			visit(&fetched.Records[i])
		}
		if end < 0 {
			end = fetched.End
		}
		if fetched.Next == next {
			break
		}
		next = fetched.Next
	}
	return next, nil
}

func (t Topic) readAll(ctx context.Context, partition int32, visit func(*kafka.Record)) (next int64, err error) {
	start, _, err := t.Bounds(ctx, t.partition(partition))
	if err != nil {
		return 0, err
	}
	return t.readFrom(ctx, partition, start, visit)
}

// Pauses returns the pauses that stand now.
func (t Topic) Pauses(ctx context.Context) (Pauses, error) {
	pauses := Pauses{}
	_, err := t.readAll(ctx, Orders, func(r *kafka.Record) { pauses.apply(r) })
	return pauses, err
}

// AwaitAnswer returns the answer to the release that is stored at an offset.
func (t Topic) AwaitAnswer(ctx context.Context, r Release, offset int64) (Answer, error) {
	for {
		fetched, err := t.Fetch(ctx, t.partition(Orders), offset, longPoll)
		if err != nil {
			return Answer{}, err
		}
		for i, record := range fetched.Records {
			if string(record.Key) == answerPrefix+r.ID {
				return decode[Answer](&fetched.Records[i])
			}
		}
		offset = fetched.Next
	}
}

// expired lists a partition's keys that have not been written since a time, but for pauses. Compaction alone would keep
// each release, and the last report of each member that has crashed, for ever.
func (t Topic) expired(ctx context.Context, partition int32, since time.Time) (map[string]bool, error) {
	keys := map[string]bool{}
	_, err := t.readAll(ctx, partition, func(r *kafka.Record) {
		delete(keys, string(r.Key))
		for _, prefix := range []string{releasePrefix, answerPrefix, reportPrefix} {
			if bytes.HasPrefix(r.Key, []byte(prefix)) && r.Value != nil && r.Timestamp.Before(since) {
				keys[string(r.Key)] = true
			}
		}
	})
	return keys, err
}
