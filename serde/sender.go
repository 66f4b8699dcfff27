package serde

import (
	"context"

	"github.com/troupe-go/troupe"
)

// Sender sends typed messages to one topic. It is safe for concurrent use.
type Sender[K, V any] struct {
	client *troupe.Client
	to     troupe.Target
	writer *Writer[K, V]
}

// NewSender resolves the schemas of both encoders, as [NewWriter] does. Flushing
// and closing are left to the client.
func NewSender[K, V any](ctx context.Context, client *troupe.Client, to troupe.Target, keys Encoder[K], values Encoder[V]) (*Sender[K, V], error) {
	writer, err := NewWriter(ctx, to.Topic(), keys, values)
	if err != nil {
		return nil, err
	}
	return &Sender[K, V]{client, to, writer}, nil
}

// Partition returns a sender to one partition of the same topic.
func (s *Sender[K, V]) Partition(number int32) *Sender[K, V] {
	return &Sender[K, V]{s.client, s.to.Partition(number), s.writer}
}

// Send is [troupe.Client.Send]. A message that cannot be encoded is not sent, and its future has the error.
func (s *Sender[K, V]) Send(ctx context.Context, m Message[K, V]) troupe.Future {
	encoded, err := s.writer.Encode(m)
	if err != nil {
		return troupe.Resolved(troupe.Metadata{}, err)
	}
	return s.client.Send(ctx, s.to, encoded)
}
