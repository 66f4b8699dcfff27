package committer

import (
	"math"
	"sync"
	"sync/atomic"

	"github.com/troupe-go/troupe/internal/active"
	"github.com/troupe-go/troupe/internal/offsetmap"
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
	// companion is nil unless the partition has one.
	companion Companion
	// state is nil unless the partition shares one. changes counts the calls of Changed.
	state   State
	changes int
	// list is the ledger's, from Track on. The progress is in it unless its counter is idle.
	list *active.List[*entry]
	item active.Item[*entry]
}

// Counter is the progress of one epoch of a partition. One goroutine at a time moves it.
type Counter struct {
	// next is an offset, whose sign bit is set while it is pinned.
	next atomic.Int64
	_    [56]byte // written once per record, so it has a cache line to itself

	mu       sync.Mutex
	epochs   []offsetmap.Epoch
	finished finishedOffsets

	idle bool // guarded by the lock of its Progress
}

const pinned = math.MinInt64

// extent is all that is finished: the records before a position, and those of a map, which may be nil.
type extent struct {
	kafka.Position
	finished *offsetmap.Map
}

func newCounter(at extent) *Counter {
	c := &Counter{epochs: []offsetmap.Epoch{{From: -1, LeaderEpoch: at.LeaderEpoch}}}
	c.next.Store(at.Offset)
	c.inherit(at.finished)
	return c
}

// Set says that everything before next is finished.
func (c *Counter) Set(next int64) { c.next.Store(next) }

// Pass says that the record at offset, which is the next one, is finished. It fails if that record has been pinned.
func (c *Counter) Pass(offset int64) bool { return c.next.CompareAndSwap(offset, offset+1) }

// Pin keeps Pass from passing offset, until the next Set. It fails unless that is the next one, pinned already or
// not. Any goroutine may call it.
func (c *Counter) Pin(offset int64) bool {
	return c.next.CompareAndSwap(offset, offset|pinned) || c.next.Load() == offset|pinned
}

// Next returns the oldest unfinished offset.
func (c *Counter) Next() int64 { return c.next.Load() &^ pinned }

// noteEpoch says that records from offset on were written in a leader epoch. It needs the lock.
func (c *Counter) noteEpoch(offset int64, epoch int32) {
	for last := len(c.epochs) - 1; c.epochs[last].From >= offset && last > 0; last-- {
		c.epochs = c.epochs[:last] // these records are being read again
	}
	if c.epochs[len(c.epochs)-1].LeaderEpoch != epoch {
		c.epochs = append(c.epochs, offsetmap.Epoch{From: offset, LeaderEpoch: epoch})
	}
	for len(c.epochs) > 1 && c.epochs[1].From < c.Next() {
		c.epochs = c.epochs[1:]
	}
}

// At returns offset with the leader epoch of the record before it.
func (c *Counter) At(offset int64) kafka.Position {
	c.mu.Lock()
	defer c.mu.Unlock()
	at := kafka.At(offset)
	for _, e := range c.epochs {
		if e.From < offset {
			at.LeaderEpoch = e.LeaderEpoch
		}
	}
	return at
}

// NewProgress returns the progress of a partition that starts at a position in the topic with this id.
// finished, unless nil, is what is finished past that position.
func NewProgress(start kafka.Position, id kafka.TopicID, finished *offsetmap.Map) *Progress {
	return &Progress{counter: newCounter(extent{start, finished}), topicID: id, origin: start}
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
	p.restart(p.committable(), false)
}

// Move puts the progress at another position, which may be an earlier one. Nothing past that counts as finished.
func (p *Progress) Move(to kafka.Position, id kafka.TopicID) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.committable() // what was finished keeps its output
	p.move(to, id)
}

// MoveBack is Move to limit, or to the oldest unfinished record if that is earlier. It returns where that is.
func (p *Progress) MoveBack(limit int64) int64 {
	p.mu.Lock()
	defer p.mu.Unlock()
	to := p.committable().Position
	if limit <= to.Offset {
		to = kafka.At(limit)
	}
	p.move(to, p.topicID)
	return to.Offset
}

// move needs the lock.
func (p *Progress) move(to kafka.Position, id kafka.TopicID) {
	p.restart(extent{Position: to}, true)
	p.topicID, p.origin = id, to
	p.moves++
}

// restart replaces the counter, and drops the output that goes with it. It needs the lock.
func (p *Progress) restart(at extent, moved bool) {
	p.counter = newCounter(at)
	p.staged.dropAhead()
	if p.companion != nil {
		p.companion.Restart(p.counter, moved)
	}
	p.listIfActive()
}

// committable returns what may be committed. It needs the lock.
func (p *Progress) committable() extent {
	position, finished := p.counter.Finished() // before the seal, which then has the output of all of it
	next, outputs := p.staged.whole(position)
	if p.companion != nil {
		p.staged.seal(p.companion.Seal(next)) // first, since it has the output of records that were parked earlier
	}
	p.staged.sealAhead(outputs)
	return extent{p.counter.At(next), finished}
}

// SetIdle promises that a counter will not move until it is called again with false. The committer then passes the partition over.
func (p *Progress) SetIdle(c *Counter, idle bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	c.idle = idle
	p.listIfActive()
}

// relist puts back a progress that was taken off the list, unless it is idle. Read the progress after this.
func (p *Progress) relist() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.listIfActive()
}

// listIfActive needs the lock.
func (p *Progress) listIfActive() {
	if !p.counter.idle && p.list != nil {
		p.list.Add(&p.item)
	}
}

// mark is a reading of a Progress.
type mark struct {
	extent
	topicID kafka.TopicID
	moves   int
	sealed  int // outputs
	changes int
}

// read returns the progress now, and as it was right after the latest move.
func (p *Progress) read() (now, origin mark) {
	p.mu.Lock()
	defer p.mu.Unlock()
	at := p.committable()
	return mark{at, p.topicID, p.moves, p.staged.sealed, p.changes}, mark{extent: extent{Position: p.origin}, topicID: p.topicID, moves: p.moves}
}
