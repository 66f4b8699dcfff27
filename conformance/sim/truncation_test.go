package sim_test

// kfake cannot cut a log short. So a member's link tells it that the log was, and the records from there on stand for
// ones that were written since.

import (
	"context"
	"encoding/binary"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/troupe-go/troupe"
	"github.com/troupe-go/troupe/conformance/history"
)

// truncation is the end of a log that a link will report, once, if it is asked in time.
type truncation struct {
	partition int32
	at        int64
	// by is the request that finds it: OffsetForLeaderEpoch after a change of leader, or ListOffsets after a fetch
	// that was out of range.
	by    kmsg.Key
	until time.Time
}

// truncate mostly cuts among the records that the member has not finished, which begin at position.
func (m *member) truncate(d *dice, partition int32, position int64) {
	w := m.w
	info := w.Fake.PartitionInfo(input, partition)
	from := min(max(pick(d, position+1, position+1, position-5), 0), info.HighWatermark)
	until, _ := w.storming.Deadline()
	t := &truncation{partition, from + int64(d.n(1+int(info.HighWatermark-from))), pick(d, kmsg.OffsetForLeaderEpoch, kmsg.ListOffsets), until}
	m.link.truncation.Store(t)
	if t.by == kmsg.ListOffsets {
		fault := kfake.Fault{Keys: []kmsg.Key{kmsg.Fetch}, Topic: input, Partitions: []int32{partition}, Err: kerr.OffsetOutOfRange}
		time.AfterFunc(time.Until(until), w.Fake.Fault(fault).Remove)
	} else if err := w.Fake.MoveTopicPartition(input, partition, (info.Leader+1)%int32(len(w.Brokers()))); err != nil {
		w.complain("moving a leader: %v", err)
	}
}

// outlastTruncation has the log cut short during a call, which then fails for long enough to drop its records.
func (c *call) outlastTruncation(ctx context.Context) error {
	c.truncate(c.twistDice, c.open[0].Partition, c.open[0].Offset)
	if !sleep(ctx, c.twistDice.upTo(800*time.Millisecond)) {
		return ctx.Err()
	}
	return troupe.RetryAfter(c.twistDice.upTo(3*time.Second), errPlanned)
}

// shorten returns a reply in which the log ends where the link's truncation says.
func (l *link) shorten(key kmsg.Key, request, reply []byte) []byte {
	t := l.truncation.Load()
	if t == nil || t.by != key || time.Now().After(t.until) {
		return reply
	}
	_, resp, header := decode(request, reply)
	end := t.endIn(resp)
	if end == nil || *end <= t.at || !l.truncation.CompareAndSwap(t, nil) {
		return reply
	}
	*end = t.at
	e := history.Event{Kind: history.Truncated, Topic: input, Partition: t.partition, Offset: t.at, Note: "as " + l.name + " learns by " + key.Name()}
	if key == kmsg.ListOffsets && l.w.OutOfRange != troupe.Latest {
		e.Offset = 0
	}
	l.w.write(e)
	l.w.count("truncations found by " + key.Name())
	reply = resp.AppendTo(reply[:header:header])
	binary.BigEndian.PutUint32(reply, uint32(len(reply)-4))
	return reply
}

// endIn returns the offset that a response gives for the truncated partition, if it has one.
func (t *truncation) endIn(resp kmsg.Response) *int64 {
	switch resp := resp.(type) {
	case *kmsg.OffsetForLeaderEpochResponse:
		for _, topic := range resp.Topics {
			for i, p := range topic.Partitions {
				if topic.Topic == input && p.Partition == t.partition && p.ErrorCode == 0 {
					return &topic.Partitions[i].EndOffset
				}
			}
		}
	case *kmsg.ListOffsetsResponse:
		for _, topic := range resp.Topics {
			for i, p := range topic.Partitions {
				if topic.Topic == input && p.Partition == t.partition && p.ErrorCode == 0 {
					return &topic.Partitions[i].Offset
				}
			}
		}
	}
	return nil
}
