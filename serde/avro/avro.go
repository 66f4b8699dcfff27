// Package avro is Avro through a schema registry. Go types map to schemas by the
// rules, and the `avro` struct tags, of github.com/twmb/avro.
package avro

import (
	"encoding/binary"
	"encoding/json"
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
// schema against it. With the zero Schema it only decodes: by the writer's schema
// alone, passing over the fields that T lacks.
func New[T any](c *registry.Client, schema registry.Schema, options registry.Options) (*registry.Codec[T], error) {
	format := registry.Format[T]{Type: registry.Avro}
	if schema.Text == "" {
		format.Compile = func(writer registry.Schema) (registry.Reader[T], error) {
			parsed, err := parse(writer)
			if err != nil {
				return nil, err
			}
			return reader[T](parsed, parsed, avro.SkipUnknown()), nil
		}
		return registry.NewCodec(c, format, options), nil
	}

	own, err := parse(schema)
	if err == nil {
		err = covers[T](own)
	}
	if err != nil {
		return nil, err
	}
	format.Schema, format.Name = schema, fullName(own.Root())
	format.Compile = func(writer registry.Schema) (registry.Reader[T], error) {
		parsed, err := parse(writer)
		if err != nil {
			return nil, err
		}
		resolved, err := avro.Resolve(parsed, own)
		if err != nil {
			return nil, fmt.Errorf("it cannot be resolved against the reader's schema: %w", err)
		}
		return reader[T](parsed, resolved), nil
	}
	dropsLength := bare(own)
	format.Append = func(dst []byte, v T) ([]byte, error) {
		start := len(dst)
		dst, err := own.AppendEncode(dst, &v)
		if err != nil {
			return nil, describe(err)
		}
		if dropsLength {
			_, n := binary.Varint(dst[start:])
			dst = slices.Delete(dst, start, start+n)
		}
		return dst, nil
	}
	return registry.NewCodec(c, format, options), nil
}

// AsJSON makes a Reader that gives a schema's values in Avro's JSON encoding, but with unions untagged.
func AsJSON(writer registry.Schema) (registry.Reader[json.RawMessage], error) {
	parsed, err := parse(writer)
	if err != nil {
		return nil, err
	}
	// The tags keep each union's branch until the value is written.
	read := reader[any](parsed, parsed, avro.TaggedUnions())
	return func(body []byte, text *json.RawMessage) (err error) {
		var v any
		if err = read(body, &v); err != nil {
			return err
		}
		if *text, err = parsed.EncodeJSON(&v); err != nil {
			return describe(err)
		}
		return nil
	}, nil
}

func parse(schema registry.Schema) (*avro.Schema, error) {
	var named avro.SchemaCache
	names := avro.WithLaxNames(avro.JavaNaming)
	for ref := range schema.Dependencies() {
		if _, err := named.Parse(bom.Trim(ref.Text), names); err != nil {
			return nil, fmt.Errorf("parse the Avro reference %q: %w", ref.Name, err)
		}
	}
	parsed, err := named.Parse(bom.Trim(schema.Text), names)
	if err != nil {
		return nil, fmt.Errorf("parse the Avro schema: %w", err)
	}
	return parsed, nil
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
	if located && mismatch.Field != "" {
		what += fmt.Sprintf(", at the field %.200s", mismatch.Field)
	}
	return conceal.Errorf(err, "%s", what)
}
