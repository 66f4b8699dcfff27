// Package jsonschema reads and writes JSON whose schemas are in a schema registry. [New] returns a codec, which goes
// wherever package serde takes one:
//
//	orders, err := jsonschema.New[Order](schemas, registry.Schema{Text: orderSchema}, jsonschema.Options{Validate: true})
//	if err != nil {
//		return err
//	}
//	return troupe.Run(ctx, cfg, serde.Each(orders, billOrder))
//
// Here schemas is a [registry.Client]. With Validate, each value is checked against the schema that it names.
//
// Go types map to JSON by the rules of encoding/json. For JSON with no registry, use serde.JSON. docs/serde.md is the guide.
package jsonschema

import (
	"fmt"

	"github.com/troupe-go/troupe/serde/internal/bom"
	"github.com/troupe-go/troupe/serde/internal/plainjson"
	"github.com/troupe-go/troupe/serde/registry"
)

// Options adds validation to the registry's options.
type Options struct {
	registry.Options
	// Validate checks what is sent and what is read against the schema that it names.
	Validate bool
}

// New returns a codec that writes with schema. With the zero Schema it decodes, and
// sends only with the options ID or Latest.
func New[T any](c *registry.Client, schema registry.Schema, options Options) (*registry.Codec[T], error) {
	format := registry.Format[T]{Type: registry.JSON, Schema: schema}
	if schema.Text != "" {
		document, err := parse(schema.Text)
		if err == nil && options.Validate {
			_, err = compile(schema)
		}
		if err != nil {
			return nil, fmt.Errorf("parse the JSON Schema: %w", err)
		}
		format.Name = keyword(document, "title")
	}
	format.CompileWriter = func(registered registry.Schema) (registry.Writer[T], error) {
		return writer[T](registered, options.Validate)
	}
	plain := plainjson.For[T]()
	format.CompileReader = func(writer registry.Schema) (registry.Reader[T], error) {
		if !options.Validate {
			return plain.Unmarshal, nil
		}
		theirs, err := compile(writer)
		if err != nil {
			return nil, fmt.Errorf("parse the JSON Schema: %w", err)
		}
		return func(body []byte, v *T) error {
			if err := plain.Unmarshal(body, v); err != nil {
				return err
			}
			return theirs.check(bom.Trim(body))
		}, nil
	}
	return registry.NewCodec(c, format, options.Options), nil
}

func writer[T any](schema registry.Schema, validate bool) (registry.Writer[T], error) {
	check := func([]byte) error { return nil }
	if validate {
		rules, err := compile(schema)
		if err != nil {
			return nil, fmt.Errorf("parse the JSON Schema: %w", err)
		}
		check = rules.check
	}
	plain := plainjson.For[T]()
	return func(dst []byte, v T) ([]byte, error) {
		text, err := plain.Marshal(v)
		if err == nil {
			err = check(text)
		}
		if err != nil {
			return nil, err
		}
		return append(dst, text...), nil
	}, nil
}
