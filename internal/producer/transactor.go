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
	"github.com/troupe-go/troupe/telemetry"
)

// lastOfOldProtocol holds each request's last version before KIP-890. With a
// later one, the broker adds partitions and groups to a transaction by itself,
// and raises the epoch at its end.
var lastOfOldProtocol = wire.Pins{kmsg.Produce: 11, kmsg.TxnOffsetCommit: 4, kmsg.EndTxn: 4}

// transactor is the producer's standing with its transaction coordinator.
type transactor struct {
	*Producer
	coordinator *actors.Coordinator
	current     atomic.Pointer[Transaction]

	// turn is full from a Begin to the end of its transaction, which owns the rest meanwhile.
	turn chan struct{}
	id   identity
	// cluster is the id of the cluster that id comes from.
	cluster string
	// clusterVersion2 is set when the cluster has transaction version 2, and version2 when the producer uses it.
	clusterVersion2, version2 bool

	fatal  error
	groups map[string]*actors.Coordinator
}

// Init takes the transactional id, which fences its last producer and aborts
// what that left open. The first Begin does so too.
func (p *Producer) Init(ctx context.Context) error {
	err := p.transactor.takeTurn(ctx)
	if err == nil {
		<-p.transactor.turn
	}
	return err
}

// Begin starts a transaction. There is one at a time, so it first waits for the last to end.
func (p *Producer) Begin(ctx context.Context) (*Transaction, error) { return p.begin(ctx, false) }

func (p *Producer) begin(ctx context.Context, recoverable bool) (*Transaction, error) {
	t := &p.transactor
	if err := t.takeTurn(ctx); err != nil {
		return nil, err
	}
	txn := &Transaction{
		transactor: t, id: t.id, cluster: t.cluster, version2: t.version2, began: time.Now(), recoverable: recoverable,
		ended: make(chan struct{}), exchange: make(chan struct{}, 1), partitions: map[kafka.TopicPartition]bool{},
	}
	txn.send = p.sendFunc(txn)
	t.current.Store(txn)
	if err := p.admits(nil); err != nil { // after the store, so that either this or Drain sees the other
		txn.finish(false)
		return nil, err
	}
	return txn, nil
}

// Transact runs work inside a transaction. It commits if work returns nil, and aborts if it fails or panics.
func (p *Producer) Transact(ctx context.Context, work func(*Transaction) error) error {
	txn, err := p.Begin(ctx)
	if err != nil {
		return err
	}
	defer txn.finish(false)
	err = work(txn)
	if err == nil {
		return txn.Commit(ctx)
	}
	if abortErr := txn.Abort(ctx); abortErr != nil {
		return errors.Join(err, abortErr)
	}
	return err
}

func (t *transactor) takeTurn(ctx context.Context) error {
	if t.cfg.TransactionalID == "" {
		return errNotTransactional
	}
	select {
	case t.turn <- struct{}{}:
	case <-ctx.Done():
		return fmt.Errorf("waiting for the open transaction to end: %w", context.Cause(ctx))
	case <-t.life.Done():
		return context.Cause(t.life)
	}
	err := t.prepare(ctx)
	if err != nil {
		<-t.turn
	}
	return err
}

// prepare takes the transactional id, unless the producer has it. It needs the turn.
func (t *transactor) prepare(ctx context.Context) error {
	if t.fatal != nil || t.id != noIdentity && !isReplaced(t.cluster, t.cfg.Cluster.View().ClusterID) {
		return t.fatal
	}
	if err := t.negotiate(ctx); err != nil {
		return err
	}
	return t.claim(ctx, noIdentity)
}

// negotiate chooses the protocol. A pin in the config can hold it to the old one.
func (t *transactor) negotiate(ctx context.Context) error {
	var served wire.Served
	err := actors.Retry(ctx, func() (err error) {
		served, err = actors.Versions(ctx, t.coordinator.On(nil))
		return err
	})
	if err != nil {
		return fmt.Errorf("reaching the coordinator of transactional id %q: %w", t.cfg.TransactionalID, advised(err))
	}
	t.clusterVersion2 = served.Features["transaction.version"] >= 2
	t.version2 = t.clusterVersion2
	for api, last := range lastOfOldProtocol {
		highest, pinned := t.cfg.Pins[api]
		if !pinned {
			highest = served.APIs[api].Max
		}
		t.version2 = t.version2 && highest > last
	}
	return nil
}

// claim gets a new epoch. The coordinator refuses unless expected is its latest, or is noIdentity.
func (t *transactor) claim(ctx context.Context, expected identity) error {
	err := actors.Retry(ctx, func() error {
		view, err := t.cfg.Cluster.Refresh(ctx)
		if err != nil {
			return err
		}
		if isReplaced(t.cluster, view.ClusterID) {
			expected = noIdentity
		}
		req := kmsg.NewPtrInitProducerIDRequest()
		req.TransactionalID, req.TransactionTimeoutMillis = &t.cfg.TransactionalID, int32(t.cfg.TransactionTimeout.Milliseconds())
		req.ProducerID, req.ProducerEpoch = expected.id, expected.epoch
		resp, err := actors.Ask[*kmsg.InitProducerIDResponse](ctx, t.coordinator.On(nil), req)
		if err == nil {
			t.id, t.cluster = identity{resp.ProducerID, resp.ProducerEpoch}, view.ClusterID
		}
		return err
	})
	if err != nil {
		return fmt.Errorf("claiming transactional id %q: %w", t.cfg.TransactionalID, advised(err))
	}
	return nil
}

func staleEpoch(err error) bool { return isAny(err, kafka.ProducerFenced, kafka.InvalidProducerEpoch) }

// giveUp refuses all later transactions.
func (t *transactor) giveUp(err error) error {
	if staleEpoch(err) {
		err = fmt.Errorf("%w: %w", ErrFenced, err)
	}
	t.fatal = err
	if t.life.Err() == nil {
		t.cfg.Bus.Emit(telemetry.TransactionsEnded{TransactionalID: t.cfg.TransactionalID, Err: err})
	}
	return err
}

// ask sends a request once, at a version of the transaction's protocol.
func ask[R kmsg.Response](ctx context.Context, txn *Transaction, to *actors.Coordinator, req kmsg.Request) (R, error) {
	return actors.Ask[R](ctx, func(ctx context.Context, call wire.Call) wire.Reply {
		call.Ceiling = txn.ceiling(kmsg.Key(req.Key()))
		return to.On(nil)(ctx, call)
	}, req)
}
