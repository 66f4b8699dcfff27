package state

import (
	"math"
	"math/rand/v2"
	"strconv"
	"testing"

	"github.com/troupe-go/troupe/internal/committer"
	"github.com/troupe-go/troupe/kafka"
)

func TestAnInputHasExactlyWhatWasFinishedAcrossCheckpoints(t *testing.T) {
	for seed := range uint64(200) {
		random, in, model, position := rand.New(rand.NewPCG(seed, 0)), &Input{}, map[int64]bool{}, int64(0)
		for range 300 {
			if offset := position + random.Int64N(40); !model[offset] {
				in.add(offset)
				model[offset] = true
			}
			if random.IntN(20) == 0 {
				for model[position] {
					position++
				}
				in.advance(committer.Reading{Position: kafka.At(position)})
				stored := in.stored()
				in.finished = stored.ahead()
			}
			for offset := position; offset < position+50; offset++ {
				if in.has(offset) != model[offset] {
					t.Fatalf("seed %d: offset %d is wrong in %v", seed, offset, in.finished)
				}
			}
		}
	}
}

func TestRecordsThatReplaceLostOnesAreNotFinished(t *testing.T) {
	in := &Input{Table: &Table{}, id: kafka.TopicID{1}, epoch: 3}
	for offset := range int64(10) {
		in.add(offset)
	}
	if in.Read(kafka.TopicID{1}, 2, 3); !in.Finished(9) {
		t.Error("reading the same log again forgot a record")
	}
	if in.Read(kafka.TopicID{1}, 6, 4); !in.Finished(5) || in.Finished(6) {
		t.Errorf("after a truncation to 6, %v are finished", in.finished)
	}
	if in.Read(kafka.TopicID{2}, 0, 0); in.Finished(0) {
		t.Errorf("in a new topic, %v are finished", in.finished)
	}
}

func TestTheScheduleGivesEachKeyWhenItIsDueAndKeepsNothingElse(t *testing.T) {
	for seed := range uint64(200) {
		var s schedule
		random, model := rand.New(rand.NewPCG(seed, 0)), map[string]int64{}
		for now := int64(1); now < 300; now++ {
			key := strconv.Itoa(random.IntN(30))
			model[key] = []int64{0, now + random.Int64N(50), now + random.Int64N(50)}[random.IntN(3)]
			s.set(key, model[key], false)
			for a := s.take(now, func() int64 { return math.MaxInt64 }); a != nil; a = s.take(now, func() int64 { return math.MaxInt64 }) {
				if model[a.key] != now {
					t.Fatalf("seed %d: key %s is due at %d, and came at %d", seed, a.key, model[a.key], now)
				}
				model[a.key] = 0
				s.set(a.key, 0, true)
				s.enqueue(a)
			}
			pending := 0
			for key, due := range model {
				if due != 0 && (due <= now || s.next(now) > due) {
					t.Fatalf("seed %d: key %s is due at %d, and was missed at %d", seed, key, due, now)
				} else if due != 0 {
					pending++
				}
			}
			if len(s.byKey) != pending || len(s.waiting) != pending {
				t.Fatalf("seed %d: %d keys have timers, and the schedule has %d and %d", seed, pending, len(s.byKey), len(s.waiting))
			}
		}
	}
}
