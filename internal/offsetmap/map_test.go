package offsetmap_test

import (
	"math"
	"math/rand/v2"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/troupe-go/troupe/internal/offsetmap"
)

const seeds = 300

// randomMap returns a position, and a map past it. Its runs are up to a random power of two long.
func randomMap(dice *rand.Rand, epochs int) (position int64, m *offsetmap.Map) {
	position, m = dice.Int64N(1<<dice.IntN(62)), &offsetmap.Map{}
	holes, runs := int64(1)<<dice.IntN(1+dice.IntN(24)), int64(1)<<dice.IntN(1+dice.IntN(24))
	next := position
	for range 1 + dice.IntN(1<<dice.IntN(11)) {
		from := next + dice.Int64N(holes)
		m.Ranges = append(m.Ranges, offsetmap.Range{From: from, To: from + 1 + dice.Int64N(runs)})
		next = end(m) + 1
	}
	epoch := offsetmap.Epoch{From: position, LeaderEpoch: dice.Int32N(100) - 1}
	for ; epoch.From < end(m) && len(m.Epochs) < epochs; epoch.LeaderEpoch++ {
		m.Epochs = append(m.Epochs, epoch)
		epoch.From += 1 + dice.Int64N(end(m)-position)
	}
	return position, m
}

func end(m *offsetmap.Map) int64 { return m.Ranges[len(m.Ranges)-1].To }

func TestAMapComesBackWholeOrAsTheFirstRangesThatFit(t *testing.T) {
	for seed := range uint64(seeds) {
		dice := rand.New(rand.NewPCG(seed, 0))
		position, m := randomMap(dice, 20)
		whole, _ := m.Encode(position, math.MaxInt)
		if got := offsetmap.Decode(whole, position); !reflect.DeepEqual(got, m) {
			t.Fatalf("seed %d: %v came back as %v", seed, m, got)
		}

		chars := dice.IntN(len(whole))
		text, n := m.Encode(position, chars)
		more := offsetmap.Map{Ranges: m.Ranges[:n+1], Epochs: m.Epochs}
		slack := n/3 + 1 // Encode may overestimate each run by a bit
		if longer, _ := more.Encode(position, math.MaxInt); len(text) > chars || len(longer)+slack <= chars {
			t.Fatalf("seed %d: with room for %d characters, %d ranges take %d, and one more %d", seed, chars, n, len(text), len(longer))
		}
		var want *offsetmap.Map
		if n > 0 {
			want = &offsetmap.Map{Ranges: m.Ranges[:n]}
			want.Epochs = slices.DeleteFunc(slices.Clone(m.Epochs), func(e offsetmap.Epoch) bool { return e.From >= end(want) })
		}
		if got := offsetmap.Decode(text, position); !reflect.DeepEqual(got, want) {
			t.Fatalf("seed %d: %v came back as %v", seed, want, got)
		}
	}
}

func TestEveryMapWithinAnOutlineThatFitsIsWrittenWhole(t *testing.T) {
	for seed := range uint64(seeds) {
		dice := rand.New(rand.NewPCG(seed, 1))
		position, m := randomMap(dice, 1)
		span := end(m) - position
		outline := offsetmap.Outline{Span: span, Unfinished: span - offsetmap.Count(m.Ranges), Holes: int64(len(m.Ranges))}
		if seed%2 == 0 {
			outline.Span += dice.Int64N(span)
			outline.Unfinished += dice.Int64N(span)
			outline.Holes += dice.Int64N(outline.Holes)
		}
		chars := 64
		for !outline.Fits(chars) {
			chars++
		}
		if _, n := m.Encode(position, chars); n != len(m.Ranges) {
			t.Fatalf("seed %d: %+v fits in %d characters, which hold %d of %d ranges", seed, outline, chars, n, len(m.Ranges))
		}
	}
}

func TestMergeKeepsExactlyTheOffsetsFromThePositionOn(t *testing.T) {
	for seed := range uint64(seeds) {
		dice := rand.New(rand.NewPCG(seed, 2))
		var ranges, want []offsetmap.Range
		var finished [128]bool
		for range dice.IntN(30) {
			r := offsetmap.Range{From: dice.Int64N(120)}
			r.To = r.From + 1 + dice.Int64N(6)
			ranges = offsetmap.Append(ranges, r)
			for offset := r.From; offset < r.To; offset++ {
				finished[offset] = true
			}
		}
		position := dice.Int64N(60)
		for offset := position; offset < int64(len(finished)); offset++ {
			switch {
			case !finished[offset]:
			case offset > position && finished[offset-1]:
				want[len(want)-1].To++
			default:
				want = append(want, offsetmap.Range{From: offset, To: offset + 1})
			}
		}
		if got := offsetmap.Merge(ranges, position); !slices.Equal(got, want) {
			t.Fatalf("seed %d: got %v, want %v", seed, got, want)
		}
	}
}

func TestAMalformedTextIsNoMap(t *testing.T) {
	const valid = "0:AAn" // one offset that is not finished, and one that is
	want := &offsetmap.Map{Ranges: []offsetmap.Range{{From: 8, To: 9}}, Epochs: []offsetmap.Epoch{{From: 7}}}
	if got := offsetmap.Decode(valid, 7); !reflect.DeepEqual(got, want) {
		t.Fatalf("got %v, want %v", got, want)
	}
	for _, text := range []string{
		"", "0", "0:", "0:AA", ":AAn", "x:AAn", "0,1:AAn", "0,0,1:AAn", "0,-1,1:AAn", "0,9223372036854775807,1:AAn", "2147483648:AAn",
		"0:AA!", "0:_An", "0:A_n", "0:AAv", "0:AAn_", "0:AA" + strings.Repeat("A", 1<<15),
	} {
		if got := offsetmap.Decode(text, 7); got != nil {
			t.Errorf("%.40q was read as a map of %d ranges", text, len(got.Ranges))
		}
	}
	for _, position := range []int64{-1, math.MaxInt64 - 1} {
		if got := offsetmap.Decode(valid, position); got != nil {
			t.Errorf("at %d, got %v", position, got)
		}
	}
}

func FuzzDecodeMap(f *testing.F) {
	for seed := range uint64(8) {
		position, m := randomMap(rand.New(rand.NewPCG(seed, 3)), 3)
		text, _ := m.Encode(position, 80)
		f.Add(text, position)
	}
	f.Add("0:oo"+strings.Repeat("_", 20)+strings.Repeat("A", 14), int64(math.MaxInt64-1<<47))
	f.Fuzz(func(t *testing.T, text string, position int64) {
		m := offsetmap.Decode(text, position)
		if m == nil {
			return
		}
		next := position
		for _, r := range m.Ranges {
			if r.From < next || r.To <= r.From {
				t.Fatalf("the ranges %v are not in order past %d", m.Ranges, position)
			}
			next = r.To + 1
		}
		again, _ := m.Encode(position, math.MaxInt)
		m.Epochs = offsetmap.Within(m.Epochs, offsetmap.Range{From: position, To: end(m)})
		if got := offsetmap.Decode(again, position); !reflect.DeepEqual(got, m) {
			t.Fatalf("%v came back as %v", m, got)
		}
	})
}
