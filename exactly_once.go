package troupe

import (
	"cmp"
	"context"
	"crypto/rand"
	"sync"
	"time"

	"github.com/troupe-go/troupe/internal/actors"
	"github.com/troupe-go/troupe/internal/check"
	"github.com/troupe-go/troupe/internal/committer"
	"github.com/troupe-go/troupe/internal/schema"
	"github.com/troupe-go/troupe/supervisor"
)

// transactionInterval is commit.interval's default under exactly-once, where output waits for the commit.
const transactionInterval = 100 * time.Millisecond

func (s *settings) exactlyOnce() bool { return s.Producer.TransactionalID != "" }

// checkExactlyOnce refuses the settings that would break a transactional consumer's guarantee.
func (s *settings) checkExactlyOnce(p *schema.Problems) {
	if !s.exactlyOnce() {
		return
	}
	or := ", or remove producer.transactional_id"
	if s.keyed != nil {
		or = ", as a keyed actor needs"
	}
	p.Check(s.Group != "", "group", "is where a transaction commits its offsets; set it"+or)
	p.Check(s.Commit.Store == nil, "commit.store", "an offset store cannot join a Kafka transaction; remove it"+or)
	p.Check(!s.Commit.Manual, "commit.manual", "output would wait without bound for a commit; set it to false"+or)
	p.Check(s.readCommitted(), "isolation", "aborted records would become committed output; set it to read_committed"+or)
	p.Check(s.Client == nil || s.Client.settings.Producer.TransactionalID != s.Producer.TransactionalID,
		"producer.transactional_id", "is the client's too, so each would fence the other; connect the client without it")
	check.PinsAllow(p, s.dial.Pins, "exactly-once", "producer.transactional_id", committer.TransactionVersions)
}

// ownTransactionTimeout is that of a transactional id that Troupe makes. A member that dies in a transaction keeps
// its partitions' next owner waiting that long.
const ownTransactionTimeout = 10 * time.Second

func (c *Config) ownTransactionalID() string {
	return c.Group + ".troupe." + cmp.Or(c.Membership.InstanceID, rand.Text())
}

// transactions returns how the consumer commits offsets together with output, or nil if it cannot. With no
// transactional id of the application's, that is only for parked records, by a producer that starts on first use.
func (c *Consumer) transactions(life context.Context, group *actors.Coordinator, startProducer func(), root func() *supervisor.Supervisor) *committer.Transactions {
	s := c.settings
	t := &committer.Transactions{
		Exact:         s.exactlyOnce(),
		Eager:         s.exactlyOnce() || s.Failure.parks(),
		Producer:      c.producer,
		StartProducer: startProducer,
		Coordinator:   group,
		TooOld:        &ConfigError{Key: "producer.transactional_id", Problem: "exactly-once needs Kafka 2.5 or later; upgrade the brokers, or remove it"},
		Life:          life,
		Room:          c.outputRoom,
		MemberEpochs:  s.Membership.Protocol == ConsumerProtocol,
	}
	if s.keyed != nil {
		t.TooOld = &ConfigError{Key: "handler", Problem: "a keyed actor needs Kafka 2.5 or later, with transactions; upgrade the brokers"}
	}
	if t.Exact {
		return t
	}
	if s.noParking() != nil {
		return nil
	}
	own := *s
	p := &own.Producer
	p.Acks, p.Idempotent, p.Partitioner, p.Middleware = AcksAll, Idempotent, nil, nil
	p.TransactionalID = s.ownTransactionalID()
	t.Producer = own.newProducer(c.cluster, c.bus)
	t.TooOld = &ConfigError{Key: "failure.then", Problem: "park needs Kafka 2.5 or later; upgrade the brokers, or choose another action"}
	t.StartProducer = sync.OnceFunc(func() {
		child := t.Producer.Child(s.Restart.Connection)
		child.Name = "parking"
		root().Add(child)
	})
	return t
}

// abortGrace is how long a consumer that has failed tries to abort its open
// transaction, which would otherwise hold readers up until it times out.
const abortGrace = 2 * time.Second

func (c *Consumer) abortTransaction() {
	if t := c.ledger.Config().Transactions; t != nil {
		ctx, cancel := context.WithTimeout(context.Background(), abortGrace)
		defer cancel()
		_ = t.Producer.Drain(ctx) // failing that, the broker aborts it
	}
}
