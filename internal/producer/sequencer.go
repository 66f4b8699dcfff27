package producer

import (
	"math"
	"slices"
)

// window is how many batches a broker remembers for each producer and partition, and so how many may be unanswered.
const window = 5

// identity is what a broker knows a producer's sequence numbers by.
type identity struct {
	id    int64
	epoch int16
}

var noIdentity = identity{-1, -1}

// numbering is a batch's place in its partition's sequence.
type numbering struct {
	count    int32
	sequence int32
	numbered bool
	inFlight bool
	// doubt is set once an attempt may have written the batch. From then on only
	// the same numbers keep it from being written twice.
	doubt bool
	// failure is that of its latest attempt, until the sequencer resumes.
	failure error
}

// sequencer orders one partition's batches. It has no clock and does no I/O.
//
// After any failure it halts until every batch in flight has been answered.
// Only the oldest failure means anything, as the others may be its echo: the
// caller judges that one, and the sequencer goes on from there, one batch at a
// time until one succeeds. A broker accepts any first number from a producer
// that it does not know, so a new identity begins with one batch at a time too.
type sequencer struct {
	queue []*batch
	id    identity
	// spent is the last identity that had to be given up, as its numbers have a gap.
	spent identity
	// next is the first number not given out, and confirmed follows the latest acknowledged batch.
	next, confirmed int32
	inFlight        int
	halted          bool
	// proven is set while the broker is known to be checking the numbers.
	proven bool
	// overtaken is set while a batch may be waiting behind later ones that were
	// acknowledged. Those fill the broker's window too, and more could push it out.
	overtaken bool
}

// advance adds to a sequence number as Kafka does: after 2³¹−1 comes 0.
func advance(sequence, count int32) int32 {
	return int32((uint32(sequence) + uint32(count)) & math.MaxInt32)
}

// room reports whether another batch may be sent now.
func (s *sequencer) room() bool {
	return !s.halted && (s.inFlight == 0 || s.proven && !s.overtaken && s.inFlight < window)
}

// upcoming returns the oldest batch that is not in flight, or nil. It is valid only while there is room.
func (s *sequencer) upcoming() *batch {
	if s.inFlight < len(s.queue) {
		return s.queue[s.inFlight]
	}
	return nil
}

// assume starts the numbers over under another identity. No batch may have a number.
func (s *sequencer) assume(id identity) {
	s.id, s.next, s.confirmed, s.proven = id, 0, 0, false
}

// markSent puts the upcoming batch in flight.
func (s *sequencer) markSent(b *batch) {
	if !b.numbered {
		b.sequence, b.numbered = s.next, true
		s.next = advance(s.next, b.count)
	}
	b.inFlight = true
	s.inFlight++
}

// acknowledged removes a batch that is in the log.
func (s *sequencer) acknowledged(b *batch) {
	s.inFlight--
	s.confirmed, s.proven = advance(b.sequence, b.count), s.id != noIdentity
	i := slices.Index(s.queue, b)
	copy(s.queue[1:], s.queue[:i])
	s.shift()
	s.overtaken = (s.overtaken || i > 0) && len(s.numbered()) > 0
}

func (s *sequencer) shift() {
	s.queue[0] = nil
	s.queue = s.queue[1:]
}

// failed notes an attempt that did not succeed.
func (s *sequencer) failed(b *batch, err error, doubt bool) {
	s.inFlight--
	s.halted = true
	b.inFlight, b.failure, b.doubt = false, err, b.doubt || doubt
}

// resume ends a halt, if nothing is in flight, and returns the oldest batch's failure.
func (s *sequencer) resume() error {
	if !s.halted || s.inFlight > 0 {
		return nil
	}
	s.halted, s.proven = false, false
	failure := s.queue[0].failure
	for _, b := range s.numbered() {
		b.failure = nil
	}
	return failure
}

func (s *sequencer) numbered() []*batch {
	n := 0
	for n < len(s.queue) && s.queue[n].numbered {
		n++
	}
	return s.queue[:n]
}

// split puts two halves in the place of the oldest batch, which the broker has
// refused. They take over its numbers, so those of later batches stay right.
func (s *sequencer) split(first, second *batch) {
	whole := s.queue[0]
	first.sequence, second.sequence = whole.sequence, advance(whole.sequence, first.count)
	first.numbered, second.numbered = true, true
	s.queue = slices.Replace(s.queue, 0, 1, first, second)
}

// drop gives up the oldest batch, with nothing in flight. If that may have been
// written, so may those sent after it, and they are given up too: sending them
// under new numbers could write them twice.
func (s *sequencer) drop() (dropped []*batch) {
	oldest, numbered := s.queue[0], s.numbered()
	dropped = []*batch{oldest}
	if !oldest.numbered {
		s.shift()
		return dropped
	}
	// The numbers can be used again only if no attempt with them may yet arrive.
	reusable := oldest.sequence == s.confirmed
	for i, b := range numbered {
		reusable = reusable && !b.doubt
		if oldest.doubt && b.doubt {
			dropped = slices.Clone(numbered[:i+1])
		}
	}
	for range dropped {
		s.shift()
	}
	if reusable {
		s.next = s.confirmed
		s.unnumber()
	} else {
		s.restart()
	}
	return dropped
}

// restart gives up the identity. None of the batches may be in the log.
func (s *sequencer) restart() {
	s.unnumber()
	s.spent = s.id
	s.assume(noIdentity)
}

func (s *sequencer) unnumber() {
	for _, b := range s.numbered() {
		b.numbered, b.doubt = false, false
	}
}
