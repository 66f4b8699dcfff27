// Package avro reads and writes Avro whose schemas are in a schema registry. [New] returns a codec, which goes wherever
// package serde takes one:
//
//	orders, err := avro.New[Order](schemas, registry.Schema{Text: orderSchema}, registry.Options{})
//	if err != nil {
//		return err
//	}
//	return troupe.Run(ctx, cfg, serde.Each(orders, billOrder))
//
// Here schemas is a [registry.Client]. Each value names the schema that wrote it, and the codec resolves that against
// its own. So producers may add or remove fields without waiting for you.
//
// Go types map to schemas by the rules, and the `avro` struct tags, of github.com/twmb/avro. docs/serde.md is the guide.
package avro

import (
	"encoding/binary"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/twmb/avro"

	"github.com/troupe-go/troupe/serde/internal/bom"
	"github.com/troupe-go/troupe/serde/internal/conceal"
	"github.com/troupe-go/troupe/serde/registry"
)

// New returns a codec that writes with schema, and reads by resolving each writer's
// schema against it. With the zero Schema it decodes by the writer's schema alone,
// passing over the fields that T lacks, and sends only with the options ID or Latest.
func New[T any](c *registry.Client, schema registry.Schema, options registry.Options) (*registry.Codec[T], error) {
	format := registry.Format[T]{Type: registry.Avro, Schema: schema}
	var own *avro.Schema
	if schema.Text != "" {
		var err error
		own, err = parse(schema, bom.Trim[string], avro.WithLaxNames(avro.JavaNaming))
		if err == nil {
			err = covers[T](own)
		}
		if err != nil {
			return nil, err
		}
		format.Name = fullName(own.Root())
	}
	format.CompileReader = func(writer registry.Schema) (registry.Reader[T], error) {
		parsed, err := parseRegistered(writer)
		switch {
		case err != nil:
			return nil, err
		case own == nil:
			return reader[T](parsed, parsed, avro.SkipUnknown()), nil
		}
		return resolve[T](parsed, own)
	}
	format.CompileWriter = func(registered registry.Schema) (registry.Writer[T], error) {
		parsed, err := parseRegistered(registered)
		if err != nil {
			return nil, err
		}
		if own != nil {
			if err := avro.CheckCompatibility(own, parsed); err != nil {
				return nil, fmt.Errorf("it cannot hold the values of the codec's schema: %w", err)
			}
		}
		return writer[T](parsed), covers[T](parsed)
	}
	return registry.NewCodec(c, format, options), nil
}

func writer[T any](schema *avro.Schema) registry.Writer[T] {
	dropsLength := bare(schema)
	return func(dst []byte, v T) ([]byte, error) {
		start := len(dst)
		dst, err := schema.AppendEncode(dst, &v)
		if err != nil {
			return nil, describe(err)
		}
		if dropsLength {
			_, n := binary.Varint(dst[start:])
			dst = slices.Delete(dst, start, start+n)
		}
		return dst, nil
	}
}

// covers refuses a struct that lacks one of the schema's fields, which would make
// every record undecodable. Zero bytes are a value of nearly any schema; for the
// others, and behind unions and collections, the first record has to tell.
func covers[T any](schema *avro.Schema) error {
	zeros := make([]byte, 1<<16)
	if _, err := schema.Decode(zeros, new(T)); err != nil {
		if _, lenient := schema.Decode(zeros, new(T), avro.SkipUnknown()); lenient == nil {
			return fmt.Errorf("the Go type does not cover the Avro schema: %w", err)
		}
	}
	return nil
}

func fullName(root *avro.SchemaNode) string {
	if root.Namespace == "" || strings.Contains(root.Name, ".") {
		return root.Name
	}
	return root.Namespace + "." + root.Name
}

// bare reports whether a schema is just bytes, which Confluent's serializers write without Avro's length.
func bare(schema *avro.Schema) bool { return schema.Root().Type == "bytes" }

func reader[T any](writer, schema *avro.Schema, opts ...avro.Opt) registry.Reader[T] {
	lacksLength := bare(writer)
	return func(body []byte, v *T) error {
		if lacksLength {
			body = append(binary.AppendVarint(nil, int64(len(body))), body...)
		}
		rest, err := schema.Decode(body, v, opts...)
		switch {
		case err != nil:
			return describe(err)
		case len(rest) > 0:
			return fmt.Errorf("%d bytes follow the Avro value", len(rest))
		}
		return nil
	}
}

func describe(err error) error {
	what := "the value is not valid Avro of this schema"
	mismatch, located := errors.AsType[*avro.SemanticError](err)
	if _, short := errors.AsType[*avro.ShortBufferError](err); short {
		what = "the Avro value ends early"
	} else if located && mismatch.GoType != nil && mismatch.AvroType != "" {
		what = fmt.Sprintf("the value does not fit both the Avro type %s and the Go type %v", mismatch.AvroType, mismatch.GoType)
	}
	return conceal.Errorf(err, "%s%s", what, atField(err))
}

// atField says where the library met an error, if it knows.
func atField(err error) string {
	if mismatch, ok := errors.AsType[*avro.SemanticError](err); ok && mismatch.Field != "" {
		return fmt.Sprintf(", at the field %.200s", mismatch.Field)
	}
	return ""
}
