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
	index int
}

func fields(t reflect.Type) (settings []field) {
	for i := range t.NumField() {
		if key, _, _ := strings.Cut(t.Field(i).Tag.Get("yaml"), ","); key != "" && key != "-" {
			settings = append(settings, field{key, i})
		}
	}
	return settings
}

func join(path, key string) string { return strings.TrimPrefix(path+"."+key, ".") }

// ApplyDefaults sets each zero setting of cfg to its default and each Zero to
// zero, and refuses negative numbers.
func ApplyDefaults[T any](p *Problems, cfg *T, defaults T) {
	applyDefaults(p, "", reflect.ValueOf(cfg).Elem(), reflect.ValueOf(defaults))
}

func applyDefaults(p *Problems, path string, v, def reflect.Value) {
	switch {
	case v.Kind() == reflect.Struct && len(fields(v.Type())) > 0:
		for _, f := range fields(v.Type()) {
			applyDefaults(p, join(path, f.key), v.Field(f.index), def.Field(f.index))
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
	if t.Kind() != reflect.Struct || len(fields(t)) == 0 {
		return []string{path}
	}
	for _, f := range fields(t) {
		paths = append(paths, keys(join(path, f.key), t.Field(f.index).Type)...)
	}
	return paths
}
