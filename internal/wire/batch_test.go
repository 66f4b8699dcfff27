package wire_test

import (
	"math/rand/v2"
	"reflect"
	"slices"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/troupe-go/troupe/internal/wire"
	"github.com/troupe-go/troupe/kafka"
)

func firstBatch(t *testing.T, log []byte) wire.Batch {
	t.Helper()
	run, err := decoderOf(t, 0, log).Next(unlimited, unlimited)
	if err != nil {
		t.Fatal(err)
	}
	return run.Batch
}

func TestNullAndEmptyStayDistinctAndHeadersInOrder(t *testing.T) {
	headers := []kmsg.Header{{Key: "a"}, {Key: "a", Value: []byte{}}, {Key: "a", Value: []byte("x")}}
	log := batchAt(0, wire.None, []kmsg.Record{{Value: []byte{}}, {OffsetDelta: 1, Key: []byte{}, Headers: headers}})
	got := slices.Collect(firstBatch(t, log).All())
	if got[0].Key != nil || got[0].Value == nil || got[1].Key == nil || got[1].Value != nil {
		t.Errorf("null and empty were confused: %#v", got)
	}
	var gotHeaders []kmsg.Header
	for k, v := range got[1].Headers.All() {
		gotHeaders = append(gotHeaders, kmsg.Header{Key: k, Value: v})
	}
	if !reflect.DeepEqual(gotHeaders, headers) {
		t.Errorf("got headers %#v", gotHeaders)
	}
}

func TestAHandlerThatAppendsOrOverwritesHarmsNoOtherField(t *testing.T) {
	records := numbered(0, 1, 2)
	records[1].Headers = []kmsg.Header{{Key: "a", Value: []byte("x")}, {Key: "b", Value: []byte("y")}}
	eachFieldOf := func(b wire.Batch, change func([]byte)) {
		for r := range b.All() {
			change(r.Key)
			change(r.Value)
			for _, v := range r.Headers.All() {
				change(v)
			}
		}
	}
	eachCodec(t, allCodecs, func(t *testing.T, codec wire.Codec) {
		b := firstBatch(t, batchAt(0, codec, records))
		want := slices.Collect(firstBatch(t, batchAt(0, codec, records)).All())
		eachFieldOf(b, func(field []byte) { _ = append(field, "spill"...) })
		wantBatch(t, b, want)

		invert := func(field []byte) {
			for i := range field {
				field[i] ^= 0xff
			}
		}
		eachFieldOf(b, invert)
		eachFieldOf(b, invert)
		wantBatch(t, b, want)
	})
}

func TestIteratingAllocatesNothing(t *testing.T) {
	b := firstBatch(t, batchAt(0, wire.None, numbered(0, 1, 2)))
	seen := 0
	allocations := testing.AllocsPerRun(1, func() {
		for range b.All() {
			seen++
		}
	})
	if allocations != 0 || seen == 0 {
		t.Errorf("%v allocations for %d records", allocations, seen)
	}
}

func TestBatchOfHoldsTheRecordsGiven(t *testing.T) {
	var records []kafka.Record
	for i, offset := range []int64{0, 1, 7, 1 << 40} {
		records = append(records, kafka.Record{
			Topic: "orders", Partition: 3, LeaderEpoch: int32(i), Offset: offset, Timestamp: time.UnixMilli(offset),
			Value: []byte{byte(i)}, Headers: kafka.NewHeaders(kafka.Header{Key: "a"}),
		})
	}
	b := wire.BatchOf(records...)
	wantDivisible(t, rand.New(rand.NewPCG(1, 1)), b, records)
	if head, tail := wire.Split(b, 9); head.Len() != 4 || tail.Len() != 0 || tail.Topic() != "orders" || tail.Partition() != 3 {
		t.Errorf("a split past the end gave %d records, and %d of %s", head.Len(), tail.Len(), tail.Topic())
	}
	wantBatch(t, wire.BatchOf(), nil)

	defer func() {
		if recover() == nil {
			t.Error("falling offsets were accepted")
		}
	}()
	wire.BatchOf(records[1], records[0])
}
