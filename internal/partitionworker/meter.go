package partitionworker

import (
	"sync"
	"sync/atomic"
	"time"

	"github.com/troupe-go/troupe/internal/committer"
	"github.com/troupe-go/troupe/internal/wire"
	"github.com/troupe-go/troupe/kafka"
	"github.com/troupe-go/troupe/telemetry"
)

// movingFor is how long a partition counts as moving after it was seen to. It spans two calls of Sample.
const movingFor = 10 * time.Second

// meter is what a snapshot knows of a partition's pace. A streak writes nothing
// here per record: it lends its records, and a reader finds the one in hand by
// the progress counter.
type meter struct {
	handled atomic.Int64
	// oldest is the timestamp, in milliseconds, of the oldest unfinished record,
	// or between fetches of the last finished one. It is not above zero if unknown.
	oldest atomic.Int64
	// due is when, in milliseconds, the next entry of a retry topic may be handled. Until then it is not late.
	due atomic.Int64
	// calling is the age of the oldest outstanding call, at the watchdog's last look.
	calling atomic.Int64
	// calm says that the runner has rested since a sample found nothing to watch.
	calm atomic.Bool

	mu sync.Mutex
	// streak may be read only while lender is set, since its buffer may be reused after that.
	lender  *runner
	streak  wire.Batch
	counter *committer.Counter
	// position was first seen at moved, and has had records waiting at it since stuck. Either may be zero.
	position     int64
	moved, stuck time.Time
}

func (m *meter) lend(r *runner) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if r.ctx.Err() != nil {
		return // its successor may be the lender by now
	}
	if m.lender != nil { // it was abandoned
		done, _ := m.walk()
		m.handled.Add(done)
	}
	m.lender, m.streak, m.counter = r, r.rest, r.counter
}

// interrupted, as what a streak has done, has it counted from the progress.
const interrupted = -1

// reclaim ends r's streak, if it is in one.
func (m *meter) reclaim(r *runner, done int64, last time.Time) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.lender != r {
		return
	}
	if done == interrupted || last.IsZero() {
		done, last = m.walk()
	}
	m.handled.Add(done)
	m.note(last)
	m.lender, m.streak = nil, wire.Batch{}
}

// walk counts the streak's finished records, and returns the timestamp of the one in hand. It needs the lock.
func (m *meter) walk() (done int64, inHand time.Time) {
	var record kafka.Record
	for next, cursor := m.counter.Next(), wire.NewCursor(m.streak); cursor.Next(&record) && record.Offset < next; {
		done++
	}
	return done, record.Timestamp
}

func (m *meter) note(timestamp time.Time) {
	if millis := timestamp.UnixMilli(); millis != m.oldest.Load() {
		m.oldest.Store(millis)
	}
}

// stalled returns how long records have been seen waiting at this position.
func (m *meter) stalled(now time.Time, position int64, waiting bool) time.Duration {
	m.mu.Lock()
	defer m.mu.Unlock()
	if position != m.position {
		m.position, m.moved, m.stuck = position, now, time.Time{}
	}
	if !waiting || now.UnixMilli() < m.due.Load() {
		m.stuck = time.Time{}
		return 0
	}
	if m.stuck.IsZero() {
		m.stuck = now
	}
	return max(0, now.Sub(m.stuck))
}

// read fills in what follows from the snapshot's position and lag.
func (m *meter) read(s *telemetry.Partition) {
	now := time.Now()
	s.Stalled, s.Calling = m.stalled(now, s.Position, s.Lag > 0), time.Duration(m.calling.Load())
	m.mu.Lock()
	defer m.mu.Unlock()
	s.Moving = now.Sub(m.moved) < movingFor
	oldest := time.UnixMilli(m.oldest.Load())
	if m.lender != nil {
		s.Handled, oldest = m.walk()
	}
	s.Handled += m.handled.Load()
	due := m.due.Load()
	if s.LagTime = s.Stalled; s.Lag > 0 && oldest.UnixMilli() > 0 {
		s.LagTime = max(s.LagTime, now.Sub(time.UnixMilli(max(oldest.UnixMilli(), due))))
	}
	s.NotDue = s.Lag > 0 && now.UnixMilli() < due
}

// noteOldest tells the meter which record the progress is at.
func (r *runner) noteOldest() {
	switch m, head := &r.p.meter, r.window.head; {
	case head != nil && head.batch.Len() == 0:
		m.note(head.record.Timestamp)
	case head != nil:
		m.note(firstTimestamp(head.batch))
	case r.rest.Len() > 0:
		m.note(firstTimestamp(r.rest))
	case r.next >= r.p.end.Load():
		m.note(time.Time{}) // the next record may come a day later
	}
}

func firstTimestamp(b wire.Batch) time.Time {
	var record kafka.Record
	cursor := wire.NewCursor(b)
	cursor.Next(&record)
	return record.Timestamp
}

// Sample notes whether the partition has moved. It returns the log's end as last
// heard, and whether fetches may have stopped bringing news of that: they go on
// only while the handler keeps up.
func (p *Partition) Sample(now time.Time) (end int64, stale bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.meter.calm.Store(true) // first, so that a runner that stirs from here on takes it back
	rests := p.runner != nil && p.runner.activity.Load() == resting
	end, position := p.end.Load(), p.Position()
	p.meter.stalled(now, position, end > position)
	stale = end != position || p.orders.paused || p.state != telemetry.Running || p.meter.calling.Load() > 0
	if stale || !rests {
		p.disturb()
	}
	return end, stale
}

// disturb asks for another sample.
func (p *Partition) disturb() {
	if p.meter.calm.Store(false); !p.cfg.restless.Load() {
		p.cfg.restless.Store(true)
	}
}

// Calm reports whether Sample would find nothing new.
func (p *Partition) Calm() bool { return p.meter.calm.Load() }

// UpdateEnd replaces the end that Sample gave, unless a fetch has done so since.
func (p *Partition) UpdateEnd(was, is int64) {
	if was != is && p.end.CompareAndSwap(was, is) {
		p.disturb()
	}
}

// stopwatch times handler calls. The zero value stands for calls that nobody asks about.
type stopwatch struct {
	began   time.Duration
	running bool
	// announced says that a ProcessStarted has gone out.
	announced bool
}

// startWatch reads the clock only for a verbose subscriber, or for the totals if the call is to be counted.
func (p *Partition) startWatch(offset int64, counted bool) stopwatch {
	verbose := p.cfg.Bus.Verbose()
	if verbose {
		p.cfg.Bus.Detail(telemetry.ProcessStarted{TopicPartition: p.TopicPartition, Offset: offset})
	} else if p.handling == nil || !counted {
		return stopwatch{}
	}
	return stopwatch{time.Since(p.began), true, verbose}
}

func (p *Partition) stopWatch(w stopwatch, offset int64, calls, records int, err error) {
	if !w.running {
		return
	}
	took := time.Since(p.began) - w.began
	if p.handling != nil {
		p.handling.Observe(took, calls)
	}
	if w.announced {
		started := telemetry.ProcessStarted{TopicPartition: p.TopicPartition, Offset: offset}
		p.cfg.Bus.Detail(telemetry.ProcessFinished{ProcessStarted: started, Calls: calls, Records: records, Took: took, Err: err})
	}
}
