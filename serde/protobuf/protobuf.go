// Package protobuf reads and writes Protobuf whose schemas are in a schema registry. [New] returns a codec for a type
// that protoc-gen-go has generated, which goes wherever package serde takes one:
//
//	prices, err := protobuf.New[shop.Money](schemas, registry.Options{})
//	if err != nil {
//		return err
//	}
//	return troupe.Run(ctx, cfg, serde.Each(prices, func(ctx context.Context, r serde.Record[*shop.Money]) error {
//		fmt.Println(r.Value)
//		return nil
//	}))
//
// Here schemas is a [registry.Client]. To send through a registry that matches only .proto text, as Apicurio and Karapace
// do, use [ReadSource] and [FromSource]. docs/serde.md is the guide.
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

// New returns a codec of *M, as in New[shop.Order](c, options). Its schema is M's file,
// as a descriptor, and each import is a reference whose subject is the import's path.
// It reads only values whose schema and indexes name a message of M's full name.
func New[M any, P Pointer[M]](c *registry.Client, options registry.Options) (*registry.Codec[P], error) {
	schema, err := describe(descriptorOf[M, P]().ParentFile())
	if err != nil {
		return nil, fmt.Errorf("describe the Protobuf schema: %w", err)
	}
	return newCodec[M, P](c, schema, options), nil
}

// FromSource is [New] with the .proto text that M was generated from as its schema.
// Some registries match a version that was registered as text only with that text.
func FromSource[M any, P Pointer[M]](c *registry.Client, source registry.Schema, options registry.Options) (*registry.Codec[P], error) {
	err := checkImports(source)
	if err == nil {
		err = agree(descriptorOf[M, P](), source)
	}
	if err != nil {
		return nil, fmt.Errorf("the .proto text: %w", err)
	}
	return newCodec[M, P](c, source, options), nil
}

func descriptorOf[M any, P Pointer[M]]() protoreflect.MessageDescriptor {
	return P(new(M)).ProtoReflect().Descriptor()
}

func newCodec[M any, P Pointer[M]](c *registry.Client, schema registry.Schema, options registry.Options) *registry.Codec[P] {
	message := descriptorOf[M, P]()
	return registry.NewCodec(c, registry.Format[P]{
		Type:   registry.Protobuf,
		Schema: schema,
		Name:   string(message.FullName()),
		CompileReader: func(writer registry.Schema) (registry.Reader[P], error) {
			return reader[M, P](writer, message.FullName())
		},
		CompileWriter: func(registered registry.Schema) (registry.Writer[P], error) {
			// Otherwise the registry has found it to be the codec's own.
			if options.ID != 0 || options.Latest {
				if err := agree(message, registered); err != nil {
					return nil, err
				}
			}
			return writer[M, P](registered, message.FullName())
		},
	}, options)
}

// writer takes the indexes from the registry's form of the schema. They differ from
// the generated descriptor's where a map comes before a nested message.
func writer[M any, P Pointer[M]](registered registry.Schema, name protoreflect.FullName) (registry.Writer[P], error) {
	messages, err := outlineOf(registered)
	if err != nil {
		return nil, err
	}
	path := messages.pathTo(name)
	if path == nil {
		return nil, fmt.Errorf("it does not declare the message %s", name)
	}
	indexes := frame.AppendIndexes(nil, path)
	return func(dst []byte, v P) ([]byte, error) {
		if v == nil {
			return nil, fmt.Errorf("the %s is nil; for a null value, set Tombstone", name)
		}
		dst, err := proto.MarshalOptions{}.MarshalAppend(append(dst, indexes...), v)
		if err != nil {
			return nil, invalid(name, err)
		}
		return dst, nil
	}, nil
}

func reader[M any, P Pointer[M]](writer registry.Schema, want protoreflect.FullName) (registry.Reader[P], error) {
	messages, err := outlineOf(writer)
	if err != nil {
		return nil, err
	}
	// The writer's version of the file may have the message at another place than ours.
	path := messages.pathTo(want)
	expected := frame.AppendIndexes(nil, path)
	return func(body []byte, v *P) error {
		payload, ok := bytes.CutPrefix(body, expected)
		if !ok || path == nil {
			name, rest, err := messages.cutName(body)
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
