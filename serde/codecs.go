package serde

import (
	"bytes"
	"context"
	"fmt"

	"github.com/troupe-go/troupe"
	"github.com/troupe-go/troupe/serde/internal/bom"
	"github.com/troupe-go/troupe/serde/internal/plainjson"
)

// Codec decodes and encodes one format.
type Codec[T any] interface {
	Decoder[T]
	Encoder[T]
}

// Bytes leaves keys and values as they are. A nil slice is null.
func Bytes() Codec[[]byte] {
	return bytesCodec{func(b []byte) ([]byte, error) { return b, nil }}
}

type bytesCodec struct{ EncoderFunc[[]byte] }

func (bytesCodec) Decode(_ context.Context, r troupe.Record, v *[]byte) error {
	*v = r.Value
	return nil
}

// String reads and writes a string's bytes. The empty string is not null.
func String() Codec[string] {
	return stringCodec{func(s string) ([]byte, error) { return []byte(s), nil }}
}

type stringCodec struct{ EncoderFunc[string] }

func (stringCodec) Decode(_ context.Context, r troupe.Record, v *string) error {
	*v = string(r.Value)
	return nil
}

// JSON is plain JSON. It has the tags, the results and the error types of encoding/json, and is several
// times as fast for most types. A decoded value shares no memory with its record.
func JSON[T any]() Codec[T] {
	plain := plainjson.For[T]()
	return &jsonCodec[T]{plain.Marshal, plain}
}

type jsonCodec[T any] struct {
	EncoderFunc[T]
	plain plainjson.Codec[T]
}

func (c *jsonCodec[T]) Decode(_ context.Context, r troupe.Record, v *T) error {
	return c.plain.Unmarshal(r.Value, v)
}

// Lines decodes each line of a value with d, for [EachOf] and [BatchesOf]. Lines
// may end in CRLF, and blank ones are passed over. One bad line fails the record.
func Lines[T any](d Decoder[T]) Decoder[[]T] {
	return DecoderFunc[[]T](func(ctx context.Context, r troupe.Record) (values []T, err error) {
		number := 0
		for line := range bytes.Lines(bom.Trim(r.Value)) {
			number++
			if len(bytes.TrimSpace(line)) == 0 {
				continue
			}
			line = bytes.TrimRight(line, "\r\n")
			r.Value = line[:len(line):len(line)]
			var v T
			if err := d.Decode(ctx, r, &v); err != nil {
				return nil, fmt.Errorf("line %d: %w", number, err)
			}
			values = append(values, v)
		}
		return values, nil
	})
}
