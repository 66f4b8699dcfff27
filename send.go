package troupe

import (
	"context"

	"github.com/troupe-go/troupe/internal/producer"
	"github.com/troupe-go/troupe/kafka"
)

type (
	// Message is what is sent: Key, Value, Headers and Timestamp. A Record's Message method gives one.
	Message = kafka.Message
	// Target is where a message goes: [To] a topic, and if need be its Partition or another Compression.
	Target = producer.Target
	// Future is the outcome of a send. Wait for it, select on Done, or attach OnDone, Then or PipeTo.
	Future = producer.Future
	// Metadata is where a record was written: Topic, Partition and Offset.
	Metadata = producer.Metadata
	// Sent is the message that a Future's PipeTo delivers: the Metadata, and Err.
	Sent = producer.Sent
	// SendFunc is the shape of [Client.Send].
	SendFunc = producer.SendFunc
	// SendMiddleware wraps sends. It may change the target or the message, watch the future, or refuse with [Resolved].
	SendMiddleware = producer.Middleware
	// Partitioner chooses among a topic's partitions, or returns -1 for the
	// default: Java's hash of the key, and without a key one partition per batch.
	Partitioner = producer.Partitioner
	// TooLargeError fails a record that is above a limit, with both sizes and the setting's name.
	TooLargeError = producer.TooLargeError
)

var (
	// ErrDeliveryTimeout fails a record that was not acknowledged within delivery_timeout.
	ErrDeliveryTimeout = producer.ErrDeliveryTimeout
	// ErrOutcomeUnknown is part of a failure after which the record may be in the log, the transaction
	// committed, or the topic or group changed.
	ErrOutcomeUnknown = producer.ErrOutcomeUnknown
)

// To is the partition of a topic that the partitioner chooses.
func To(topic string) Target { return producer.To(topic) }

// Resolved returns a future that already has its result.
func Resolved(meta Metadata, err error) Future { return producer.Resolved(meta, err) }

// WaitAll waits for every future, and returns their metadata in order. Its
// error counts the failures, and wraps the first.
func WaitAll(ctx context.Context, futures ...Future) ([]Metadata, error) {
	return producer.WaitAll(ctx, futures...)
}

// Send copies m into a batch and returns its future. It waits only while the
// buffer is full; ctx bounds that wait, and has no hold on the record afterwards.
func (c *Client) Send(ctx context.Context, to Target, m Message) Future {
	return c.producer.Send(ctx, &to, &m)
}

// SendSync sends one message or many without lingering, and waits as [WaitAll] does.
func (c *Client) SendSync(ctx context.Context, to Target, messages ...Message) ([]Metadata, error) {
	return c.producer.SendSync(ctx, to, messages...)
}

// Flush waits until every record sent before it has resolved. Its only error is
// that ctx ended: a record's failure is in its future, and in the log.
func (c *Client) Flush(ctx context.Context) error { return c.producer.Flush(ctx) }
