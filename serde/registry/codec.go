package registry

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/twmb/franz-go/pkg/sr"

	"github.com/troupe-go/troupe/serde"
	"github.com/troupe-go/troupe/serde/internal/frame"
)

// Writer adds what follows the id to dst. It is called concurrently.
type Writer[T any] func(dst []byte, v T) ([]byte, error)

// Format is what a package that implements a format gives to [NewCodec].
type Format[T any] struct {
	Type Type
	// Schema is what senders look up or register, and Name is its record's name.
	Schema Schema
	Name   string
	// CompileReader makes the Reader for a writer's schema of this Type.
	CompileReader func(writer Schema) (Reader[T], error)
	// CompileWriter makes a sender's Writer. It gets the schema as the registry
	// holds it, since that is what readers will go by.
	CompileWriter func(registered Schema) (Writer[T], error)
}

// Codec is a [serde.Codec] for one of the registry's formats.
type Codec[T any] struct {
	*Decoder[T]
	format  Format[T]
	options Options
}

// NewCodec is for packages that implement a format.
func NewCodec[T any](c *Client, format Format[T], options Options) *Codec[T] {
	if options.Subject == nil {
		options.Subject = TopicName
	}
	decoder := NewDecoder(c, func(kind Type, writer Schema) (Reader[T], error) {
		if kind != format.Type {
			return nil, fmt.Errorf("its type is %v, and this decoder reads %v", kind, format.Type)
		}
		return format.CompileReader(writer)
	})
	decoder.subject = func(to serde.Target) (string, error) { return options.Subject(to, format.Name) }
	return &Codec[T]{decoder, format, options}
}

// Prepare implements [serde.Encoder]. It finds the schema's id, and registers the
// schema first if the Options allow. An outage is [serde.ErrUnavailable].
func (c *Codec[T]) Prepare(ctx context.Context, to serde.Target) (serde.EncoderFunc[T], error) {
	if err := c.options.validate(); err != nil {
		return nil, err
	}
	if c.client.life.Err() != nil {
		return nil, errClosed
	}
	subject, err := c.subject(to)
	if err != nil {
		return nil, err
	}
	found, err := c.choose(ctx, subject)
	if err != nil {
		return nil, err
	}
	if found.kind != c.format.Type {
		return nil, fmt.Errorf("schema %d: its type is %v, and this encoder writes %v", found.id, found.kind, c.format.Type)
	}
	write, err := c.format.CompileWriter(found.schema)
	if err != nil {
		return nil, fmt.Errorf("schema %d: %w", found.id, err)
	}
	id := frame.ID{Low: uint64(found.id)}
	return func(v T) ([]byte, error) {
		const usualSize = 256
		return write(id.Append(make([]byte, 0, usualSize)), v)
	}, nil
}

// choose returns the schema that the Options have a sender use.
func (c *Codec[T]) choose(ctx context.Context, subject string) (registered, error) {
	own := c.format.Schema
	switch {
	case c.options.ID != 0:
		stored, err := c.client.byID(ctx, scopedID{frame.ID{Low: uint64(c.options.ID)}, subject})
		if err != nil {
			return registered{}, fmt.Errorf("schema %d: %w", c.options.ID, err)
		}
		return c.client.complete(ctx, stored)
	case c.options.Latest:
		stored, err := c.client.byVersion(ctx, sr.SubjectVersion{Subject: subject, Version: latest})
		if err != nil {
			return registered{}, fmt.Errorf("the latest version of the subject %q: %w", subject, err)
		}
		return c.client.complete(ctx, stored)
	case own.Text == "":
		return registered{}, errors.New("a codec without a schema can only decode, unless ID or Latest is set")
	}
	found, err := resolution{c.client, c.options, c.format.Type, map[[2]string]sr.SubjectSchema{}}.resolve(ctx, subject, own)
	return registered{found.ID, c.format.Type, Schema{cmp.Or(found.Schema.Schema, own.Text), own.References}}, err
}
