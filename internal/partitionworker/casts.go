package partitionworker

import (
	"math"
	"time"

	"github.com/troupe-go/troupe/internal/output"
	"github.com/troupe-go/troupe/internal/partitionworker/core"
	"github.com/troupe-go/troupe/internal/partitionworker/sink"
)

// casts writes what an Actor emits from its Cast, where it has no record in hand. Only the runner's turns use it.
//
// Such output often sums up records whose acks the same Cast gives. So the acks that come during a Cast are held back:
// they count with its output, or not at all.
type casts struct {
	r *runner
	// running is set during a Cast, and held has the acks that have come since it began.
	running bool
	held    []result
	// sending counts the outputs that await their acknowledgements.
	sending int
	// emitted is set once a Cast has had output, and blocked while messages wait for room for more.
	emitted, blocked bool
}

// holdBack returns those of the acks that may count now.
func (cs *casts) holdBack(acks []result) []result {
	if !cs.running {
		return acks
	}
	for _, ack := range acks {
		if t := ack.call.task; t != nil {
			t.Watch.Exempt = true // the handler is done with it
		}
	}
	cs.held = append(cs.held, acks...)
	clear(acks)
	return acks[:0]
}

// ended takes the outcome of a Cast, before the host acts on it.
func (cs *casts) ended(c *call, o *core.Outcome) {
	r := cs.r
	r.acks = cs.holdBack(r.results.Take(r.acks)) // the turn may have missed the last of them
	acks, out := cs.held, c.takeAllOutput()
	cs.running, cs.held = false, nil
	switch epoch := r.p.commandsFor(r, false).epoch; {
	case out == nil:
		cs.count(acks)
	case o != nil || epoch == nil:
		out.Release()
		cs.void(acks, o)
	case r.p.workers.exactlyOnce():
		cs.emitted = true
		cs.stage(epoch, out, acks)
		cs.count(acks)
		r.p.workers.Ledger.Staged()
	default:
		cs.emitted = true
		cs.sending++
		cs.send(withOutputOf(acks, out).Charge(r.p.quota), acks, 0)
	}
}

// count gives acks to their sessions.
func (cs *casts) count(acks []result) {
	for _, ack := range acks {
		ack.call.session.takeResult(ack)
	}
	cs.r.session.flush()
}

// void ends the incarnation for output that will not be written, so that the acks count for nothing.
// o is nil if it has ended already.
func (cs *casts) void(acks []result, o *core.Outcome) {
	r := cs.r
	switch {
	case o == nil || r.ctx.Err() != nil:
	case o.Terminal:
		r.fail(r.p.Position(), o.Err)
		r.crash(o, ErrFenced, true)
	default:
		r.crash(o, ErrFenced, false)
	}
	cs.count(acks) // which frees their memory
}

// stage has the output committed in one transaction with the records that were acked.
func (cs *casts) stage(epoch *Epoch, out *output.Output, acks []result) {
	first, last := int64(math.MaxInt64), int64(-1)
	for _, ack := range acks {
		if t := ack.call.task; t != nil && ack.call.session.epoch == epoch {
			first, last = min(first, t.First), max(last, t.Last)
		}
	}
	cs.r.p.progress.StageAfter(epoch.counter, out.Charge(cs.r.p.quota), first, last)
}

// withOutputOf puts before out what the acked records have emitted themselves, which would otherwise be sent after it.
func withOutputOf(acks []result, out *output.Output) *output.Output {
	if len(acks) == 0 {
		return out
	}
	all := output.New()
	for _, ack := range acks {
		if ack.outcome == nil && !ack.call.session.epoch.Stale() {
			if own := ack.call.takeAllOutput(); own != nil {
				all.Append(own)
				own.Release()
			}
		}
	}
	all.Append(out)
	out.Release()
	return all
}

// send writes a copy of out. No record can be handled again to repeat it, so out is kept for another try.
func (cs *casts) send(out *output.Output, acks []result, failures int) {
	r, sent := cs.r, output.New()
	sent.Append(out)
	r.p.output.Write(sink.Write{Output: sent.Charge(r.p.quota), Done: func(failure *sink.Failure) {
		o := core.Classify(verdictOn(failure))
		r.post(func() {
			if o != nil && o.RetryAfter && r.ctx.Err() == nil {
				delay := max(r.p.workers.Failure.Backoff(failures+1), time.Millisecond)
				time.AfterFunc(delay, func() { r.post(func() { cs.resend(out, acks, failures+1, o) }) })
			} else {
				cs.sent(out, acks, o)
			}
		})
	}})
}

func (cs *casts) resend(out *output.Output, acks []result, failures int, last *core.Outcome) {
	if cs.r.ctx.Err() == nil {
		cs.send(out, acks, failures)
	} else {
		cs.sent(out, acks, last)
	}
}

// sent ends a write, which has failed for good unless o is nil.
func (cs *casts) sent(out *output.Output, acks []result, o *core.Outcome) {
	out.Release()
	cs.sending--
	if o == nil {
		cs.count(acks)
	} else {
		cs.void(acks, o)
	}
}

// waitsForRoom reports whether messages have to wait, since the output of earlier ones has filled its room. They never
// wait for room that only an ack can free, because a Cast may have to give that ack.
func (cs *casts) waitsForRoom() bool {
	r := cs.r
	cs.blocked = false
	if !cs.emitted || !r.p.workers.Room.Tight() || r.session == nil || r.session.mode.draining {
		return false
	}
	if cs.sending > 0 || r.session.status.Awaiting == 0 || r.p.progress.HasOutput() {
		cs.blocked = !r.p.quota.Admit(r.turns.signal)
	}
	return cs.blocked
}

// rest ends a turn. The gate for records shares the quota, and may have withdrawn the wait for room.
func (cs *casts) rest() {
	if cs.blocked && !cs.waitsForRoom() {
		cs.r.turns.signal()
	}
}
