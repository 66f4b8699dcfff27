// Package plainjson is encoding/json with errors that give a position and a type, never a value.
package plainjson

import (
	"bytes"
	"encoding/json"
	"errors"

	"github.com/troupe-go/troupe/serde/internal/conceal"
)

// TrimBOM drops the byte order mark that a text file may bring into a record.
func TrimBOM(b []byte) []byte { return bytes.TrimPrefix(b, []byte("\ufeff")) }

// Unmarshal decodes b into v.
func Unmarshal[T any](b []byte, v *T) error {
	if err := json.Unmarshal(TrimBOM(b), v); err != nil {
		return describe(b, err)
	}
	return nil
}

func describe(b []byte, err error) error {
	if len(b) > 0 && b[0] <= 1 {
		return conceal.Errorf(err, "not JSON: it begins like a schema registry's prefix, so it needs a registry decoder")
	}
	if syntax, ok := errors.AsType[*json.SyntaxError](err); ok {
		return conceal.Errorf(err, "not JSON: a syntax error at byte %d", syntax.Offset)
	}
	if mismatch, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		return conceal.Errorf(err, "the JSON value at byte %d does not fit the Go type %v", mismatch.Offset, mismatch.Type)
	}
	return conceal.Errorf(err, "a field's Go type refused its JSON value (%T)", err)
}

// Marshal encodes v. It is passed on by address, so that marshalers with pointer
// receivers apply, as their unmarshalers do.
func Marshal[T any](v T) ([]byte, error) {
	b, err := json.Marshal(&v)
	if err != nil {
		return nil, conceal.Errorf(err, "the %T has no JSON form (%T)", v, err)
	}
	return b, nil
}
