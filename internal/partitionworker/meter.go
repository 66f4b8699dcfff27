package partitionworker

import (
	"sync"
	"sync/atomic"
	"time"

	"github.com/troupe-go/troupe/internal/events"
	"github.com/troupe-go/troupe/internal/partitionworker/core"
	"github.com/troupe-go/troupe/internal/wire"
	"github.com/troupe-go/troupe/kafka"
	"github.com/troupe-go/troupe/telemetry"
)

// movingFor is how long a partition counts as moving after it was seen to. It spans two calls of Sample.
const movingFor = 10 * time.Second

// meter is what telemetry knows of a partition's pace. A stream writes nothing here for each record: it leaves its
// records, and a reader finds the one in hand by the progress.
type meter struct {
	tp    kafka.TopicPartition
	bus   *events.Bus
	began time.Time
	// handling is nil unless totals are kept.
	handling *events.Handling

	// end is the log's, or -1.
	end     atomic.Int64
	handled atomic.Int64
	// oldest is the timestamp, in milliseconds, of the oldest unfinished record,
	// or between fetches of the last finished one. It is not above zero if unknown.
	oldest atomic.Int64
	// due is when, in milliseconds, the next entry of a retry topic may be handled. Until then it is not late.
	due atomic.Int64
	// calling is the age of the oldest outstanding call, at the watchdog's last look.
	calling atomic.Int64
	// kept is the bytes that the core holds outside the budget.
	kept atomic.Int64

	mu sync.Mutex
	// stream may be read only while streaming, its epoch, is set. After that its buffer may be reused.
	streaming *Epoch
	stream    wire.Batch
	// position was first seen at moved, and has had records waiting at it since stuck. Either may be zero.
	position     int64
	moved, stuck time.Time
}

func (m *meter) init(bus *events.Bus, tp kafka.TopicPartition, position int64) {
	m.tp, m.bus, m.began, m.handling, m.position = tp, bus, time.Now(), bus.Handling(tp.Topic), position
	m.end.Store(-1)
}

func (m *meter) beginStream(e *Epoch, records wire.Batch) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if e.Stale() {
		return // its successor may be streaming by now
	}
	if m.streaming != nil { // it was abandoned
		finished, _ := m.countStream()
		m.handled.Add(finished)
	}
	m.streaming, m.stream = e, records
}

// endStream counts what a stream has finished. last is the record of its last call, or nil.
func (m *meter) endStream(e *Epoch, finished int, last *kafka.Record) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.streaming == e {
		m.handled.Add(int64(finished))
		m.streaming, m.stream = nil, wire.Batch{}
		if last != nil && !e.Stale() {
			m.noteOldest(last.Timestamp)
		}
	}
}

// countStream counts the stream's finished records, and returns the timestamp of the one in hand. It needs the lock.
func (m *meter) countStream() (finished int64, inHand time.Time) {
	var record kafka.Record
	for next, cursor := m.streaming.counter.Next(), wire.NewCursor(m.stream); cursor.Next(&record) && record.Offset < next; {
		finished++
	}
	return finished, record.Timestamp
}

func (m *meter) noteOldest(timestamp time.Time) { storeMillis(&m.oldest, timestamp) }
func (m *meter) noteDue(due time.Time)          { storeMillis(&m.due, due) }

func storeMillis(to *atomic.Int64, t time.Time) {
	if millis := t.UnixMilli(); millis != to.Load() {
		to.Store(millis)
	}
}

// forgetRecord follows a move of the position.
func (m *meter) forgetRecord() {
	m.noteOldest(time.Time{})
	m.noteDue(time.Time{})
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

func (m *meter) moving(now time.Time) bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	return now.Sub(m.moved) < movingFor
}

// progress counts the records that have been handled, and returns the timestamp of the oldest unfinished one.
func (m *meter) progress() (handled int64, oldest time.Time) {
	m.mu.Lock()
	defer m.mu.Unlock()
	oldest = time.UnixMilli(m.oldest.Load())
	if m.streaming != nil {
		handled, oldest = m.countStream()
	}
	return handled + m.handled.Load(), oldest
}

// read fills in what follows from the snapshot's position.
func (m *meter) read(s *telemetry.Partition) {
	s.End, s.Lag, s.Kept = m.end.Load(), -1, int(m.kept.Load())
	if s.End >= 0 {
		s.Lag = max(0, s.End-s.Position)
	}
	now := time.Now()
	s.Stalled, s.Calling = m.stalled(now, s.Position, s.Lag > 0), time.Duration(m.calling.Load())
	s.Moving = m.moving(now)
	var oldest time.Time
	s.Handled, oldest = m.progress()
	due := m.due.Load()
	s.LagTime = s.Stalled
	if s.Lag > 0 && oldest.UnixMilli() > 0 {
		s.LagTime = max(s.LagTime, now.Sub(time.UnixMilli(max(oldest.UnixMilli(), due))))
	}
	s.NotDue = s.Lag > 0 && now.UnixMilli() < due
}

// stopwatch times handler calls. The zero value stands for calls that nobody asks about.
type stopwatch struct {
	began   time.Duration
	running bool
	// announced says that a ProcessStarted has gone out.
	announced bool
}

// startWatch reads the clock only for a verbose subscriber, or for the totals.
func (m *meter) startWatch(offset int64) stopwatch {
	verbose := m.bus.Verbose()
	if verbose {
		m.bus.Detail(telemetry.ProcessStarted{TopicPartition: m.tp, Offset: offset})
	} else if m.handling == nil {
		return stopwatch{}
	}
	return stopwatch{time.Since(m.began), true, verbose}
}

func (m *meter) stopWatch(w stopwatch, offset int64, calls, records int, o *core.Outcome) {
	if !w.running {
		return
	}
	took := time.Since(m.began) - w.began
	if m.handling != nil {
		m.handling.Observe(took, calls, o != nil && !o.Postponed && !o.Untried)
		m.handling.Records.Add(int64(records))
	}
	if w.announced {
		finished := telemetry.ProcessFinished{ProcessStarted: telemetry.ProcessStarted{TopicPartition: m.tp, Offset: offset}, Calls: calls, Records: records, Took: took}
		if o != nil {
			finished.Err = o.Err
		}
		m.bus.Detail(finished)
	}
}
