package committer

import (
	"sync"
	"sync/atomic"

	"github.com/troupe-go/troupe/kafka"
)

// Progress is how far one partition is finished. It outlives its workers.
//
// Its rule: only the current Counter counts. Fence and Move replace it, so
// whatever a fenced or abandoned call reports later is written where nobody looks.
type Progress struct {
	mu      sync.Mutex
	counter *Counter
	topicID kafka.TopicID
	// moves counts the calls of Move, and origin is where the latest one went.
	moves  int
	origin kafka.Position
	staged staged
	// ledger and entry are set by Track, and listed says that the ledger will look at the entry.
	ledger *Ledger
	entry  *entry
	listed bool
}

// Counter is the progress of one epoch of a partition. One goroutine writes it.
type Counter struct {
	next atomic.Int64
	_    [56]byte // written once per record, so it has a cache line to itself

	mu     sync.Mutex
	epochs []epochStart

	resting bool // guarded by the lock of its Progress
}

// epochStart says that records from offset on have a leader epoch.
type epochStart struct {
	offset int64
	epoch  int32
}

func newCounter(at kafka.Position) *Counter {
	c := &Counter{epochs: []epochStart{{-1, at.LeaderEpoch}}}
	c.next.Store(at.Offset)
	return c
}

// Set says that everything before next is finished.
func (c *Counter) Set(next int64) { publish(&c.next, next) }

// Next returns the oldest unfinished offset.
func (c *Counter) Next() int64 { return c.next.Load() }

// NoteEpoch says that records from offset on were written in a leader epoch.
func (c *Counter) NoteEpoch(offset int64, epoch int32) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for last := len(c.epochs) - 1; c.epochs[last].offset >= offset && last > 0; last-- {
		c.epochs = c.epochs[:last] // these records are being read again
	}
	if c.epochs[len(c.epochs)-1].epoch != epoch {
		c.epochs = append(c.epochs, epochStart{offset, epoch})
	}
	for len(c.epochs) > 1 && c.epochs[1].offset < c.Next() {
		c.epochs = c.epochs[1:]
	}
}

// At returns offset with the leader epoch of the record before it.
func (c *Counter) At(offset int64) kafka.Position {
	c.mu.Lock()
	defer c.mu.Unlock()
	at := kafka.At(offset)
	for _, e := range c.epochs {
		if e.offset < offset {
			at.LeaderEpoch = e.epoch
		}
	}
	return at
}

// NewProgress returns the progress of a partition that starts at a position in the topic with this id.
func NewProgress(start kafka.Position, id kafka.TopicID) *Progress {
	return &Progress{counter: newCounter(start), topicID: id, origin: start}
}

// Current returns the counter that counts, and the topic that it counts in.
func (p *Progress) Current() (*Counter, kafka.TopicID) {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.counter, p.topicID
}

// Fence freezes the progress against the present writer. Call it before
// cancelling a handler, which may answer the cancellation with success.
func (p *Progress) Fence() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.counter = newCounter(p.counter.At(p.settled()))
	p.list()
	p.unstage(&p.staged.ahead, len(p.staged.ahead))
}

// Move puts the progress at another position, which may be an earlier one.
func (p *Progress) Move(to kafka.Position, id kafka.TopicID) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.settled() // what was finished keeps its output
	p.unstage(&p.staged.ahead, len(p.staged.ahead))
	p.counter, p.topicID, p.origin = newCounter(to), id, to
	p.moves++
	p.list()
}

// mark is a reading of a Progress.
type mark struct {
	kafka.Position
	topicID kafka.TopicID
	moves   int
	sealed  int // outputs
}

// read returns the progress now, and as it was right after the latest move.
func (p *Progress) read() (now, origin mark) {
	p.mu.Lock()
	defer p.mu.Unlock()
	at := p.counter.At(p.settled())
	return mark{at, p.topicID, p.moves, p.staged.sealed}, mark{p.origin, p.topicID, p.moves, 0}
}
