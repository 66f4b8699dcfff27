package schema

import (
	"math"
	"reflect"
	"strings"
)

// Zero stands for a number that is really zero, where 0 means the default.
const Zero = math.MinInt32

// field is one setting of a struct.
type field struct {
	key   string
	index []int
}

// fields lists the settings of a struct, with those of the structs that it embeds.
func fields(t reflect.Type) (settings []field) {
	for _, f := range reflect.VisibleFields(t) {
		if key := keyOf(f); key != "" && key != "-" {
			settings = append(settings, field{key, f.Index})
		}
	}
	return settings
}

func keyOf(f reflect.StructField) string {
	key, _, _ := strings.Cut(f.Tag.Get("yaml"), ",")
	return key
}

// isSection reports whether t is a struct of settings, or a pointer to one.
func isSection(t reflect.Type) bool {
	if t.Kind() == reflect.Pointer {
		t = t.Elem()
	}
	return t.Kind() == reflect.Struct && len(fields(t)) > 0
}

func join(path, key string) string { return strings.TrimPrefix(path+"."+key, ".") }

// ApplyDefaults sets each zero setting of cfg to its default and each Zero to
// zero, and refuses negative numbers.
func ApplyDefaults[T any](p *Problems, cfg *T, defaults T) {
	applyDefaults(p, "", reflect.ValueOf(cfg).Elem(), reflect.ValueOf(defaults))
}

func applyDefaults(p *Problems, path string, v, def reflect.Value) {
	switch {
	case v.Kind() == reflect.Struct && isSection(v.Type()):
		for _, f := range fields(v.Type()) {
			applyDefaults(p, join(path, f.key), v.FieldByIndex(f.index), def.FieldByIndex(f.index))
		}
	case v.IsZero():
		v.Set(def)
	case v.CanInt() && v.Int() == Zero:
		v.SetInt(0)
	case v.CanInt() && v.Int() < 0:
		p.Add(path, "must not be negative")
		v.Set(def)
	}
}

// Keys lists the path of every setting of T.
func Keys[T any]() []string { return keys("", reflect.TypeFor[T]()) }

func keys(path string, t reflect.Type) (paths []string) {
	if t.Kind() == reflect.Pointer {
		t = t.Elem()
	}
	if !isSection(t) {
		return []string{path}
	}
	for _, f := range fields(t) {
		paths = append(paths, keys(join(path, f.key), t.FieldByIndex(f.index).Type)...)
	}
	return paths
}
