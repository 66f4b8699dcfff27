// Package protobuf is Protobuf through a schema registry, for the types that protoc-gen-go generates.
package protobuf

import (
	"bytes"
	"fmt"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/troupe-go/troupe/serde/internal/conceal"
	"github.com/troupe-go/troupe/serde/internal/frame"
	"github.com/troupe-go/troupe/serde/registry"
)

// Pointer is a pointer to the generated message type M.
type Pointer[M any] interface {
	*M
	proto.Message
}

// New returns a codec of *M, as in New[shop.Order](c, options). Its schema is M's
// file, and each import is a reference whose subject is the import's path. It reads
// only values whose schema and indexes name a message of M's full name.
func New[M any, P Pointer[M]](c *registry.Client, options registry.Options) (*registry.Codec[P], error) {
	message := P(new(M)).ProtoReflect().Descriptor()
	schema, err := schemaOf(message.ParentFile(), map[string]registry.Schema{})
	if err != nil {
		return nil, err
	}
	indexes := frame.AppendIndexes(nil, pathOf(message))
	return registry.NewCodec(c, registry.Format[P]{
		Type:   registry.Protobuf,
		Schema: schema,
		Name:   string(message.FullName()),
		Compile: func(writer registry.Schema) (registry.Reader[P], error) {
			return reader[M, P](writer, message.FullName())
		},
		Append: func(dst []byte, v P) ([]byte, error) {
			if v == nil {
				return nil, fmt.Errorf("the %s is nil; for a null value, set Tombstone", message.FullName())
			}
			dst, err := proto.MarshalOptions{}.MarshalAppend(append(dst, indexes...), v)
			if err != nil {
				return nil, invalid(message.FullName(), err)
			}
			return dst, nil
		},
	}, options), nil
}

func reader[M any, P Pointer[M]](writer registry.Schema, want protoreflect.FullName) (registry.Reader[P], error) {
	file, err := parse("", writer.Text)
	if err != nil {
		return nil, err
	}
	// The writer's version of the file may have the message at another place than ours.
	path := pathTo(file.GetMessageType(), protoreflect.FullName(file.GetPackage()), want)
	expected := frame.AppendIndexes(nil, path)
	return func(body []byte, v *P) error {
		payload, ok := bytes.CutPrefix(body, expected)
		if !ok || path == nil {
			name, rest, err := cutName(file, body)
			if err != nil {
				return err
			}
			if name != want {
				return fmt.Errorf("the value is a %s, and this decoder reads %s", name, want)
			}
			payload = rest
		}
		*v = new(M)
		// Merging into a new message saves resetting it.
		if err := (proto.UnmarshalOptions{Merge: true}).Unmarshal(payload, *v); err != nil {
			return invalid(want, err)
		}
		return nil
	}, nil
}

func invalid(name protoreflect.FullName, err error) error {
	return conceal.Errorf(err, "the value is not a valid %s: it is malformed, lacks a required field, or has a string that is not UTF-8", name)
}
