package serde_test

import (
	"crypto/rand"
	"encoding/binary"
	"os"
	"reflect"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/sr"
	"google.golang.org/protobuf/proto"

	"github.com/troupe-go/troupe"
	"github.com/troupe-go/troupe/internal/rig"
	"github.com/troupe-go/troupe/serde"
	"github.com/troupe-go/troupe/serde/anyjson"
	"github.com/troupe-go/troupe/serde/protobuf"
	"github.com/troupe-go/troupe/serde/registry"
	"github.com/troupe-go/troupe/test/serde/shop"
)

// realRegistry returns the URL of a registry that tests share, and a client of it.
func realRegistry(t *testing.T) (string, *registry.Client) {
	url := os.Getenv("TROUPE_TEST_REGISTRY")
	if url == "" {
		t.Skip("needs a real registry: set TROUPE_TEST_REGISTRY to what `scripts/registry start` prints")
	}
	return url, connect(t, registry.Config{URLs: []string{url}, Timeout: time.Minute})
}

// roundTrip registers a schema, sends by it in each way that needs no right to write, and reads what it sent.
func roundTrip[T any](t *testing.T, codec func(*registry.Client, registry.Options) serde.Codec[T], v T, shown string, same func(T) bool) {
	_, client := realRegistry(t)
	topic := rand.Text()
	says(t, failure(codec(client, registry.Options{}).Prepare(t.Context(), serde.Target{Topic: topic})), "register it")
	value := encode(t, codec(client, always), topic, v)
	id := int(binary.BigEndian.Uint32([]byte(value[1:5])))
	for _, options := range []registry.Options{{}, {Register: registry.IfSubjectMissing}, {ID: id}, {Latest: true}} {
		rig.Equal(t, "the bytes", encode(t, codec(client, options), topic, v), value)
	}
	r := troupe.Record{Topic: topic, Value: []byte(value)}
	rig.Equal(t, "it is read back", same(must(serde.Decode(t.Context(), codec(client, registry.Options{}), r))), true)
	rig.Equal(t, "as JSON", string(must(serde.Decode(t.Context(), anyjson.New(client), r))), shown)
}

func TestEachFormatGoesThroughARealRegistry(t *testing.T) {
	sameOrder := func(o order) bool { return reflect.DeepEqual(o, sample()) }
	sameProto := func(o *shop.Order) bool { return proto.Equal(o, sampleProto()) }
	validated := func(c *registry.Client, o registry.Options) serde.Codec[order] { return jsonOrders(c, o, true) }
	fromSource := func(c *registry.Client, o registry.Options) serde.Codec[*shop.Order] {
		return must(protobuf.FromSource[shop.Order](c, must(protobuf.ReadSource(os.DirFS("."), "shop/order.proto")), o))
	}
	t.Run("Avro", func(t *testing.T) { roundTrip(t, avroOrders, sample(), plainJSON, sameOrder) })
	t.Run("JSON Schema", func(t *testing.T) { roundTrip(t, validated, sample(), plainJSON, sameOrder) })
	t.Run("Protobuf descriptor", func(t *testing.T) { roundTrip(t, protoOrders, sampleProto(), protoJSON, sameProto) })
	t.Run("Protobuf source", func(t *testing.T) { roundTrip(t, fromSource, sampleProto(), protoJSON, sameProto) })
}

func TestARealRegistryGainsNoVersionUnderIfSubjectMissing(t *testing.T) {
	url, client := realRegistry(t)
	admin, topic := must(sr.NewClient(sr.URLs(url))), rand.Text()
	codec := longs(client, registry.Options{Register: registry.IfSubjectMissing})
	must(admin.RegisterSchema(t.Context(), topic+"-value", sr.Schema{Schema: `"int"`}, -1, -1))
	says(t, failure(codec.Prepare(t.Context(), serde.Target{Topic: topic})), "not one of its versions")
	must(codec.Prepare(t.Context(), serde.Target{Topic: topic, Key: true}))
	for _, subject := range []string{topic + "-value", topic + "-key"} {
		rig.Equal(t, "the versions of "+subject, must(admin.SubjectVersions(t.Context(), subject)), []int{1})
	}
}

func TestARealRegistryHasNoSchemaForAStrayPrefix(t *testing.T) {
	_, client := realRegistry(t)
	for _, value := range []string{"\x00\x70\x00\x00\x00", "\x01not a schema's GUID"} {
		rig.Is(t, failure(decode(t, anyjson.New(client), value)), registry.ErrUnknownSchema)
	}
}
