package serde_test

import (
	"encoding/hex"
	"encoding/json"
	"errors"
	"net/http"
	"os/exec"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/sr"
	"google.golang.org/protobuf/proto"

	"github.com/troupe-go/troupe"
	"github.com/troupe-go/troupe/internal/rig"
	"github.com/troupe-go/troupe/serde"
	"github.com/troupe-go/troupe/serde/anyjson"
	"github.com/troupe-go/troupe/serde/avro"
	"github.com/troupe-go/troupe/serde/jsonschema"
	"github.com/troupe-go/troupe/serde/protobuf"
	"github.com/troupe-go/troupe/serde/registry"
	"github.com/troupe-go/troupe/test/serde/shop"
)

// The sample in each format's own JSON.
const (
	sampleLines = `"lines":[{"sku":"tea","count":2},{"sku":"cup","count":-1}],"note":"für Zoë ☕","labels":{"via":"web"},`
	plainJSON   = `{"id":"o-1","total":{"cents":9007199254740993,"currency":"EUR"},` + sampleLines + `"placed":"2023-11-14T22:13:20.123Z"}`
	protoJSON   = `{"id":"o-1","total":{"cents":"9007199254740993","currency":"EUR"},` + sampleLines + `"placed":"2023-11-14T22:13:20.123Z"}`
)

func TestEachFormatRoundTripsWithItsReferencesAndShowsAsJSON(t *testing.T) {
	f := newRegistry(t)
	a, j, p := avroOrders(f.client, always), jsonOrders(f.client, always, true), protoOrders(f.client, always)
	av, jv, pv := encode(t, a, "a", sample()), encode(t, j, "j", sample()), encode(t, p, "p", sampleProto())
	rig.Equal(t, "Avro", must(decode(t, a, av)), sample())
	rig.Equal(t, "JSON", must(decode(t, j, jv)), sample())
	rig.Equal(t, "Protobuf is the same", proto.Equal(must(decode(t, p, pv)), sampleProto()), true)
	for value, want := range map[string]string{av: plainJSON, jv: plainJSON, pv: protoJSON} {
		rig.Equal(t, "as JSON", string(must(decode(t, anyjson.New(f.client), value))), want)
	}
	rig.Is(t, failure(decode(t, anyjson.New(f.client), "plain")), registry.ErrNotFramed)
	says(t, failure(decode(t, a, pv)), "its type is PROTOBUF, and this decoder reads AVRO")
}

func TestASchemaIsFoundByGUIDInThePrefixOrAHeader(t *testing.T) {
	f := newRegistry(t)
	guid := func(subject string) string {
		stored, _ := f.GetSchema(subject, 1)
		return "\x01" + string(must(hex.DecodeString(strings.ReplaceAll(stored.GUID, "-", ""))))
	}
	header := func(key, value string) troupe.Header { return troupe.Header{Key: key, Value: []byte(value)} }
	a, p := avroOrders(f.client, always), protoOrders(f.client, always)
	av, pv := encode(t, a, "a", sample())[5:], encode(t, p, "p", sampleProto())[5:]

	rig.Equal(t, "in the prefix", must(decode(t, a, guid("a-value")+av)), sample())
	rig.Equal(t, "in a header", must(decode(t, a, av, header("__value_schema_id", guid("a-value")))), sample())
	r := troupe.Record{Key: []byte(av), Value: []byte(pv[2:]), Headers: troupe.NewHeaders(
		header("__key_schema_id", guid("a-value")), header("__value_schema_id", guid("p-value")+pv[:2]))}
	rig.Equal(t, "the key", must(serde.DecodeKey(t.Context(), a, r)), sample())
	rig.Equal(t, "the value", must(serde.Decode(t.Context(), p, r)).GetId(), "o-1")

	r.Key, r.Headers = []byte(guid("a-value")+av), r.Headers.Without("__key_schema_id")
	rig.Equal(t, "a prefixed key beside a value's header", must(serde.DecodeKey(t.Context(), a, r)), sample())
}

func TestAvroResolvesTheWritersSchemaAgainstTheReaders(t *testing.T) {
	f := newRegistry(t)
	type user struct {
		Age  int64  `avro:"age"`
		Name string `avro:"name"`
		Tier string `avro:"tier"`
	}
	own := record("User", `{"name":"age","type":"long"},{"name":"name","aliases":["login"],"type":"string"},{"name":"tier","type":"string","default":"free"}`)
	users := must(avro.New[user](f.client, registry.Schema{Text: "\ufeff" + own + "\r\n"}, always))

	old := f.add("users", registry.Avro, record("User", `{"name":"login","type":"string"},{"name":"gone","type":"boolean"},{"name":"age","type":"int"}`)) + "\x04al\x01\x54"
	rig.Equal(t, "resolved", must(decode(t, users, old)), user{42, "al", "free"})
	rig.Equal(t, "without a reader's schema", must(decode(t, must(avro.New[user](f.client, registry.Schema{}, always)), old)), user{Age: 42})
	says(t, failure(decode(t, users, old+"x")), "1 bytes follow")
	says(t, failure(decode(t, users, f.add("users", registry.Avro, record("User", `{"name":"name","type":"string"}`))+"\x00")), "cannot be resolved")
	says(t, failure(avro.New[money](f.client, registry.Schema{Text: own}, always)), "does not cover")
}

func TestAvroThatIsJustBytesHasNoLength(t *testing.T) {
	blobs := must(avro.New[[]byte](newRegistry(t).client, registry.Schema{Text: `"bytes"`}, always))
	value := encode(t, blobs, "blobs", []byte("raw"))
	rig.Equal(t, "written", value[5:], "raw")
	rig.Equal(t, "read", string(must(decode(t, blobs, value))), "raw")
}

func TestProtobufIndexesMustNameTheExpectedMessage(t *testing.T) {
	f := newRegistry(t)
	// Another version of the file, as source text, with Order first and a field that we lack.
	prefix := f.add("orders", registry.Protobuf, `syntax = "proto3"; package shop; import "confluent/meta.proto";
		message Order { string id = 1 [(confluent.field_meta).doc = "x"]; int32 extra = 9; message Line { string sku = 1; } }
		message Refund { string order_id = 1; }`)
	orders, lines := protoOrders(f.client, always), must(protobuf.New[shop.Order_Line](f.client, always))
	const payload = "\x0a\x01x\x48\x07"
	rig.Equal(t, "by the short form", must(decode(t, orders, prefix+"\x00"+payload)).GetId(), "x")
	rig.Equal(t, "by the long form", must(decode(t, orders, prefix+"\x02\x00"+payload)).GetId(), "x")
	rig.Equal(t, "nested", must(decode(t, lines, prefix+"\x04\x00\x00"+payload)).GetSku(), "x")
	rig.Equal(t, "as JSON", string(must(decode(t, anyjson.New(f.client), prefix+"\x00"+payload))), `{"id":"x","extra":7}`)
	says(t, failure(decode(t, orders, prefix+"\x02\x02"+payload)), "is a shop.Refund, and this decoder reads shop.Order")
	says(t, failure(decode(t, must(protobuf.New[shop.Money](f.client, always)), prefix+"\x00"+payload)), "is a shop.Order")
	says(t, failure(decode(t, orders, prefix+"\x02\x08"+payload)), "name no message")
	says(t, failure(decode(t, orders, prefix)), "indexes are malformed")
	rig.Equal(t, "our own indexes", encode(t, lines, "lines", &shop.Order_Line{})[5:], "\x04\x02\x00")
}

func TestProtobufSourceShowsAsJSONOrNamesTheTypeThatIsMissing(t *testing.T) {
	f := newRegistry(t)
	show := anyjson.New(f.client)
	f.add("money", registry.Protobuf, file("shop/money.proto"))
	prefix := f.add("orders", registry.Protobuf, file("shop/order.proto"), sr.SchemaReference{Name: "shop/money.proto", Subject: "money", Version: 1})
	rig.Equal(t, "as JSON", string(must(decode(t, show, prefix+"\x02\x02"+string(must(proto.Marshal(sampleProto())))))), protoJSON)

	prefix = f.add("prices", registry.Protobuf, `syntax = "proto3"; import "bank/money.proto"; message Price { bank.Money amount = 1; }`)
	says(t, failure(decode(t, show, prefix+"\x00\x0a\x02\x10\x05")), "bank.Money")
}

func TestJSONSchemaValidatesOnlyWhenAsked(t *testing.T) {
	f := newRegistry(t)
	lax, strict := jsonOrders(f.client, always, false), jsonOrders(f.client, always, true)
	bad := sample()
	bad.Total.Currency = "euros"
	value := encode(t, lax, "orders", bad)
	rig.Equal(t, "unchecked", must(decode(t, lax, value)), bad)
	says(t, failure(decode(t, strict, value)), "money.json#/properties/currency/pattern")
	says(t, failure(must(strict.Prepare(t.Context(), serde.Target{Topic: "orders"}))(bad)), "currency/pattern")
}

func TestAJSONSchemaReachesOnlyItsOwnReferences(t *testing.T) {
	f, elsewhere := newRegistry(t), newRegistry(t)
	elsewhere.fail(status(http.StatusOK, "{}"))
	numbers := must(jsonschema.New[int](f.client, registry.Schema{}, jsonschema.Options{Validate: true}))
	for _, target := range []string{elsewhere.url + "/n.json", "file://" + t.TempDir() + "/n.json"} {
		says(t, failure(decode(t, numbers, f.add("open", registry.JSON, `{"$ref":"`+target+`"}`)+"1")), "not among the schema's references")
	}
	f.add("n", registry.JSON, `{"minimum":5}`)
	prefix := f.add("closed", registry.JSON, `{"$id":"`+elsewhere.url+`/a/root.json","allOf":[{"$ref":"n.json"}]}`, sr.SchemaReference{Name: "n.json", Subject: "n", Version: 1})
	rig.Equal(t, "valid", must(decode(t, numbers, prefix+"5")), 5)
	says(t, failure(decode(t, numbers, prefix+"4")), "minimum")
	rig.Equal(t, "requests elsewhere", elsewhere.requests.Load(), 0)
}

func TestErrorsNeverQuoteARecord(t *testing.T) {
	f := newRegistry(t)
	const secret = "4111222233334444"
	type card struct {
		Kind   string          `avro:"kind"`
		Limits map[string]int8 `avro:"limits"`
	}
	const cardSchema = `{"type":"record","name":"Card","fields":[
		{"name":"kind","type":{"type":"enum","name":"Kind","symbols":["A"]}},{"name":"limits","type":{"type":"map","values":"long"}}]}`
	cards := must(avro.New[card](f.client, registry.Schema{Text: cardSchema}, always))
	wide := must(avro.New[map[string]any](f.client, registry.Schema{Text: cardSchema}, always))
	overflow := encode(t, wide, "cards", map[string]any{"kind": "A", "limits": map[string]int64{secret: 4111222233334444}})
	j, p, plain := jsonOrders(f.client, always, true), protoOrders(f.client, always), serde.JSON[order]()
	jp, pp := encode(t, j, "j", sample())[:5], encode(t, p, "p", sampleProto())[:7]

	for name, err := range map[string]error{
		"JSON syntax":     failure(decode(t, plain, `{"id":x`+secret)),
		"JSON overflow":   failure(decode(t, serde.JSON[map[string]int8](), `{"`+secret+`":`+secret+`}`)),
		"JSON time":       failure(decode(t, plain, `{"placed":"`+secret+`"}`)),
		"JSON framed":     failure(decode(t, plain, jp+secret)),
		"JSON line":       failure(decode(t, serde.Lines(plain), "{}\n"+secret)),
		"JSON encoding":   failure(must(serde.JSON[json.Number]().Prepare(t.Context(), serde.Target{}))("x" + secret)),
		"schema pattern":  failure(decode(t, j, jp+`{"id":"","total":{"currency":"`+secret+`"}}`)),
		"schema map key":  failure(decode(t, j, jp+`{"id":"","total":{},"labels":{"`+secret+`":"`+secret+secret+`"}}`)),
		"Avro overflow":   failure(decode(t, cards, overflow)),
		"Avro cut short":  failure(decode(t, wide, overflow[:len(overflow)-3])),
		"Avro symbol":     failure(must(cards.Prepare(t.Context(), serde.Target{Topic: "cards"}))(card{Kind: secret})),
		"Protobuf string": failure(decode(t, p, pp+"\x0a\x11\xff"+secret)),
		"no prefix":       failure(decode(t, p, secret)),
		"shown as JSON":   failure(decode(t, anyjson.New(f.client), jp+"x"+secret)),
	} {
		if err == nil || strings.Contains(err.Error(), "4111") || strings.Contains(err.Error(), "'x'") || errors.Is(err, serde.ErrUnavailable) {
			t.Errorf("%s: %v", name, err)
		}
		t.Logf("%s: %v", name, err)
	}
}

func TestAFormatLinksNoOtherFormatsLibrary(t *testing.T) {
	// Protobuf's runtime comes with the actor library, so its parser stands for that format.
	libraries := map[string]string{"serde/avro": "twmb/avro", "serde/protobuf": "protocompile", "serde/jsonschema": "santhosh-tekuri"}
	for _, pkg := range []string{"serde", "serde/registry", "serde/avro", "serde/protobuf", "serde/jsonschema"} {
		deps := string(must(exec.CommandContext(t.Context(), "go", "list", "-deps", "../../"+pkg).Output()))
		for owner, library := range libraries {
			rig.Equal(t, pkg+" links "+library, strings.Contains(deps, library), pkg == owner)
		}
	}
}

func TestAReferenceMayBeginWithAByteOrderMark(t *testing.T) {
	f := newRegistry(t)
	a, j := orderSchema(".avsc", "shop.Money"), orderSchema(".json", "money.json")
	for _, text := range []*string{&a.Text, &a.References[0].Text, &j.Text, &j.References[0].Text} {
		*text = "\ufeff" + *text
	}
	for name, codec := range map[string]serde.Codec[order]{
		"shop.Money": must(avro.New[order](f.client, a, always)),
		"money.json": must(jsonschema.New[order](f.client, j, jsonschema.Options{Options: always})),
	} {
		rig.Equal(t, "the order", must(decode(t, codec, encode(t, codec, name, sample()))), sample())
		for _, subject := range []string{name, name + "-value"} {
			stored, _ := f.GetSchema(subject, 1)
			rig.Equal(t, subject+" is registered as JSON", json.Valid([]byte(stored.Schema.Schema)), true)
		}
	}
}
