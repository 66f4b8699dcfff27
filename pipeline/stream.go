package pipeline

import (
	"context"

	"github.com/troupe-go/troupe"
	"github.com/troupe-go/troupe/serde"
)

// Stream is a source and the steps after it, which yield values of type T. It is
// a description, and may be the start of several pipelines.
//
// A step gets the value together with the source record that it came from. Steps
// are called concurrently across partitions.
type Stream[T any] struct {
	// into returns what takes a source record through the steps, and on to next.
	into func(next step[T]) entry
}

type (
	entry       func(ctx context.Context, r *troupe.Record) error
	step[T any] func(ctx context.Context, r *troupe.Record, v T) error
)

// From decodes each record of the consumer's topics. A value that cannot be
// decoded goes to failure.on_decode, and a tombstone yields the zero T.
func From[T any](d serde.Decoder[T]) Stream[T] {
	return Stream[T]{func(next step[T]) entry {
		var v, zero T // v escapes through the decoder, so a batch shares one
		return func(ctx context.Context, r *troupe.Record) error {
			v = zero
			if err := serde.DecodeInto(ctx, d, r, &v); err != nil {
				return err
			}
			return next(ctx, r, v)
		}
	}}
}

func then[T, U any](s Stream[T], link func(next step[U]) step[T]) Stream[U] {
	return Stream[U]{func(next step[U]) entry { return s.into(link(next)) }}
}

// Map replaces each value with what f returns.
func Map[T, U any](s Stream[T], f func(ctx context.Context, r serde.Record[T]) (U, error)) Stream[U] {
	return then(s, func(next step[U]) step[T] {
		return func(ctx context.Context, r *troupe.Record, v T) error {
			u, err := f(ctx, serde.Record[T]{Record: *r, Value: v})
			if err != nil {
				return troupe.InStage("map", err)
			}
			return next(ctx, r, u)
		}
	})
}

// Filter passes on the values for which keep returns true.
func Filter[T any](s Stream[T], keep func(ctx context.Context, r serde.Record[T]) (bool, error)) Stream[T] {
	return then(s, func(next step[T]) step[T] {
		return func(ctx context.Context, r *troupe.Record, v T) error {
			if kept, err := keep(ctx, serde.Record[T]{Record: *r, Value: v}); err != nil {
				return troupe.InStage("filter", err)
			} else if !kept {
				return nil
			}
			return next(ctx, r, v)
		}
	})
}

// FlatMap replaces each value with any number, in order. If one of them fails
// later on, none of the source record's output is written.
func FlatMap[T, U any](s Stream[T], f func(ctx context.Context, r serde.Record[T]) ([]U, error)) Stream[U] {
	return then(s, func(next step[U]) step[T] {
		return func(ctx context.Context, r *troupe.Record, v T) error {
			values, err := f(ctx, serde.Record[T]{Record: *r, Value: v})
			if err != nil {
				return troupe.InStage("flat-map", err)
			}
			for i := 0; i < len(values) && err == nil; i++ {
				err = next(ctx, r, values[i])
			}
			return err
		}
	})
}
