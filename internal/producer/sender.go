package producer

import (
	"cmp"
	"slices"
	"sync"
	"time"

	"github.com/asynkron/protoactor-go/actor"

	"github.com/troupe-go/troupe/internal/actors"
	"github.com/troupe-go/troupe/supervisor"
)

// trustIdle is how long a broker is trusted to remember a quiet producer.
const trustIdle = time.Minute

// driver is the actor. It runs the sender when there is news, and when something falls due.
type driver struct {
	sender *sender
	timer  supervisor.Timer
	armed  instant
}

func (d *driver) Receive(ctx actor.Context) {
	switch ctx.Message().(type) {
	case *actor.Started, wake:
		p := d.sender.producer
		p.mail.woken.Store(false)
		p.mail.alarm.Store(int64(never))
		due := d.sender.step()
		if d.timer.Armed() && d.armed <= due {
			due = d.armed // a needless look is cheaper than a new timer
		} else if due != never {
			d.armed = due
			d.timer.Set(ctx, due-p.now(), wake{})
		}
		p.mail.alarm.Store(int64(due))
	}
}

// sender is the state that the actor works on, and that outlives it.
type sender struct {
	producer *Producer
	lane     *actors.Lane

	// mu is contended only by Finish, and by an incarnation that was abandoned.
	mu     sync.Mutex
	active []*partition
	// answers have been taken from the mail, and not yet applied. A crash in one loses no other.
	answers  []answer
	inFlight map[string]int     // requests, by broker address
	sockets  map[string]*socket // by broker address
	due      instant
	// idempotence is the config's, until an id that is optional has been refused.
	idempotence Idempotence
	// cluster is the id of the cluster that id comes from.
	cluster string
	// id is the newest identity, for partitions that need one, outside transactions.
	id          identity
	identifying bool
	idErr       error // why there is none yet
}

// delivery is the sender's part of a partition.
type delivery struct {
	sequencer
	log    logID   // what its sequence numbers are for
	socket *socket // where its producer id was first used
	addr   string  // where its batches in flight went
	// attempts counts the failures since the last success, and lastErr is the latest obstacle.
	attempts         int
	lastErr          error
	retryAt, ackedAt instant
	// inquiring holds the partition while the broker is asked why it refused the oldest batch.
	inquiring bool
}

// step does all that can be done now, and returns when to look again.
func (s *sender) step() instant {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.producer.life.Err() != nil {
		return never
	}
	now := s.producer.now()
	s.due = never
	s.readMail(now)

	view := s.producer.cfg.Cluster.View()
	s.followCluster(view)
	ready := map[string][]*partition{}
	lingered := map[string]bool{}
	s.active = slices.DeleteFunc(s.active, func(pt *partition) bool {
		open := pt.collect(func(b *batch) bool { return s.reasonToGiveUp(pt, b, now) != nil })
		s.review(pt, now)
		current := s.followLog(view, pt)
		if open == nil && pt.retire() {
			return true
		}
		if open != nil {
			s.lookBy(open.opened + s.producer.cfg.DeliveryTimeout)
		}
		if addr, ok := s.route(view, pt, now); ok && current {
			ready[addr] = append(ready[addr], pt)
			if open != nil && pt.upcoming() == nil && s.lingerOver(open, now) {
				lingered[addr] = true
			}
		}
		return false
	})
	for addr, partitions := range ready {
		if lingered[addr] {
			// A request is going there anyway, so every open batch rides along.
			for _, pt := range partitions {
				pt.collect(func(*batch) bool { return pt.upcoming() == nil && len(pt.closed) == 0 })
			}
		}
		for sent := true; sent && s.inFlight[addr] < window; {
			sent = s.dispatch(addr, partitions, now)
		}
		for _, pt := range partitions {
			// Sending may have uncovered an open batch that was waiting behind the others.
			if pt.room() && pt.upcoming() == nil && s.inFlight[addr] < window {
				if open := pt.collect(func(*batch) bool { return false }); open != nil && s.lingerOver(open, now) {
					s.producer.wake()
				}
			}
		}
	}
	return s.due
}

func (s *sender) readMail(now instant) {
	s.active = append(s.active, s.producer.mail.partitions.Take(nil)...)
	s.answers = append(s.answers, s.producer.mail.answers.Take(nil)...)
	for len(s.answers) > 0 {
		apply := s.answers[0]
		s.answers[0] = nil
		s.answers = s.answers[1:]
		apply(now)
	}
}

func (s *sender) lookBy(due instant) { s.due = min(s.due, due) }

// lingerOver reports whether an open batch has lingered enough.
func (s *sender) lingerOver(open *batch, now instant) bool {
	due := open.opened + s.producer.cfg.Linger
	if due <= now || open.outcome.urgent.Load() || s.producer.starved.Load() > 0 {
		return true
	}
	s.lookBy(due)
	return false
}

// route returns the partition's leader, if a batch can go there now. Until one
// can, the open batch stays open and grows.
func (s *sender) route(view *actors.View, pt *partition, now instant) (addr string, ok bool) {
	if now < pt.retryAt {
		s.lookBy(pt.retryAt)
		return "", false
	}
	if !pt.room() || pt.inquiring {
		return "", false
	}
	leader, _, err := view.Leader(pt.TopicPartition)
	if err != nil {
		s.postpone(pt, err, now)
		return "", false
	}
	maxAge := s.producer.cfg.MetadataInterval
	if s.producer.cfg.Acks == 0 {
		maxAge = min(maxAge, time.Second) // no answer will tell that the leader has moved
	}
	if l := pt.topic.layout.Load(); l != nil && now-l.readAt > maxAge {
		pt.topic.refresh() // for partitions that were added
	}
	return leader.Addr, s.inFlight[leader.Addr] < window && (pt.inFlight == 0 || pt.addr == leader.Addr)
}

// dispatch sends one request, with the next batch of as many partitions as fit. It reports whether there was any.
func (s *sender) dispatch(addr string, partitions []*partition, now instant) bool {
	connected := s.connect(addr, partitions) // first, so that it overlaps the request for a producer id
	var batches []outgoing
	for _, pt := range partitions {
		b := pt.upcoming()
		if !pt.room() || b == nil || b.txn == nil && !pt.followSocket(s.sockets[addr]) {
			continue
		}
		if s.prepare(pt, b, now) {
			batches = append(batches, outgoing{pt, b})
		}
	}
	if len(batches) == 0 || !connected {
		return false
	}
	slices.SortFunc(batches, func(a, b outgoing) int { return cmp.Compare(a.opened, b.opened) })
	oldest, size, room := batches[0], 0, s.producer.cfg.requestRoom()
	batches = slices.DeleteFunc(batches, func(p outgoing) bool {
		needs := len(p.bytes) + batchFraming(p.partition.Topic)
		if p.format != oldest.format || size > 0 && size+needs > room {
			return true
		}
		size += needs
		return false
	})
	s.request(addr, batches)
	return true
}

// prepare reports whether a batch has all it needs to go, and otherwise sees to what is missing.
func (s *sender) prepare(pt *partition, b *batch, now instant) bool {
	if b.givenUp != nil || b.txn.failed() != nil {
		return false
	}
	if b.inline && !b.packed.Load() {
		b.pack()
	}
	if b.packed.Load() && s.producer.cfg.hasDefaultCodec(b) && s.producer.cfg.DefaultCodec.isRefused() {
		b.decompress()
	}
	if pt.inFlight == 0 && now-pt.ackedAt > trustIdle {
		pt.proven = false
	}
	switch {
	case b.txn != nil:
		if pt.id != b.txn.id {
			if pt.inFlight > 0 {
				return false
			}
			pt.assume(b.txn.id)
		}
		if !b.txn.includes(pt.TopicPartition, b.pin) {
			return false
		}
	case s.idempotence != NotIdempotent && pt.id == noIdentity:
		if s.id == noIdentity || s.id == pt.spent {
			pt.lastErr = cmp.Or(s.idErr, pt.lastErr)
			s.identify()
			return false
		}
		pt.assume(s.id)
	}
	return b.packed.Load()
}

// abandon fails all that is left.
func (s *sender) abandon(cause error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for t := range s.producer.allTopics {
		t.mu.Lock()
		partitions := t.partitions
		t.mu.Unlock()
		for _, pt := range partitions {
			pt.collect(func(*batch) bool { return true })
			for _, b := range pt.queue {
				s.fail(pt, b, cause)
				s.producer.buffer.Release(int64(b.reserved)) // its memory is not pooled, as a socket may be reading it
			}
			pt.queue = nil
		}
	}
}
