package protobuf

import (
	"errors"

	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/types/descriptorpb"

	"github.com/troupe-go/troupe/serde/internal/frame"
	"github.com/troupe-go/troupe/serde/registry"
)

// outline is a package or a message, with the messages in it that a value's indexes count.
type outline struct {
	name   protoreflect.FullName
	nested []outline
}

func outlineOf(schema registry.Schema) (outline, error) {
	file, err := parse("", schema.Text)
	if err != nil {
		return outline{}, err
	}
	// A file that only exports one import stands for it.
	if len(file.GetMessageType()) == 0 && len(file.GetDependency()) == 1 && len(file.GetPublicDependency()) == 1 {
		file, err = parseImport(schema, file.GetDependency()[0])
		if err != nil {
			return outline{}, err
		}
	}
	return file.outline(protoreflect.FullName(file.GetPackage()), file.GetMessageType()), nil
}

func parseImport(schema registry.Schema, path string) (parsedFile, error) {
	for _, ref := range schema.References {
		if ref.Name == path {
			return parse(path, ref.Text)
		}
	}
	return parseBuiltIn(path)
}

func (f parsedFile) outline(name protoreflect.FullName, messages []*descriptorpb.DescriptorProto) outline {
	o := outline{name: name}
	for _, m := range messages {
		if f.declares(m) {
			o.nested = append(o.nested, f.outline(name.Append(protoreflect.Name(m.GetName())), m.GetNestedType()))
		}
	}
	return o
}

// pathTo returns the indexes of the message with a name, or nil.
func (o outline) pathTo(name protoreflect.FullName) []int {
	for i, m := range o.nested {
		if m.name == name {
			return []int{i}
		}
		if below := m.pathTo(name); below != nil {
			return append([]int{i}, below...)
		}
	}
	return nil
}

// cutName returns the name of the message that body's indexes point at, and the payload after them.
func (o outline) cutName(body []byte) (protoreflect.FullName, []byte, error) {
	path, payload, err := frame.CutIndexes(body)
	if err != nil {
		return "", nil, err
	}
	for _, i := range path {
		if i >= len(o.nested) {
			return "", nil, errors.New("the value's indexes name no message of the schema")
		}
		o = o.nested[i]
	}
	return o.name, payload, nil
}
