package kafka_test

import (
	"bytes"
	"reflect"
	"testing"
	"time"

	"github.com/troupe-go/troupe/kafka"
)

var sample = []kafka.Header{
	{Key: "a", Value: []byte("first")},
	{Key: "null"},
	{Key: "", Value: []byte{}},
	{Key: "long", Value: bytes.Repeat([]byte("x"), 20_000)},
	{Key: "a", Value: []byte("last")},
}

func wantHeaders(t *testing.T, h kafka.Headers, want []kafka.Header) {
	t.Helper()
	var got []kafka.Header
	for k, v := range h.All() {
		got = append(got, kafka.Header{Key: k, Value: v})
	}
	if !reflect.DeepEqual(got, want) || h.Len() != len(want) {
		t.Errorf("got %d headers %.20q, want %.20q", h.Len(), got, want)
	}
}

func TestHeadersKeepOrderRepeatsAndNulls(t *testing.T) {
	wantHeaders(t, kafka.NewHeaders(sample...), sample)
	wantHeaders(t, kafka.Headers{}, nil)
}

func TestGetFindsTheLastOfAKeyWithoutAllocating(t *testing.T) {
	h := kafka.NewHeaders(sample...)
	for _, want := range sample[1:] {
		if got, ok := h.Get(want.Key); !ok || !reflect.DeepEqual(got, want.Value) || cap(got) != len(got) {
			t.Errorf("Get(%q) = %.20q, %v", want.Key, got, ok)
		}
	}
	for _, h := range []kafka.Headers{h, {}} {
		if _, ok := h.Get("absent"); ok {
			t.Error("found a key that is absent")
		}
	}
	if n := testing.AllocsPerRun(10, func() { h.Get("a") }); n != 0 {
		t.Errorf("Get allocates %v times", n)
	}
}

func TestWithAndWithoutLeaveTheOriginalAlone(t *testing.T) {
	h := kafka.NewHeaders(sample[:2]...)
	wantHeaders(t, h.With(sample[2:]...), sample)
	wantHeaders(t, h.With(sample[2:]...).Without("a"), sample[1:4])
	wantHeaders(t, h, sample[:2])
	if none := h.Without("a").Without("null"); !reflect.DeepEqual(none, kafka.Headers{}) {
		t.Error("removing every header does not give the zero value")
	}
}

func TestMessageCarriesARecordsContent(t *testing.T) {
	want := kafka.Message{Key: []byte("k"), Value: []byte("v"), Headers: kafka.NewHeaders(sample[0]), Timestamp: time.UnixMilli(5)}
	r := kafka.Record{Offset: 9, Key: want.Key, Value: want.Value, Headers: want.Headers, Timestamp: want.Timestamp}
	if got := r.Message(); !reflect.DeepEqual(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}
