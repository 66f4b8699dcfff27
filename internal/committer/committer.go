package committer

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/asynkron/protoactor-go/actor"

	"github.com/troupe-go/troupe/internal/actors"
	"github.com/troupe-go/troupe/kafka"
	"github.com/troupe-go/troupe/supervisor"
	"github.com/troupe-go/troupe/telemetry"
)

// renewAfter is when an unchanged offset is committed again. A broker expires
// the offsets of a group with no members, and before Kafka 2.1 of any group.
const renewAfter = time.Hour

// sweepEvery is how often the committer looks for such offsets.
const sweepEvery = time.Minute

type committer struct {
	*Ledger
	interval, backoff supervisor.Timer
	out               *round
	failures          int
	failedIn          *term
	ticked, swept     time.Time
}

// round is one call of Store.Save.
type round struct {
	term  *term
	parts []part
}

type part struct {
	entry   *entry
	target  mark
	waiters int // how many of the entry's waiters the target satisfies
	outputs []*Output
}

func (c *committer) Receive(ctx actor.Context) {
	switch msg := ctx.Message().(type) {
	case *actor.Started:
		c.claim(ctx)
		c.tick(ctx)
	case tick:
		c.tick(ctx)
	case roused:
		c.interval.Set(ctx, c.cfg.Interval-time.Since(c.ticked)%c.cfg.Interval, tick{})
	case wake:
		c.collect(ctx)
		c.send(ctx)
	case saved:
		c.finish(ctx, msg)
		c.send(ctx)
	}
}

func (c *committer) tick(ctx actor.Context) {
	c.ticked = time.Now()
	c.collect(ctx)
	wait := c.cfg.Interval
	if due := c.gather(); !due && c.stirring.doze() {
		wait = max(wait, sweepEvery)
	}
	c.interval.Set(ctx, wait, tick{})
	c.send(ctx)
}

// claim takes the transactional id without waiting for an assignment, which
// aborts what an earlier holder left open. Load reports any failure.
func (c *committer) claim(ctx actor.Context) {
	if t := c.cfg.Transactions; t != nil {
		supervisor.Go(ctx, func(ctx context.Context) wake {
			_ = actors.Retry(ctx, func() error { return t.Prepare(ctx) })
			return wake{}
		})
	}
}

// collect takes the outcome of a transaction, which an earlier incarnation may have begun.
func (c *committer) collect(ctx actor.Context) {
	if f := c.landed(); f != nil {
		c.out = f.round
		if c.finish(ctx, f.outcome); c.room.pressing() {
			c.gather()
		}
	}
}

// gather makes due what the passing of time calls for, and reports whether anything is.
func (c *committer) gather() (due bool) {
	c.finished.Store(0)
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, e := range c.stirring.take() {
		if c.entries[e.partition] == e {
			if e.progress.relist(); !c.cfg.Manual {
				c.aim(e)
			}
		}
	}
	if now := time.Now(); now.Sub(c.swept) >= sweepEvery {
		c.swept = now
		c.renew(now)
	}
	return len(c.due) > 0
}

// renew makes due the offsets that were stored long ago. It needs the lock.
func (c *committer) renew(now time.Time) {
	for _, e := range c.entries {
		if _, due := c.due[e]; !due && e.stored.Offset >= 0 && now.Sub(e.storedAt) >= renewAfter {
			e.target, c.due[e] = e.stored, struct{}{}
		}
	}
}

func (c *committer) send(ctx actor.Context) {
	c.mu.Lock()
	defer c.mu.Unlock()
	// A new identity is worth trying at once.
	if c.out != nil || c.flight != nil || c.term == nil || c.backoff.Armed() && c.term == c.failedIn {
		return
	}
	out, offsets, view := &round{term: c.term}, map[kafka.TopicPartition]Offset{}, c.cfg.Cluster.View()
	for e := range c.due {
		if c.broken != nil {
			c.settle(e, c.broken)
			continue
		}
		now, origin := e.progress.read()
		if !c.cfg.Manual {
			e.target = now
		} else if e.target.moves != now.moves {
			e.target = origin
		}
		topic, outputs := e.partition.Topic, e.progress.outputUpTo(e.target)
		// The position may be in a log that no longer exists. Its output is still owed.
		gone := view.Replaced(topic, e.target.topicID) || e.refusedAsUnknown() && errors.Is(view.Topics[topic].Err, kafka.UnknownTopicOrPartition)
		if gone && len(outputs) == 0 {
			e.stored, e.doubtful, e.storedAt = e.target, false, time.Now()
			c.settle(e, nil)
			continue
		}
		e.doubtful = true
		if out.parts = append(out.parts, part{e, e.target, len(e.waiters), outputs}); gone {
			continue
		}
		offsets[e.partition] = Offset{
			Position: e.target.Position,
			Metadata: c.cfg.MetadataPrefix + e.stamp.For(e.target.topicID).String(),
			Rewind:   e.target.moves != e.stored.moves,
		}
	}
	if len(out.parts) == 0 {
		return
	}
	if c.cfg.Transactions != nil {
		c.launch(out, offsets)
		return
	}
	c.out = out
	store := c.cfg.Store
	supervisor.Go(ctx, func(life context.Context) saved {
		ctx, cancel := context.WithCancel(out.term.ctx)
		defer cancel()
		defer context.AfterFunc(life, cancel)()
		began := time.Now()
		return saved{store.Save(ctx, out.term.Identity, offsets), time.Since(began)}
	})
}

func (c *committer) finish(ctx actor.Context, msg saved) {
	out := c.out
	c.out = nil
	stored, failed := c.record(out, msg.errs)
	if len(stored) > 0 {
		c.cfg.Bus.Emit(telemetry.Committed{Offsets: stored, Took: msg.took})
	}
	if len(failed) == 0 {
		c.failures = 0
		return
	}
	c.failures, c.failedIn = c.failures+1, out.term
	c.backoff.Set(ctx, actors.RetryBackoff.Delay(c.failures), wake{})
	for f, others := range byCause(failed) {
		c.cfg.Bus.Emit(telemetry.CommitFailed{Group: f.Group, TopicPartition: f.TopicPartition, Offset: f.Offset, Others: others, Class: f.Class, Err: f.Err})
		if f.Class == telemetry.Terminal {
			c.cfg.Fail(f)
		}
	}
	// If the term is over, a rebalance overtook the commit. It is sent again, for what is still owned.
	if i := slices.IndexFunc(failed, func(f *Error) bool { return f.Class == telemetry.Stale }); i >= 0 && out.term.ctx.Err() == nil {
		c.cfg.Rejoin(RejoinRequired{Reason: failed[i].Err, Generation: out.term.Generation})
	}
}

// record enters a round's outcome in the ledger.
func (c *committer) record(out *round, errs map[kafka.TopicPartition]error) (stored map[kafka.TopicPartition]int64, failed []*Error) {
	stored = map[kafka.TopicPartition]int64{}
	now := time.Now()
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, p := range out.parts {
		e, err := p.entry, errs[p.entry.partition]
		switch {
		case err == nil:
			stored[e.partition] = p.target.Offset
			e.progress.written(p.target)
			e.stored, e.storedAt, e.doubtful, e.failure = p.target, now, false, nil
			if c.entries[e.partition] == e {
				for _, w := range e.waiters[:p.waiters] {
					w.settle(nil)
				}
				if e.waiters = e.waiters[p.waiters:]; e.target == p.target {
					c.settle(e, nil)
				}
			}
		case errors.Is(err, errWithdrawn), c.cfg.Transactions == nil && errors.Is(err, context.Canceled) && out.term.ctx.Err() != nil:
			// Withdrawn for a rebalance, which is no failure. The entry stays due.
		default:
			e.failure = newError(c.cfg.Group, e.partition, p.target.Offset, out.term.Generation >= 0, err)
			if t := c.cfg.Transactions; t != nil {
				if e.failure.Class = t.classify(err, out.term.Generation >= 0); e.failure.Class == telemetry.Terminal {
					c.broken = e.failure
				}
			}
			failed = append(failed, e.failure)
			if e.failure.Class == telemetry.Terminal {
				c.settle(e, e.failure)
			}
		}
	}
	c.flight = nil // last, so that no crash can lose a transaction's outcome
	return stored, failed
}
