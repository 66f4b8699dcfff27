package share

import (
	"errors"
	"fmt"
	"time"

	"github.com/troupe-go/troupe/internal/actors"
	"github.com/troupe-go/troupe/internal/offsetmap"
	"github.com/troupe-go/troupe/kafka"
	"github.com/troupe-go/troupe/telemetry"
)

// ErrLockLost is why a handler's context ends when the broker may have given its record to another member.
var ErrLockLost = errors.New("the lock on a record of the share group was lost")

// Partition is what a member has locked of one partition.
type Partition struct {
	kafka.TopicPartition
	g   *Group
	key key

	locks locks
	// reader is nil while the partition has no worker that takes records. The last one was closed at closedAt.
	reader   *Reader
	closedAt time.Time
	pace     pace
	// broker is nil until the router has found the leader.
	broker   *broker
	assigned bool
	// leavingSince is zero until the partition is being let go.
	leavingSince time.Time
	// fetching is set while a fetch that names the partition is in flight.
	fetching bool
	// backlog is set from when a fetch has brought records until one has had room for more.
	backlog bool
	// arrivedAt is when records last came, and activeAt is that or when one was last finished.
	arrivedAt, activeAt time.Time
	// owingSince is when an ack that is yet to be sent first fell due, or zero. Those before flushedTo have been taken.
	owingSince, flushedTo time.Time
	// ackLost is why the latest ack of a finished record was lost, at ackLostAt.
	ackLost   error
	ackLostAt time.Time
	// ackLimit is the most ranges in a request. It falls while a bad one is being looked for.
	ackLimit int
	// notBefore is the end of a backoff, after so many failures.
	notBefore time.Time
	failures  int
}

// done reports whether the partition has no lock, and no request can bring it one.
func (p *Partition) done() bool { return len(p.locks.spans) == 0 && !p.fetching }

// reads reports whether a worker is taking the partition's records.
func (p *Partition) reads() bool {
	return p.reader != nil && !p.reader.lost && !p.reader.load.Paused && !p.reader.load.Ended
}

// owe notes that there is something to acknowledge.
func (p *Partition) owe(now time.Time) {
	if p.owingSince.IsZero() {
		p.owingSince = now
	}
}

// acquire lists what a fetch has brought.
func (p *Partition) acquire(deliveries []*delivery, now time.Time) {
	for _, d := range deliveries {
		p.lose(d.Range, errors.New("the broker delivered it again"))
		d.lease = p.g.account.Charge(d.records.Bytes())
		for _, s := range d.spans() {
			s.lockedAt = now
			p.locks.add(s)
			if s.state == gap {
				p.owe(now)
			}
		}
		p.arrivedAt, p.activeAt = now, now
	}
	if !p.leavingSince.IsZero() {
		p.handBack(now, func(s *span) bool { return s.state != given && (s.delivery.count == 1 || !p.reads()) })
	}
	if (len(deliveries) > 0 || !p.leavingSince.IsZero()) && p.reader != nil {
		p.reader.wake()
	}
}

// handBack releases the unfinished records that pick chooses. Each release spends a delivery.
func (p *Partition) handBack(now time.Time, pick func(*span) bool) {
	records := 0
	p.locks.edit(everything, func(s *span) {
		if s.state.unfinished() && pick(s) {
			s.state = released
			records += s.size()
		}
	})
	if records > 0 {
		p.owe(now)
		p.g.cfg.Fetch.Bus.Emit(telemetry.RecordsHandedBack{TopicPartition: p.TopicPartition, Records: records})
		p.g.changed(p)
	}
}

func (p *Partition) beginLeaving(now time.Time) {
	if p.leavingSince.IsZero() {
		p.leavingSince = now
	}
}

// leave hands back all that is unfinished. The worker has ended, or has been fenced.
func (p *Partition) leave(now time.Time) {
	p.beginLeaving(now)
	p.reader = nil
	p.handBack(now, func(*span) bool { return true })
}

// releasesAt returns when records that are handed back may be released. Members that stop together still have fetches
// waiting. A record that went from one of those to the next would run out of deliveries.
func (p *Partition) releasesAt() time.Time {
	if p.leavingSince.IsZero() {
		return time.Time{}
	}
	return p.leavingSince.Add(longestWait + longestWait/4)
}

// lose forgets the locks on some offsets. If the worker has any of those records, its calls are cancelled.
func (p *Partition) lose(r offsetmap.Range, cause error) {
	event := telemetry.LocksLost{TopicPartition: p.TopicPartition, Err: cause}
	p.locks.edit(r, func(s *span) {
		if s.state == given && p.reader != nil {
			p.reader.lost = true
			p.reader.wake()
		}
		if s.state == accepted {
			p.ackLost, p.ackLostAt = cause, time.Now()
		}
		if s.state != gap && s.state != released {
			if event.Records == 0 {
				event.Offset = s.From
			}
			event.Records += s.size()
		}
		s.state = settled
	})
	if event.Records > 0 {
		p.g.cfg.Fetch.Bus.Emit(event)
	}
}

// lostAcksSince returns an error if a finished record has lost its lock, and so will be delivered again.
func (p *Partition) lostAcksSince(since time.Time) error {
	if p.ackLost == nil || p.ackLostAt.Before(since) {
		return nil
	}
	return fmt.Errorf("acknowledging records of %v: %w", p.TopicPartition, p.ackLost)
}

// failed begins a backoff.
func (p *Partition) failed(now time.Time, err error) {
	p.failures++
	p.notBefore = now.Add(actors.RetryBackoff.Delay(p.failures))
	if actors.Persistent(p.failures) {
		p.g.cfg.Fetch.Bus.Emit(telemetry.PartitionsUnavailable{Partitions: []kafka.TopicPartition{p.TopicPartition}, Err: err})
	}
}

// reroute has the router look for the leader again. Locks live in a leader's memory, so they are lost.
func (p *Partition) reroute(now time.Time, cause error) {
	p.lose(everything, cause)
	p.failed(now, cause)
	p.broker, p.owingSince = nil, time.Time{}
	p.g.router.Send(wake{})
}

// Holding is what a snapshot shows of a partition's locks.
type Holding struct {
	// Records counts those that are locked and unfinished, and Oldest is the timestamp of the first of them.
	Records int
	Oldest  time.Time
	// Failing is set while requests for the partition fail.
	Failing bool
	// Window is how far past the oldest unfinished offset the broker hands records out.
	Window int64
}

// Holding describes the partition's locks. Any goroutine may call it.
func (p *Partition) Holding() Holding {
	p.g.mu.Lock()
	defer p.g.mu.Unlock()
	h := Holding{Failing: p.failures > 0, Window: int64(p.g.rules.Load().window)}
	for _, s := range p.locks.spans {
		if !s.state.unfinished() {
			continue
		}
		if h.Records == 0 {
			for r := range s.delivery.within(s.Range).All() {
				h.Oldest = r.Timestamp
				break
			}
		}
		h.Records += s.size()
	}
	return h
}
