package protobuf

import (
	"encoding/base64"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/bufbuild/protocompile/options"
	"github.com/bufbuild/protocompile/parser"
	"github.com/bufbuild/protocompile/reporter"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protodesc"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/types/descriptorpb"

	"github.com/troupe-go/troupe/serde/internal/frame"
	"github.com/troupe-go/troupe/serde/registry"
)

// builtIn reports whether the registry knows an import without a reference.
func builtIn(path string) bool {
	return slices.ContainsFunc([]string{"google/protobuf/", "google/type/", "confluent/"}, func(dir string) bool {
		return strings.HasPrefix(path, dir)
	})
}

// schemaOf gives a file as a descriptor in base64, which the registry takes in place of source text.
func schemaOf(file protoreflect.FileDescriptor, done map[string]registry.Schema) (registry.Schema, error) {
	if schema, ok := done[file.Path()]; ok {
		return schema, nil
	}
	encoded, err := proto.MarshalOptions{Deterministic: true}.Marshal(protodesc.ToFileDescriptorProto(file))
	if err != nil {
		return registry.Schema{}, fmt.Errorf("describe %s: %w", file.Path(), err)
	}
	schema := registry.Schema{Text: base64.StdEncoding.EncodeToString(encoded)}
	for i := range file.Imports().Len() {
		if imported := file.Imports().Get(i); !builtIn(imported.Path()) {
			target, err := schemaOf(imported.FileDescriptor, done)
			if err != nil {
				return registry.Schema{}, err
			}
			schema.References = append(schema.References, registry.Reference{Name: imported.Path(), Schema: target})
		}
	}
	done[file.Path()] = schema
	return schema, nil
}

// parse reads either form of a schema, and leaves its imports unresolved. Source
// text always has a character that base64 lacks.
func parse(path, text string) (*descriptorpb.FileDescriptorProto, error) {
	file := new(descriptorpb.FileDescriptorProto)
	encoded, err := base64.StdEncoding.DecodeString(text)
	if err == nil {
		err = proto.Unmarshal(encoded, file)
	} else {
		file, err = parseSource(path, text)
	}
	if err != nil {
		return nil, fmt.Errorf("parse the Protobuf schema: %w", err)
	}
	file.Name = &path
	return file, nil
}

func parseSource(path, text string) (*descriptorpb.FileDescriptorProto, error) {
	errs := reporter.NewHandler(nil)
	tree, err := parser.Parse(path, strings.NewReader(text), errs)
	if err != nil {
		return nil, err
	}
	result, err := parser.ResultFromAST(tree, true, errs)
	if err != nil {
		return nil, err
	}
	_, err = options.InterpretUnlinkedOptions(result)
	return result.FileDescriptorProto(), err
}

// pathOf returns a message's indexes: its place in its file, or in each enclosing message.
func pathOf(d protoreflect.Descriptor) []int {
	if _, nested := d.(protoreflect.MessageDescriptor); !nested {
		return nil
	}
	return append(pathOf(d.Parent()), d.Index())
}

// pathTo returns the indexes of the message with a name, or nil.
func pathTo(messages []*descriptorpb.DescriptorProto, scope, want protoreflect.FullName) []int {
	for i, m := range messages {
		name := scope.Append(protoreflect.Name(m.GetName()))
		if name == want {
			return []int{i}
		}
		if below := pathTo(m.GetNestedType(), name, want); below != nil {
			return append([]int{i}, below...)
		}
	}
	return nil
}

// cutName returns the name of the message that body's indexes point at, and the payload after them.
func cutName(file *descriptorpb.FileDescriptorProto, body []byte) (protoreflect.FullName, []byte, error) {
	path, payload, err := frame.CutIndexes(body)
	if err != nil {
		return "", nil, err
	}
	name, messages := protoreflect.FullName(file.GetPackage()), file.GetMessageType()
	for _, i := range path {
		if i >= len(messages) {
			return "", nil, errors.New("the value's indexes name no message of the schema")
		}
		name, messages = name.Append(protoreflect.Name(messages[i].GetName())), messages[i].GetNestedType()
	}
	return name, payload, nil
}
