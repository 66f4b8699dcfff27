package troupe

import (
	"github.com/troupe-go/troupe/kafka"
	"github.com/troupe-go/troupe/wire"
)

type (
	// Record is one record of a partition: Topic, Partition, Offset, Timestamp,
	// Key, Value and Headers. It is safe to keep, unless reuse_buffers is set.
	Record = kafka.Record
	// Batch is consecutive records of one partition. Range over its All method.
	Batch = wire.Batch
	// Headers is a record's headers, in order. Get looks one up, and All yields them.
	Headers = kafka.Headers
	// Header is one key and value of Headers.
	Header = kafka.Header
	// TopicPartition names one partition of one topic.
	TopicPartition = kafka.TopicPartition
)

// NewHeaders returns the headers, copied.
func NewHeaders(headers ...Header) Headers { return kafka.NewHeaders(headers...) }
