package partitionworker

import (
	"errors"
	"sync/atomic"
	"time"

	"github.com/troupe-go/troupe/internal/actors"
	"github.com/troupe-go/troupe/internal/offsetmap"
	"github.com/troupe-go/troupe/internal/partitionworker/core"
	"github.com/troupe-go/troupe/internal/source"
	"github.com/troupe-go/troupe/internal/wire"
	"github.com/troupe-go/troupe/kafka"
	"github.com/troupe-go/troupe/telemetry"
)

// reader brings a session's core the runs that it asks for.
type reader struct {
	s      *session
	source source.Source
	reset  reset
	// busy is set while a run is having its keys computed, or the log's bounds are being looked up.
	busy bool
	// capped is set while the partition may take no more records until some are finished.
	capped bool
	// keyCrashes is set if the key function has crashed at the next record. That waits for those before it.
	keyCrashes bool
	// notBefore is the end of a backoff, after so many failures to read.
	notBefore time.Time
	failures  int
}

func (rd *reader) init(s *session) {
	r, p := s.r, s.r.p
	rd.s, rd.reset.reader = s, rd
	cfg := source.Config{
		Fetchers: p.workers.Fetchers, Account: r.memory.account, Partition: p.TopicPartition, TopicID: s.epoch.topicID,
		End: &p.meter.end, EndMoved: r.endMoved, Wake: r.turns.signal,
	}
	switch {
	case s.sharing != nil:
		rd.source = s.sharing
	case p.triesOf != nil:
		tries := newTries(s, cfg)
		s.tickets, rd.source = tries, tries.reader
	case p.timersOf != nil:
		timers := timers{p.timersOf.Timers(cfg.Wake), s}
		s.tickets, rd.source = timers, timers
	case p.aside.isQueue:
		rd.source = &source.Retries{Log: source.NewLog(cfg), DueOf: dueOf}
	default:
		rd.source = source.NewLog(cfg)
	}
}

// due returns when time alone gives the reader something to do, or zero.
func (rd *reader) due() time.Time {
	for _, at := range []time.Time{rd.notBefore, rd.source.Due()} {
		if at.After(rd.s.r.now) {
			return at
		}
	}
	return time.Time{}
}

// read gives the core a run if it wants one and there is one, and reports whether it did.
func (rd *reader) read() bool {
	s := rd.s
	r, from := s.r, s.status.ReadFrom
	rd.capped = from >= 0 && r.memory.capped(s)
	switch {
	case rd.busy || r.now.Before(rd.notBefore):
		return false
	case rd.reset.pending():
		return rd.reset.move()
	case r.p.moveUnsaved.Load():
		rd.saveMove()
		return false
	case from < 0 || rd.capped || r.pool.hasEnough(s) || rd.keyCrashes && from == s.status.Next && !s.status.Empty:
		rd.source.Rest()
		return false
	}
	run, ok, err := rd.source.Next(s.epoch.counter.At(from))
	r.p.meter.noteDue(rd.source.Due())
	if err != nil {
		rd.failed(from, err)
	}
	if !ok || !rd.sameLog(run) {
		return rd.reset.pending() && rd.reset.move()
	}
	if rd.failures > 0 {
		rd.failures = 0
		r.p.setUnreadable(s.epoch, nil)
	}
	r.memory.moves.Add(1)
	if p := r.p; p.keyed != nil && !p.isSide && run.Batch.Len() > 0 {
		p.keyed.input.Read(s.epoch.topicID, run.Batch.FirstOffset(), run.Next.LeaderEpoch)
	}
	read := &core.Run{Batch: run.Batch, From: run.From, Next: run.Next.Offset, Memory: run.Memory}
	if s.sharing != nil {
		s.sharing.describe(read, run)
	} else {
		read.OtherLog = !rd.noteRead(read, run.Next.LeaderEpoch)
	}
	if s.core.ByKey() && run.Batch.Len() > 0 && (r.host.handler.Key != nil || r.p.aside.isQueue) {
		rd.computeKeys(read)
		return false
	}
	s.add(core.Event{Kind: core.Read, Run: read})
	return true
}

// saveMove commits a seek or a reset before anything is read. Until then the handler would pass over records, for
// lying below the offset in its store.
func (rd *reader) saveMove() {
	r := rd.s.r
	rd.busy = true
	r.background(func() func() {
		err := r.p.workers.Ledger.Commit(r.ctx, r.p.TopicPartition) // the committer reports a failure
		return func() {
			rd.busy = false
			if err != nil {
				rd.notBefore = r.now.Add(time.Second)
			} else if !rd.s.epoch.Stale() {
				r.p.moveUnsaved.Store(false)
			}
		}
	})
}

// sameLog checks a run's leader epoch. If records that are read again now have another, the log was truncated while
// no feed was open, and the partition goes back.
func (rd *reader) sameLog(run source.Run) bool {
	counter, next := rd.s.epoch.counter, rd.s.status.Next
	if first := run.Batch.FirstOffset(); first >= 0 && first < next {
		if was := counter.At(first + 1).LeaderEpoch; was != run.Next.LeaderEpoch && was != kafka.NoEpoch {
			run.Memory.Release()
			rd.reset.goBack(run.From)
			return false
		}
	}
	return true
}

// noteRead tells the progress of a run, and reports false if that has disproved the finished offsets that it inherited.
func (rd *reader) noteRead(run *core.Run, leaderEpoch int32) bool {
	s := rd.s
	if run.Next <= s.status.Next {
		return true
	}
	records := offsetmap.Range{From: run.Batch.FirstOffset(), To: run.Batch.LastOffset() + 1}
	to := kafka.Position{Offset: run.Next, LeaderEpoch: leaderEpoch}
	return s.epoch.counter.Read(max(run.From, s.status.Next), to, records, s.r.p.meter.end.Load())
}

// computeKeys runs the application's key function over a run, and then gives that to the core.
func (rd *reader) computeKeys(run *core.Run) {
	s := rd.s
	r := s.r
	// The key function may be what keeps crashing on a record, which must not keep the policy from it.
	var givenUp map[int64]bool
	r.p.withFailures(s.epoch, func(failures *core.Failures, _ bool) { givenUp = failures.GivenUp() })
	var inHand atomic.Int64
	inHand.Store(run.Batch.FirstOffset())
	walk := r.watchdog.beginWalk(s, inHand.Load)
	rd.busy = true
	r.launch(func() {
		protect(func() error {
			run.Keys = make([]uint64, 0, run.Batch.Len())
			for record := range run.Batch.All() {
				var hash uint64
				if !givenUp[record.Offset] {
					inHand.Store(record.Offset)
					hash = core.HashKey(rd.keyOf(record))
				}
				run.Keys = append(run.Keys, hash)
			}
			return nil
		}, func(o *core.Outcome) {
			r.inbox.Put(message{run: func() {
				walk.end()
				rd.keysComputed(run, inHand.Load(), o)
			}})
		})
	})
}

func (rd *reader) keyOf(record kafka.Record) []byte {
	r := rd.s.r
	if r.p.aside.isQueue {
		e, _ := r.p.aside.open(record) // its call fails, if it cannot be opened
		record = e.Record
	}
	return r.keyOf(&record)
}

func (rd *reader) keysComputed(run *core.Run, offset int64, o *core.Outcome) {
	s := rd.s
	if rd.keyCrashes = o != nil && len(run.Keys) > 0; rd.keyCrashes {
		run.Batch, _ = wire.Split(run.Batch, len(run.Keys))
		run.Next, o = offset, nil
	}
	rd.busy = o != nil
	if o == nil {
		s.add(core.Event{Kind: core.Read, Run: run})
		return
	}
	run.Memory.Release()
	if o.Terminal {
		s.r.fail(offset, o.Err)
		return
	}
	s.charge(offset, offset, o, "")
	s.r.callCrashed(o, offset, offset, !s.epoch.Stale())
}

// failed acts on an error of the source, which was asked for the records from an offset on.
func (rd *reader) failed(from int64, err error) {
	var truncated *actors.TruncatedError
	switch {
	case errors.As(err, new(*actors.BatchTooLargeError)), errors.As(err, new(*wire.CorruptError)):
		rd.hold(from, err)
	case errors.As(err, &truncated):
		rd.reset.goBack(truncated.At)
	case errors.Is(err, actors.ErrTopicReplaced), errors.Is(err, kafka.OffsetOutOfRange):
		rd.reset.lookUpBounds(from, errors.Is(err, actors.ErrRolledBack))
	default:
		rd.fail(from, err)
	}
}

func (rd *reader) fail(offset int64, err error) {
	rd.busy = true
	rd.s.r.fail(offset, err)
}

// hold waits at a batch that cannot be decoded. No policy may skip it, since nobody can tell which records it has.
func (rd *reader) hold(offset int64, err error) {
	r := rd.s.r
	cfg := &r.p.workers.Config
	rd.failures++
	rd.notBefore = r.now.Add(max(cfg.Failure.Backoff(rd.failures), time.Millisecond))
	r.p.setUnreadable(rd.s.epoch, &telemetry.Failure{Offset: offset, Attempts: rd.failures, Error: err.Error(), At: r.now})
	cfg.Bus.Emit(telemetry.PartitionHeld{TopicPartition: r.p.TopicPartition, Offset: offset, Attempts: rd.failures, Err: err})
}
