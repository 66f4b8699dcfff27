package troupe

import (
	"context"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"
	"golang.org/x/sync/semaphore"

	"github.com/troupe-go/troupe/internal/actors"
	"github.com/troupe-go/troupe/internal/check"
	"github.com/troupe-go/troupe/internal/committer"
	"github.com/troupe-go/troupe/internal/schema"
	"github.com/troupe-go/troupe/internal/wire"
)

// transactionInterval is commit.interval's default under exactly-once, where output waits for the commit.
const transactionInterval = 100 * time.Millisecond

// sinceKafka25 holds the versions that check a member's generation, and that wait for pending offsets.
var sinceKafka25 = wire.Pins{kmsg.TxnOffsetCommit: 3, kmsg.OffsetFetch: 7}

func (s *settings) exactlyOnce() bool { return s.Producer.TransactionalID != "" }

// checkExactlyOnce refuses the settings that would break a transactional consumer's guarantee.
func (s *settings) checkExactlyOnce(p *schema.Problems) {
	if !s.exactlyOnce() {
		return
	}
	const or = ", or remove producer.transactional_id"
	p.Check(s.Group != "", "group", "is where a transaction commits its offsets; set it"+or)
	p.Check(s.Commit.Store == nil, "commit.store", "an offset store cannot join a Kafka transaction; remove it"+or)
	p.Check(!s.Commit.Manual, "commit.manual", "output would wait without bound for a commit; set it to false"+or)
	p.Check(s.readCommitted(), "isolation", "aborted records would become committed output; set it to read_committed"+or)
	p.Check(s.Client == nil || s.Client.settings.Producer.TransactionalID != s.Producer.TransactionalID,
		"producer.transactional_id", "is the client's too, so each would fence the other; connect the client without it")
	check.PinsAllow(p, s.dial.Pins, "exactly-once", "producer.transactional_id", sinceKafka25)
}

// transactions returns nil unless the consumer is exactly-once.
func (c *Consumer) transactions(life context.Context, group *actors.Coordinator, startProducer func()) *committer.Transactions {
	s := c.settings
	if !s.exactlyOnce() {
		return nil
	}
	// The turn is held across requests, so waiting for it must end with the caller's context.
	turn, prepared := semaphore.NewWeighted(1), false
	prepare := func(ctx context.Context) error {
		if err := turn.Acquire(ctx, 1); err != nil {
			return err
		}
		defer turn.Release(1)
		if prepared {
			return nil
		}
		err := checkKafka25(ctx, group)
		if err == nil {
			startProducer()
			err = c.producer.Init(ctx)
		}
		prepared = err == nil
		return err
	}
	return &committer.Transactions{
		Producer: c.producer, Life: life, Prepare: prepare,
		Limit: int(s.Producer.BufferLimit), Epochs: s.Membership.Protocol == ConsumerProtocol,
	}
}

func checkKafka25(ctx context.Context, group *actors.Coordinator) error {
	resp, err := actors.Ask[*kmsg.ApiVersionsResponse](ctx, group.On(nil), wire.NewVersionsRequest())
	if err != nil {
		return err
	}
	served := 0
	for _, api := range resp.ApiKeys {
		if least, needed := sinceKafka25[kmsg.Key(api.ApiKey)]; needed && api.MaxVersion >= least {
			served++
		}
	}
	if served < len(sinceKafka25) {
		return actors.Final(&ConfigError{Key: "producer.transactional_id", Problem: "exactly-once needs Kafka 2.5 or later; upgrade the brokers, or remove it"})
	}
	return nil
}

// abortGrace is how long a consumer that has failed tries to abort its open
// transaction, which would otherwise hold readers up until it times out.
const abortGrace = 2 * time.Second

func (c *Consumer) abortTransaction() {
	if c.settings.exactlyOnce() {
		ctx, cancel := context.WithTimeout(context.Background(), abortGrace)
		defer cancel()
		_ = c.producer.Drain(ctx) // failing that, the broker aborts it
	}
}
