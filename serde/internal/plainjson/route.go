package plainjson

import (
	"bytes"
	"encoding"
	"encoding/json"
	"reflect"
	"strings"
	"sync"

	gojson "github.com/goccy/go-json"
)

// A route says when one Go type may take go-json, which is several times as fast as encoding/json. It may not where
// the two are known to differ, and each rule below names one such difference.
type route struct {
	decodes, encodes bool
	// ignoresNull is set if the type has a part that go-json leaves as it is for null, where encoding/json clears it.
	ignoresNull bool
}

var routes sync.Map // of route, by reflect.Type

func routeOf(t reflect.Type) route {
	if known, ok := routes.Load(t); ok {
		return known.(route)
	}
	r := route{decodes: !holds(t, decodesDifferently), encodes: !holds(t, encodesDifferently), ignoresNull: holds(t, isReadFromString)}
	routes.Store(t, r)
	return r
}

// unmarshal decodes b into the zero value that v points to, and leaves nothing in it that points into b.
// Whatever go-json refuses is decoded again, so every error is that of encoding/json.
func (r route) unmarshal(b []byte, v any) error {
	if r.decodes {
		if gojson.Unmarshal(b, v) == nil && !r.mayResetField(b) {
			return nil
		}
		reflect.ValueOf(v).Elem().SetZero()
	}
	// A type's own unmarshaler is given a part of the input, and may keep it.
	return json.Unmarshal(bytes.Clone(b), v)
}

// marshal encodes the value that v points to. As in unmarshal, every error is that of encoding/json.
func (r route) marshal(v any) ([]byte, error) {
	if r.encodes {
		if b, err := gojson.Marshal(v); err == nil {
			return b, nil
		}
	}
	return json.Marshal(v)
}

func decodesDifferently(t reflect.Type) bool {
	byJSON, byText := has[json.Unmarshaler](t), has[encoding.TextUnmarshaler](t)
	switch {
	case has[gojson.UnmarshalerContext](t): // encoding/json does not know this method
		return true
	case (byJSON || byText) && t.Name() == "": // encoding/json ignores the methods of an unnamed struct
		return true
	case byJSON:
		return false
	case byText: // go-json lends UnmarshalText a buffer that it then uses again
		return holds(t, canKeepBytes)
	case t.Kind() == reflect.Map: // go-json takes more kinds of key, and prefers UnmarshalText for them
		key := t.Key()
		return has[json.Unmarshaler](key) || key.Kind() != reflect.String && !isInteger(key) && !has[encoding.TextUnmarshaler](key)
	case t.Kind() == reflect.Float32: // go-json rounds twice, by way of a float64
		return true
	}
	return hasQuotedField(t)
}

func encodesDifferently(t reflect.Type) bool {
	switch {
	case has[gojson.MarshalerContext](t): // encoding/json does not know this method
		return true
	case t.Kind() == reflect.Interface: // it may hold any of the others
		return true
	case t.Kind() == reflect.Pointer: // go-json may call a marshaler through a second pointer that is nil
		return t.Elem().Kind() == reflect.Pointer
	case t.Kind() == reflect.Array: // in a map, go-json gives its elements an address, and encoding/json does not
		return holds(t.Elem(), marshalsByPointer)
	}
	return hasQuotedField(t)
}

// hasQuotedField reports whether a field of t has the option "string", with which go-json accepts more types and more text.
func hasQuotedField(t reflect.Type) bool {
	if t.Kind() != reflect.Struct {
		return false
	}
	for field := range t.Fields() {
		if strings.Contains(field.Tag.Get("json"), ",string") {
			return true
		}
	}
	return false
}

func marshalsByPointer(t reflect.Type) bool {
	return onlyByPointer[json.Marshaler](t) || onlyByPointer[encoding.TextMarshaler](t)
}

func onlyByPointer[Method any](t reflect.Type) bool {
	return has[Method](t) && !t.Implements(reflect.TypeFor[Method]())
}

func has[Method any](t reflect.Type) bool {
	return reflect.PointerTo(t).Implements(reflect.TypeFor[Method]())
}

func isInteger(t reflect.Type) bool { return reflect.Int <= t.Kind() && t.Kind() <= reflect.Uintptr }

func isBytes(t reflect.Type) bool {
	return t.Kind() == reflect.Slice && t.Elem().Kind() == reflect.Uint8
}

func canKeepBytes(t reflect.Type) bool { return isBytes(t) || t.Kind() == reflect.Interface }

// isReadFromString reports whether t is a slice or a map that a JSON string sets.
func isReadFromString(t reflect.Type) bool {
	return isBytes(t) || (t.Kind() == reflect.Slice || t.Kind() == reflect.Map) && has[encoding.TextUnmarshaler](t)
}

// holds reports whether t, or any type that it is made of, matches.
func holds(t reflect.Type, match func(reflect.Type) bool) bool {
	seen := map[reflect.Type]bool{}
	for next := []reflect.Type{t}; len(next) > 0; next = next[1:] {
		part := next[0]
		if seen[part] {
			continue
		}
		seen[part] = true
		if match(part) {
			return true
		}
		switch part.Kind() {
		case reflect.Pointer, reflect.Slice, reflect.Array:
			next = append(next, part.Elem())
		case reflect.Map:
			next = append(next, part.Key(), part.Elem())
		case reflect.Struct:
			for field := range part.Fields() {
				next = append(next, field.Type)
			}
		}
	}
	return false
}
