package troupe

import (
	"github.com/troupe-go/troupe/internal/wire"
	"github.com/troupe-go/troupe/kafka"
)

type (
	// Record is one record of a partition: Topic, Partition, Offset, Timestamp,
	// Key, Value and Headers. A nil Key or Value is Kafka's null. It is safe to
	// keep, unless reuse_buffers is set, but it pins the buffer of the records
	// fetched with it: copy what you keep for long.
	Record = kafka.Record
	// Batch is consecutive records of one partition. Range over its All method.
	// It also has Len, Bytes, Topic, Partition, FirstOffset and LastOffset.
	Batch = wire.Batch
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
