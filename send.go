package troupe

import (
	"context"
	"slices"

	"github.com/troupe-go/troupe/internal/actors"
	"github.com/troupe-go/troupe/internal/producer"
	"github.com/troupe-go/troupe/kafka"
)

// Message is what is sent: Key, Value, Headers and Timestamp. A Record's Message method gives one.
type Message = kafka.Message

// Target says where a message goes. Make one with [To].
type Target struct{ target producer.Target }

// To is the partition of a topic that the partitioner chooses.
func To(topic string) Target { return Target{producer.To(topic)} }

// Partition is one partition of the same topic.
func (t Target) Partition(number int32) Target { return Target{t.target.Partition(number)} }

// Compression is the same target, with this codec in place of the configured one.
func (t Target) Compression(codec Compression) Target {
	return Target{t.target.Compression(producer.Compression(codec))}
}

// Topic returns the topic's name.
func (t Target) Topic() string { return t.target.Topic() }

// Fixed returns the partition, if the target names one.
func (t Target) Fixed() (partition int32, ok bool) { return t.target.Fixed() }

// SendFunc is the shape of [Client.Send].
type SendFunc func(ctx context.Context, to Target, m Message) Future

// SendMiddleware wraps sends. It may change the target or the message, watch the future, or refuse with [Resolved].
type SendMiddleware func(next SendFunc) SendFunc

// producerMiddleware joins the chain into one, the first outermost, so that a send is converted only at its two ends.
func producerMiddleware(chain []SendMiddleware, cluster *actors.Cluster) producer.Middleware {
	if len(chain) == 0 {
		return nil
	}
	return func(next producer.SendFunc) producer.SendFunc {
		send := SendFunc(func(ctx context.Context, to Target, m Message) Future { return Future{next(ctx, to.target, m)} })
		for _, wrap := range slices.Backward(chain) {
			send = wrap(send)
		}
		return func(ctx context.Context, to producer.Target, m Message) producer.Future {
			return send(actors.WithCluster(ctx, cluster), Target{to}, m).future
		}
	}
}

// Send copies m into a batch and returns its future. It waits only while the
// buffer is full; ctx bounds that wait, and does not affect the record afterwards.
func (c *Client) Send(ctx context.Context, to Target, m Message) Future {
	return Future{c.producer.Send(ctx, &to.target, &m)}
}

// SendSync sends one message or many without lingering, and waits as [WaitAll] does.
func (c *Client) SendSync(ctx context.Context, to Target, messages ...Message) ([]Metadata, error) {
	return c.producer.SendSync(ctx, to.target, messages...)
}

// Flush waits until every record sent before it has resolved. Its only error is
// that ctx ended: a record's failure is in its future, and in the log.
func (c *Client) Flush(ctx context.Context) error { return c.producer.Flush(ctx) }
