package protobuf

import (
	"encoding/json"
	"fmt"
	"strings"

	"github.com/bufbuild/protocompile"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protodesc"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/reflect/protoregistry"
	"google.golang.org/protobuf/types/descriptorpb"
	"google.golang.org/protobuf/types/dynamicpb"

	"github.com/troupe-go/troupe/serde/internal/conceal"
	"github.com/troupe-go/troupe/serde/registry"
)

// AsJSON makes a Reader that gives a schema's values in Protobuf's JSON mapping,
// with the field names of the schema. It needs no generated code.
func AsJSON(writer registry.Schema) (registry.Reader[json.RawMessage], error) {
	files := new(protoregistry.Files)
	for ref := range writer.Dependencies() {
		if _, err := link(files, ref.Name, ref.Text); err != nil {
			return nil, fmt.Errorf("the import %q: %w", ref.Name, err)
		}
	}
	file, err := link(files, "(the value's schema)", writer.Text)
	if err != nil {
		return nil, err
	}
	types := dynamicpb.NewTypes(files)
	return func(body []byte, text *json.RawMessage) error {
		name, payload, err := cutName(file, body)
		if err != nil {
			return err
		}
		kind, err := types.FindMessageByName(name)
		if err != nil {
			return err
		}
		message := kind.New()
		if err := (proto.UnmarshalOptions{Resolver: types}).Unmarshal(payload, message.Interface()); err != nil {
			return invalid(name, err)
		}
		if missing := undefined(message); missing != "" {
			return fmt.Errorf("the value holds a %s, which is not among the schema's references", strings.TrimPrefix(string(missing), "*."))
		}
		*text, err = protojson.MarshalOptions{UseProtoNames: true, Resolver: types}.Marshal(message.Interface())
		if err != nil {
			return conceal.Errorf(err, "the %s has no JSON form: it holds an Any of an unknown type, or a time out of range", name)
		}
		return nil
	}, nil
}

// link adds a file to files, which has its references. An import that is neither a
// reference nor linked into the program is left open: most only declare options.
func link(files *protoregistry.Files, path, text string) (*descriptorpb.FileDescriptorProto, error) {
	file, err := parse(path, text)
	if err != nil {
		return nil, err
	}
	if _, err := files.FindFileByPath(path); err == nil {
		return file, nil // two versions of one import: the first stands
	}
	for _, imported := range file.GetDependency() {
		if _, err := files.FindFileByPath(imported); err != nil && builtIn(imported) {
			if known, err := builtIns.FindFileByPath(imported); err == nil {
				if err := files.RegisterFile(known.Desc); err != nil {
					return nil, err
				}
			}
		}
	}
	linked, err := protodesc.FileOptions{AllowUnresolvable: true}.New(file, files)
	if err != nil {
		return nil, fmt.Errorf("link the Protobuf schema: %w", err)
	}
	return file, files.RegisterFile(linked)
}

var builtIns = protocompile.WithStandardImports(protocompile.ResolverFunc(func(path string) (protocompile.SearchResult, error) {
	file, err := protoregistry.GlobalFiles.FindFileByPath(path)
	return protocompile.SearchResult{Desc: file}, err
}))

// undefined names a type of an open import that m holds, and that would be shown as empty.
func undefined(m protoreflect.Message) (name protoreflect.FullName) {
	if m.Descriptor().IsPlaceholder() {
		return m.Descriptor().FullName()
	}
	// In source text, a type that is open is not even known to be a message, and its field is left unread.
	for i, fields := 0, m.Descriptor().Fields(); len(m.GetUnknown()) > 0 && i < fields.Len(); i++ {
		if field := fields.Get(i); field.Kind() == 0 {
			return field.Message().FullName()
		}
	}
	var visit func(protoreflect.Value) bool
	visit = func(v protoreflect.Value) bool {
		switch v := v.Interface().(type) {
		case protoreflect.Message:
			name = undefined(v)
		case protoreflect.List:
			for i := 0; i < v.Len() && name == ""; i++ {
				visit(v.Get(i))
			}
		case protoreflect.Map:
			v.Range(func(_ protoreflect.MapKey, item protoreflect.Value) bool { return visit(item) })
		}
		return name == ""
	}
	m.Range(func(_ protoreflect.FieldDescriptor, v protoreflect.Value) bool { return visit(v) })
	return name
}
