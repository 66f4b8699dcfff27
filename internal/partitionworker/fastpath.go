package partitionworker

import (
	"context"
	"time"

	"github.com/troupe-go/troupe/internal/committer"
	"github.com/troupe-go/troupe/internal/partitionworker/core"
	"github.com/troupe-go/troupe/internal/wire"
	"github.com/troupe-go/troupe/kafka"
)

// stream is the fast path: it calls the handler for record after record, with no task, allocation or lock, for as
// long as each call simply succeeds. It moves the progress itself. That one word also tells the watchdog which record
// is in hand.
type stream struct {
	session *session
	records wire.Batch
	seen    interruptsSeen
	walk    *walk

	call *call
	// finished counts the records that succeeded. inHand is the record of the latest call, or nil.
	finished int
	inHand   *kafka.Record
	// stopped is set if the call for inHand has done something other than simply succeed.
	stopped bool
}

func newStream(s *session, records wire.Batch) *stream {
	s.epoch.counter.Set(records.FirstOffset())
	walk := s.r.watchdog.beginWalk(s, s.epoch.counter.Next)
	s.streamStart.Store(&walk.start)
	return &stream{session: s, records: records, seen: s.r.seen, walk: walk}
}

func (st *stream) run() {
	s := st.session
	r, counter := s.r, s.epoch.counter
	watch := r.p.meter.startWatch(st.records.FirstOffset())
	r.p.meter.beginStream(s.epoch, st.records)
	protect(func() error { return st.loop(counter) }, func(o *core.Outcome) {
		var last *core.Task
		called := st.finished
		if o != nil || st.stopped {
			last, called = core.RecordTask(st.inHand), called+1
			st.call.task, st.call.needExtras().offset = last, last.First
		}
		r.p.meter.endStream(s.epoch, st.finished, st.inHand)
		r.p.meter.stopWatch(watch, st.records.FirstOffset(), called, called, o)
		st.end(last, o)
	})
}

// end tells the runner. last is the task of the last call, or nil if that simply succeeded.
func (st *stream) end(last *core.Task, o *core.Outcome) {
	r := st.session.r
	streamed := message{session: st.session, event: core.Event{Kind: core.Streamed, N: st.finished, Task: last}}
	if last == nil {
		if st.call != nil {
			st.call.set(returned|over, 0)
		}
		streamed.run = st.walk.end
		r.inbox.Put(streamed)
		return
	}
	if r.p.workers.HandlerTimeout > 0 && st.call.state.Load()&deferred != 0 {
		_, began := st.walk.start.get(time.Since(r.watchdog.origin))
		st.call.began.Store(int64(began)) // the ack has the deadline that the call had
	}
	r.inbox.Put(streamed) // the core must know of the task before its ack can come
	res := st.call.end(o, st.inHand.Offset)
	res.walk = st.walk
	r.results.Put(res)
}

func (st *stream) loop(counter *committer.Counter) error {
	r := st.session.r
	if r.interrupts.urgentSince(st.seen) {
		return nil
	}
	handle, ctx := r.host.actor.Record, st.newCall()
	if !r.host.handler.Stateless {
		handle = st.withRecordContexts(handle)
	}
	if r.p.Parked.diverts() {
		handle = r.p.Parked.around(st.session, handle)
	}
	next := st.records.FirstOffset()
	// These stay on the stack until the loop ends, however it does.
	var ahead wire.Ahead
	inHand, finished := -1, 0
	defer func() {
		if st.finished = finished; inHand >= 0 {
			st.inHand = new(ahead[inHand])
		}
	}()
	for cursor := wire.NewCursor(st.records); ; {
		decoded := cursor.Fill(ahead[:])
		if len(decoded) == 0 {
			return nil
		}
		for i := range decoded {
			record := &decoded[i]
			if record.Offset != next {
				counter.Set(record.Offset) // past a gap
			}
			inHand, next = i, record.Offset+1
			if err := handle(ctx, *record); err != nil {
				return err
			}
			if !counter.Pass(record.Offset) {
				// The call used Defer or Emit. If all that it did was to ack at once, the stream goes on.
				const ackedAtOnce = shared | deferred | acking | acked
				if !ctx.state.CompareAndSwap(ackedAtOnce, ackedAtOnce|returned|over) || ctx.ackOutcome() != nil {
					st.stopped = true
					return nil
				}
				counter.Set(next)
				ctx = st.newCall()
			}
			finished++
			if r.interrupts.since(st.seen) {
				return nil
			}
		}
	}
}

func (st *stream) newCall() *call {
	st.call = &call{session: st.session}
	st.call.state.Store(shared)
	return st.call
}

// recordContext is a stream's call, for one record. An Actor may emit on behalf of an earlier record, so only its
// context can tell whether an Emit comes too late.
type recordContext struct {
	*call
	offset int64
}

type recordKey struct{}

func (c *recordContext) Value(key any) any {
	if key == (recordKey{}) {
		return c
	}
	return c.call.Value(key)
}

func (st *stream) withRecordContexts(handle func(context.Context, kafka.Record) error) func(context.Context, kafka.Record) error {
	var unused []recordContext
	return func(_ context.Context, record kafka.Record) error {
		if len(unused) == 0 {
			unused = make([]recordContext, min(st.records.Len(), 256))
		}
		ctx := &unused[0]
		*ctx, unused = recordContext{st.call, record.Offset}, unused[1:]
		return handle(ctx, record)
	}
}
