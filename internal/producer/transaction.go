package producer

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/troupe-go/troupe/internal/actors"
	"github.com/troupe-go/troupe/internal/wire"
	"github.com/troupe-go/troupe/kafka"
	"github.com/troupe-go/troupe/supervisor"
	"github.com/troupe-go/troupe/telemetry"
)

// Transaction is records and offsets that take effect together or not at all.
// Its methods are safe on any goroutine. It must be ended, by Commit or Abort.
type Transaction struct {
	transactor *transactor
	id         identity
	cluster    string // the id of the cluster that id comes from
	// version2 is set when the transaction follows KIP-890.
	version2 bool
	send     SendFunc
	began    time.Time
	// recoverable is set by BeginRecoverable.
	recoverable bool

	ending  atomic.Bool
	failure atomic.Pointer[error]
	// started is set once the coordinator may know of the transaction.
	started atomic.Bool
	// unclean is set when sequence numbers were lost, or a request may still be
	// under way. Only a new epoch keeps those out of the next transaction.
	unclean atomic.Bool

	// exchange is held across each exchange with a coordinator, so that EndTxn comes after them all.
	// It is a channel, since a goroutine that waits for a mutex stops the clock of testing/synctest.
	exchange chan struct{}

	// partitions says of each one that was sent to whether the coordinator has it.
	// It and enlisting belong to the sender.
	partitions map[kafka.TopicPartition]bool
	enlisting  bool

	// ended is closed once committed and endErr are set.
	ended     chan struct{}
	committed bool
	// endErr is set if the transaction was neither committed nor aborted in the ordinary way.
	endErr error
}

// SendIn adds a record to a transaction. If it fails, for whatever reason, the transaction cannot commit.
func SendIn(ctx context.Context, t *Transaction, to *Target, m *kafka.Message) Future {
	if to.verbatim || t.send == nil {
		return t.transactor.accept(ctx, t, to, m)
	}
	f := t.send(ctx, *to, *m)
	if o := f.outcome; o.producer == nil && isClosed(o.done) { // middleware answered in the producer's place
		if _, err := o.result(f.entry); err != nil && !t.ending.Load() {
			t.fail(&AbortableError{Err: err})
		}
	}
	return f
}

// Commit flushes, then commits. If that cannot be done it aborts, and returns an
// [*AbortableError]; after any other error the producer is of no more use.
//
// If ctx ends first, the error is an [ErrOutcomeUnknown], and the commit goes on
// until the coordinator has answered. Call Commit again to learn how it ended.
func (t *Transaction) Commit(ctx context.Context) error {
	if err := t.conclude(ctx, true); err != nil || t.committed {
		return err
	}
	return t.failed()
}

// Abort undoes the transaction, and fails its unsent records. Like Commit it goes
// on past ctx. After a Commit it returns nil if that failed, and [ErrTransactionEnded] if not.
func (t *Transaction) Abort(ctx context.Context) error {
	if err := t.conclude(ctx, false); err != nil || !t.committed {
		return err
	}
	return ErrTransactionEnded
}

func (t *Transaction) conclude(ctx context.Context, commit bool) error {
	t.finishWith(wire.PinsOf(ctx), commit)
	if err := await(ctx, t.ended); err != nil {
		return inDoubt(fmt.Errorf("the transaction has not ended yet: %w", err))
	}
	return t.endErr
}

func (t *Transaction) finish(commit bool) { t.finishWith(nil, commit) }

// finishWith starts to end the transaction. Only the first call counts.
func (t *Transaction) finishWith(pins wire.Pins, commit bool) {
	if t.ending.Swap(true) {
		return
	}
	if !commit {
		t.fail(&AbortableError{Err: ErrAborted})
	}
	ctx := wire.WithPins(t.transactor.life, pins)
	go supervisor.Guard(func() { t.settle(t.end(ctx)) }, func(err error) { t.settle(inDoubt(err)) })
}

// settle reports how the transaction ended, and lets the next begin.
func (t *Transaction) settle(err error) {
	p := t.transactor
	switch {
	case errors.Is(err, ErrRecovered): // the caller reports it
	case err != nil:
		err = p.giveUp(err)
	case t.committed:
		p.cfg.Bus.Emit(telemetry.TransactionCommitted{TransactionalID: p.cfg.TransactionalID})
	default:
		p.cfg.Bus.Emit(telemetry.TransactionAborted{TransactionalID: p.cfg.TransactionalID, Err: errors.Unwrap(t.failed())})
	}
	t.endErr = err
	p.current.Store(nil)
	close(t.ended)
	<-p.turn
}

// end commits, unless the transaction has failed. Any error but an ErrRecovered is fatal to the producer.
func (t *Transaction) end(ctx context.Context) error {
	if err := t.transactor.Flush(ctx); err != nil {
		return err
	}
	defer t.lockExchange()()
	if t.failed() == nil {
		doubt, err := t.sendEnd(ctx, true)
		switch {
		case err == nil:
			t.committed = true
			return nil
		case doubt && t.recoverable:
			return t.recoverFromDoubt(ctx, inDoubt(fmt.Errorf("committing: %w", err)))
		case doubt:
			return inDoubt(fmt.Errorf("committing: %w", err))
		}
		_ = t.spoil(fmt.Errorf("committing: %w", err)) // Commit reports it
	}
	err := t.rollBack(ctx)
	if t.recoverable && staleEpoch(err) {
		return recovered(err, t.reclaim(ctx, err))
	}
	return err
}

// rollBack aborts the transaction, and gets a new epoch if the next one needs that.
func (t *Transaction) rollBack(ctx context.Context) error {
	p := t.transactor
	_, err := t.sendEnd(ctx, false)
	switch {
	case err == nil && (p.id != t.id || !t.unclean.Load() || !t.started.Load()):
		return nil
	case staleEpoch(err):
		return err // a claim would abort the open transaction of the id's new owner
	}
	return p.claim(ctx, p.id)
}

// sendEnd sends EndTxn until it is answered. With doubt, an earlier attempt may have succeeded.
func (t *Transaction) sendEnd(ctx context.Context, commit bool) (doubt bool, err error) {
	if !t.started.Load() {
		return false, nil
	}
	p := t.transactor
	err = actors.Retry(ctx, func() error {
		req := kmsg.NewPtrEndTxnRequest()
		req.TransactionalID, req.ProducerID, req.ProducerEpoch, req.Commit = p.cfg.TransactionalID, t.id.id, t.id.epoch, commit
		resp, err := ask[*kmsg.EndTxnResponse](ctx, t, p.coordinator, req)
		if err == nil && resp.Version > lastOfOldProtocol[kmsg.EndTxn] && resp.ProducerID >= 0 {
			p.id = identity{resp.ProducerID, resp.ProducerEpoch}
		}
		doubt = doubt || err != nil && (actors.Retriable(err) || ctx.Err() != nil)
		return err
	})
	return doubt, err
}

func (t *Transaction) admits() error {
	if err := t.failed(); err != nil || !t.ending.Load() {
		return err
	}
	return ErrTransactionEnded
}

// failed returns why the transaction cannot commit, or nil. Outside a transaction, t is nil.
func (t *Transaction) failed() error {
	if t != nil {
		if err := t.failure.Load(); err != nil {
			return *err
		}
	}
	return nil
}

// fail keeps the first cause, and has the sender give up the transaction's batches.
func (t *Transaction) fail(err error) {
	t.failure.CompareAndSwap(nil, &err)
	t.transactor.wake()
}

// spoil is fail for a request to a coordinator.
func (t *Transaction) spoil(cause error) error {
	err := &AbortableError{Err: cause}
	t.unclean.Store(true)
	t.fail(err)
	return err
}

func (t *Transaction) ceiling(api kmsg.Key) int16 {
	if t.version2 {
		return 0
	}
	return lastOfOldProtocol[api]
}

// implicit reports whether a request with this pin, or with 0 for none, adds its partition or group by itself.
func (t *Transaction) implicit(api kmsg.Key, pin int16) bool {
	return t.version2 && (pin == 0 || pin > lastOfOldProtocol[api])
}

// lockExchange waits until no other exchange with a coordinator is under way.
func (t *Transaction) lockExchange() (unlock func()) {
	t.exchange <- struct{}{}
	return func() { <-t.exchange }
}
