package share

import (
	"errors"
	"fmt"
	"math"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/troupe-go/troupe/internal/actors"
	"github.com/troupe-go/troupe/internal/offsetmap"
	"github.com/troupe-go/troupe/internal/wire"
	"github.com/troupe-go/troupe/kafka"
)

type acquiredRange = kmsg.ShareFetchResponseTopicPartitionAcquiredRecord

// acquired checks a response's ranges, and joins those that belong together.
func acquired(ranges []acquiredRange) (joined []delivery, _ error) {
	end := int64(0)
	for _, r := range ranges {
		if r.FirstOffset < end || r.LastOffset < r.FirstOffset || r.LastOffset == math.MaxInt64 || r.DeliveryCount < 1 {
			return nil, fmt.Errorf("%w: impossible acquired offsets", wire.ErrMalformed)
		}
		if last := len(joined) - 1; last >= 0 && r.FirstOffset == end && joined[last].count == int(r.DeliveryCount) {
			joined[last].To = r.LastOffset + 1
		} else {
			joined = append(joined, delivery{Range: offsetmap.Range{From: r.FirstOffset, To: r.LastOffset + 1}, count: int(r.DeliveryCount)})
		}
		end = r.LastOffset + 1
	}
	return joined, nil
}

// decode returns deliveries that cover exactly the acquired offsets, in order. A response has whole batches, of which
// other members may have most, so each delivery has a copy of only its own records.
func decode(tp kafka.TopicPartition, data []byte, ranges []acquiredRange, maxBatchBytes int) (deliveries []*delivery, _ error) {
	wanted, err := acquired(ranges)
	if len(wanted) == 0 {
		return nil, err
	}
	chunk := wire.ChunkOf(data)
	decoder := wire.NewDecoder(tp, chunk, wanted[0].From, wire.DecodeOptions{MaxStored: maxBatchBytes})
	for len(wanted) > 0 && !decoder.Done() {
		var run wire.Run
		if run, err = decoder.Next(fetchBytes, maxBatchBytes); err != nil {
			break
		}
		rest := run.Batch
		for len(wanted) > 0 && wanted[0].From < run.Next.Offset {
			d := wanted[0]
			d.To, d.records = min(d.To, run.Next.Offset), rest
			d.records, rest = wire.Clone(d.within(d.Range)), d.within(offsetmap.Range{From: d.To, To: everything.To})
			deliveries = append(deliveries, &d)
			if wanted[0].From = d.To; wanted[0].From == wanted[0].To {
				wanted = wanted[1:]
			}
		}
	}
	if errors.Is(err, wire.ErrLimit) {
		err = &actors.BatchTooLargeError{Limit: maxBatchBytes}
	} else if err == nil && len(wanted) > 0 && chunk.Scan(wanted[0].From).Need > 0 {
		err = &wire.CorruptError{Offset: wanted[0].From, Reason: "the broker has acquired it, and did not send it whole"}
	}
	for _, d := range wanted {
		d.err = err // with none, these offsets have no records
		deliveries = append(deliveries, &d)
	}
	return deliveries, nil
}

// spans divides a delivery into its records and its gaps: compaction holes and transaction markers.
func (d *delivery) spans() (spans []span) {
	add := func(from, to int64, s state) {
		if last := len(spans) - 1; from < to && last >= 0 && spans[last].state == s {
			spans[last].To = to
		} else if from < to {
			spans = append(spans, span{Range: offsetmap.Range{From: from, To: to}, state: s, delivery: d})
		}
	}
	switch {
	case d.err != nil:
		add(d.From, d.To, unreadable)
	case int64(d.records.Len()) == d.To-d.From:
		add(d.From, d.To, waiting)
	default:
		next := d.From
		for r := range d.records.All() {
			add(next, r.Offset, gap)
			add(r.Offset, r.Offset+1, waiting)
			next = r.Offset + 1
		}
		add(next, d.To, gap)
	}
	return spans
}
