package wire

import (
	"time"
	"unsafe"

	"github.com/troupe-go/troupe/kafka"
)

// Cursor walks a Batch. It is the fastest way to do so.
type Cursor struct {
	data      []byte
	at        int // the next record, or the next header when left is 0
	left      int // records to come in the current record batch
	remaining int // records to come in all
	headerAt  int

	topic       string
	partition   int32
	leaderEpoch int32
	baseOffset  int64
	baseTime    int64
	deltaMask   int64 // 0 under LogAppendTime, which overrides each record's time
	// time is millis, which neighbours often share.
	millis int64
	time   time.Time
}

// NewCursor returns a cursor before the first record of b.
func NewCursor(b Batch) Cursor {
	c := Cursor{data: b.data, remaining: b.count, topic: b.topic, partition: b.partition, time: time.UnixMilli(0)}
	if b.count > 0 {
		c.enter()
		c.at, c.left = b.start, b.left
	}
	return c
}

// enter moves into the next record batch that has records to deliver.
func (c *Cursor) enter() {
	h := (*header)(c.data[c.at:])
	for c.at > 0 && (h.is(flagControl) || h.count() == 0) {
		c.at += h.size()
		h = (*header)(c.data[c.at:])
	}
	c.headerAt = c.at
	c.at += headerSize
	c.left, c.leaderEpoch, c.baseOffset = h.count(), h.leaderEpoch(), h.baseOffset()
	c.baseTime, c.deltaMask = h.int64(atBaseTime), -1
	if h.is(flagLogAppendTime) {
		c.baseTime, c.deltaMask = h.int64(atMaxTime), 0
	}
}

// Ahead is room to decode a few records before any is used. A record that is
// copied right after it was written, as a call by value does, stalls the processor.
type Ahead [8]kafka.Record

// Next sets every field of r to the next record, or reports that there is none.
func (c *Cursor) Next(r *kafka.Record) bool {
	return len(c.Fill(unsafe.Slice(r, 1))) > 0 //nolint:gosec // a slice of the one record
}

// Fill decodes the next records into the start of room, and returns that part. It is empty at the end.
func (c *Cursor) Fill(room []kafka.Record) []kafka.Record {
	room = room[:min(len(room), c.remaining)]
	c.remaining -= len(room)
	data, at := c.data, c.at
	for i := range room {
		if c.left == 0 {
			c.at = at
			c.enter()
			at = c.at
		}
		c.left--
		r := &room[i]
		v, p := uvarint(data, at)
		at = p + int(v>>1)
		r.Topic, r.Partition, r.LeaderEpoch = c.topic, c.partition, c.leaderEpoch

		v, p = uvarint(data, p+1)
		if millis := c.baseTime + unzigzag(v)&c.deltaMask; millis != c.millis {
			c.millis, c.time = millis, time.UnixMilli(millis)
		}
		r.Timestamp = c.time
		v, p = uvarint(data, p)
		r.Offset = c.baseOffset + int64(v>>1)
		v, p = uvarint(data, p)
		r.Key, p = field(data, p, v)
		v, p = uvarint(data, p)
		r.Value, p = field(data, p, v)

		var headers []byte
		if at-p > 1 { // more than a count of zero
			headers = data[p:at:at]
		}
		r.Headers = HeadersOf(headers)
	}
	c.at = at
	return room
}

// skip passes n records, which must be there, by their lengths alone.
func (c *Cursor) skip(n int) {
	c.remaining -= n
	for range n {
		if c.left == 0 {
			c.enter()
		}
		c.left--
		length, p := uvarint(c.data, c.at)
		c.at = p + int(length>>1)
	}
}

// field returns the bytes at data[p] that have the given zigzag length, and their end.
func field(data []byte, p int, length uint64) ([]byte, int) {
	if length&1 != 0 {
		return nil, p
	}
	end := p + int(length>>1)
	return data[p:end:end], end
}

// First returns the first record of b, or the zero Record.
func First(b Batch) (r kafka.Record) {
	c := NewCursor(b)
	c.Next(&r)
	return r
}
