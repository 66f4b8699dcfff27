package troupe

import (
	"slices"

	"github.com/troupe-go/troupe/internal/actors"
	"github.com/troupe-go/troupe/internal/coordinator"
	"github.com/troupe-go/troupe/internal/schema"
	"github.com/troupe-go/troupe/internal/state"
)

// keyedSlot holds the actor of a Handler that package keyed has made.
type keyedSlot = state.Slot

// forKeyed returns the config of a keyed actor, which is exactly-once with no setting.
func (c Config) forKeyed() Config {
	if p := &c.Producer; p.TransactionalID == "" {
		p.TransactionalID = c.ownTransactionalID()
		if p.TransactionTimeout == 0 {
			p.TransactionTimeout = ownTransactionTimeout
		}
	}
	return c
}

// checkKeyed refuses what a keyed actor cannot do, and leaves the group only the first topic to deal out.
func (s *settings) checkKeyed(p *schema.Problems, sub *coordinator.Subscription) {
	if s.keyed == nil {
		return
	}
	p.Check(s.TopicPattern == "", "topic_pattern", "a keyed actor's state belongs to a fixed list of topics; use topics")
	p.Check(s.Assign == nil, "assign", "a keyed actor needs the group to keep two members from changing one key; use topics")
	p.Check(s.Ordering != Unordered, "ordering", "a keyed actor's key gets its records in order; remove it")
	var topics []string
	for _, topic := range s.Topics {
		if !slices.Contains(topics, topic) {
			topics = append(topics, topic)
		}
	}
	s.Topics, sub.Topics = topics, topics[:min(1, len(topics))]
}

// newTables returns nil unless the consumer runs a keyed actor.
func newTables(c *Consumer, fetchers *actors.Fetchers) *state.Tables {
	s := c.settings
	if s.keyed == nil {
		return nil
	}
	cfg := state.Config{
		Actor: *s.keyed, Group: s.Group, Topics: s.Topics, Address: s.Membership.Advertise, Protection: s.protection,
		MaxBytes: int(s.Producer.MaxRecordBytes), LimitedBy: "producer.max_record_bytes",
		Backoff: s.Failure.Backoff.Delay, ShowKeys: s.ShowKeys, RequestTimeout: s.RequestTimeout,
		Queues: c.aside.queues, Cluster: c.cluster, Fetchers: fetchers, Ledger: c.ledger, Bus: c.bus, Fail: c.fail,
	}
	if limit := int(s.Producer.BufferLimit); limit < cfg.MaxBytes {
		cfg.MaxBytes, cfg.LimitedBy = limit, "producer.buffer_limit"
	}
	return state.NewTables(cfg)
}
