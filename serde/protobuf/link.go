package protobuf

import (
	"fmt"
	"slices"
	"strings"

	"google.golang.org/protobuf/reflect/protodesc"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/reflect/protoregistry"
	"google.golang.org/protobuf/types/descriptorpb"
	"google.golang.org/protobuf/types/dynamicpb"

	"github.com/troupe-go/troupe/serde/registry"
)

// link returns the types of a schema and its imports. An import that is neither a
// reference nor built in is left open: most only declare options.
func link(schema registry.Schema) (*dynamicpb.Types, error) {
	l := &linker{references: map[string]string{}, seen: map[string]bool{}}
	for ref := range schema.Dependencies() {
		l.references[ref.Name] = ref.Text
	}
	// A reference that is not imported may still declare the type in an Any.
	for ref := range schema.Dependencies() {
		if err := l.addImport(ref.Name); err != nil {
			return nil, fmt.Errorf("the import %q: %w", ref.Name, err)
		}
	}
	file, err := parse("(the value's schema)", schema.Text)
	if err == nil {
		err = l.add(file.FileDescriptorProto)
	}
	return dynamicpb.NewTypes(&l.files), err
}

type linker struct {
	files      protoregistry.Files
	references map[string]string
	seen       map[string]bool
	// enumValues counts the values that have been renamed.
	enumValues int
}

func (l *linker) add(file *descriptorpb.FileDescriptorProto) error {
	for _, path := range file.GetDependency() {
		if err := l.addImport(path); err != nil {
			return fmt.Errorf("the import %q: %w", path, err)
		}
	}
	l.relaxFile(file)
	linked, err := protodesc.FileOptions{AllowUnresolvable: true}.New(file, &l.files)
	if err == nil {
		err = l.files.RegisterFile(linked)
	}
	if err != nil {
		return fmt.Errorf("link the Protobuf schema: %w", err)
	}
	return nil
}

func (l *linker) addImport(path string) error {
	if l.seen[path] {
		return nil
	}
	l.seen[path] = true
	if text, ok := l.references[path]; ok {
		file, err := parse(path, text)
		if err != nil {
			return err
		}
		return l.add(file.FileDescriptorProto)
	}
	if file, err := parseBuiltIn(path); err == nil {
		return l.add(file.FileDescriptorProto)
	}
	return nil
}

// relaxFile mends what Java's runtime accepts and Go's refuses. It changes no value's meaning.
func (l *linker) relaxFile(file *descriptorpb.FileDescriptorProto) {
	var imports []string
	var public []int32
	for i, path := range file.GetDependency() {
		if !slices.Contains(imports, path) {
			imports = append(imports, path)
		}
		at := int32(slices.Index(imports, path))
		if slices.Contains(file.GetPublicDependency(), int32(i)) && !slices.Contains(public, at) {
			public = append(public, at)
		}
	}
	file.Dependency, file.PublicDependency, file.WeakDependency, file.Service = imports, public, nil, nil
	l.relaxScope(file.GetMessageType(), file.GetEnumType(), file.GetExtension())
}

func (l *linker) relaxScope(messages []*descriptorpb.DescriptorProto, enums []*descriptorpb.EnumDescriptorProto, fields []*descriptorpb.FieldDescriptorProto) {
	for _, field := range fields {
		field.DefaultValue = nil // a field that is not set is not shown
		if field.Options != nil {
			field.Options.Packed = nil // both encodings are read
		}
	}
	for _, enum := range enums {
		l.relaxEnum(enum)
	}
	for _, m := range messages {
		m.ReservedName, m.ReservedRange = nil, nil
		for _, nested := range m.GetNestedType() {
			if nested.GetOptions().GetMapEntry() {
				relaxMapEntry(nested, m.GetField())
			}
		}
		l.relaxScope(m.GetNestedType(), m.GetEnumType(), slices.Concat(m.GetField(), m.GetExtension()))
	}
}

// valueMark ends the name that the schema gives an enum's value. Java scopes a
// value by its enum and Go by the enum's parent, so a suffix keeps them apart.
const valueMark = "__Value"

func (l *linker) relaxEnum(enum *descriptorpb.EnumDescriptorProto) {
	// Go wants zero first, and aliases declared. Of a number's names, only the first is ever shown.
	values := []*descriptorpb.EnumValueDescriptorProto{{Number: new(int32(0))}}
	named := map[int32]bool{}
	for _, value := range enum.GetValue() {
		switch {
		case named[value.GetNumber()]:
		case value.GetNumber() == 0:
			values[0] = value
		default:
			values = append(values, value)
		}
		named[value.GetNumber()] = true
	}
	for _, value := range values {
		l.enumValues++
		value.Name = new(fmt.Sprint(value.GetName(), valueMark, l.enumValues))
	}
	enum.Value, enum.ReservedName, enum.ReservedRange = values, nil, nil
	if enum.Options != nil {
		enum.Options.AllowAlias = nil
	}
}

// enumName returns the name that the schema gives a number, or "".
func enumName(enum protoreflect.EnumDescriptor, number protoreflect.EnumNumber) string {
	value := enum.Values().ByNumber(number)
	if value == nil {
		return ""
	}
	name := string(value.Name())
	return name[:strings.LastIndex(name, valueMark)]
}

// relaxMapEntry gives an entry the shape and the name that protoc would. Confluent's is "tagsEntry" for "TagsEntry".
func relaxMapEntry(entry *descriptorpb.DescriptorProto, fields []*descriptorpb.FieldDescriptorProto) {
	entry.OneofDecl = nil
	for _, field := range entry.GetField() {
		field.OneofIndex, field.Proto3Optional = nil, nil
	}
	for _, field := range fields {
		if protoreflect.FullName(field.GetTypeName()).Name() != protoreflect.Name(entry.GetName()) {
			continue
		}
		var name strings.Builder
		for word := range strings.FieldsFuncSeq(field.GetName(), func(r rune) bool { return r == '_' }) {
			name.WriteString(strings.ToUpper(word[:1]) + word[1:])
		}
		entry.Name = new(name.String() + "Entry")
		field.TypeName = entry.Name
		return
	}
}
