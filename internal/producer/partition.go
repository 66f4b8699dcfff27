package producer

import (
	"sync"
	"sync/atomic"
	"time"

	"github.com/troupe-go/troupe/internal/wire"
	"github.com/troupe-go/troupe/kafka"
)

// packInline is the size up to which the actor compresses a batch itself, as a goroutine would cost more.
const packInline = 16 << 10

// batch is consecutive records of one partition. It belongs to the partition's
// lock until the sender collects it; draft and bytes belong to pack until packed is set.
type batch struct {
	format
	numbering
	history
	outcome *outcome
	first   int32 // its first record's index in outcome
	opened  instant
	// reserved is its share of the producer's buffer, and unbuffered the size of its records that need none.
	reserved, unbuffered int
	sticky               bool
	// givenUp is what its futures failed with, if they have.
	givenUp error

	draft  wire.Draft
	bytes  []byte
	packed atomic.Bool
	// packErr is set, in place of packed, if a packer failed.
	packErr atomic.Pointer[error]
	inline  bool // no goroutine packs it
}

func (b *batch) pack() {
	b.bytes = b.draft.Pack(b.codec)
	b.packed.Store(true)
}

// partition gathers records into batches.
type partition struct {
	kafka.TopicPartition
	topic *topic

	mu     sync.Mutex
	open   *batch
	closed []*batch
	// unresolved lets Flush find what the sender holds.
	unresolved []*outcome
	// listed is set while the mail or the sender has the partition.
	listed bool
	// expected is the last batch's size, and so the memory that the next starts with.
	expected int
	// wall is the time of day at the open batch's `opened`.
	wall int64

	delivery // the sender's own
}

func newPartition(t *topic, number int32) *partition {
	return &partition{
		TopicPartition: kafka.TopicPartition{Topic: t.name, Partition: number},
		topic:          t,
		delivery:       delivery{sequencer: sequencer{id: noIdentity, spent: noIdentity}},
	}
}

// add encodes a record into the open batch.
func (pt *partition) add(r *record) (Future, error) {
	p := pt.topic.producer
	limit := int(pt.topic.batchSize.Load())
	pt.mu.Lock()
	defer pt.mu.Unlock()
	if r.promised == nil { // an unplaced record was admitted then
		if err := p.admits(r.txn); err != nil {
			return Future{}, err
		}
	}
	b := pt.open
	if b != nil && (b.format != r.format || b.draft.Size()+r.size > limit) {
		pt.close()
		p.wake()
		b, r.closed = nil, true
	}
	switch {
	case b == nil && r.unbuffered:
		b = pt.begin(r)
		b.reserved, b.unbuffered = 0, r.alone()
	case b == nil:
		if r.held == 0 && !p.buffer.TryAcquire(int64(r.alone())) {
			return Future{}, errBufferFull
		}
		b = pt.begin(r)
	case r.unbuffered:
		b.unbuffered += r.size
	default:
		b.reserved += r.held
		if b.draft.Size()+r.size > b.reserved+b.unbuffered {
			// Taking more than is needed keeps most sends away from the buffer's lock.
			more := r.size + b.reserved/8
			if !p.buffer.TryAcquire(int64(more)) {
				return Future{}, errBufferFull
			}
			b.reserved += more
		}
	}

	var millis int64
	if r.Timestamp.IsZero() {
		// The monotonic clock alone costs half of what time.Now does.
		millis = (pt.wall + int64(p.now()-b.opened)) / int64(time.Millisecond)
	} else {
		millis = r.Timestamp.UnixMilli()
	}
	f := Future{b.outcome, entry{millis, int32(b.draft.Len()), nullableSize(r.Key), nullableSize(r.Value)}}
	b.draft.Reserve(r.size)
	b.draft.Append(&r.Message, millis)
	b.sticky = b.sticky || r.sticky
	if r.promised != nil {
		b.outcome.followers = append(b.outcome.followers, follower{r.promised, f.entry})
		b.outcome.urgent.Store(true) // it has waited already
	}
	if b.draft.Size()+r.size > limit { // another like it would not fit
		pt.close()
		p.wake()
		r.closed = true
	}
	return f, nil
}

func (pt *partition) begin(r *record) *batch {
	p := pt.topic.producer
	now := time.Now()
	b := &batch{format: r.format, outcome: newOutcome(p), opened: now.Sub(p.born), reserved: r.alone()}
	b.outcome.meta.Topic, b.outcome.meta.Partition = pt.Topic, pt.Partition
	if l := pt.topic.layout.Load(); l != nil {
		b.draft.Reserve(min(pt.expected, p.cfg.BufferLimit/len(l.partitions)))
	}
	pt.open, pt.wall = b, now.UnixNano()

	for len(pt.unresolved) > 0 && isClosed(pt.unresolved[0].done) {
		pt.unresolved = pt.unresolved[1:]
	}
	pt.unresolved = append(pt.unresolved, b.outcome)

	if !pt.listed {
		pt.listed = true
		p.mail.partitions.Put(pt)
	}
	if p.starved.Load() > 0 {
		p.wake()
	} else {
		p.wakeBy(b.opened + p.cfg.Linger)
	}
	return b
}

// close ends the open batch, and has it compressed. It needs the lock.
func (pt *partition) close() {
	b := pt.open
	pt.open, pt.closed, pt.expected = nil, append(pt.closed, b), b.draft.Size()
	b.count = int32(b.draft.Len())
	b.outcome.awaited = b.count
	if b.sticky {
		pt.topic.turn.Add(1)
	}
	pt.startPacking(b)
}

func (pt *partition) startPacking(b *batch) {
	b.inline = b.codec == wire.None || b.draft.Size() <= packInline
	if !b.inline {
		pt.topic.producer.packSoon(b)
	}
}

// collect moves the closed batches to the sequencer, and the open one too if
// take says so. It returns the batch that stays open, of which only what begin set may be read.
func (pt *partition) collect(take func(open *batch) bool) *batch {
	pt.mu.Lock()
	defer pt.mu.Unlock()
	if pt.open != nil && take(pt.open) {
		pt.close()
	}
	pt.queue = append(pt.queue, pt.closed...)
	clear(pt.closed)
	pt.closed = pt.closed[:0]
	return pt.open
}

// retire takes the partition off the sender's list, if it has nothing to send.
func (pt *partition) retire() bool {
	if len(pt.queue) > 0 {
		return false
	}
	pt.mu.Lock()
	defer pt.mu.Unlock()
	pt.listed = pt.open != nil || len(pt.closed) > 0
	if !pt.listed {
		pt.unresolved = nil
	}
	return !pt.listed
}

func (pt *partition) hurry(pending []*outcome) []*outcome {
	pt.mu.Lock()
	defer pt.mu.Unlock()
	if pt.open != nil {
		pt.open.outcome.urgent.Store(true)
	}
	return append(pending, pt.unresolved...)
}
