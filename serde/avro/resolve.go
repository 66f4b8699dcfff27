package avro

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"

	"github.com/twmb/avro"

	"github.com/troupe-go/troupe/serde/internal/conceal"
	"github.com/troupe-go/troupe/serde/registry"
)

// resolve makes a Reader of a writer's values in the shape of the reader's schema.
//
// The library refuses a whole schema for one enum symbol or union branch that the
// reader lacks. Java refuses only the values that use it. To do the same, each value
// of such a schema is first written again, by the part of the schema that can be read.
func resolve[T any](writer, own *avro.Schema) (registry.Reader[T], error) {
	resolved, refusal := avro.Resolve(writer, own)
	if refusal == nil {
		return reader[T](writer, resolved), nil
	}
	readable, resolved, err := resolvePart(writer, own)
	if err != nil {
		return nil, fmt.Errorf("it cannot be resolved against the reader's schema: %w", refusal)
	}
	readWhole, readPart := reader[any](writer, writer, avro.TaggedUnions()), reader[T](readable, resolved)
	const lacking = "the value has an enum symbol, a union branch or more digits than the reader's schema allows"
	return func(body []byte, v *T) error {
		var whole any
		if err := readWhole(body, &whole); err != nil {
			return err
		}
		part, err := readable.Encode(&whole)
		if err != nil {
			return conceal.Errorf(err, "%s%s", lacking, atField(err))
		}
		// The encoder can take a branch that is gone, with its tag, for an untagged map or record.
		var again any
		if _, err := readable.Decode(part, &again, avro.TaggedUnions()); err != nil || !sameShape(whole, again) {
			return errors.New(lacking)
		}
		return readPart(part, v)
	}, nil
}

func sameShape(a, b any) bool {
	if reflect.TypeOf(a) != reflect.TypeOf(b) {
		return false
	}
	switch a := a.(type) {
	case map[string]any:
		return maps.EqualFunc(a, b.(map[string]any), sameShape)
	case []any:
		return slices.EqualFunc(a, b.([]any), sameShape)
	}
	return true
}

func resolvePart(writer, own *avro.Schema) (readable, resolved *avro.Schema, err error) {
	w, r := writer.Root().ExpandReferences(), own.Root().ExpandReferences()
	reconcile(w, r)
	readable, err = w.Schema(anyNames)
	if err != nil {
		return nil, nil, err
	}
	aliased, err := r.Schema(anyNames)
	if err != nil {
		return nil, nil, err
	}
	resolved, err = avro.Resolve(readable, aliased)
	return readable, resolved, err
}

// reconcile takes from the writer's type what the reader's lacks. It also gives the
// reader's records the writer's names as aliases, since Java compares them only in unions.
func reconcile(w, r *avro.SchemaNode) {
	switch {
	case w.Type == "union":
		w.Branches = slices.DeleteFunc(w.Branches, func(branch avro.SchemaNode) bool { return branchFor(&branch, r) == nil })
		for i := range w.Branches {
			reconcile(&w.Branches[i], branchFor(&w.Branches[i], r))
		}
	case r.Type == "union":
		if branch := branchFor(w, r); branch != nil {
			reconcile(w, branch)
		}
	case w.Type != r.Type:
	case w.Type == "array":
		reconcile(w.Items, r.Items)
	case w.Type == "map":
		reconcile(w.Values, r.Values)
	case w.Type == "enum" && !r.HasEnumDefault:
		w.Symbols = slices.DeleteFunc(w.Symbols, func(symbol string) bool { return !slices.Contains(r.Symbols, symbol) })
		w.HasEnumDefault, w.EnumDefault = false, ""
	case w.Type == "bytes" && w.LogicalType == "decimal" && r.LogicalType == "decimal" && w.Scale == r.Scale:
		w.Precision = r.Precision
	case w.Type == "record":
		if shortName(w.Name) != shortName(r.Name) {
			r.Aliases = append(r.Aliases, shortName(w.Name))
		}
		for i := range w.Fields {
			field := &w.Fields[i]
			field.HasDefault, field.Default = false, nil // it may be among what is taken
			at := slices.IndexFunc(r.Fields, func(f avro.SchemaField) bool {
				return f.Name == field.Name || slices.Contains(f.Aliases, field.Name)
			})
			if at >= 0 {
				reconcile(&field.Type, &r.Fields[at].Type)
			}
		}
	}
}

var promotions = map[string][]string{
	"int": {"long", "float", "double"}, "long": {"float", "double"}, "float": {"double"}, "string": {"bytes"}, "bytes": {"string"},
}

// branchFor returns the branch of r that reads w, or nil. A type that is no union is its own only branch.
func branchFor(w, r *avro.SchemaNode) *avro.SchemaNode {
	branches := []*avro.SchemaNode{r}
	if r.Type == "union" {
		branches = nil
		for i := range r.Branches {
			branches = append(branches, &r.Branches[i])
		}
	}
	var exact, near *avro.SchemaNode
	for _, branch := range branches {
		aliased := slices.ContainsFunc(branch.Aliases, func(alias string) bool { return shortName(alias) == shortName(typeName(w)) })
		switch {
		case typeName(branch) == typeName(w):
			exact = branch
		case aliased, shortName(typeName(branch)) == shortName(typeName(w)), slices.Contains(promotions[w.Type], branch.Type):
			near = cmp.Or(near, branch)
		}
	}
	return cmp.Or(exact, near)
}

func typeName(node *avro.SchemaNode) string {
	if isNamed(node.Type) {
		return fullName(node)
	}
	return node.Type
}
