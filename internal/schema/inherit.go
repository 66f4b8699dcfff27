package schema

import (
	"reflect"
	"strings"
)

// Child returns the value of a key in a mapping, or an empty node. It matches the key as Decode does: in any letter
// case, unless another key matches exactly.
func (n Node) Child(key string) (child Node) {
	for written, value := range n.mapping {
		expanded, _ := expand(written) // Decode has reported a failure
		if name := strings.TrimSpace(expanded); name == key {
			return value
		} else if strings.EqualFold(name, key) {
			child = value
		}
	}
	return child
}

// Inherit gives each zero field of cfg the value that it has in from, also those that only code can set. It leaves
// a false that stands in written, which is the YAML that cfg was decoded from, or empty.
func Inherit[T any](cfg *T, from T, written Node) {
	inherit(reflect.ValueOf(cfg).Elem(), reflect.ValueOf(from), written)
}

func inherit(v, from reflect.Value, written Node) {
	if v.Kind() != reflect.Struct || !v.Type().Field(0).IsExported() {
		if v.IsZero() && (written.empty() || v.Kind() != reflect.Bool) {
			v.Set(from)
		}
		return
	}
	for i := range v.NumField() {
		inherit(v.Field(i), from.Field(i), written.Child(keyOf(v.Type().Field(i))))
	}
}
