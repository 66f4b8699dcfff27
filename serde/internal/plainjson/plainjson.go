// Package plainjson gives the results of encoding/json, by way of goccy/go-json wherever the two agree. Its errors give
// a position, a type and a field, never a value.
package plainjson

import (
	"encoding/json"
	"errors"
	"fmt"
	"reflect"

	"github.com/troupe-go/troupe/serde/internal/bom"
	"github.com/troupe-go/troupe/serde/internal/conceal"
)

// Codec decodes and encodes a T.
type Codec[T any] struct{ route route }

// For returns T's codec.
func For[T any]() Codec[T] { return Codec[T]{routeOf(reflect.TypeFor[T]())} }

// Unmarshal decodes b into *v, which is zero.
func (c Codec[T]) Unmarshal(b []byte, v *T) error {
	if err := c.route.unmarshal(bom.Trim(b), v); err != nil {
		return describe(b, reflect.TypeFor[T](), err)
	}
	return nil
}

func describe(b []byte, into reflect.Type, err error) error {
	if len(b) > 0 && b[0] <= 1 {
		return conceal.Errorf(err, "not JSON: it begins like a schema registry's prefix, so it needs a registry decoder")
	}
	skipped := int64(len(b) - len(bom.Trim(b)))
	if syntax, ok := errors.AsType[*json.SyntaxError](err); ok {
		return conceal.Errorf(err, "not JSON: a syntax error at byte %d", skipped+syntax.Offset)
	}
	if mismatch, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		what := fmt.Sprintf("the JSON value at byte %d does not fit the Go type %v", skipped+mismatch.Offset, mismatch.Type)
		if path := fieldPath(into, mismatch.Field); path != "" {
			what += fmt.Sprintf(", at the field %.200s", path)
		}
		return conceal.Errorf(err, "%s", what)
	}
	return conceal.Errorf(err, "a field's Go type refused its JSON value (%T)", err)
}

// Marshal encodes v. It is passed on by address, so that marshalers with pointer
// receivers apply, as their unmarshalers do.
func (c Codec[T]) Marshal(v T) ([]byte, error) {
	b, err := c.route.marshal(&v)
	if err != nil {
		return nil, conceal.Errorf(err, "the %T has no JSON form (%T)", v, err)
	}
	return b, nil
}
