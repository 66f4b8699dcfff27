// Package jsonschema is JSON through a schema registry, validated on request.
// Go types map to JSON by the rules of encoding/json.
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
	// Validate checks what is sent against the codec's schema, and what is read against its writer's.
	Validate bool
}

// New returns a codec that writes with schema. With the zero Schema it only decodes.
func New[T any](c *registry.Client, schema registry.Schema, options Options) (*registry.Codec[T], error) {
	format := registry.Format[T]{Type: registry.JSON, Schema: schema}
	var own validator
	if schema.Text != "" {
		document, err := parse(schema.Text)
		if err == nil && options.Validate {
			own, err = compile(schema)
		}
		if err != nil {
			return nil, fmt.Errorf("parse the JSON Schema: %w", err)
		}
		format.Name = keyword(document, "title")
	}
	format.Append = func(dst []byte, v T) ([]byte, error) {
		text, err := plainjson.Marshal(v)
		if err == nil && options.Validate {
			err = own.check(text)
		}
		if err != nil {
			return nil, err
		}
		return append(dst, text...), nil
	}
	format.Compile = func(writer registry.Schema) (registry.Reader[T], error) {
		if !options.Validate {
			return plainjson.Unmarshal[T], nil
		}
		theirs, err := compile(writer)
		if err != nil {
			return nil, fmt.Errorf("parse the JSON Schema: %w", err)
		}
		return func(body []byte, v *T) error {
			if err := plainjson.Unmarshal(body, v); err != nil {
				return err
			}
			return theirs.check(bom.Trim(body))
		}, nil
	}
	return registry.NewCodec(c, format, options.Options), nil
}
