package committer

import (
	"context"
	"time"

	"github.com/asynkron/protoactor-go/actor"

	"github.com/troupe-go/troupe/internal/actors"
	"github.com/troupe-go/troupe/supervisor"
	"github.com/troupe-go/troupe/telemetry"
)

// committer is the actor. It keeps the timers, runs the ledger's commits, and reports their outcomes.
type committer struct {
	ledger          *Ledger
	cfg             Config
	pacing          pacing
	ticker, backoff supervisor.Timer
}

// Child returns the committer actor.
func (l *Ledger) Child(policy supervisor.Policy) supervisor.Child {
	return supervisor.Child{
		Name:   "committer",
		New:    func() actor.Actor { return &committer{ledger: l, cfg: l.cfg, pacing: pacing{interval: l.cfg.Interval}} },
		Policy: policy,
		Handle: &l.handle,
	}
}

func (c *committer) Receive(ctx actor.Context) {
	switch ctx.Message().(type) {
	case *actor.Started:
		c.start(ctx)
		c.tick(ctx)
	case tick:
		c.tick(ctx)
	case activated:
		c.ticker.Set(ctx, c.pacing.untilTickAfterIdling(time.Now()), tick{})
	case wake:
		c.finish(ctx)
		c.send(ctx)
	}
}

// start deals with what was left in flight. A plain commit ended with the incarnation that sent it.
// Taking the transactional id aborts what an earlier process left open; Load reports any failure.
func (c *committer) start(ctx actor.Context) {
	c.ledger.dropInFlight()
	t := c.cfg.Transactions
	if t == nil || !t.Eager {
		return
	}
	supervisor.Go(ctx, func(ctx context.Context) wake {
		_ = actors.Retry(ctx, func() error { return t.prepare(ctx) })
		return wake{}
	})
}

func (c *committer) tick(ctx actor.Context) {
	c.finish(ctx)
	now := time.Now()
	if c.pacing.tick(now) {
		c.ledger.requestRenewals(now)
	}
	due := c.ledger.requestActive()
	idle := !due && c.ledger.active.Sleep()
	c.ticker.Set(ctx, c.pacing.untilTick(idle), tick{})
	c.send(ctx)
}

// send starts the next commit, if one may go out.
func (c *committer) send(ctx actor.Context) {
	l := c.ledger
	out := l.nextCommit(&c.pacing, c.cfg.Cluster.View(), time.Now())
	if out == nil {
		return
	}
	supervisor.Go(ctx, func(life context.Context) wake {
		if out.transaction {
			out.end(l.cfg.Transactions.commit(l, out))
			l.handle.Send(wake{}) // a transaction outlives the incarnation, and the next one takes its outcome
		} else {
			out.end(out.save(life, l.cfg.Store))
		}
		return wake{}
	})
}

// finish acts on the outcome of the commit in flight, if that has ended.
func (c *committer) finish(ctx actor.Context) {
	now := time.Now()
	result := c.ledger.recordOutcome(now)
	if result == nil {
		return
	}
	if result.reload != nil {
		c.cfg.Reload(result.reload)
	}
	if result.shortened {
		c.cfg.Bus.Emit(telemetry.CommitMetadataLimited{Bytes: int(c.ledger.metadataLimit.Load())})
	}
	if len(result.stored) > 0 {
		c.cfg.Bus.Emit(telemetry.Committed{Offsets: result.stored, Took: result.took})
	}
	if len(result.failed) == 0 {
		c.pacing.succeeded()
	} else {
		c.backoff.Set(ctx, c.pacing.failed(result.scope, now, actors.RetryBackoff.Delay), wake{})
	}
	for f, partitions := range byCause(result.failed) {
		c.cfg.Bus.Emit(telemetry.CommitFailed{
			Group: f.Group, TopicPartition: f.TopicPartition, Offset: f.Offset, Others: len(partitions) - 1, Partitions: partitions, Class: f.Class, Err: f.Err,
		})
		if f.Class == telemetry.Terminal {
			c.cfg.Fail(f)
		}
	}
	if result.rejoin != nil {
		c.cfg.Rejoin(RejoinRequired{Reason: result.rejoin, Generation: result.scope.Generation})
	}
	if c.ledger.hurried.Load() || result.transaction && c.cfg.Transactions.Room.Filling() {
		c.ledger.requestActive()
	}
}
