package kafka

import "time"

// Record is one entry of a partition's log.
//
// A nil Key or Value is Kafka's null, which differs from an empty one. Neither
// has spare capacity, so appending to one never touches a neighbour. Both point
// into the buffer of the records fetched with them: copy what you keep for long.
type Record struct {
	Topic     string
	Partition int32
	// LeaderEpoch is the epoch of the leader that wrote the record, or NoEpoch.
	LeaderEpoch int32
	Offset      int64
	// Timestamp is the producer's time, or the broker's on a topic that uses
	// LogAppendTime. Kafka keeps milliseconds.
	Timestamp time.Time
	Key       []byte
	Value     []byte
	Headers   Headers
}

// Message is a record that has not been written yet.
type Message struct {
	// Key and Value are sent as null when they are nil.
	Key, Value []byte
	Headers    Headers
	// Timestamp is the time of sending when it is zero.
	Timestamp time.Time
}

// Message returns the record's content, to be sent again. It shares the record's bytes.
func (r Record) Message() Message {
	return Message{Key: r.Key, Value: r.Value, Headers: r.Headers, Timestamp: r.Timestamp}
}

// RecordMetadata is where a record was written. Offset is -1 under `acks: none`, and
// after a failure; so is Partition, if the record failed before it had one.
// The fields after Offset are set only by a success.
type RecordMetadata struct {
	Topic     string
	Partition int32
	Offset    int64
	// Timestamp is the record's, to the millisecond. Under the topic's LogAppendTime it is the broker's, unless `acks` is none.
	Timestamp time.Time
	// KeySize and ValueSize count bytes before compression. They are -1 for null.
	KeySize, ValueSize int
}
