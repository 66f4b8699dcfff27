package committer

import (
	"cmp"
	"context"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/troupe-go/troupe/internal/actors"
	"github.com/troupe-go/troupe/internal/output"
	"github.com/troupe-go/troupe/internal/producer"
	"github.com/troupe-go/troupe/internal/wire"
	"github.com/troupe-go/troupe/kafka"
	"github.com/troupe-go/troupe/supervisor"
)

// TransactionVersions holds the least versions that exactly-once needs, which came with
// Kafka 2.5: those that check a member's generation, and that wait for pending offsets.
var TransactionVersions = wire.Pins{kmsg.TxnOffsetCommit: 3, kmsg.OffsetFetch: 7}

// Transactions commits offsets together with the output that is staged for them.
type Transactions struct {
	// Exact makes every commit a transaction. Otherwise only those are that have the output of a Companion.
	Exact bool
	// Eager takes the transactional id at the start, and not for the first transaction.
	Eager    bool
	Producer *producer.Producer
	// StartProducer adds the producer's actor to the tree, unless it is there.
	StartProducer func()
	// Coordinator is the group's, and TooOld the error if it lacks TransactionVersions.
	Coordinator *actors.Coordinator
	TooOld      error
	// Life ends when the consumer has stopped.
	Life context.Context
	// Room bounds the staged output.
	Room *output.Room
	// MemberEpochs says that generations are the member epochs of KIP-848.
	MemberEpochs bool
}

// prepare takes the transactional id, so that an earlier holder can no longer commit.
// Once the producer has the id, it only waits for the end of an open transaction.
func (t *Transactions) prepare(ctx context.Context) error {
	served, err := actors.Versions(ctx, t.Coordinator.On(nil))
	if err != nil {
		return err
	}
	for api, least := range TransactionVersions {
		if served.APIs[api].Max < least {
			return actors.Final(t.TooOld)
		}
	}
	t.StartProducer()
	return t.Producer.Init(ctx)
}

// AwaitTransaction waits for the end of the transaction that is open now, if any.
func (l *Ledger) AwaitTransaction(ctx context.Context) error {
	l.mu.Lock()
	open := l.inFlight
	l.mu.Unlock()
	if open == nil || !open.transaction {
		return nil
	}
	select {
	case <-open.done:
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

// Load is the store's, once nothing that this transactional id began can still change the answer.
func (l *Ledger) Load(ctx context.Context, partitions []kafka.TopicPartition) map[kafka.TopicPartition]Loaded {
	err := l.AwaitTransaction(ctx)
	if t := l.cfg.Transactions; err == nil && t != nil && t.Eager {
		err = t.prepare(ctx)
	}
	if err != nil {
		return loadAll(partitions, Loaded{Err: err})
	}
	return l.cfg.Store.Load(ctx, partitions)
}

// commit runs a commit as one transaction, whose outcome is that of every partition.
func (t *Transactions) commit(l *Ledger, c *commit) map[kafka.TopicPartition]error {
	err := <-supervisor.Contain(func() error { return t.transact(l, c) })
	errs := make(map[kafka.TopicPartition]error, len(c.parts))
	for _, p := range c.parts {
		errs[p.entry.partition] = err
	}
	return errs
}

// transact returns only once the transaction is over, or the producer is of no more use.
// The end of the scope does not interrupt it: the join waits, and the group checks the generation.
func (t *Transactions) transact(l *Ledger, c *commit) error {
	t.StartProducer()
	txn, err := t.Producer.BeginRecoverable(t.Life)
	if err != nil {
		return err
	}
	defer func() { _ = txn.Abort(t.Life) }() // for a panic in the application's middleware

	// Past its timeout the coordinator aborts the transaction, so nothing more is sent for it.
	open, cancel := context.WithTimeoutCause(t.Life, t.Producer.TransactionTimeout(), errTimedOut)
	defer cancel()

	// A failure of any step spoils the transaction, and Commit reports it.
	send := func(outputs []*output.Output) (last producer.Future) {
		for _, o := range outputs {
			for e := range o.All() {
				last = producer.SendIn(open, txn, &e.To, &e.Message)
			}
		}
		return last
	}
	for _, p := range c.parts {
		send(p.outputs)
	}
	lasts := make(map[*sealedState]producer.Future, len(c.states))
	for _, s := range c.states {
		lasts[s] = send(s.outputs)
	}
	if err := t.Producer.Flush(open); err != nil {
		return cmp.Or[error](txn.Abort(t.Life), &producer.AbortableError{Err: err})
	}
	for s, last := range lasts {
		written, _ := last.Wait(open)
		s.last = written.Offset
	}
	if !l.ownsAll(c) {
		return cmp.Or(txn.Abort(t.Life), errWithdrawn)
	}
	r := c.request
	group := kafka.GroupOffsets{Group: l.cfg.Group, MemberID: r.MemberID, InstanceID: r.InstanceID, Generation: r.Generation, Offsets: r.Offsets}
	// Under KIP-848 a member can give a partition up and keep its epoch, so the group may take offsets that are no
	// longer its own. If it still owns them now, they were pending before any next owner could ask, and that one waits.
	if err := txn.AddOffsets(open, group); err == nil && !l.ownsAll(c) {
		return cmp.Or(txn.Abort(t.Life), errWithdrawn)
	}
	return txn.Commit(t.Life)
}
