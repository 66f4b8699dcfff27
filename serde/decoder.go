package serde

import (
	"context"
	"errors"
	"fmt"

	"github.com/troupe-go/troupe"
	"github.com/troupe-go/troupe/serde/internal/frame"
)

// ErrUnavailable marks a failure that is not the record's fault, such as a registry
// that is down. A Decoder's error that wraps it is retried for as long as it takes.
var ErrUnavailable = errors.New("unavailable")

// Decoder turns a record's value into a T. It is called concurrently, and never
// with a tombstone. Any error but [ErrUnavailable] makes the record undecodable.
// The error's text is logged, so it should not quote the record.
type Decoder[T any] interface {
	// Decode fills in *v, which is zero. Returning a large T through each layer would cost a tenth of decoding it.
	Decode(ctx context.Context, r troupe.Record, v *T) error
}

// DecoderFunc is a function as a Decoder. It sees the whole record, so it can
// choose a format by topic or by header.
type DecoderFunc[T any] func(ctx context.Context, r troupe.Record) (T, error)

// Decode calls f.
func (f DecoderFunc[T]) Decode(ctx context.Context, r troupe.Record, v *T) (err error) {
	*v, err = f(ctx, r)
	return err
}

// Decode returns r's value, or the zero T for a tombstone. Its error is ready for
// a handler to return: a [troupe.Undecodable], or a [troupe.RetryAfter].
func Decode[T any](ctx context.Context, d Decoder[T], r troupe.Record) (v T, err error) {
	err = decodeInto(ctx, d, "value", &r, &v)
	return v, err
}

// DecodeInto is Decode into *v, which must be zero. It saves a loop an allocation for each record.
func DecodeInto[T any](ctx context.Context, d Decoder[T], r *troupe.Record, v *T) error {
	return decodeInto(ctx, d, "value", r, v)
}

// DecodeKey is Decode for r's key, which d is given as the record's value: the
// same slice, by which a registry's decoder knows to use the keys' subject.
func DecodeKey[T any](ctx context.Context, d Decoder[T], r troupe.Record) (v T, err error) {
	r.Value, r.Headers = r.Key, without(r.Headers, frame.ValueHeader)
	if id, ok := r.Headers.Get(frame.KeyHeader); ok {
		r.Headers = r.Headers.With(troupe.Header{Key: frame.ValueHeader, Value: id})
	}
	err = decodeInto(ctx, d, "key", &r, &v)
	return v, err
}

func decodeInto[T any](ctx context.Context, d Decoder[T], part string, r *troupe.Record, v *T) error {
	if r.Value == nil {
		return nil
	}
	err := d.Decode(ctx, *r, v)
	if err == nil {
		return nil
	}
	err = fmt.Errorf("decode the %s: %w", part, err)
	// A context that ended says nothing about the record either.
	if errors.Is(err, ErrUnavailable) || errors.Is(err, context.Canceled) || errors.Is(err, context.DeadlineExceeded) {
		return troupe.RetryAfter(0, err)
	}
	return troupe.Undecodable(err)
}

// without copies the headers only if they have the key.
func without(h troupe.Headers, key string) troupe.Headers {
	if _, ok := h.Get(key); ok {
		return h.Without(key)
	}
	return h
}
