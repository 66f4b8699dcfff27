package producer

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/troupe-go/troupe/internal/actors"
	"github.com/troupe-go/troupe/internal/wire"
	"github.com/troupe-go/troupe/kafka"
	"github.com/troupe-go/troupe/telemetry"
)

// Transaction is records and offsets that take effect together or not at all.
// Its methods are safe on any goroutine. It must be ended, by Commit or Abort.
type Transaction struct {
	transactor *transactor
	id         identity
	modern     bool
	send       SendFunc

	ending  atomic.Bool
	failure atomic.Pointer[error]
	// started is set once the coordinator may know of the transaction.
	started atomic.Bool
	// unclean is set when sequence numbers were lost, or a request may still be
	// under way. Only a new epoch keeps those out of the next transaction.
	unclean atomic.Bool

	// talking is held across each exchange with a coordinator, so that the end comes after them all.
	// It is a channel, since a goroutine that waits for a mutex stops the clock of testing/synctest.
	talking chan struct{}

	mu sync.Mutex
	// partitions says of each one that was sent to whether the coordinator has it.
	partitions map[kafka.TopicPartition]bool
	enlisting  bool

	// ended is closed once committed and fatal are set.
	ended     chan struct{}
	committed bool
	fatal     error
}

// Send adds a record. If it fails, for whatever reason, the transaction cannot commit.
func (t *Transaction) Send(ctx context.Context, to Target, m kafka.Message) Future {
	return SendIn(ctx, t, &to, &m)
}

// SendIn is [Transaction.Send] without the copying of its arguments.
func SendIn(ctx context.Context, t *Transaction, to *Target, m *kafka.Message) Future {
	if to.verbatim || t.send == nil {
		return t.transactor.accept(ctx, t, to, m)
	}
	f := t.send(ctx, *to, *m)
	if o := f.outcome; o.producer == nil && isClosed(o.done) { // middleware answered in the producer's place
		if _, err := o.result(f.index); err != nil && !t.ending.Load() {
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
	return t.fatal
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
	go func() {
		p := t.transactor
		if err := t.end(wire.WithPins(p.life, pins)); err != nil {
			t.fatal = p.giveUp(err)
		} else if t.committed {
			p.cfg.Bus.Emit(telemetry.TransactionCommitted{TransactionalID: p.cfg.TransactionalID})
		} else {
			p.cfg.Bus.Emit(telemetry.TransactionAborted{TransactionalID: p.cfg.TransactionalID, Err: errors.Unwrap(t.failed())})
		}
		p.current.Store(nil)
		close(t.ended)
		<-p.turn
	}()
}

// end commits, unless the transaction has failed. Its error is fatal to the producer.
func (t *Transaction) end(ctx context.Context) error {
	p := t.transactor
	if err := p.Flush(ctx); err != nil {
		return err
	}
	defer t.talk()()
	if t.failed() == nil {
		doubt, err := t.tell(ctx, true)
		if t.committed = err == nil; t.committed {
			return nil
		} else if doubt {
			return inDoubt(fmt.Errorf("committing: %w", err))
		}
		_ = t.spoil(fmt.Errorf("committing: %w", err)) // Commit reports it
	}
	_, err := t.tell(ctx, false)
	switch {
	case err == nil && (p.id != t.id || !t.unclean.Load() || !t.started.Load()):
		return nil
	case staleEpoch(err):
		return err // claiming the id could take it back from its rightful owner
	}
	return p.claim(ctx)
}

// tell sends EndTxn until it is answered. With doubt, an earlier attempt may have succeeded.
func (t *Transaction) tell(ctx context.Context, commit bool) (doubt bool, err error) {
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
	if t.modern {
		return 0
	}
	return lastOfOldProtocol[api]
}

// implicit reports whether a request with this pin, or with 0 for none, adds its partition or group by itself.
func (t *Transaction) implicit(api kmsg.Key, pin int16) bool {
	return t.modern && (pin == 0 || pin > lastOfOldProtocol[api])
}

// talk waits for the turn to talk to a coordinator.
func (t *Transaction) talk() (done func()) {
	t.talking <- struct{}{}
	return func() { <-t.talking }
}
