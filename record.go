package troupe

import (
	"iter"

	"github.com/troupe-go/troupe/internal/wire"
	"github.com/troupe-go/troupe/kafka"
)

type (
	// Record is one record of a partition: Topic, Partition, Offset, Timestamp,
	// Key, Value and Headers. A nil Key or Value is Kafka's null. It is safe to
	// keep, unless reuse_buffers is set, but it pins the buffer of the records
	// fetched with it: copy what you keep for long.
	Record = kafka.Record
	// Headers is a record's headers, in order. Get looks one up, and All yields them.
	// With and Without return a changed copy.
	Headers = kafka.Headers
	// Header is one Key and Value of Headers.
	Header = kafka.Header
	// TopicPartition names one Partition of one Topic.
	TopicPartition = kafka.TopicPartition
)

// NewHeaders returns the headers, copied.
func NewHeaders(headers ...Header) Headers { return kafka.NewHeaders(headers...) }

// Batch is consecutive records of one partition, in offset order. It is an
// immutable value that is cheap to copy. The zero value is empty.
type Batch struct{ batch wire.Batch }

// All yields the records in order, decoding each as it goes. It may be called again.
func (b Batch) All() iter.Seq[Record] { return b.batch.All() }

// Len returns the number of records.
func (b Batch) Len() int { return b.batch.Len() }

// Bytes returns about the size of the records, uncompressed.
func (b Batch) Bytes() int { return b.batch.Bytes() }

// Topic returns the topic that the records belong to.
func (b Batch) Topic() string { return b.batch.Topic() }

// Partition returns the partition that the records belong to.
func (b Batch) Partition() int32 { return b.batch.Partition() }

// FirstOffset returns the offset of the first record, or -1 if there is none.
func (b Batch) FirstOffset() int64 { return b.batch.FirstOffset() }

// LastOffset returns the offset of the last record, or -1 if there is none.
// Compaction and transactions leave gaps, so it does not follow from Len.
func (b Batch) LastOffset() int64 { return b.batch.LastOffset() }
