package avro

import (
	"encoding/json"
	"fmt"
	"math"
	"regexp"
	"strings"

	"github.com/twmb/avro"

	"github.com/troupe-go/troupe/serde/internal/bom"
	"github.com/troupe-go/troupe/serde/registry"
)

var anyNames = avro.WithLaxNames(func(string) error { return nil })

// parse compiles a schema after its references. Each text goes through edit first.
func parse(schema registry.Schema, edit func(string) string, opts ...avro.SchemaOpt) (*avro.Schema, error) {
	var named avro.SchemaCache
	for ref := range schema.Dependencies() {
		if _, err := named.Parse(edit(ref.Text), opts...); err != nil {
			return nil, fmt.Errorf("parse the Avro reference %q: %w", ref.Name, err)
		}
	}
	parsed, err := named.Parse(edit(schema.Text), opts...)
	if err != nil {
		return nil, fmt.Errorf("parse the Avro schema: %w", err)
	}
	return parsed, nil
}

// parseRegistered takes what Java takes with its checks of names and defaults
// turned off. A schema that is valid but for its names keeps its defaults.
func parseRegistered(schema registry.Schema, opts ...avro.SchemaOpt) (*avro.Schema, error) {
	opts = append(opts, anyNames)
	if parsed, err := parse(schema, bom.Trim[string], opts...); err == nil {
		return parsed, nil
	}
	return parse(schema, layouts{}.relax, opts...)
}

// layouts holds the layout of each named type that has been defined, by its full name.
type layouts map[string]string

var stringOrComment = regexp.MustCompile(`(?s)"(?:[^"\\]|\\.)*"|//[^\n]*|/\*.*?\*/`)

// relax drops from a schema what the library may refuse, and what says nothing about a value's bytes.
func (l layouts) relax(text string) string {
	text = stringOrComment.ReplaceAllStringFunc(bom.Trim(text), func(token string) string {
		if token[0] == '/' {
			return " "
		}
		return token
	})
	var tree any
	if json.NewDecoder(strings.NewReader(text)).Decode(&tree) != nil {
		return text // the library names the fault
	}
	l.relaxType(&tree, "")
	relaxed, _ := json.Marshal(tree) // it came from JSON
	return string(relaxed)
}

// relaxType edits a type in place. It returns the type's layout, in which a named type is just its name.
func (l layouts) relaxType(node *any, namespace string) string {
	switch t := (*node).(type) {
	case string:
		return shortName(t)
	case []any:
		var branches []string
		for i := range t {
			branches = append(branches, l.relaxType(&t[i], namespace))
		}
		return fmt.Sprint(branches)
	case map[string]any:
		name, layout := l.relaxObject(t, namespace)
		if name == "" {
			return layout
		}
		// References often each spell out a type that they share. Two that differ stay an error.
		if l[name] == layout {
			*node = name
		}
		l[name] = layout
		return shortName(name)
	}
	return ""
}

// relaxObject edits a type or a field in place. It returns its layout, and its full name if it defines a type.
func (l layouts) relaxObject(object map[string]any, namespace string) (name, layout string) {
	for _, key := range []string{"default", "aliases", "order", "doc"} {
		delete(object, key)
	}
	if !validDecimal(object) {
		delete(object, "precision")
		delete(object, "scale")
		if object["logicalType"] == "decimal" {
			delete(object, "logicalType") // Java reads it as plain bytes
		}
	}
	if kind, _ := object["type"].(string); isNamed(kind) {
		name, _ = object["name"].(string)
		if own, ok := object["namespace"].(string); ok {
			namespace = own
		}
		name = fullName(&avro.SchemaNode{Name: name, Namespace: namespace})
		namespace = name[:max(0, strings.LastIndexByte(name, '.'))]
	}
	parts := []any{object["symbols"], object["size"], object["logicalType"], object["scale"]}
	for _, key := range []string{"type", "items", "values"} {
		if inner, ok := object[key]; ok {
			parts = append(parts, l.relaxType(&inner, namespace))
			object[key] = inner
		}
	}
	fields, _ := object["fields"].([]any)
	for _, field := range fields {
		if field, ok := field.(map[string]any); ok {
			_, inner := l.relaxObject(field, namespace)
			parts = append(parts, field["name"], inner)
		}
	}
	return name, fmt.Sprint(parts)
}

func validDecimal(object map[string]any) bool {
	precision, _ := object["precision"].(float64)
	scale, numeric := object["scale"].(float64)
	if size, fixed := object["size"].(float64); fixed && precision > (8*size-1)*math.Log10(2) {
		return false
	}
	return object["logicalType"] == "decimal" && precision > 0 && (numeric || object["scale"] == nil) && 0 <= scale && scale <= precision
}

func isNamed(kind string) bool {
	return kind == "record" || kind == "error" || kind == "enum" || kind == "fixed"
}

func shortName(name string) string { return name[strings.LastIndexByte(name, '.')+1:] }
