// Package anyjson shows an Avro, Protobuf or JSON Schema value as JSON, with no Go types. It is for tools, such as this
// one, which prints a topic:
//
//	return troupe.Run(ctx, cfg, serde.Each(anyjson.New(schemas), func(ctx context.Context, r serde.Record[json.RawMessage]) error {
//		fmt.Printf("%s\n", r.Value)
//		return nil
//	}))
//
// Here schemas is a [registry.Client]. The package links both the Avro and the Protobuf libraries. docs/serde.md says
// how each type is shown.
package anyjson

import (
	"bytes"
	"encoding/json"
	"fmt"

	"github.com/troupe-go/troupe/serde"
	"github.com/troupe-go/troupe/serde/avro"
	"github.com/troupe-go/troupe/serde/internal/plainjson"
	"github.com/troupe-go/troupe/serde/protobuf"
	"github.com/troupe-go/troupe/serde/registry"
)

// New returns a decoder whose values are one line of JSON each. A value that names
// no schema gives [registry.ErrNotFramed], so that a tool can show it another way.
func New(c *registry.Client) serde.Decoder[json.RawMessage] {
	return registry.NewDecoder(c, func(kind registry.Type, writer registry.Schema) (registry.Reader[json.RawMessage], error) {
		read, err := reader(kind, writer)
		return func(body []byte, v *json.RawMessage) error {
			if err := read(body, v); err != nil {
				return err
			}
			// Writers indent, and protojson varies its spacing on purpose.
			var line bytes.Buffer
			err := json.Compact(&line, *v)
			*v = line.Bytes()
			return err
		}, err
	})
}

func reader(kind registry.Type, writer registry.Schema) (registry.Reader[json.RawMessage], error) {
	switch kind {
	case registry.Avro:
		return avro.AsJSON(writer)
	case registry.Protobuf:
		return protobuf.AsJSON(writer)
	case registry.JSON:
		return plainjson.For[json.RawMessage]().Unmarshal, nil
	}
	return nil, fmt.Errorf("its type %v is unknown", kind)
}
