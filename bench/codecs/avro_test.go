// Package codecs_test times the libraries behind Troupe's codecs beside the other fast ones.
package codecs_test

import (
	"fmt"
	"reflect"
	"slices"
	"testing"
	"time"

	hamba "github.com/hamba/avro/v2"
	twmb "github.com/twmb/avro"
)

// orderSchema takes further fields.
const orderSchema = `{"type": "record", "name": "Order", "fields": [
	{"name": "id", "type": "string"},
	{"name": "lines", "type": {"type": "array", "items": {"type": "record", "name": "Line", "fields": [
		{"name": "sku", "type": "string"}, {"name": "count", "type": "int"}]}}},
	{"name": "note", "type": ["null", "string"]},
	{"name": "labels", "type": {"type": "map", "values": "string"}},
	{"name": "placed", "type": {"type": "long", "logicalType": "timestamp-millis"}}%s]}`

type line struct {
	SKU   string `avro:"sku"`
	Count int32  `avro:"count"`
}

type order struct {
	ID     string            `avro:"id"`
	Lines  []line            `avro:"lines"`
	Note   *string           `avro:"note"`
	Labels map[string]string `avro:"labels"`
	Placed time.Time         `avro:"placed"`
}

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

// BenchmarkAvro decodes values of the reader's own schema, and of a later version that has one more field.
func BenchmarkAvro(b *testing.B) {
	reader := fmt.Sprintf(orderSchema, "")
	for _, writer := range []struct {
		name, field string
		value       []byte
	}{{"same", "", nil}, {"later", `, {"name": "priority", "type": "int"}`, []byte{2}}} {
		text := fmt.Sprintf(orderSchema, writer.field)
		ours := must(twmb.Resolve(must(twmb.Parse(text)), must(twmb.Parse(reader))))
		theirs := must(hamba.NewSchemaCompatibility().Resolve(hamba.MustParse(reader), hamba.MustParse(text)))
		for _, lines := range []int{2, 100} {
			want := order{"o-1", slices.Repeat([]line{{"tea", 2}}, lines), new("by noon"), map[string]string{"via": "web"}, time.UnixMilli(1.7e12).UTC()}
			value := append(must(must(twmb.Parse(reader)).Encode(&want)), writer.value...)
			name := fmt.Sprintf("schema=%s/lines=%d/", writer.name, lines)
			b.Run(name+"twmb", decoding(want, func(o *order) error { _, err := ours.Decode(value, o); return err }))
			b.Run(name+"hamba", decoding(want, func(o *order) error { return hamba.Unmarshal(theirs, value, o) }))
		}
	}
}

func decoding(want order, decode func(*order) error) func(*testing.B) {
	return func(b *testing.B) {
		var got *order
		for b.Loop() {
			got = new(order)
			if err := decode(got); err != nil {
				b.Fatal(err)
			}
		}
		if !reflect.DeepEqual(*got, want) {
			b.Fatalf("decoded %+v, want %+v", *got, want)
		}
	}
}
