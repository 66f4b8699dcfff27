package protobuf

import (
	"encoding/base64"
	"fmt"
	"io/fs"
	"slices"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protodesc"
	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/troupe-go/troupe/serde/registry"
)

// ReadSource reads a .proto file for [FromSource]. Each import that the registry does
// not supply is read from files too, and is a reference whose subject is its path.
func ReadSource(files fs.FS, path string) (registry.Schema, error) {
	return newCollector(func(path string) (string, []string, error) {
		text, err := fs.ReadFile(files, path)
		if err != nil {
			return "", nil, err
		}
		file, err := parse(path, string(text))
		if err != nil {
			return "", nil, err
		}
		return string(text), file.GetDependency(), nil
	}).collect(path)
}

// checkImports refuses a schema that lacks a reference for an import. Some registries would take it.
func checkImports(schema registry.Schema) error {
	file, err := parse("", schema.Text)
	if err != nil {
		return err
	}
	for _, path := range file.GetDependency() {
		if !builtIn(path) && !slices.ContainsFunc(schema.References, func(ref registry.Reference) bool { return ref.Name == path }) {
			return fmt.Errorf("its import %q is not among its References; ReadSource adds them", path)
		}
	}
	return nil
}

// describe gives a file as a descriptor in base64, which the registry takes in place of source text.
func describe(root protoreflect.FileDescriptor) (registry.Schema, error) {
	files := map[string]protoreflect.FileDescriptor{root.Path(): root}
	return newCollector(func(path string) (string, []string, error) {
		file := files[path]
		for i := range file.Imports().Len() {
			imported := file.Imports().Get(i)
			files[imported.Path()] = imported.FileDescriptor
		}
		described := protodesc.ToFileDescriptorProto(file)
		encoded, err := proto.MarshalOptions{Deterministic: true}.Marshal(described)
		return base64.StdEncoding.EncodeToString(encoded), described.GetDependency(), err
	}).collect(root.Path())
}

// collector gathers a file and its imports into a schema with references.
type collector struct {
	read func(path string) (text string, imports []string, err error)
	// seen holds nil for a file whose imports are being gathered.
	seen map[string]*registry.Schema
}

func newCollector(read func(string) (string, []string, error)) collector {
	return collector{read, map[string]*registry.Schema{}}
}

func (c collector) collect(path string) (registry.Schema, error) {
	if schema, ok := c.seen[path]; ok {
		if schema == nil {
			return registry.Schema{}, fmt.Errorf("%s imports itself", path)
		}
		return *schema, nil
	}
	c.seen[path] = nil
	text, imports, err := c.read(path)
	if err != nil {
		return registry.Schema{}, err
	}
	schema := registry.Schema{Text: text}
	for _, imported := range slices.DeleteFunc(imports, builtIn) {
		target, err := c.collect(imported)
		if err != nil {
			return registry.Schema{}, fmt.Errorf("an import of %s: %w", path, err)
		}
		schema.References = append(schema.References, registry.Reference{Name: imported, Schema: target})
	}
	c.seen[path] = &schema
	return schema, nil
}
