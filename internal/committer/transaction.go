package committer

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/troupe-go/troupe/internal/producer"
	"github.com/troupe-go/troupe/kafka"
	"github.com/troupe-go/troupe/supervisor"
	"github.com/troupe-go/troupe/telemetry"
)

// Transactions makes each commit a transaction, with the output that is staged for its offsets.
type Transactions struct {
	Producer *producer.Producer
	// Life ends when the consumer has stopped.
	Life context.Context
	// Prepare runs before offsets are loaded. It takes the transactional id, so
	// that an earlier holder can no longer commit.
	Prepare func(context.Context) error
	// Limit bounds the staged output, in bytes.
	Limit int
	// Epochs says that generations are the member epochs of KIP-848.
	Epochs bool
}

// flight is a round that is a transaction. It belongs to the ledger and not to
// the actor: a restart waits for its outcome, and so never writes its output again.
type flight struct {
	*round
	// landed is closed once outcome is set.
	landed  chan struct{}
	outcome saved
}

// errWithdrawn aborts a transaction that has a partition which is no longer owned. The rest stay due.
var errWithdrawn = errors.New("a partition was given up during the transaction")

// launch starts a round's transaction. It needs the lock.
func (l *Ledger) launch(out *round, offsets map[kafka.TopicPartition]Offset) {
	f := &flight{round: out, landed: make(chan struct{})}
	l.flight = f
	go func() {
		began := time.Now()
		err := <-supervisor.Contain(func() error { return l.transact(out, offsets) })
		f.outcome = saved{map[kafka.TopicPartition]error{}, time.Since(began)}
		for _, p := range out.parts {
			f.outcome.errs[p.entry.partition] = err
		}
		close(f.landed)
		l.handle.Send(wake{}) // if no actor is running, the next looks when it starts
	}()
}

// landed returns the flight, if it is over.
func (l *Ledger) landed() *flight {
	l.mu.Lock()
	defer l.mu.Unlock()
	f := l.flight
	if f == nil {
		return nil
	}
	select {
	case <-f.landed:
		return f
	default:
		return nil
	}
}

// AwaitTransaction waits for the end of the transaction that is open now, if any.
func (l *Ledger) AwaitTransaction(ctx context.Context) error {
	l.mu.Lock()
	f := l.flight
	l.mu.Unlock()
	if f == nil {
		return nil
	}
	select {
	case <-f.landed:
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

// Load is the store's, once nothing that this transactional id began can still change the answer.
func (l *Ledger) Load(ctx context.Context, partitions []kafka.TopicPartition) map[kafka.TopicPartition]Loaded {
	if t := l.cfg.Transactions; t != nil {
		if err := cmp.Or(l.AwaitTransaction(ctx), t.Prepare(ctx)); err != nil {
			return loadAll(partitions, Loaded{Err: err})
		}
	}
	return l.cfg.Store.Load(ctx, partitions)
}

// transact returns only once the outcome is known, or the producer is of no more use.
// The end of the term does not interrupt it: the join waits, and the group checks the generation.
func (l *Ledger) transact(out *round, offsets map[kafka.TopicPartition]Offset) error {
	t := l.cfg.Transactions
	txn, err := t.Producer.Begin(t.Life)
	if err != nil {
		return err
	}
	defer func() { _ = txn.Abort(t.Life) }() // for a panic in the application's middleware

	// A failure of any step spoils the transaction, and Commit reports it.
	for _, p := range out.parts {
		for _, o := range p.outputs {
			for e := range o.All() {
				producer.SendIn(t.Life, txn, &e.To, &e.Message)
			}
		}
	}
	if _ = t.Producer.Flush(t.Life); !l.ownsAll(out) {
		return cmp.Or(txn.Abort(t.Life), errWithdrawn)
	}
	group := producer.GroupOffsets{
		Group: l.cfg.Group, MemberID: out.term.MemberID, InstanceID: out.term.InstanceID, Generation: out.term.Generation,
		Offsets: make(map[kafka.TopicPartition]producer.Offset, len(offsets)),
	}
	for tp, o := range offsets {
		group.Offsets[tp] = producer.Offset{Position: o.Position, Metadata: o.Metadata}
	}
	// Under KIP-848 a member can give a partition up and keep its epoch, so the group may take offsets that are no
	// longer its own. If it still owns them now, they were pending before any next owner could ask, and that one waits.
	if err := txn.AddOffsets(t.Life, group); err == nil && !l.ownsAll(out) {
		return cmp.Or(txn.Abort(t.Life), errWithdrawn)
	}
	return txn.Commit(t.Life)
}

func (l *Ledger) ownsAll(out *round) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return !slices.ContainsFunc(out.parts, func(p part) bool { return l.entries[p.entry.partition] != p.entry })
}

// curedByAbort lists the refusals that the next transaction, with its new epoch, does not meet.
// A transaction that timed out is refused as fenced too. If another producer has the id, the abort fails.
var curedByAbort = []kafka.Code{
	kafka.TransactionAbortable, kafka.InvalidTxnState, kafka.OutOfOrderSequenceNumber,
	kafka.UnknownProducerID, kafka.InvalidProducerIDMapping, kafka.InvalidProducerEpoch, kafka.ProducerFenced,
}

// classify lets output be sent again only if its transaction is known to be aborted.
func (t *Transactions) classify(err error, member bool) telemetry.CommitClass {
	switch {
	case errors.Is(err, producer.ErrFenced), errors.Is(err, producer.ErrOutcomeUnknown), !errors.As(err, new(*producer.AbortableError)):
		return telemetry.Terminal
	case slices.ContainsFunc(curedByAbort, func(code kafka.Code) bool { return errors.Is(err, code) }),
		// This is how TxnOffsetCommit reports STALE_MEMBER_EPOCH. The heartbeat tells if the member is out.
		t.Epochs && errors.Is(err, kafka.IllegalGeneration):
		return telemetry.Retryable
	}
	return classify(err, member)
}
