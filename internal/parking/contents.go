package parking

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"github.com/troupe-go/troupe/internal/envelope"
	"github.com/troupe-go/troupe/kafka"
	"github.com/troupe-go/troupe/telemetry"
)

// Contents rebuilds the queues of one partition of a parked topic from its committed records, compacted or not.
type Contents struct {
	source kafka.TopicPartition
	keys   envelope.Keys
	queues map[uint64]*rebuilt
	orders map[name]Action
}

type rebuilt struct {
	*queue
	// numbers and sources, the records' first offsets, go with the queue's offsets.
	numbers, sources numberList
	// failed is the source offset of the record that the status is about.
	failed int64
	// unreadable is why the latest status cannot be opened.
	unreadable error
}

// NewContents returns empty contents for a source partition.
func NewContents(source kafka.TopicPartition, keys envelope.Keys) *Contents {
	return &Contents{source: source, keys: keys, queues: map[uint64]*rebuilt{}, orders: map[name]Action{}}
}

// Add takes the topic's next record, and keeps none of its bytes.
func (c *Contents) Add(r *kafka.Record) error {
	n, err := parseName(r.Key)
	q := c.queues[n.queue]
	if q == nil && r.Value != nil && (n.kind == kindEntry || n.kind == kindStatus) {
		q = &rebuilt{queue: &queue{id: n.queue, since: r.Timestamp.UnixMilli()}}
		q.setError("")
		c.queues[n.queue] = q
	}
	switch {
	case n.kind == kindOrder && r.Value == nil:
		delete(c.orders, n)
	case n.kind == kindOrder:
		c.orders[n] = Action(r.Value)
	case q == nil:
	case n.kind == kindStatus && r.Value == nil:
		delete(c.queues, n.queue)
	case n.kind == kindStatus:
		q.readStatus(r.Value, c.keys)
	case n.kind == kindEntry && r.Value == nil:
		for q.numbers.len > 0 && q.numbers.head() <= n.number {
			q.numbers.pop()
			q.sources.pop()
			q.offsets.pop()
		}
	case n.kind == kindEntry && n.number >= q.end:
		q.numbers.push(n.number)
		q.sources.push(envelope.OffsetOf(r.Value))
		q.offsets.push(r.Offset)
		q.end = n.number + 1
	}
	if q != nil {
		q.first = q.end - q.offsets.len // so that numbers have no gap, even if the topic has lost an entry
		q.oldest = q.sources.head()
	}
	return err
}

func (q *rebuilt) readStatus(value []byte, keys envelope.Keys) {
	e, err := envelope.Decode(value)
	if err == nil {
		q.failed, q.since, q.due, q.attempts = e.Offset, e.Timestamp.UnixMilli(), e.Due.UnixMilli(), int32(e.Attempts) // the format keeps it below 2³¹
		e, err = keys.Open(e)
	}
	q.key, q.unreadable = string(e.Key), err
	q.setError(e.Error)
}

// settled returns the queue. If its oldest record is not the one that failed, that has passed, and the queue is due.
func (q *rebuilt) settled() *queue {
	settled := *q.queue
	if q.failed != q.oldest {
		settled.attempts, settled.due = 0, q.since
	}
	return &settled
}

// pending returns each queue's orders to set records aside, the narrowest first.
func (c *Contents) pending() map[uint64][]Pending {
	byQueue := map[uint64][]Pending{}
	for _, n := range narrowestFirst(c.orders) {
		if q, action := c.queues[n.queue], c.orders[n]; q != nil && n.number > q.first && action.setsAside() {
			byQueue[n.queue] = append(byQueue[n.queue], Pending{action, int(n.number - q.first)})
		}
	}
	return byQueue
}

// check fails if it is not known which key some records belong to. Records that an operator has ordered aside will
// not be delivered, so their key does not matter: that is the way out when an encryption key is lost.
func (c *Contents) check() error {
	pending := c.pending()
	for id, q := range c.queues {
		coversAll := func(p Pending) bool { return p.Records >= q.len() }
		if q.unreadable != nil && q.len() > 0 && !slices.ContainsFunc(pending[id], coversAll) {
			return fmt.Errorf("the key that is parked at offset %d cannot be read: %w", q.oldest, q.unreadable)
		}
	}
	return nil
}

// Pending is a stored order to set a key's oldest records aside, which is yet to be carried out.
type Pending struct {
	Action  Action `json:"action"`
	Records int    `json:"records"`
}

// Listed is a parked key as the topic has it.
type Listed struct {
	telemetry.ParkedKey
	// Unreadable, unless nil, is why Key and Error are empty.
	Unreadable error
	Pending    []Pending

	queue uint64
	first int64
}

// List returns the keys, the one that was parked first at the front.
func (c *Contents) List() (keys []Listed) {
	pending := c.pending()
	for _, q := range slices.SortedFunc(maps.Values(c.queues), func(a, b *rebuilt) int { return olderFirst(a.queue, b.queue) }) {
		if q.len() > 0 {
			keys = append(keys, Listed{q.settled().describe(c.source), q.unreadable, pending[q.id], q.id, q.first})
		}
	}
	return keys
}

func olderFirst(a, b *queue) int {
	return cmp.Or(cmp.Compare(a.since, b.since), cmp.Compare(a.oldest, b.oldest))
}
