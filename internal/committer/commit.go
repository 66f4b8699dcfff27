package committer

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/troupe-go/troupe/internal/actors"
	"github.com/troupe-go/troupe/internal/output"
	"github.com/troupe-go/troupe/kafka"
	"github.com/troupe-go/troupe/telemetry"
)

// commit is one call of Store.Save, or one transaction.
type commit struct {
	scope   *scope
	parts   []part
	states  map[State]*sealedState
	request Request
	began   time.Time
	// transaction is set under exactly-once, and whenever a part has output.
	transaction bool

	// withMap is the length of the longest metadata that has a map, or zero.
	withMap int

	// done is closed once errs and took are set. Partitions with no error were stored.
	done chan struct{}
	errs map[kafka.TopicPartition]error
	took time.Duration
}

// part is one partition's share of a commit.
type part struct {
	entry   *entry
	target  mark
	waiters int // how many of the entry's waiters the target satisfies
	outputs []*output.Output
}

// save sends the offsets to a store. The end of life, or of the scope, withdraws them.
func (c *commit) save(life context.Context, store Store) map[kafka.TopicPartition]error {
	ctx, cancel := context.WithCancel(c.scope.ctx)
	defer cancel()
	defer context.AfterFunc(life, cancel)()
	errs := store.Save(ctx, c.request)
	for tp, err := range errs {
		if ctx.Err() != nil && errors.Is(err, context.Canceled) {
			errs[tp] = errWithdrawn
		}
	}
	return errs
}

func (c *commit) end(errs map[kafka.TopicPartition]error) {
	c.errs, c.took = errs, time.Since(c.began)
	close(c.done)
}

func (c *commit) ended() bool {
	select {
	case <-c.done:
		return true
	default:
		return false
	}
}

// nextCommit puts all that is due in flight. It returns nil if nothing is, or if no commit may go out now.
func (l *Ledger) nextCommit(pace *pacing, view *actors.View, now time.Time) *commit {
	l.mu.Lock()
	defer l.mu.Unlock()
	if len(l.due) == 0 || l.inFlight != nil || l.scope == nil || !pace.allows(l.scope, now) {
		return nil
	}
	out := &commit{scope: l.scope, states: map[State]*sealedState{}, began: now, transaction: l.cfg.Exact(), done: make(chan struct{})}
	out.request = Request{l.scope.Identity, map[kafka.TopicPartition]kafka.Offset{}, map[kafka.TopicPartition]bool{}}
	for e := range l.due {
		switch {
		case l.fatal != nil:
			l.giveUp(e, l.fatal)
		case e.state.mustReload:
		case e.sharing != nil:
			l.includeShared(out, e, view)
		default:
			l.retarget(e)
			l.include(out, e, view)
		}
	}
	if len(out.parts) == 0 {
		return nil
	}
	l.inFlight = out
	return out
}

// retarget brings an entry's target up to date. It needs the lock.
func (l *Ledger) retarget(e *entry) {
	present, origin := e.progress.read()
	e.state.retarget(present, origin, l.cfg.Manual)
}

// include adds an entry's target to a commit. It needs the lock.
func (l *Ledger) include(out *commit, e *entry, view *actors.View) {
	target := e.state.target
	p := part{e, target, len(e.waiters), e.progress.outputUpTo(target)}

	// The position may be in a log that no longer exists. Its output is still owed.
	topic := e.partition.Topic
	deleted := e.state.refusedAsUnknown() && errors.Is(view.Topics[topic].Err, kafka.UnknownTopicOrPartition)
	gone := deleted || view.Replaced(topic, target.topicID)
	if gone && len(p.outputs) == 0 && e.sharing == nil {
		refusal := e.state.failure
		l.succeed(p, out.began)
		e.state.failure = refusal // which spares later commits the same refusal
		return
	}
	e.state.sent()
	out.parts = append(out.parts, p)
	out.transaction = out.transaction || len(p.outputs) > 0
	if gone {
		return
	}
	stamp := e.stamp.For(target.topicID).In(view.ClusterID, topic)
	field := Place{view.ClusterID, e.partition, target.topicID, target.Offset}.mapField(target.finished, l.MapChars(target.topicID))
	metadata := l.cfg.MetadataPrefix + stamp.String() + field
	out.request.Offsets[e.partition] = kafka.Offset{Position: target.Position, Metadata: metadata}
	if field != "" {
		out.withMap = max(out.withMap, len(metadata))
	}
	if e.state.rewinds() {
		out.request.Rewinds[e.partition] = true
	}
}

// dropInFlight forgets the commit in flight, unless it is a transaction. Its partitions stay due.
func (l *Ledger) dropInFlight() {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.inFlight != nil && !l.inFlight.transaction {
		l.inFlight = nil
	}
}

// result is what the outcome of a commit calls for.
type result struct {
	scope       *scope
	transaction bool
	took        time.Duration
	stored      map[kafka.TopicPartition]int64
	failed      []*Error
	// shortened is set if a broker has refused a map for its size.
	shortened bool
	// rejoin is why the member must join again, and reload why its partitions must start again.
	rejoin, reload error
}

// recordOutcome enters the outcome of the commit in flight. It returns nil unless one has ended.
func (l *Ledger) recordOutcome(now time.Time) *result {
	l.mu.Lock()
	defer l.mu.Unlock()
	out := l.inFlight
	if out == nil || !out.ended() {
		return nil
	}
	r := &result{scope: out.scope, transaction: out.transaction, took: out.took, stored: map[kafka.TopicPartition]int64{}}
	how := commitKind{member: out.scope.Generation >= 0, hasMap: out.withMap > 0, overtaken: out.scope != l.scope}
	if out.transaction {
		how.transaction, how.memberEpochs = true, l.cfg.Transactions.MemberEpochs
	}
	// First, since those who wait for the commit may read the state. A transaction's outcome is that of all its parts.
	if out.errs[out.parts[0].entry.partition] == nil {
		for state, sealed := range out.states {
			state.Committed(sealed.last, out.began)
		}
	}
	for _, p := range out.parts {
		e, err := p.entry, out.errs[p.entry.partition]
		next := how.reactTo(err)
		switch next {
		case accept:
			r.stored[e.partition] = p.target.Offset
			l.succeed(p, now)
			continue
		case resend:
			continue
		case shorten:
			r.shortened = true
			l.shorten(out.withMap)
			continue
		case rejoin:
			// If the scope is over, a rebalance overtook the commit. It is sent again, for what is still owned.
			if !how.overtaken {
				r.rejoin = err
			}
		case reload:
			r.reload = err
		}
		failure := newError(l.cfg.Group, e.partition, p.target.Offset, next, err)
		r.failed = append(r.failed, failure)
		l.fail(e, failure)
	}
	if len(l.entries) == 0 {
		r.reload = nil // they were lost meanwhile, and any new ones start from what is committed
	}
	if r.reload != nil {
		for _, e := range l.entries {
			e.state.mustReload = true
		}
	}
	l.inFlight = nil // last, so that no crash can lose a transaction's outcome
	return r
}

// succeed notes that a part is stored, and tells those who waited for it. It needs the lock.
func (l *Ledger) succeed(p part, now time.Time) {
	e := p.entry
	e.progress.written(p.target)
	e.state.succeeded(p.target, now)
	l.index(e)
	satisfied := len(e.waiters)
	if e.state.due {
		satisfied = p.waiters
	}
	e.answer(satisfied, nil)
}

// fail notes a partition's failure. It needs the lock.
func (l *Ledger) fail(e *entry, failure *Error) {
	e.state.failure = failure
	if failure.Class != telemetry.Terminal {
		return
	}
	l.giveUp(e, failure)
	if l.inFlight.transaction {
		l.fatal = failure
	}
}

// ownsAll reports whether every partition of a commit is still tracked, with no change of owner between.
func (l *Ledger) ownsAll(c *commit) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return !slices.ContainsFunc(c.parts, func(p part) bool { return l.entries[p.entry.partition] != p.entry })
}
