package plainjson

import (
	"cmp"
	"reflect"
	"strings"
)

// fieldPath returns the steps of a dotted path that are struct fields, going down
// from t. An UnmarshalTypeError's path cannot be shown as it is: a type's own
// UnmarshalJSON may put anything there, and encoding/json adds map keys when it is
// built on json/v2. So every name in the result is taken from a Go type.
func fieldPath(t reflect.Type, path string) string {
	var names []string
	for path != "" {
		step, _, _ := strings.Cut(path, ".")
		if name, inner := leadingField(t, path); inner != nil {
			names, step, t = append(names, name), name, inner
		}
		path = strings.TrimPrefix(path[len(step):], ".")
	}
	return strings.Join(names, ".")
}

// leadingField returns the JSON name and the type of the field that path begins
// with, in the struct that t is or holds. The type is nil if there is none.
func leadingField(t reflect.Type, path string) (name string, inner reflect.Type) {
	// A type can be its own element, as in "type tree map[string]tree".
	for seen := map[reflect.Type]bool{}; t.Kind() != reflect.Struct; t = t.Elem() {
		kind := t.Kind()
		if seen[t] || kind != reflect.Pointer && kind != reflect.Slice && kind != reflect.Array && kind != reflect.Map {
			return "", nil
		}
		seen[t] = true
	}
	for _, field := range reflect.VisibleFields(t) {
		tag, _, _ := strings.Cut(field.Tag.Get("json"), ",")
		if field.Anonymous && tag == "" {
			continue // its fields stand in its place
		}
		// A name may have dots in it, so the longest wins.
		if own := cmp.Or(tag, field.Name); len(own) > len(name) && strings.HasPrefix(path+".", own+".") {
			name, inner = own, field.Type
		}
	}
	return name, inner
}
