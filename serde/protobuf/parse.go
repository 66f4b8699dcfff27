package protobuf

import (
	"encoding/base64"
	"fmt"
	"strings"

	"github.com/bufbuild/protocompile/ast"
	"github.com/bufbuild/protocompile/options"
	"github.com/bufbuild/protocompile/parser"
	"github.com/bufbuild/protocompile/reporter"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/descriptorpb"
)

// parsedFile is a schema whose imports are unresolved.
type parsedFile struct {
	*descriptorpb.FileDescriptorProto
	// source is nil if the schema is a descriptor.
	source parser.Result
}

// parse reads either form of a schema. Source text always has a character that base64 lacks.
func parse(path, text string) (parsedFile, error) {
	file := parsedFile{FileDescriptorProto: new(descriptorpb.FileDescriptorProto)}
	encoded, err := base64.StdEncoding.DecodeString(text)
	if err == nil {
		err = proto.Unmarshal(encoded, file.FileDescriptorProto)
	} else {
		file, err = parseSource(path, text)
	}
	if err != nil {
		return parsedFile{}, fmt.Errorf("parse the Protobuf schema: %w", err)
	}
	file.Name = &path
	return file, nil
}

func parseSource(path, text string) (parsedFile, error) {
	errs := reporter.NewHandler(nil)
	tree, err := parser.Parse(path, strings.NewReader(text), errs)
	if err != nil {
		return parsedFile{}, err
	}
	// Registries hold and print what protoc would refuse, such as a map's entry spelt out.
	const validate = false
	source, err := parser.ResultFromAST(tree, validate, errs)
	if err != nil {
		return parsedFile{}, err
	}
	_, err = options.InterpretUnlinkedOptions(source)
	return parsedFile{source.FileDescriptorProto(), source}, err
}

// declares reports whether the schema spells a message out. The parser adds one for each map and each group.
func (f parsedFile) declares(m *descriptorpb.DescriptorProto) bool {
	if f.source == nil {
		return true
	}
	_, declared := f.source.MessageNode(m).(*ast.MessageNode)
	return declared
}
