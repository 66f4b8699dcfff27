package core

import (
	"github.com/troupe-go/troupe/internal/offsetmap"
	"github.com/troupe-go/troupe/internal/wire"
)

// A core with Config.Shared handles a partition of a share group. Its runs are records that the broker has locked for
// this member. They come in any order, have no gaps, and cannot be read again, so nothing is evicted. The position
// means nothing to the broker: each finished record is listed, for an ack of its own.

// shared is the scheduler of such a core. The broker bounds how far others go past an unfinished record.
type shared struct{ unordered }

func (s *shared) Room(w *window, _ LookAhead) int { return max(0, s.depth-w.in[calling]) }

// readShared comes before a run is read, and lets it begin anywhere.
func (in *input) readShared(run *Run, f *failing) {
	in.cursor, in.next, in.tasks.redelivered = run.From, run.From, run.Redelivered
	if run.Spent == nil {
		return
	}
	h, found := f.historyOf(run.From, run.From)
	if !found {
		h.Attempts, h.Cause, h.At, h.Exhausted = int(run.Redelivered), run.Spent, f.wall, true
		if f.policy.Then == Stop {
			h.Release = DeadLetter // another stop would spend its last delivery
		}
		in.tasks.failures.set(h)
	}
}

// shorten leaves a stream with only the record that follows its first n. Those can then be acknowledged, and the
// later ones withdrawn, however long that record's call takes.
func (in *input) shorten(n int) {
	n = min(n, in.stream.Len()-1) // the stream keeps its memory until it has ended
	in.finishStreamed(n)
	_, rest := wire.Split(in.rest, n)
	in.advance(n, rest)
	in.stream, _ = wire.Split(rest, 1)
	in.counted = n
}

// withdrawRest takes out the records that are neither tasks nor being streamed.
func (in *input) withdrawRest() {
	var unread wire.Batch
	if in.rest, unread = wire.Split(in.rest, in.stream.Len()); unread.Len() > 0 {
		in.tasks.withdrawn = append(in.tasks.withdrawn, offsetmap.Range{From: unread.FirstOffset(), To: unread.LastOffset() + 1})
	}
}

// withdraw takes out the records that wait for a call. Unless all is set, those that have failed or have been
// delivered before stay.
func (c *Core) withdraw(all bool) {
	ts, in := &c.tasks, &c.input
	if all || ts.redelivered == 0 {
		in.drop()
	}
	ts.scheduler = newScheduler(&c.cfg)
	for t := range ts.all {
		_, failed := ts.failures.histories[t.First]
		switch {
		case t.state != pending:
		case all || !failed && t.redelivered == 0:
			ts.withdrawn = offsetmap.Append(ts.withdrawn, offsetmap.Range{From: t.First, To: t.Last + 1})
			delete(ts.failures.histories, t.First)
			ts.remove(t)
			ts.recycle(t)
		default:
			ts.scheduler.Offer(t)
		}
	}
}

// TakeWithdrawn returns the offsets that a shared core has let go of unfinished, since the last call.
func (c *Core) TakeWithdrawn() []offsetmap.Range {
	withdrawn := c.tasks.withdrawn
	c.tasks.withdrawn = nil
	return withdrawn
}

// Unread counts the records that have been read, and are not tasks yet.
func (c *Core) Unread() int { return c.input.rest.Len() }
