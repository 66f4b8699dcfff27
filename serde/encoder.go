package serde

import (
	"context"
	"fmt"
	"time"

	"github.com/troupe-go/troupe"
	"github.com/troupe-go/troupe/serde/internal/frame"
)

// Target is where encoded values go: the keys or the values of a topic.
type Target struct {
	Topic string
	Key   bool
}

// Encoder turns a T into bytes.
type Encoder[T any] interface {
	// Prepare does, once, all that may need the network, such as resolving a schema.
	Prepare(ctx context.Context, to Target) (EncoderFunc[T], error)
}

// EncoderFunc encodes one value, and is called concurrently. It is an Encoder that needs no preparation.
type EncoderFunc[T any] func(v T) ([]byte, error)

// Prepare returns f.
func (f EncoderFunc[T]) Prepare(context.Context, Target) (EncoderFunc[T], error) { return f, nil }

// Message is a [troupe.Message] before it is encoded.
type Message[K, V any] struct {
	Key   K
	Value V
	// NoKey makes the key null, and Tombstone the value.
	NoKey, Tombstone bool
	Headers          troupe.Headers
	// Timestamp is the time of sending when it is zero.
	Timestamp time.Time
}

// Writer encodes the messages of one topic. It is safe for concurrent use.
type Writer[K, V any] struct {
	key   field[K]
	value field[V]
}

// NewWriter prepares both encoders for the topic, so that a schema which is
// missing or refused is an error here, and encoding never waits for a registry.
func NewWriter[K, V any](ctx context.Context, topic string, keys Encoder[K], values Encoder[V]) (*Writer[K, V], error) {
	w := &Writer[K, V]{field[K]{name: "key", header: frame.KeyHeader}, field[V]{name: "value", header: frame.ValueHeader}}
	if err := w.key.prepare(ctx, keys, Target{Topic: topic, Key: true}); err != nil {
		return nil, err
	}
	if err := w.value.prepare(ctx, values, Target{Topic: topic}); err != nil {
		return nil, err
	}
	return w, nil
}

// Encode returns m as bytes. An error is the message's own fault: trying again is useless.
func (w *Writer[K, V]) Encode(m Message[K, V]) (out troupe.Message, err error) {
	out = troupe.Message{Headers: w.key.clean(w.value.clean(m.Headers)), Timestamp: m.Timestamp}
	out.Key, err = w.key.bytes(m.Key, m.NoKey)
	if err != nil {
		return troupe.Message{}, err
	}
	out.Value, err = w.value.bytes(m.Value, m.Tombstone)
	if err != nil {
		return troupe.Message{}, err
	}
	return out, nil
}

// field is a Writer's key or its value.
type field[T any] struct {
	name, header string
	encode       EncoderFunc[T]
	verbatim     bool
}

func (f *field[T]) prepare(ctx context.Context, e Encoder[T], to Target) (err error) {
	if e == nil {
		return fmt.Errorf("the %ss of %q have no encoder; serde.Bytes() leaves them as they are", f.name, to.Topic)
	}
	f.encode, err = e.Prepare(ctx, to)
	if err != nil {
		return fmt.Errorf("prepare the %ss of %q: %w", f.name, to.Topic, err)
	}
	_, f.verbatim = any(e).(bytesCodec)
	return nil
}

func (f *field[T]) bytes(v T, null bool) ([]byte, error) {
	if null {
		return nil, nil
	}
	b, err := f.encode(v)
	switch {
	case err != nil:
		return nil, fmt.Errorf("encode the %s: %w", f.name, err)
	case b == nil && !f.verbatim:
		// Empty output must not become a tombstone, which deletes.
		return []byte{}, nil
	}
	return b, nil
}

// clean drops a schema header that came along from a source record. Readers trust
// it over the prefix, and would decode the new bytes with the old schema.
func (f *field[T]) clean(h troupe.Headers) troupe.Headers {
	if f.verbatim {
		return h
	}
	return without(h, f.header)
}
