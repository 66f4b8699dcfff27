package wire

import (
	"time"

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
}

// NewCursor returns a cursor before the first record of b.
func NewCursor(b Batch) Cursor {
	c := Cursor{data: b.data, remaining: b.count, topic: b.topic, partition: b.partition}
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

// Next sets every field of r to the next record, or reports that there is none.
func (c *Cursor) Next(r *kafka.Record) bool {
	if c.remaining == 0 {
		return false
	}
	if c.left == 0 {
		c.enter()
	}
	c.remaining--
	c.left--

	data := c.data
	v, p := uvarint(data, c.at)
	end := p + int(v>>1)
	c.at = end
	r.Topic, r.Partition, r.LeaderEpoch = c.topic, c.partition, c.leaderEpoch

	v, p = uvarint(data, p+1)
	r.Timestamp = time.UnixMilli(c.baseTime + unzigzag(v)&c.deltaMask)
	v, p = uvarint(data, p)
	r.Offset = c.baseOffset + int64(v>>1)
	v, p = uvarint(data, p)
	r.Key, p = field(data, p, v)
	v, p = uvarint(data, p)
	r.Value, p = field(data, p, v)

	var headers []byte
	if end-p > 1 { // more than a count of zero
		headers = data[p:end:end]
	}
	r.Headers = kafka.HeadersOf(headers)
	return true
}

// field returns the bytes at data[p] that have the given zigzag length, and their end.
func field(data []byte, p int, length uint64) ([]byte, int) {
	if length&1 != 0 {
		return nil, p
	}
	end := p + int(length>>1)
	return data[p:end:end], end
}

func firstRecord(b Batch) (r kafka.Record) {
	c := NewCursor(b)
	c.Next(&r)
	return r
}
