// Package anyjson shows any registry-framed value as JSON, without Go types. It
// is for tools, and links both the Avro and the Protobuf libraries.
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
