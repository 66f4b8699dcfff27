package serde_test

import (
	"encoding/json"
	"reflect"
	"strings"
	"testing"

	"github.com/troupe-go/troupe/internal/rig"
	"github.com/troupe-go/troupe/serde"
	"github.com/troupe-go/troupe/serde/avro"
	"github.com/troupe-go/troupe/serde/jsonschema"
	"github.com/troupe-go/troupe/serde/registry"
)

// keyed is a type whose own decoding puts a part of the record where a field's name belongs.
type keyed struct{}

func (*keyed) UnmarshalJSON(b []byte) error {
	return &json.UnmarshalTypeError{Type: reflect.TypeFor[keyed](), Field: string(b)}
}

func TestAJSONTypeErrorNamesStructFieldsAndNoMapKeys(t *testing.T) {
	type account struct {
		money
		Untagged bool
		Dotted   bool              `json:"a.b,omitempty"`
		A        bool              `json:"a"`
		Orders   []order           `json:"orders"`
		Cards    map[string]*money `json:"cards"`
		Parent   *account          `json:"parent"`
		Own      keyed             `json:"own"`
	}
	for value, want := range map[string]string{
		`[]`:               "serde_test.account",
		`{"untagged":1}`:   "bool, at the field Untagged",
		`{"a.b":1}`:        "bool, at the field a.b",
		`{"CURRENCY":1}`:   "string, at the field currency",
		`{"own":41112222}`: "serde_test.keyed, at the field own",

		`{"orders":[{},{"lines":[{"count":""}]}]}`: "int32, at the field orders.lines.count",
		`{"orders":[{"labels":{"41112222":1}}]}`:   "string, at the field orders.labels",
		`{"cards":{"41112222":{"cents":""}}}`:      "int64, at the field cards.cents",
		`{"parent":{"parent":{"a":1}}}`:            "bool, at the field parent.parent.a",
	} {
		err := failure(decode(t, serde.JSON[account](), value))
		says(t, err, "does not fit the Go type ")
		_, got, _ := strings.Cut(err.Error(), "the Go type ")
		rig.Equal(t, value, got, want)
	}
}

func TestAJSONErrorsPositionCountsAByteOrderMark(t *testing.T) {
	says(t, failure(decode(t, serde.JSON[int](), "  x")), "at byte 3")
	says(t, failure(decode(t, serde.JSON[int](), "\ufeff  x")), "at byte 6")
}

func TestMalformedAvroIsNotBlamedOnTheGoType(t *testing.T) {
	f := newRegistry(t)
	type noted struct {
		Note *string `avro:"note"`
	}
	const schema = `{"type":"record","name":"Noted","fields":[{"name":"note","type":["null","string"]}]}`
	noSuchBranch := f.add("t", registry.Avro, schema) + "\x0e"
	for _, own := range []string{schema, ""} {
		codec := must(avro.New[noted](f.client, registry.Schema{Text: own}, always))
		says(t, failure(decode(t, codec, noSuchBranch)), "not valid Avro of this schema, at the field note")
	}
}

func TestANumberTooLargeToValidateIsUndecodable(t *testing.T) {
	f := newRegistry(t)
	codec := must(jsonschema.New[money](f.client, registry.Schema{}, jsonschema.Options{Validate: true}))
	prefix := f.add("t", registry.JSON, `{"properties":{"tip":{"minimum":0}}}`)
	says(t, failure(decode(t, codec, prefix+`{"tip":1e9999999}`)), "cannot be validated")
}
