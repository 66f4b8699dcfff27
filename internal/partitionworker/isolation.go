package partitionworker

import (
	"sync/atomic"
	"time"

	"github.com/troupe-go/troupe/internal/actors"
	"github.com/troupe-go/troupe/internal/partitionworker/core"
	"github.com/troupe-go/troupe/internal/source"
)

// The rule of isolation is in this file: a partition that has not moved while another waits gives up all that it
// holds. It does not matter why it has not moved. What can be freed is freed, and is fetched again when it is needed.
// What a call, an ack or a write still uses is written off.

const (
	sweepEvery = 100 * time.Millisecond
	// A partition is given minPatience to move. That doubles with each eviction, up to maxPatience, so that a handler
	// that is merely slow does not keep losing what was fetched for it.
	minPatience = 200 * time.Millisecond
	maxPatience = 16 * minPatience
)

// reclaimer looks for partitions that are not moving, for as long as any waits for memory or for room for its output.
type reclaimer struct {
	workers  *Workers
	sweeping atomic.Bool
}

// start never blocks, and takes no lock.
func (c *reclaimer) start() {
	if !c.sweeping.Load() && !c.sweeping.Swap(true) {
		time.AfterFunc(sweepEvery, c.sweep)
	}
}

func (c *reclaimer) sweep() {
	w := c.workers
	waiting := func() bool { return w.fetch.Budget.Waiting(nil) || w.Room.Waiting(nil) }
	if waiting() {
		now := time.Now()
		for _, p := range w.active.Peek() {
			if r := p.currentRunner(); r != nil && !r.idle.Load() {
				r.memory.evictIfStuck(now)
			}
		}
	}
	c.sweeping.Store(false)
	if waiting() {
		c.start()
	}
}

// movement changes whenever a partition finishes or reads a record.
type movement struct{ position, moves int64 }

const (
	// taskBytes is about what a task and its ack cost, beside the record.
	taskBytes = 512
	// freeTasks is how many of those a partition may have without asking the budget.
	freeTasks = 32
)

// memory is what one runner holds of the budget.
type memory struct {
	r       *runner
	budget  *actors.Budget
	account *actors.Account
	// moves counts the times that the runner has read or finished something.
	moves atomic.Int64
	// patience is how long, in nanoseconds, the partition has to move.
	patience atomic.Int64
	// evict is what the reclaimer saw when it asked for an eviction, or nil.
	evict atomic.Pointer[movement]

	// These are the reclaimer's: the partition has shown this movement since then.
	seen  movement
	since time.Time

	// These are for the runner's turns. tasks covers those beyond the free ones, and claim asks for more.
	tasks  actors.Lease
	claim  *actors.Claim
	closed bool
}

func (m *memory) init(r *runner) {
	m.r, m.budget = r, r.p.workers.fetch.Budget
	m.patience.Store(int64(minPatience))
	m.account = m.budget.Open()
	m.claim = m.account.NewClaim(r.turns.signal)
}

func (m *memory) movement() movement { return movement{m.r.p.Position(), m.moves.Load()} }

// evictIfStuck is the reclaimer's look at one partition.
func (m *memory) evictIfStuck(now time.Time) {
	p := m.r.p
	if movement := m.movement(); movement != m.seen || m.since.IsZero() {
		m.seen, m.since = movement, now
	}
	if now.Sub(m.since) < time.Duration(m.patience.Load()) {
		return
	}
	fetched, decoded, _ := m.account.Held()
	if fetched+decoded > 0 && m.budget.Waiting(m.account) || p.quota.Held() > 0 && p.workers.Room.Waiting(p.quota) {
		m.since = now
		m.evict.Store(new(m.seen))
		m.r.turns.signal()
	}
}

// allowed returns how many tasks may have their records in memory.
func (m *memory) allowed() int { return max(freeTasks, m.r.pool.limit) + m.tasks.Size()/taskBytes }

// capped reports whether the partition must take no more records until some of its acks and writes have ended. That
// is so while the budget is restricted and it has its part: otherwise each such partition in turn could fill the
// budget, and have that written off.
func (m *memory) capped(s *session) bool {
	if s.status.Awaiting == 0 || !m.budget.Restricted() {
		return false
	}
	_, decoded, writtenOff := m.account.Held()
	return decoded+writtenOff >= max(source.PieceBytes, m.budget.FairPart())
}

// allowMore lets a crowded core make more tasks, if the budget has room. It reports whether it did.
func (m *memory) allowMore(s *session) bool {
	if !s.status.Crowded || m.capped(s) {
		m.claim.Cancel()
		return false
	}
	more, granted := m.claim.Take(min(max(4*freeTasks*taskBytes, m.tasks.Size()/4), m.budget.LargestSmallClaim()))
	if granted {
		more.Resize(more.Size() + m.tasks.Size())
		m.tasks.Release()
		m.tasks = more
		s.add(core.Event{Kind: core.Allowed, N: m.allowed()})
	}
	return granted
}

// review ends a turn: it evicts if that was asked for, gives back what is not needed, and asks the handler for its
// acks if they keep records waiting.
func (m *memory) review(s *session) {
	r := m.r
	evicting := false
	if seen := m.evict.Load(); seen != nil {
		m.evict.Store(nil)
		evicting = *seen == m.movement() && !s.closed
	}
	if evicting {
		starved := s.reader.source.Starved() && r.host.allowsRecords() && !r.staleCalls
		if !starved || s.status.Loaded > 0 { // or else it loses nothing
			m.patience.Store(min(2*m.patience.Load(), int64(maxPatience)))
		}
		r.pool.noteEviction()
		s.recall()
		s.add(core.Event{Kind: core.Evicted})
		s.flush()
		if !starved && s.reader.source.Holding() { // one that waits for its turn to decode is a victim, not a cause
			s.reader.source.Drop()
		}
	}
	if m.needsOwnRoom(&s.status) {
		m.makeOwnRoom(s)
	}
	m.trim(s, evicting)
	if evicting {
		m.account.WriteOff()
		r.p.quota.WriteOff()
		r.turns.signal()
	}
	blocked := s.status.Calling == 0 && (s.status.Crowded || s.status.MapFull || s.reader.source.Starved() || s.reader.capped || s.reader.reset.pending())
	blocked = blocked || s.deferredOutput > 0 && r.pool.admission.waiting() != "" && r.p.workers.Room.Waiting(nil)
	if s.status.Awaiting > 0 && (blocked || evicting) {
		r.host.askForAcks()
	}
	if r.ctx.Err() == nil {
		r.p.meter.kept.Store(int64(s.status.Kept))
	}
}

// needsOwnRoom reports whether the partition may be in its own way: tasks that wait have the memory that another one,
// or other keys, need. Tasks that wait for room for their output give way only to an older record, which may be able
// to free that room. If they gave way to a newer one, the two would evict each other without end.
func (m *memory) needsOwnRoom(s *core.Status) bool {
	if s.Calling > 0 {
		return s.Rereading != nil && m.r.pool.waitsForOutputPast(s.Rereading.First)
	}
	return s.Rereading != nil || s.Awaiting == 0 && !s.Due.IsZero()
}

// makeOwnRoom frees what the budget has refused: memory to decode in, or for more tasks.
func (m *memory) makeOwnRoom(s *session) {
	switch loaded := s.status.Loaded; {
	case m.claim.Waiting():
		// The run stays. Dropping it would end the want of tasks, until it had been fetched again.
		s.add(core.Event{Kind: core.Unloaded})
		s.flush()
		if s.status.Loaded < loaded {
			m.r.turns.signal()
		}
	case s.reader.source.Starved() && s.status.Evictable:
		s.recall()
		s.add(core.Event{Kind: core.Evicted})
		s.flush()
	}
}

// trim gives back what finished tasks were charged, once that is worth taking the budget's lock for.
func (m *memory) trim(s *session, all bool) {
	needed := max(0, s.status.Loaded-max(freeTasks, m.r.pool.limit)) * taskBytes
	excess := m.tasks.Size() - needed
	if !s.status.Crowded {
		m.claim.Cancel()
	}
	if excess > 0 && (all || s.status.Calling == 0 || excess > needed+8*freeTasks*taskBytes) {
		m.tasks.Resize(needed)
		s.add(core.Event{Kind: core.Allowed, N: m.allowed()})
		s.flush()
	}
}

// close writes off what the runner's calls still use. The session is closed.
func (m *memory) close() {
	if !m.closed {
		m.closed = true
		m.claim.Cancel()
		m.tasks.Release()
		m.account.Close()
	}
}
