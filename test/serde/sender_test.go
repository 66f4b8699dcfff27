package serde_test

import (
	"context"
	"net/http"
	"testing"

	"github.com/troupe-go/troupe"
	"github.com/troupe-go/troupe/internal/rig"
	"github.com/troupe-go/troupe/internal/testcluster"
	"github.com/troupe-go/troupe/serde"
	"github.com/troupe-go/troupe/serde/registry"
)

func sender[K, V any](r *rig.Rig, keys serde.Encoder[K], values serde.Encoder[V]) *serde.Sender[K, V] {
	client := must(troupe.Connect(r.T.Context(), r.Config()))
	r.T.Cleanup(func() { rig.Is(r.T, client.Close(context.Background()), nil) })
	return must(serde.NewSender(r.T.Context(), client, troupe.To(r.Topic), keys, values))
}

func send[K, V any](t *testing.T, s *serde.Sender[K, V], m serde.Message[K, V]) error {
	return failure(s.Send(t.Context(), m).Wait(t.Context()))
}

func TestASenderNeedsTheRegistryOnlyAtItsStart(t *testing.T) {
	r, f := rig.New(t, testcluster.New(t), 3), newRegistry(t)
	keys, values := longs(f.client, always), jsonOrders(f.client, always, true)
	s := sender(r, keys, values).Partition(2)
	type message = serde.Message[int64, order]

	f.fail(status(http.StatusServiceUnavailable, ""))
	says(t, send(t, s, message{Value: order{}}), "encode the value")
	rig.Is(t, send(t, s, message{Key: 7, Value: sample(), Timestamp: sample().Placed.AddDate(3, 0, 0)}), nil)
	rig.Is(t, send(t, s, message{Key: 7, Tombstone: true}), nil)
	rig.Is(t, send(t, s, message{NoKey: true, Value: sample()}), nil)
	f.fault.Store(nil)

	got := consume(r, values, 3)
	rig.Equal(t, "the partition", got[0].Partition, 2)
	rig.Equal(t, "the time", got[0].Timestamp.UTC(), sample().Placed.AddDate(3, 0, 0))
	rig.Equal(t, "the values", []order{got[0].Value, got[1].Value, got[2].Value}, []order{sample(), {}, sample()})
	rig.Equal(t, "the tombstones", []bool{got[0].Tombstone(), got[1].Tombstone()}, []bool{false, true})
	rig.Equal(t, "the tombstone's key", must(serde.DecodeKey(t.Context(), keys, got[1].Record)), 7)
	rig.Equal(t, "the null key", got[2].Key, nil)
}

func TestASchemaThatIsNotRegisteredFailsAtTheStart(t *testing.T) {
	values := longs(newRegistry(t).client, registry.Options{})
	says(t, failure(serde.NewWriter(t.Context(), "orders", serde.String(), values)), `the subject "orders-value": it does not exist`)
}

func TestOnlyNullBytesOrATombstoneAreSentAsNull(t *testing.T) {
	nothing := serde.EncoderFunc[int](func(int) ([]byte, error) { return nil, nil })
	m := must(must(serde.NewWriter(t.Context(), "t", serde.Bytes(), nothing)).Encode(serde.Message[[]byte, int]{}))
	rig.Equal(t, "the key and the value", [][]byte{m.Key, m.Value}, [][]byte{nil, {}})
}

func TestEncodingAgainDropsTheSourcesSchemaHeader(t *testing.T) {
	key, value, other := troupe.Header{Key: "__key_schema_id"}, troupe.Header{Key: "__value_schema_id"}, troupe.Header{Key: "tenant"}
	w := must(serde.NewWriter(t.Context(), "t", serde.Bytes(), serde.String()))
	m := must(w.Encode(serde.Message[[]byte, string]{Headers: troupe.NewHeaders(key, value, other)}))
	rig.Equal(t, "the headers", m.Headers, troupe.NewHeaders(key, other))
}
