package wire

import (
	"iter"
	"slices"

	"github.com/troupe-go/troupe/kafka"
)

// Batch is consecutive records of one partition, in offset order. It is an
// immutable value that is cheap to copy. The zero value is empty.
type Batch struct {
	topic string
	// data is validated, uncompressed record batches, from the header of the
	// one that holds the first record to the end of the last record.
	data        []byte
	start       int // of the first record in data
	left        int // records from start to the end of their record batch
	count       int
	first, last int64
	partition   int32
}

// Topic returns the topic that the records belong to.
func (b Batch) Topic() string { return b.topic }

// Partition returns the partition that the records belong to.
func (b Batch) Partition() int32 { return b.partition }

// Len returns the number of records.
func (b Batch) Len() int { return b.count }

// FirstOffset returns the offset of the first record, or -1 if there is none.
func (b Batch) FirstOffset() int64 {
	if b.count == 0 {
		return -1
	}
	return b.first
}

// LastOffset returns the offset of the last record, or -1 if there is none.
// Compaction and transactions leave gaps, so it does not follow from Len.
func (b Batch) LastOffset() int64 {
	if b.count == 0 {
		return -1
	}
	return b.last
}

// Bytes returns about the size of the records, uncompressed.
func (b Batch) Bytes() int { return len(b.data) - b.start }

// All yields the records in order, decoding each as it goes. It may be called again.
func (b Batch) All() iter.Seq[kafka.Record] {
	return func(yield func(kafka.Record) bool) {
		var ahead Ahead
		for c := NewCursor(b); c.remaining > 0; {
			for i := range c.Fill(ahead[:]) {
				if !yield(ahead[i]) {
					return
				}
			}
		}
	}
}

// Split returns the first n records of b, and the rest. Its cost grows with n alone.
func Split(b Batch, n int) (head, tail Batch) {
	empty := Batch{topic: b.topic, partition: b.partition}
	if n <= 0 {
		return empty, b
	}
	if n >= b.count {
		return b, empty
	}
	var r kafka.Record
	c := NewCursor(b)
	c.skip(n - 1)
	c.Next(&r)
	head = b
	head.data, head.count, head.last = b.data[:c.at], n, r.Offset
	return head, Rest(b, &c)
}

// Rest returns the records of b that a cursor on b has yet to yield.
func Rest(b Batch, cursor *Cursor) Batch {
	if cursor.remaining == 0 {
		return Batch{topic: b.topic, partition: b.partition}
	}
	c := *cursor
	if c.left == 0 {
		c.enter()
	}
	b.data, b.start, b.left, b.count = b.data[c.headerAt:], c.at-c.headerAt, c.left, c.remaining
	var r kafka.Record
	c.Next(&r)
	b.first = r.Offset
	return b
}

// CountBelow returns how many records of b lie below offset.
func CountBelow(b Batch, offset int64) (n int) {
	if gapless := b.last-b.first == int64(b.count-1); gapless && b.count > 0 {
		return int(min(max(offset, b.first)-b.first, int64(b.count)))
	}
	var r kafka.Record
	for c := NewCursor(b); c.Next(&r) && r.Offset < offset; {
		n++
	}
	return n
}

// CountWithin returns how many records, from the first, fit in so many bytes.
func CountWithin(b Batch, bytes int) (n int) {
	if b.Bytes() <= bytes {
		return b.count
	}
	var r kafka.Record
	for c := NewCursor(b); c.Next(&r) && c.at-b.start <= bytes; {
		n++
	}
	return n
}

// Clone returns a copy of b that keeps no other record's memory alive.
func Clone(b Batch) Batch {
	if b.count > 0 {
		b.data, b.start = slices.Concat(b.data[:headerSize], b.data[b.start:]), headerSize
	}
	return b
}

// Filter returns the records for which keep reports true. Unless that is all of them, they are a copy.
func Filter(b Batch, keep func(*kafka.Record) bool) Batch {
	var dropped []int64
	var r kafka.Record
	for c := NewCursor(b); c.Next(&r); {
		if !keep(&r) {
			dropped = append(dropped, r.Offset)
		}
	}
	if dropped == nil {
		return b
	}
	kept := Batch{topic: b.topic, partition: b.partition, data: make([]byte, 0, headerSize+b.Bytes()), start: headerSize}
	// The header at copyOf in b has its copy at copyAt.
	copyOf, copyAt := -1, 0
	for c, end := NewCursor(b), b.start; c.Next(&r); end = c.at {
		if len(dropped) > 0 && dropped[0] == r.Offset {
			dropped = dropped[1:]
			continue
		}
		if copyOf != c.headerAt {
			copyOf, copyAt = c.headerAt, len(kept.data)
			kept.data = append(kept.data, b.data[copyOf:copyOf+headerSize]...)
			(*header)(kept.data[copyAt:]).putInt32(atCount, 0)
		}
		kept.data = append(kept.data, b.data[max(end, copyOf+headerSize):c.at]...)
		h := (*header)(kept.data[copyAt:])
		h.putInt32(atCount, int32(h.count()+1)) // it was no smaller
		if kept.count == 0 {
			kept.first = r.Offset
		}
		kept.count, kept.last, kept.left = kept.count+1, r.Offset, (*header)(kept.data).count()
	}
	return kept
}

// BatchOf returns a copy of the records as a Batch, with their timestamps cut to
// milliseconds. It panics unless they are of one partition, with rising offsets.
func BatchOf(records ...kafka.Record) Batch {
	if len(records) == 0 {
		return Batch{}
	}
	b := Batch{
		topic: records[0].Topic, partition: records[0].Partition,
		start: headerSize, left: 1, count: len(records),
		first: records[0].Offset, last: records[len(records)-1].Offset,
	}
	// A record batch each lets them have any offsets and leader epochs.
	var builder Builder
	for i, r := range records {
		if r.Topic != b.topic || r.Partition != b.partition || i > 0 && r.Offset <= records[i-1].Offset {
			panic("a batch's records must be of one partition, with rising offsets")
		}
		m := r.Message()
		builder.Reset(builder.buf)
		builder.Append(&m, r.Timestamp.UnixMilli())
		sealed := builder.Seal(None, nil)
		h := (*header)(sealed)
		h.putInt64(0, r.Offset)
		h.putInt32(atLeaderEpoch, r.LeaderEpoch)
		b.data = append(b.data, sealed...)
	}
	return b
}
