package producer

import (
	"errors"
	"math"
	"slices"
	"testing"

	"pgregory.net/rapid"
)

var (
	errLost       = errors.New("the response was lost")
	errRefused    = errors.New("the batch was refused")
	errOutOfOrder = errors.New("out of order")
)

// model is a partition as Kafka's ProducerStateManager keeps it.
type model struct {
	log []*batch
	// recent holds each producer's last batches, as their first and last numbers.
	recent map[identity][][2]int32
}

func (m *model) append(id identity, b *batch) error {
	// Kafka's own arithmetic, from DefaultRecordBatch.incrementSequence.
	increment := func(sequence, by int32) int32 {
		if sequence > math.MaxInt32-by {
			return by - (math.MaxInt32 - sequence) - 1
		}
		return sequence + by
	}
	numbers, recent := [2]int32{b.sequence, increment(b.sequence, b.count-1)}, m.recent[id]
	if slices.Contains(recent, numbers) {
		return nil
	}
	if len(recent) > 0 && b.sequence != increment(recent[len(recent)-1][1], 1) {
		return errOutOfOrder
	}
	m.log, m.recent[id] = append(m.log, b), append(recent[max(0, len(recent)-4):], numbers)
	return nil
}

func TestWhatIsAcknowledgedIsInTheLogOnceAndInOrderAcrossTheWrap(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		broker := model{recent: map[identity][][2]int32{}}
		s := sequencer{id: identity{id: 1}}
		s.next = math.MaxInt32 - rapid.Int32Range(0, 40).Draw(t, "numbers left")
		s.confirmed = s.next
		for i := range int32(30) {
			s.queue = append(s.queue, &batch{first: i, numbering: numbering{count: rapid.Int32Range(1, 5).Draw(t, "count")}})
		}
		var acknowledged, refused []*batch
		for len(s.queue) > 0 {
			if s.id == noIdentity {
				s.assume(identity{id: s.spent.id + 1})
			}
			var flight []*batch
			for ; s.room() && s.upcoming() != nil; s.markSent(flight[len(flight)-1]) {
				flight = append(flight, s.upcoming())
			}
			for _, b := range flight {
				var err error
				switch rapid.IntRange(0, 12).Draw(t, "fate") {
				case 10:
					err = errLost
				case 11:
					_, err = broker.append(s.id, b), errLost
				case 12:
					err = errRefused
				default:
					err = broker.append(s.id, b)
				}
				if err != nil {
					s.failed(b, err, errors.Is(err, errLost))
				} else {
					s.acknowledged(b)
					acknowledged = append(acknowledged, b)
				}
			}
			switch err := s.resume(); {
			case errors.Is(err, errOutOfOrder):
				t.Fatal("the oldest batch has a gap before it")
			case errors.Is(err, errRefused), err != nil && rapid.IntRange(0, 3).Draw(t, "patience") == 3:
				refused = append(refused, slices.DeleteFunc(s.drop(), func(b *batch) bool { return b.doubt })...)
			}
		}
		for i, b := range broker.log {
			if i > 0 && b.first <= broker.log[i-1].first || slices.Contains(refused, b) {
				t.Fatalf("batch %d is in the log twice, out of order, or after a plain failure", b.first)
			}
		}
		for _, b := range acknowledged {
			if !slices.Contains(broker.log, b) {
				t.Fatalf("batch %d was acknowledged and is not in the log", b.first)
			}
		}
	})
}
