// Package serde_test tests typed handlers, senders and the registry's formats, through the public API.
package serde_test

import (
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/sr"
	"github.com/twmb/franz-go/pkg/sr/srfake"
	"go.uber.org/goleak"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/troupe-go/troupe"
	"github.com/troupe-go/troupe/internal/rig"
	"github.com/troupe-go/troupe/serde"
	"github.com/troupe-go/troupe/serde/avro"
	"github.com/troupe-go/troupe/serde/jsonschema"
	"github.com/troupe-go/troupe/serde/protobuf"
	"github.com/troupe-go/troupe/serde/registry"
	"github.com/troupe-go/troupe/test/serde/shop"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

type money struct {
	Cents    int64  `avro:"cents" json:"cents"`
	Currency string `avro:"currency" json:"currency"`
}

type line struct {
	SKU   string `avro:"sku" json:"sku"`
	Count int32  `avro:"count" json:"count"`
}

type order struct {
	ID     string            `avro:"id" json:"id"`
	Total  money             `avro:"total" json:"total"`
	Lines  []line            `avro:"lines" json:"lines"`
	Note   *string           `avro:"note" json:"note"`
	Labels map[string]string `avro:"labels" json:"labels"`
	Placed time.Time         `avro:"placed" json:"placed"`
}

// sample has a number that a float64 cannot hold, and text beyond ASCII.
func sample() order {
	return order{
		ID: "o-1", Total: money{1<<53 + 1, "EUR"}, Lines: []line{{"tea", 2}, {"cup", -1}}, Note: new("für Zoë ☕"),
		Labels: map[string]string{"via": "web"}, Placed: time.UnixMilli(1700000000123).UTC(),
	}
}

func sampleProto() *shop.Order {
	o := sample()
	return &shop.Order{
		Id: o.ID, Total: &shop.Money{Cents: o.Total.Cents, Currency: o.Total.Currency},
		Lines: []*shop.Order_Line{{Sku: "tea", Count: 2}, {Sku: "cup", Count: -1}},
		Note:  o.Note, Labels: o.Labels, Placed: timestamppb.New(o.Placed),
	}
}

// fakeRegistry is a registry on loopback, and a client of it.
type fakeRegistry struct {
	*srfake.Registry
	t        testing.TB
	url      string
	client   *registry.Client
	requests atomic.Int32
	// fault, while it is set, answers in the registry's place.
	fault atomic.Pointer[http.HandlerFunc]
}

func newRegistry(t testing.TB, opts ...srfake.Option) *fakeRegistry {
	f := &fakeRegistry{Registry: srfake.NewRegistry(opts...), t: t}
	server := httptest.NewServer(f)
	t.Cleanup(server.Close)
	f.url = server.URL
	f.client = connect(t, registry.Config{URLs: []string{f.url}})
	return f
}

func (f *fakeRegistry) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	f.requests.Add(1)
	if fault := f.fault.Load(); fault != nil {
		(*fault)(w, r)
		return
	}
	f.Handler().ServeHTTP(w, r)
}

func (f *fakeRegistry) fail(h http.HandlerFunc) { f.fault.Store(&h) }

// add registers a schema as another client would, and returns its values' prefix.
func (f *fakeRegistry) add(subject string, kind registry.Type, text string, refs ...sr.SchemaReference) string {
	f.t.Helper()
	id, _, err := f.RegisterSchema(subject, sr.Schema{Schema: text, Type: kind, References: refs})
	rig.Is(f.t, err, nil)
	return string([]byte{0, 0, 0, byte(id >> 8), byte(id)})
}

func status(code int, body string) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) { http.Error(w, body, code) }
}

func connect(t testing.TB, cfg registry.Config) *registry.Client {
	cfg.Backoff.Min = time.Millisecond
	if cfg.Wait == 0 {
		cfg.Wait = time.Minute
	}
	c := must(registry.New(cfg))
	t.Cleanup(c.Close)
	return c
}

var always = registry.Options{Register: registry.Always}

func file(path string) string { return string(must(os.ReadFile(path))) }

func orderSchema(extension, reference string) registry.Schema {
	return registry.Schema{Text: file("testdata/order" + extension), References: []registry.Reference{
		{Name: reference, Schema: registry.Schema{Text: file("testdata/money" + extension)}},
	}}
}

func avroOrders(c *registry.Client, options registry.Options) serde.Codec[order] {
	return must(avro.New[order](c, orderSchema(".avsc", "shop.Money"), options))
}

func jsonOrders(c *registry.Client, options registry.Options, validate bool) serde.Codec[order] {
	return must(jsonschema.New[order](c, orderSchema(".json", "money.json"), jsonschema.Options{Options: options, Validate: validate}))
}

func protoOrders(c *registry.Client, options registry.Options) serde.Codec[*shop.Order] {
	return must(protobuf.New[shop.Order](c, options))
}

func encode[T any](t testing.TB, e serde.Encoder[T], topic string, v T) string {
	t.Helper()
	prepared, err := e.Prepare(t.Context(), serde.Target{Topic: topic})
	rig.Is(t, err, nil)
	b, err := prepared(v)
	rig.Is(t, err, nil)
	return string(b)
}

func decode[T any](t testing.TB, d serde.Decoder[T], value string, headers ...troupe.Header) (T, error) {
	return serde.Decode(t.Context(), d, troupe.Record{Value: []byte(value), Headers: troupe.NewHeaders(headers...)})
}

func failure[T any](_ T, err error) error { return err }

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func says(t testing.TB, err error, want string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), want) {
		t.Fatalf("got the error %v, want one that says %q", err, want)
	}
}
