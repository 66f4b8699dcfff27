package wire_test

import (
	"reflect"
	"slices"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/troupe-go/troupe/internal/wire"
	"github.com/troupe-go/troupe/kafka"
)

func TestFilterKeepsEverySubsetWholeAcrossRecordBatches(t *testing.T) {
	withHeaders := numbered(0, 2, 3)
	withHeaders[1].Headers = []kmsg.Header{{Key: "a", Value: []byte("x")}}
	later := func(b *kmsg.RecordBatch) { b.FirstTimestamp = 5000 }
	const commit = 1
	whole := firstBatch(t, slices.Concat(
		batchAt(0, wire.None, withHeaders), marker(4, 9, commit), batchAt(10, wire.None, numbered(0)), batchAt(20, wire.None, numbered(0, 1, 5), later)))
	if whole.Len() != 7 {
		t.Fatalf("the run has %d records, and so does not span the three record batches", whole.Len())
	}
	_, fromTheMiddle := wire.Split(whole, 1)
	toTheMiddle, _ := wire.Split(fromTheMiddle, 5)
	for _, b := range []wire.Batch{whole, fromTheMiddle, toTheMiddle, wire.BatchOf(slices.Collect(whole.All())...)} {
		all := slices.Collect(b.All())
		for subset := range 1 << len(all) {
			var want []kafka.Record
			asked := 0
			kept := wire.Filter(b, func(*kafka.Record) bool {
				keep := subset>>asked&1 == 1
				if keep {
					want = append(want, all[asked])
				}
				asked++
				return keep
			})
			if got := slices.Collect(kept.All()); asked != len(all) || kept.Len() != len(want) || !reflect.DeepEqual(got, want) {
				t.Fatalf("subset %b of %v, after %d questions: got %+v, want %+v", subset, offsetsOf(all), asked, got, want)
			}
			if len(want) > 0 && (kept.FirstOffset() != want[0].Offset || kept.LastOffset() != want[len(want)-1].Offset) {
				t.Fatalf("%v has the bounds %d and %d", offsetsOf(want), kept.FirstOffset(), kept.LastOffset())
			}
			if len(want) > 1 {
				head, tail := wire.Split(kept, len(want)/2)
				if got := slices.AppendSeq(slices.Collect(head.All()), tail.All()); !reflect.DeepEqual(got, want) {
					t.Fatalf("%v splits into %v", offsetsOf(want), offsetsOf(got))
				}
			}
		}
		if !reflect.DeepEqual(slices.Collect(b.All()), all) {
			t.Fatal("the batch itself was changed")
		}
	}
}
