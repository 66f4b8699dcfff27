package registry

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"

	"github.com/twmb/franz-go/pkg/sr"

	"github.com/troupe-go/troupe"
	"github.com/troupe-go/troupe/serde"
	"github.com/troupe-go/troupe/serde/internal/frame"
)

// ErrNotFramed is the error of a key or a value that names no schema, by prefix or by header.
var ErrNotFramed = frame.ErrNoID

// Reader decodes what follows the id in a value of one schema. For Protobuf, that
// begins with the message indexes. It is called concurrently.
type Reader[T any] func(body []byte, v *T) error

// Compiler makes the Reader for a writer's schema. It is called once for each.
type Compiler[T any] func(kind Type, writer Schema) (Reader[T], error)

// Decoder is a [serde.Decoder] that reads each value with the schema that the value names.
type Decoder[T any] struct {
	client  *Client
	compile Compiler[T]
	// recent spares a record the lock and the map. Ids that share a slot only displace each other.
	recent [64]atomic.Pointer[compiled[T]]

	mu  sync.Mutex
	all map[frame.ID]*compiled[T]
}

type compiled[T any] struct {
	id   frame.ID
	kind Type
	read Reader[T]
}

// NewDecoder is for packages that implement a format.
func NewDecoder[T any](c *Client, compile Compiler[T]) *Decoder[T] {
	return &Decoder[T]{client: c, compile: compile, all: map[frame.ID]*compiled[T]{}}
}

// Decode implements [serde.Decoder].
func (d *Decoder[T]) Decode(ctx context.Context, r troupe.Record, v *T) error {
	prefix, inHeader := r.Value, false
	if r.Headers.Len() > 0 {
		if header, _ := r.Headers.Get(frame.ValueHeader); header != nil {
			prefix, inHeader = header, true
		}
	}
	id, body, err := frame.CutID(prefix)
	if err != nil {
		return err
	}
	slot := &d.recent[id.Low%uint64(len(d.recent))]
	schema := slot.Load()
	if schema == nil || schema.id != id {
		if schema, err = d.load(ctx, id); err != nil {
			return err
		}
		slot.Store(schema)
	}
	if inHeader {
		if schema.kind == Protobuf {
			// The indexes are in the header too.
			body = append(body[:len(body):len(body)], r.Value...)
		} else {
			body = r.Value
		}
	}
	if err := schema.read(body, v); err != nil {
		return fmt.Errorf("schema %v: %w", id, err)
	}
	return nil
}

func (d *Decoder[T]) load(ctx context.Context, id frame.ID) (*compiled[T], error) {
	d.mu.Lock()
	schema := d.all[id]
	d.mu.Unlock()
	if schema != nil {
		return schema, nil
	}
	found, err := d.client.find(ctx, id)
	if err != nil {
		return nil, fmt.Errorf("schema %v: %w", id, err)
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.all[id] == nil {
		read, err := d.compile(found.kind, found.schema)
		if err != nil {
			read = func([]byte, *T) error { return err }
		}
		d.all[id] = &compiled[T]{id, found.kind, read}
	}
	return d.all[id], nil
}

// Format is what a package that implements a format gives to [NewCodec].
type Format[T any] struct {
	Type Type
	// Schema is what senders write with, and Name is its record's name.
	Schema Schema
	Name   string
	// Compile makes the Reader for a writer's schema of this Type.
	Compile func(writer Schema) (Reader[T], error)
	// Append adds what follows the id to dst.
	Append func(dst []byte, v T) ([]byte, error)
}

// Codec is a [serde.Codec] for one of the registry's formats.
type Codec[T any] struct {
	Decoder[T]
	format  Format[T]
	options Options
}

// NewCodec is for packages that implement a format.
func NewCodec[T any](c *Client, format Format[T], options Options) *Codec[T] {
	if options.Subject == nil {
		options.Subject = TopicName
	}
	compile := func(kind Type, writer Schema) (Reader[T], error) {
		if kind != format.Type {
			return nil, fmt.Errorf("its type is %v, and this decoder reads %v", kind, format.Type)
		}
		return format.Compile(writer)
	}
	return &Codec[T]{Decoder[T]{client: c, compile: compile, all: map[frame.ID]*compiled[T]{}}, format, options}
}

// Prepare implements [serde.Encoder]. It finds the schema's id, and registers the
// schema first if the Options allow. An outage is [serde.ErrUnavailable].
func (c *Codec[T]) Prepare(ctx context.Context, to serde.Target) (serde.EncoderFunc[T], error) {
	if c.format.Schema.Text == "" {
		return nil, errors.New("a codec without a schema can only decode")
	}
	if c.client.life.Err() != nil {
		return nil, errClosed
	}
	subject, err := c.options.Subject(to, c.format.Name)
	if err != nil {
		return nil, err
	}
	found, err := resolution{c.client, c.options, c.format.Type, map[[2]string]sr.SubjectSchema{}}.resolve(ctx, subject, c.format.Schema)
	if err != nil {
		return nil, err
	}
	id := frame.ID{Low: uint64(found.ID)}
	return func(v T) ([]byte, error) {
		const usualSize = 256
		return c.format.Append(id.Append(make([]byte, 0, usualSize)), v)
	}, nil
}
