package producer

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/troupe-go/troupe/internal/actors"
	"github.com/troupe-go/troupe/internal/wire"
	"github.com/troupe-go/troupe/kafka"
)

// ErrRecovered is the outcome of a recoverable transaction that the producer lost
// track of. It is over, and the producer can begin another. Only the offsets that
// its group has committed can tell how it ended.
var ErrRecovered = errors.New("the producer lost track of its transaction, and has a new epoch")

// BeginRecoverable is Begin for a caller that can go back to its group's committed
// offsets. Where a timeout or an unknown outcome would end the producer, Commit and
// Abort return [ErrRecovered]. Another producer with the id still ends it.
func (p *Producer) BeginRecoverable(ctx context.Context) (*Transaction, error) {
	return p.begin(ctx, true)
}

// TransactionTimeout returns how long the coordinator lets a transaction stay open.
func (p *Producer) TransactionTimeout() time.Duration { return p.cfg.TransactionTimeout }

// recovered is the outcome of a recovery from cause, which failed unless err is nil.
func recovered(cause, err error) error {
	switch {
	case err == nil:
		return fmt.Errorf("%w: %w", ErrRecovered, cause)
	case errors.Is(err, cause):
		return err
	}
	return fmt.Errorf("%w; recovering from that: %w", cause, err)
}

// recoverFromDoubt sees to it that a commit which may have been applied is over, one way or the other.
func (t *Transaction) recoverFromDoubt(ctx context.Context, cause error) error {
	t.unclean.Store(true)
	err := t.rollBack(ctx)
	if staleEpoch(err) {
		err = t.reclaim(ctx, err)
	}
	return recovered(cause, err)
}

// reclaim takes the transactional id back after the coordinator has refused the epoch.
// If another producer has the id, it leaves that one undisturbed and returns refusal.
func (t *Transaction) reclaim(ctx context.Context, refusal error) error {
	p := t.transactor
	// The coordinator goes by its wall clock, which also runs while this machine is suspended.
	age := max(time.Since(t.began), time.Since(t.began.Round(0)))
	fence := fencing{own: t.id, version2: p.clusterVersion2, overdue: age >= p.cfg.TransactionTimeout}
	seen, err := p.describe(ctx)
	if err != nil {
		return err
	}
	switch fence.explain(seen) {
	case byTimeout:
		return p.claim(ctx, noIdentity)
	case byEither:
		return p.claim(ctx, t.id)
	}
	return refusal
}

// idState is what the coordinator holds for a transactional id.
type idState struct {
	identity
	state string
}

// describe returns nil if the coordinator cannot tell: it is older than Kafka 3.0, or the id has expired.
func (t *transactor) describe(ctx context.Context) (seen *idState, err error) {
	err = actors.Retry(ctx, func() error {
		req := kmsg.NewPtrDescribeTransactionsRequest()
		req.TransactionalIDs = []string{t.cfg.TransactionalID}
		resp, err := actors.Ask[*kmsg.DescribeTransactionsResponse](ctx, t.coordinator.On(nil), req)
		if err != nil {
			return err
		}
		if len(resp.TransactionStates) != 1 {
			return actors.ErrUnanswered
		}
		s := resp.TransactionStates[0]
		seen = &idState{identity{s.ProducerID, s.ProducerEpoch}, s.State}
		err = wire.ErrorFor(s.ErrorCode)
		t.coordinator.Observe(err)
		return err
	})
	switch {
	case errors.As(err, new(*wire.VersionError)), errors.Is(err, kafka.TransactionalIDNotFound):
		return nil, nil
	case err != nil:
		return nil, fmt.Errorf("describing transactional id %q: %w", t.cfg.TransactionalID, err)
	}
	return seen, nil
}

// fencing is what a producer knows when its epoch is refused. The error does not say
// why: the coordinator raises the epoch both when it aborts a transaction that has
// timed out, and when another producer takes the id.
type fencing struct {
	own identity
	// version2 is the cluster's, by which a timeout's abort goes whatever the producer uses.
	version2 bool
	// overdue says that the transaction is older than its timeout.
	overdue bool
}

type fenceCause int

const (
	byRival fenceCause = iota
	byTimeout
	// byEither leaves it to the coordinator, which refuses the old epoch if a rival has the id.
	byEither
)

// explain tells a timeout from a rival. A timeout leaves an aborted transaction and
// the next epoch. A rival leaves a later epoch, or a state that is not an abort.
//
// Where the state leaves doubt, only a producer that is overdue takes the id back.
// Its rival is then fenced in a young transaction and stops, so the two do not take turns.
func (f fencing) explain(seen *idState) fenceCause {
	if seen == nil {
		if f.overdue {
			return byTimeout
		}
		return byRival
	}
	bumps := int(seen.epoch) - int(f.own.epoch)
	aborted := seen.state == "PrepareAbort" || seen.state == "CompleteAbort"
	switch {
	case seen.id != f.own.id:
		return byRival
	case aborted && bumps == 1:
		return byTimeout
	case aborted && bumps == 2 && f.version2 && f.overdue:
		return byTimeout // Kafka 4.0.0 raises the epoch once to fence, and once more to abort
	case seen.state == "Empty" && bumps == 1 && f.overdue:
		return byEither // an idle rival, or a server that keeps no record of how a transaction ended
	}
	return byRival
}
