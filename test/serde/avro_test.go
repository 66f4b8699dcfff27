package serde_test

import (
	"encoding/binary"
	"encoding/json"
	"fmt"
	"math"
	"math/big"
	"net/http"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/sr"

	"github.com/troupe-go/troupe/internal/rig"
	"github.com/troupe-go/troupe/serde"
	"github.com/troupe-go/troupe/serde/anyjson"
	"github.com/troupe-go/troupe/serde/avro"
	"github.com/troupe-go/troupe/serde/registry"
)

func long(n int64) string   { return string(binary.AppendVarint(nil, n)) }
func sized(s string) string { return long(int64(len(s))) + s }

func record(name string, fields ...string) string {
	return `{"type":"record","name":"` + name + `","fields":[` + strings.Join(fields, ",") + `]}`
}

// unchecked returns a client of a registry that holds any schema, and the prefix of its values.
func unchecked(t *testing.T, schema string) (*registry.Client, string) {
	f := newRegistry(t)
	f.fail(status(http.StatusOK, string(must(json.Marshal(sr.SubjectSchema{ID: 1, Schema: sr.Schema{Schema: schema}})))))
	return f.client, "\x00\x00\x00\x00\x01"
}

type row struct {
	ID int64 `avro:"id"`
}

const idField = `{"name":"id","type":"long"}`

func TestAvroIsReadLenientlyAndRegisteredStrictly(t *testing.T) {
	for _, c := range []struct{ field, bytes, shown string }{
		{`{"name":"x","type":{"type":"enum","name":"E","namespace":"eu-db.1shop","symbols":["A"]}}`, long(0), `"A"`},
		{`{"name":"x","type":{"type":"enum","name":"a..E","symbols":["in stock",""]}}`, long(0), `"in stock"`},
		{`{"name":"x","type":{"type":"record","name":"R","fields":[{"name":"unit price","type":"int"}]}}`, long(1), `{"unit price":1}`},
		{`{"name":"x","type":"string","default":null}`, sized("a"), `"a"`},
		{`{"name":"x","type":{"type":"array","items":{"type":"record","name":"R","fields":[{"name":"default","type":["null","int"],"default":"null"}]}},"default":{}}`, long(1) + long(0) + long(0), `[{"default":null}]`},
		{`{"name":"x","type":"int","order":"ASCENDING"}`, long(1), `1`},
		{`{"name":"x","type":"int","aliases":["id"]}`, long(1), `1`},
		{`{"name":"x", /* a "comment" */ "type":"int","doc":"see http://a/*"} // another` + "\n", long(1), `1`},
		{`{"name":"x","type":{"type":"bytes","logicalType":"decimal","scale":2}}`, sized("a"), `"a"`},
		{`{"name":"x","type":{"type":"fixed","name":"F","size":1,"logicalType":"decimal","precision":3}}`, "a", `"a"`},
		{`{"name":"x","type":{"type":"bytes","logicalType":"decimal","precision":4,"scale":2},"default":0}`, sized("\x04\xd2"), `12.34`},
	} {
		schema := record("Row", idField, c.field)
		client, prefix := unchecked(t, schema)
		value := prefix + long(7) + c.bytes
		for _, own := range []string{"", record("Row", idField)} {
			got, err := decode(t, must(avro.New[row](client, registry.Schema{Text: own}, always)), value)
			rig.Equal(t, fmt.Sprint(c.field, ": ", err), got.ID, 7)
		}
		shown, err := decode(t, anyjson.New(client), value)
		rig.Equal(t, fmt.Sprint(c.field, ": ", err), string(shown), `{"id":7,"x":`+c.shown+`}`)
		says(t, failure(avro.New[any](client, registry.Schema{Text: schema}, always)), "parse the Avro schema")
	}
}

func TestAvroReferencesMayEachDefineATypeThatTheyShare(t *testing.T) {
	f := newRegistry(t)
	holder := func(name, symbols string) sr.SchemaReference {
		f.add(name, registry.Avro, record(name, `{"name":"k","type":{"type":"enum","name":"Kind","doc":"`+name+`","symbols":[`+symbols+`]}}`))
		return sr.SchemaReference{Name: name, Subject: name, Version: 1}
	}
	a, b, c := holder("p.A", `"X","Y"`), holder("p.B", `"X","Y"`), holder("p.C", `"Y","X"`)
	f.shows(registry.Avro, record("p.Both", `{"name":"a","type":"A"}`, `{"name":"b","type":"B"}`), long(0)+long(1), `{"a":{"k":"X"},"b":{"k":"Y"}}`, a, b)
	prefix := f.add("clash", registry.Avro, record("p.Both", `{"name":"a","type":"A"}`, `{"name":"c","type":"C"}`), a, c)
	says(t, failure(decode(t, anyjson.New(f.client), prefix+long(0)+long(1))), `"p.Kind"`)
}

func TestAvroRefusesOnlyTheValuesThatUseWhatTheReaderLacks(t *testing.T) {
	f := newRegistry(t)
	type item struct {
		State string   `avro:"state"`
		Note  string   `avro:"note"`
		Price *big.Rat `avro:"price"`
		Next  *item    `avro:"next"`
	}
	schema := func(name, symbols, note string, precision int) string {
		return record(name, `{"name":"state","type":{"type":"enum","name":"State","symbols":[`+symbols+`]}}`, `{"name":"note","type":`+note+`}`,
			fmt.Sprintf(`{"name":"price","type":{"type":"bytes","logicalType":"decimal","precision":%d,"scale":2}}`, precision),
			`{"name":"next","type":["null","`+name+`"]}`)
	}
	items := must(avro.New[item](f.client, registry.Schema{Text: schema("shop.Item", `"OPEN","DONE"`, `"string"`, 4)}, always))
	prefix := f.add("t", registry.Avro, schema("shop.Item", `"OPEN","HELD","DONE"`, `["null","string"]`, 9))
	done, note, price := long(2), long(1)+sized("a"), sized("\x04\xd2")
	got := must(decode(t, items, prefix+done+note+price+long(1)+long(0)+note+price+long(0)))
	rig.Equal(t, "the item", []string{got.State, got.Note, got.Price.FloatString(2), got.Next.State}, []string{"DONE", "a", "12.34", "OPEN"})
	for _, fields := range []string{long(1) + note + price, done + long(0) + price, done + note + sized("\x7f\xff")} {
		says(t, failure(decode(t, items, prefix+fields+long(0))), "than the reader's schema allows")
	}

	const maybe = `{"name":"n","type":["null","long"]}`
	paid, refunded, counts := record("Paid", maybe), record("Refunded", maybe), `{"type":"map","values":"long"}`
	for _, c := range []struct{ known, added, value string }{{paid, refunded, long(0)}, {counts, `"long"`, long(5)}, {counts, `"null"`, ""}} {
		events := must(avro.New[any](f.client, registry.Schema{Text: "[" + c.known + "]"}, always))
		prefix := f.add("events", registry.Avro, "["+c.added+","+c.known+"]")
		rig.Is(t, failure(decode(t, events, prefix+long(1)+long(0))), nil)
		says(t, failure(decode(t, events, prefix+long(0)+c.value)), "than the reader's schema allows")
	}

	rows := must(avro.New[row](f.client, registry.Schema{Text: record("shop.Row", idField)}, always))
	rig.Equal(t, "a record of another name", must(decode(t, rows, f.add("u", registry.Avro, record("db.Value", idField))+long(7))).ID, 7)
}

func TestAvroLogicalTypesAreShownAsPeopleWriteThem(t *testing.T) {
	f := newRegistry(t)
	for _, c := range []struct{ kind, bytes, want string }{
		{`"bytes","logicalType":"decimal","precision":9,"scale":2`, sized("\x04\xd2"), `12.34`},
		{`"bytes","logicalType":"decimal","precision":38,"scale":3`, sized("\x01\x00\x00\x00\x00\x00\x00\x00\x04"), `18446744073709551.620`},
		{`"fixed","name":"D","size":2,"logicalType":"decimal","precision":4,"scale":2`, "\xff\xfb", `-0.05`},
		{`"bytes","logicalType":"big-decimal"`, sized(sized("\x04\xd2") + long(1)), `123.4`},
		{`"int","logicalType":"date"`, long(19782), `"2024-02-29"`},
		{`"int","logicalType":"date"`, long(-1), `"1969-12-31"`},
		{`"int","logicalType":"time-millis"`, long(3_723_004), `"01:02:03.004"`},
		{`"int","logicalType":"time-millis"`, long(86_400_000), `86400000`},
		{`"long","logicalType":"time-micros"`, long(1), `"00:00:00.000001"`},
		{`"long","logicalType":"timestamp-micros"`, long(-1), `"1969-12-31T23:59:59.999999Z"`},
		{`"long","logicalType":"timestamp-nanos"`, long(1), `"1970-01-01T00:00:00.000000001Z"`},
		{`"long","logicalType":"timestamp-millis"`, long(math.MaxInt64), `9223372036854775807`},
		{`"long","logicalType":"local-timestamp-millis"`, long(1000), `"1970-01-01T00:00:01"`},
		{`"long","logicalType":"date"`, long(1), `1`},
		{`"fixed","name":"U","size":16,"logicalType":"uuid"`, "0123456789abcdef", `"30313233-3435-3637-3839-616263646566"`},
		{`"fixed","name":"P","size":12,"logicalType":"duration"`, "\x01\x00\x00\x00\x02\x00\x00\x00\x00\x00\x00\x00", `"P1M2D"`},
		{`"bytes"`, sized("\x04\xd2"), `"\u0004Ò"`},
		{`"float"`, "\xcd\xcc\xcc\x3d", `0.1`},
		{`"double"`, "\x00\x00\x00\x00\x00\x00\xf0\xff", `"-Infinity"`},
	} {
		// In a union, in a map, and in a record that holds itself.
		schema := record("R", `{"name":"m","type":{"type":"map","values":["string",{"type":`+c.kind+`}]}}`, `{"name":"a","type":["null","R"]}`)
		entry := long(1) + sized("k") + long(1) + c.bytes + long(0)
		f.shows(registry.Avro, schema, entry+long(1)+entry+long(0), fmt.Sprintf(`{"m":{"k":%[1]s},"a":{"m":{"k":%[1]s},"a":null}}`, c.want))
	}
}

func TestAvroIsSentInTheShapeOfTheSchemaThatItNames(t *testing.T) {
	type pair struct {
		A int64 `avro:"a"`
		B int64 `avro:"b"`
	}
	const a, b = `{"name":"a","type":"long"}`, `{"name":"b","type":"long"}`
	send := func(registered, own string) ([]byte, error) {
		client, _ := unchecked(t, registered)
		write, err := must(avro.New[pair](client, registry.Schema{Text: own}, registry.Options{Latest: true})).Prepare(t.Context(), serde.Target{Topic: "t"})
		if err != nil {
			return nil, err
		}
		return write(pair{1, 2})
	}
	for _, own := range []string{"", record("P", a, b)} {
		rig.Equal(t, "the fields", string(must(send(record("eu-db.P", b, a), own))[5:]), long(2)+long(1))
	}
	says(t, failure(send(record("P", a, `{"name":"b","type":"int"}`), record("P", a, b))), "cannot hold the values of the codec's schema")
	says(t, failure(send(record("P", a, b, idField), "")), "does not cover")
}
