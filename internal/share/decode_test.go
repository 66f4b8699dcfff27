package share

import (
	"encoding/binary"
	"slices"
	"testing"

	"pgregory.net/rapid"

	"github.com/troupe-go/troupe/internal/offsetmap"
	"github.com/troupe-go/troupe/internal/wire"
	"github.com/troupe-go/troupe/kafka"
)

// batchAt returns a record batch of n records, as a broker stores it.
func batchAt(offset int64, n int, codec wire.Codec) []byte {
	var b wire.Builder
	b.Reset(nil)
	for range n {
		b.Append(&kafka.Message{Value: []byte("a job")}, 1)
	}
	batch := slices.Clone(b.Seal(codec, nil))
	binary.BigEndian.PutUint64(batch, uint64(offset))
	return batch
}

// statesOf decodes a response, and checks that its spans cover exactly the acquired offsets, in order.
func statesOf(t *testing.T, data []byte, ranges ...acquiredRange) (spans []span) {
	deliveries, err := decode(kafka.TopicPartition{Topic: "t"}, data, ranges, 1<<20)
	if err != nil {
		return nil
	}
	var covered, wanted []offsetmap.Range
	for _, r := range ranges {
		wanted = offsetmap.Append(wanted, offsetmap.Range{From: r.FirstOffset, To: r.LastOffset + 1})
	}
	for _, d := range deliveries {
		for _, s := range d.spans() {
			if len(spans) > 0 && s.From < spans[len(spans)-1].To {
				t.Fatalf("%v overlaps the span before it", s.Range)
			}
			if records := d.within(s.Range).Len(); s.state == waiting && records != s.size() || s.state != waiting && records > 0 {
				t.Fatalf("%v is in state %d, with %d records", s.Range, s.state, records)
			}
			covered, spans = offsetmap.Append(covered, s.Range), append(spans, span{Range: s.Range, state: s.state})
		}
	}
	if !slices.Equal(covered, wanted) {
		t.Fatalf("the spans cover %v, and the broker has acquired %v", covered, wanted)
	}
	return spans
}

func acquiredFrom(first, last int64, deliveries int16) acquiredRange {
	return acquiredRange{FirstOffset: first, LastOffset: last, DeliveryCount: deliveries}
}

func TestOnlyAcquiredRecordsAreDelivered(t *testing.T) {
	in := func(from, to int64, s state) span { return span{Range: offsetmap.Range{From: from, To: to}, state: s} }
	whole := slices.Concat(batchAt(10, 5, wire.None), batchAt(20, 5, wire.None))
	corrupt := slices.Clone(whole)
	corrupt[len(corrupt)-1]++
	for name, c := range map[string]struct {
		data   []byte
		ranges []acquiredRange
		want   []span
	}{
		"part of a batch":       {whole, []acquiredRange{acquiredFrom(11, 11, 2), acquiredFrom(13, 13, 1), acquiredFrom(14, 14, 1)}, []span{in(11, 12, waiting), in(13, 15, waiting)}},
		"holes":                 {whole, []acquiredRange{acquiredFrom(8, 26, 1)}, []span{in(8, 10, gap), in(10, 15, waiting), in(15, 20, gap), in(20, 25, waiting), in(25, 27, gap)}},
		"a batch that is bad":   {corrupt, []acquiredRange{acquiredFrom(14, 21, 1)}, []span{in(14, 15, waiting), in(15, 22, unreadable)}},
		"a batch that is cut":   {whole[:len(whole)-1], []acquiredRange{acquiredFrom(20, 21, 1)}, []span{in(20, 22, unreadable)}},
		"ranges that go back":   {whole, []acquiredRange{acquiredFrom(20, 21, 1), acquiredFrom(10, 11, 1)}, nil},
		"a range with no count": {whole, []acquiredRange{acquiredFrom(20, 21, 0)}, nil},
	} {
		if got := statesOf(t, c.data, c.ranges...); !slices.Equal(got, c.want) {
			t.Errorf("%s: got %v, want %v", name, got, c.want)
		}
	}
}

func FuzzAcquiredRecords(f *testing.F) {
	f.Add(slices.Concat(batchAt(10, 5, wire.None), batchAt(20, 5, wire.None)), int64(11), int64(12), int64(14), int64(22), int16(2))
	f.Add(batchAt(0, 100, wire.Snappy), int64(0), int64(0), int64(1), int64(1<<62), int16(1))
	f.Fuzz(func(t *testing.T, data []byte, first, last, nextFirst, nextLast int64, deliveries int16) {
		statesOf(t, data, acquiredFrom(first, last, 1), acquiredFrom(nextFirst, nextLast, deliveries))
	})
}

func TestLocksAgreeWithAStateForEachOffset(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		const offsets = 24
		var l locks
		d, model := new(delivery), slices.Repeat([]state{waiting}, offsets)
		l.add(span{Range: offsetmap.Range{From: 0, To: offsets}, state: waiting, delivery: d})
		states := rapid.SampledFrom([]state{waiting, given, accepted, settled})
		for range 20 {
			from := rapid.Int64Range(0, offsets-1).Draw(t, "from")
			r := offsetmap.Range{From: from, To: rapid.Int64Range(from+1, offsets).Draw(t, "to")}
			was, is := states.Draw(t, "was"), states.Draw(t, "is")
			l.move(r, was, is)
			for offset := r.From; offset < r.To; offset++ {
				if model[offset] == was && was != settled {
					model[offset] = is
				}
			}
			got, locked := slices.Repeat([]state{settled}, offsets), int64(0)
			for i, s := range l.spans {
				if i > 0 && l.spans[i-1].continuesIn(&s) {
					t.Fatalf("%v was not joined to the span before it", s.Range)
				}
				for offset := s.From; offset < s.To; offset++ {
					got[offset] = s.state
					locked++
				}
			}
			if !slices.Equal(got, model) || d.unsettled != locked {
				t.Fatalf("got %v with %d locked, want %v", got, d.unsettled, model)
			}
		}
	})
}
