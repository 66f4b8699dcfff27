package serde

import (
	"context"

	"github.com/troupe-go/troupe"
)

// Record is a record with its value decoded. The bytes are in Record.Value.
type Record[T any] struct {
	troupe.Record
	// Value is the zero T for a tombstone.
	Value T
}

// Tombstone reports whether the record's value is null, and so was not decoded.
func (r Record[T]) Tombstone() bool { return r.Record.Value == nil }

// Each is [troupe.Each] for decoded values.
func Each[T any](d Decoder[T], handle func(ctx context.Context, r Record[T]) error) troupe.Handler {
	return troupe.Each(RecordFunc(d, handle))
}

// Batches is [troupe.Batches] for decoded values. If a record cannot be decoded,
// handle gets those before it, and then that record alone fails.
func Batches[T any](d Decoder[T], handle func(ctx context.Context, records []Record[T]) error) troupe.Handler {
	return troupe.Batches(BatchFunc(d, handle))
}

// RecordFunc is the function behind [Each], for the Record of a [troupe.Actor].
func RecordFunc[T any](d Decoder[T], handle func(ctx context.Context, r Record[T]) error) func(context.Context, troupe.Record) error {
	return func(ctx context.Context, r troupe.Record) error {
		var v T
		if err := decodeInto(ctx, d, "value", &r, &v); err != nil {
			return err
		}
		return handle(ctx, Record[T]{r, v})
	}
}

// BatchFunc is the function behind [Batches], for the Batch of a [troupe.Actor].
func BatchFunc[T any](d Decoder[T], handle func(ctx context.Context, records []Record[T]) error) func(context.Context, troupe.Batch) error {
	return func(ctx context.Context, b troupe.Batch) error {
		records := make([]Record[T], 0, b.Len())
		var failure error
		for r := range b.All() {
			last := len(records)
			records = append(records, Record[T]{Record: r})
			if err := decodeInto(ctx, d, "value", &r, &records[last].Value); err != nil {
				records, failure = records[:last], troupe.FailedAt(r.Offset, err)
				break
			}
		}
		if len(records) > 0 {
			if err := handle(ctx, records); err != nil {
				return err
			}
		}
		return failure
	}
}

// EachOf calls handle with each of the values that one record holds, in order, and
// once for a tombstone. The record is done when all are, and a retry starts at the first.
func EachOf[T any](d Decoder[[]T], handle func(ctx context.Context, r Record[T]) error) troupe.Handler {
	return Each(d, func(ctx context.Context, r Record[[]T]) error {
		for _, one := range spread(nil, r) {
			if err := handle(ctx, one); err != nil {
				return err
			}
		}
		return nil
	})
}

// BatchesOf is [Batches] for records that hold several values each. Values of one
// record share its offset, and always come in the same call.
func BatchesOf[T any](d Decoder[[]T], handle func(ctx context.Context, records []Record[T]) error) troupe.Handler {
	return Batches(d, func(ctx context.Context, records []Record[[]T]) error {
		var values []Record[T]
		for _, r := range records {
			values = spread(values, r)
		}
		if len(values) == 0 {
			return nil
		}
		return handle(ctx, values)
	})
}

func spread[T any](dst []Record[T], r Record[[]T]) []Record[T] {
	if r.Tombstone() {
		return append(dst, Record[T]{Record: r.Record})
	}
	for _, v := range r.Value {
		dst = append(dst, Record[T]{r.Record, v})
	}
	return dst
}
