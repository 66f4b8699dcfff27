package serde_test

import (
	"encoding/base64"
	"fmt"
	"os"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/twmb/franz-go/pkg/sr"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protodesc"
	"google.golang.org/protobuf/types/known/anypb"
	"google.golang.org/protobuf/types/known/structpb"
	"google.golang.org/protobuf/types/known/typepb"

	"github.com/troupe-go/troupe/internal/rig"
	"github.com/troupe-go/troupe/serde"
	"github.com/troupe-go/troupe/serde/anyjson"
	"github.com/troupe-go/troupe/serde/protobuf"
	"github.com/troupe-go/troupe/serde/registry"
	"github.com/troupe-go/troupe/test/serde/shop"
)

const proto3 = `syntax = "proto3"; `

// nested and varint encode one field.
func nested(number protowire.Number, parts ...string) string {
	return string(protowire.AppendString(protowire.AppendTag(nil, number, protowire.BytesType), strings.Join(parts, "")))
}

func varint(number protowire.Number, v int64) string {
	return string(protowire.AppendVarint(protowire.AppendTag(nil, number, protowire.VarintType), uint64(v)))
}

// shows checks the JSON of a value, whose schema it registers.
func (f *fakeRegistry) shows(kind registry.Type, schema, body, want string, refs ...sr.SchemaReference) {
	f.t.Helper()
	subject := fmt.Sprint("shown-", f.requests.Load())
	got, err := decode(f.t, anyjson.New(f.client), f.add(subject, kind, schema, refs...)+body)
	if err != nil || string(got) != want {
		f.t.Errorf("%s\nis shown as %s (%v)\nwant        %s", schema, got, err, want)
	}
}

func TestIndexesCountOnlyTheMessagesThatASchemaSpellsOut(t *testing.T) {
	const line = ` message Line { string sku = 1; int32 count = 2; } }`
	const entry = `message LabelsEntry { option map_entry = true; string key = 1; string value = 2; }`
	const first, second = "\x04\x00\x00", "\x04\x00\x02"
	for schema, indexes := range map[string]string{
		proto3 + `package shop; message Order { map<string, string> labels = 5;` + line:                          first,
		proto3 + `package shop; message Order { enum Kind { A = 0; }` + line:                                     first,
		`syntax = "proto2"; package shop; message Order { optional group G = 9 { optional int32 n = 1; }` + line: first,
		proto3 + `package shop; message Order { repeated .shop.Order.LabelsEntry labels = 5; ` + entry + line:    second,
	} {
		f := newRegistry(t)
		prefix, payload := f.add("t-value", registry.Protobuf, schema), nested(1, "tea")+varint(2, 3)
		lines := must(protobuf.New[shop.Order_Line](f.client, registry.Options{Latest: true}))
		rig.Equal(t, "sent", encode(t, lines, "t", &shop.Order_Line{Sku: "tea", Count: 3}), prefix+indexes+payload)
		rig.Equal(t, "read", must(decode(t, lines, prefix+indexes+payload)).GetCount(), 3)
		f.shows(registry.Protobuf, schema, indexes+payload, `{"sku":"tea","count":3}`)
	}
}

func TestProtobufSchemasAreReadAsRegistriesHoldThem(t *testing.T) {
	f := newRegistry(t)
	pair := nested(1, nested(1, "k"), nested(2, "v"))
	for _, c := range []struct{ schema, payload, want string }{
		{proto3 + `package p; message M { repeated .p.M.MyTagsEntry my_tags = 1; message MyTagsEntry { option map_entry = true; string key = 1; string value = 2; } }`, pair, `{"my_tags":{"k":"v"}}`},
		{proto3 + `message M { repeated tagsEntry tags = 1; message tagsEntry { option map_entry = true; optional string key = 1; optional string value = 2; } }`, pair, `{"tags":{"k":"v"}}`},
		{proto3 + `message M { A a = 1; B b = 2; } enum A { UNKNOWN = 0; ON = 1; } enum B { UNKNOWN = 0; ON = 2; }`, varint(1, 1) + varint(2, 2), `{"a":"ON","b":"ON"}`},
		{proto3 + `message M { repeated E e = 1; } enum E { ONE = 1; UNO = 1; one = 2; }`, nested(1, "\x00\x01\x02\x07"), `{"e":[0,"ONE","one",7]}`},
		{proto3 + `message M { string foo_bar = 1; string fooBar = 2; reserved 2, 2 to 4; }`, nested(1, "a") + nested(2, "<b>"), `{"foo_bar":"a","fooBar":"<b>"}`},
		{`message M { string s = 1 [packed = true]; optional E e = 2 [default = B]; } enum E { A = 1; B = 2; }`, nested(1, "x"), `{"s":"x"}`},
		{`message M { extensions 5 to 9; } extend M { optional int32 n = 5; }`, varint(5, 1), `{"[n]":1}`},
		{`edition = "2023"; message M { int32 n = 1; int32 i = 2 [features.field_presence = IMPLICIT]; }`, varint(1, 0) + varint(2, 0), `{"n":0}`},
		{proto3 + `import "google/protobuf/duration.proto"; import "google/protobuf/duration.proto"; message M { google.protobuf.Duration d = 1; }`, nested(1, varint(1, 3)), `{"d":"3s"}`},
		{proto3 + `import public "google/type/money.proto";`, nested(1, "EUR"), `{"currency_code":"EUR"}`},
	} {
		f.shows(registry.Protobuf, c.schema, "\x00"+c.payload, c.want)
	}

	f.add("money", registry.Protobuf, file("shop/money.proto"))
	wrapper := f.add("wrapper", registry.Protobuf, proto3+`import public "m.proto";`, sr.SchemaReference{Name: "m.proto", Subject: "money", Version: 1})
	rig.Equal(t, "through a file that only exports another", must(decode(t, must(protobuf.New[shop.Money](f.client, always)), wrapper+"\x00"+varint(1, 5))).GetCents(), 5)
}

func TestTheImportsThatARegistrySuppliesResolve(t *testing.T) {
	f := newRegistry(t)
	for _, c := range []struct{ path, kind, payload, want string }{
		{"confluent/type/decimal", "confluent.type.Decimal", nested(1, "\xfb\x2e") + varint(3, 2), `-12.34`},
		{"confluent/types/decimal", "confluent.type.Decimal", nested(1, "\x07") + varint(3, 1<<31-1), `7e-2147483647`},
		{"confluent/type/variant", "confluent.type.Variant", nested(2, "a"), `{"value":"YQ=="}`},
		{"confluent/meta", "confluent.Meta", nested(1, "a"), `{"doc":"a"}`},
		{"google/type/date", "google.type.Date", varint(1, 2024) + varint(2, 2) + varint(3, 29), `"2024-02-29"`},
		{"google/type/date", "google.type.Date", varint(2, 2) + varint(3, 29), `{"month":2,"day":29}`},
		{"google/type/timeofday", "google.type.TimeOfDay", varint(1, 9) + varint(4, 5e8), `"09:00:00.5"`},
		{"google/type/timeofday", "google.type.TimeOfDay", varint(1, 24), `{"hours":24}`},
		{"google/type/color", "google.type.Color", nested(4), `{"alpha":0}`},
		{"google/type/datetime", "google.type.DateTime", nested(8, varint(1, 60)), `{"utc_offset":"60s"}`},
		{"google/type/interval", "google.type.Interval", nested(1), `{"start_time":"1970-01-01T00:00:00Z"}`},
		{"google/type/decimal", "google.type.Decimal", nested(1, "1.5"), `{"value":"1.5"}`},
		{"google/type/expr", "google.type.Expr", nested(2, "t"), `{"title":"t"}`},
		{"google/type/fraction", "google.type.Fraction", varint(2, 3), `{"denominator":"3"}`},
		{"google/type/latlng", "google.type.LatLng", "", `{}`},
		{"google/type/phone_number", "google.type.PhoneNumber", nested(2, nested(2, "112")), `{"short_code":{"number":"112"}}`},
		{"google/type/postal_address", "google.type.PostalAddress", nested(9, "a"), `{"address_lines":["a"]}`},
		{"google/type/quaternion", "google.type.Quaternion", "", `{}`},
		{"google/type/calendar_period", "repeated google.type.CalendarPeriod", "\x07", `["YEAR"]`},
		{"google/type/dayofweek", "repeated google.type.DayOfWeek", "\x07", `["SUNDAY"]`},
		{"google/type/month", "repeated google.type.Month", "\x07", `["JULY"]`},
		{"google/protobuf/api", "google.protobuf.Api", nested(5, nested(1, "a")) + varint(7, 1), `{"source_context":{"file_name":"a"},"syntax":"SYNTAX_PROTO3"}`},
	} {
		schema := fmt.Sprintf(proto3+`import "%s.proto"; message M { %s f = 1; }`, c.path, c.kind)
		f.shows(registry.Protobuf, schema, "\x00"+nested(1, c.payload), `{"f":`+c.want+`}`)
	}
}

func TestProtobufIsShownAsProtojsonShowsIt(t *testing.T) {
	f := newRegistry(t)
	document := must(structpb.NewStruct(map[string]any{"a": []any{nil, 1.5, "é", true}}))
	inner := &typepb.Option{Name: "inner", Value: must(anypb.New(must(anypb.New(document))))}
	for _, m := range []proto.Message{
		&typepb.Option{Value: must(anypb.New(inner))},
		&typepb.Option{Value: &anypb.Any{}},
		&typepb.Field{Kind: typepb.Field_TYPE_BOOL, Cardinality: 99, Number: -1, Packed: true},
	} {
		described := protodesc.ToFileDescriptorProto(m.ProtoReflect().Descriptor().ParentFile())
		described.Dependency = append(described.Dependency, "google/protobuf/struct.proto")
		indexes := string([]byte{2, byte(2 * m.ProtoReflect().Descriptor().Index())})
		want := strings.ReplaceAll(string(must(protojson.MarshalOptions{UseProtoNames: true}.Marshal(m))), " ", "")
		f.shows(registry.Protobuf, base64.StdEncoding.EncodeToString(must(proto.Marshal(described))), indexes+string(must(proto.Marshal(m))), want)
	}
}

func TestProtobufIsSentByItsSourceText(t *testing.T) {
	f := newRegistry(t)
	f.add("shop/money.proto", registry.Protobuf, file("shop/money.proto"))
	prefix := f.add("t-value", registry.Protobuf, file("shop/order.proto"), sr.SchemaReference{Name: "shop/money.proto", Subject: "shop/money.proto", Version: 1})
	says(t, failure(protoOrders(f.client, registry.Options{}).Prepare(t.Context(), serde.Target{Topic: "t"})), "protobuf.FromSource")

	source := must(protobuf.ReadSource(os.DirFS("."), "shop/order.proto"))
	orders := must(protobuf.FromSource[shop.Order](f.client, source, registry.Options{}))
	value := encode(t, orders, "t", sampleProto())
	rig.Equal(t, "the prefix", value[:7], prefix+"\x02\x02")
	rig.Equal(t, "as JSON", string(must(decode(t, anyjson.New(f.client), value))), protoJSON)

	says(t, failure(protobuf.FromSource[shop.Order](f.client, source.References[0].Schema, always)), "has no message shop.Order")
	says(t, failure(protobuf.FromSource[shop.Order](f.client, registry.Schema{Text: source.Text}, always)), `import "shop/money.proto" is not among`)
	files := fstest.MapFS{"a.proto": {Data: []byte(`import "b.proto";`)}, "loop.proto": {Data: []byte(`import "loop.proto";`)}}
	says(t, failure(protobuf.ReadSource(files, "a.proto")), "an import of a.proto: open b.proto")
	says(t, failure(protobuf.ReadSource(files, "loop.proto")), "imports itself")
}

func TestProtobufIsNotSentByASchemaThatWouldMisreadIt(t *testing.T) {
	for fields, refusal := range map[string]string{
		`int64 id = 1;`:                                    `its field 1 of shop.Order is "int64 id", and the Go type's is "string id"`,
		`Line lines = 3; message Line {}`:                  `"repeated message lines"`,
		`Sum total = 2; message Sum { sint64 cents = 1; }`: `"sint64 cents"`,
	} {
		f := newRegistry(t)
		f.add("t-value", registry.Protobuf, proto3+`package shop; message Order {`+fields+`}`)
		says(t, failure(protoOrders(f.client, registry.Options{Latest: true}).Prepare(t.Context(), serde.Target{Topic: "t"})), refusal)
	}
}
