package serde_test

import (
	"context"
	"encoding/json"
	"slices"
	"testing"
	"time"

	gojson "github.com/goccy/go-json"
	avrolib "github.com/twmb/avro"
	"google.golang.org/protobuf/proto"

	"github.com/troupe-go/troupe"
	"github.com/troupe-go/troupe/serde"
	"github.com/troupe-go/troupe/test/serde/shop"
)

// BenchmarkTypedDecoding compares a typed handler with one that is given the bare
// payload and calls the codec's library itself.
func BenchmarkTypedDecoding(b *testing.B) {
	c := newRegistry(b).client
	fromJSON := func(payload []byte) (o order, err error) { return o, gojson.Unmarshal(payload, &o) }
	standard := func(payload []byte) (o order, err error) { return o, json.Unmarshal(payload, &o) }
	b.Run("json-beside-encoding-json", func(b *testing.B) { compare(b, serde.JSON[order](), sample(), 0, standard) })
	b.Run("json", func(b *testing.B) { compare(b, serde.JSON[order](), sample(), 0, fromJSON) })
	b.Run("jsonschema", func(b *testing.B) { compare(b, jsonOrders(c, always, false), sample(), 5, fromJSON) })
	b.Run("avro", func(b *testing.B) {
		var named avrolib.SchemaCache
		must(named.Parse(file("testdata/money.avsc")))
		schema := must(named.Parse(file("testdata/order.avsc")))
		compare(b, avroOrders(c, always), sample(), 5, func(payload []byte) (o order, err error) {
			_, err = schema.Decode(payload, &o)
			return o, err
		})
	})
	b.Run("protobuf", func(b *testing.B) {
		compare(b, protoOrders(c, always), sampleProto(), 7, func(payload []byte) (*shop.Order, error) {
			o := new(shop.Order)
			return o, proto.Unmarshal(payload, o)
		})
	})
}

func BenchmarkJSONEncoding(b *testing.B) {
	for name, encode := range map[string]serde.EncoderFunc[order]{
		"serde":         must(serde.JSON[order]().Prepare(b.Context(), serde.Target{})),
		"encoding-json": func(o order) ([]byte, error) { return json.Marshal(&o) },
	} {
		b.Run(name, func(b *testing.B) {
			o := sample()
			for b.Loop() {
				must(encode(o))
			}
		})
	}
}

// compare runs the two in short turns and takes medians, so that noise falls on both alike.
func compare[T any](b *testing.B, codec serde.Codec[T], v T, prefix int, library func([]byte) (T, error)) {
	const turn = 200
	framed := troupe.Record{Topic: "orders", Value: []byte(encode(b, codec, b.Name(), v))}
	bare := troupe.Record{Topic: "orders", Value: framed.Value[prefix:]}
	kept := new(T)
	typed := serde.RecordFunc(codec, func(_ context.Context, r serde.Record[T]) error {
		*kept = r.Value
		return nil
	})
	direct := func(_ context.Context, r troupe.Record) (err error) {
		*kept, err = library(r.Value)
		return err
	}
	var ours, theirs []float64
	for b.Loop() {
		ours = append(ours, timed(b, turn, typed, framed))
		theirs = append(theirs, timed(b, turn, direct, bare))
	}
	median := func(times []float64) float64 { return slices.Sorted(slices.Values(times))[len(times)/2] }
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(median(theirs), "library-ns")
	b.ReportMetric(median(ours), "typed-ns")
	b.ReportMetric(100*(median(ours)/median(theirs)-1), "overhead-%")
}

//go:noinline
func timed(b *testing.B, n int, handle func(context.Context, troupe.Record) error, r troupe.Record) float64 {
	ctx, start := b.Context(), time.Now()
	for range n {
		if err := handle(ctx, r); err != nil {
			b.Fatal(err)
		}
	}
	return float64(time.Since(start)) / float64(n)
}
