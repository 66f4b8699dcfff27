package troupe

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/troupe-go/troupe/internal/partitionworker"
	"github.com/troupe-go/troupe/internal/schema"
)

// Handler is what a consumer does with records. Make one with [Each], [Batches],
// [Actors], [Collect] or [PerTopic]. Several consumers may use the same one.
type Handler struct {
	// bind makes the handler's state for one consumer, and checks it against that consumer's config.
	bind func(*binding) route
}

// route gives the handler of a topic.
type route func(topic string) partitionworker.Handler

type binding struct {
	schema.Problems
	cfg  *Config
	base context.Context
	// collectors holds the state of each Collect handler, by the address of its limits.
	collectors map[*Limits]*partitionworker.Collector
}

type (
	// Actor is the handler of one partition, as a set of functions that are called
	// one at a time: Init, Record or Batch, Call, Cast, Flush and Terminate. Set
	// exactly one of Record and Batch; the rest are optional. [partitionworker.Actor]
	// gives their signatures, and says when each is called.
	Actor = partitionworker.Actor
	// Partition is a handler's hold on its own partition. It has the Topic and
	// the Partition number, and the methods Position, SeekTo, CommitAfter and After.
	Partition = partitionworker.Control
	// Reason is why an Actor terminates.
	Reason = partitionworker.Reason
)

// The reasons for an Actor's Terminate.
const (
	// Revoked: the partition was drained, and goes to another member.
	Revoked = partitionworker.Revoked
	// Lost: the partition may already have another owner.
	Lost = partitionworker.Lost
	// Shutdown: the consumer is stopping.
	Shutdown = partitionworker.Shutdown
	// Crashed: a call panicked or timed out, and a new Actor follows.
	Crashed = partitionworker.Crashed
)

// Each calls handle for every record: in order within a partition, or within a
// key once concurrency is above 1, and concurrently across partitions.
func Each(handle func(ctx context.Context, r Record) error) Handler {
	return stateless(Actor{Record: handle})
}

// Batches calls handle with consecutive records of one partition. A batch is
// never empty, and one that fails is tried again unchanged.
func Batches(handle func(ctx context.Context, b Batch) error) Handler {
	return stateless(Actor{Batch: handle})
}

func stateless(a Actor) Handler {
	if a.Record == nil && a.Batch == nil {
		return Handler{}
	}
	return uniform(partitionworker.Handler{New: func(Partition) Actor { return a }, Stateless: true})
}

// Actors calls build for each partition that is assigned, and again after each
// restart. An Actor's state needs no lock, so concurrency does not apply to it.
func Actors(build func(p Partition) Actor) Handler {
	if build == nil {
		return Handler{}
	}
	return uniform(partitionworker.Handler{New: build})
}

func uniform(h partitionworker.Handler) Handler {
	return Handler{func(*binding) route { return func(string) partitionworker.Handler { return h } }}
}

// PerTopic gives each topic a handler of its own. The one under "*", if any, takes the rest.
func PerTopic(handlers map[string]Handler) Handler {
	handlers = maps.Clone(handlers)
	return Handler{func(b *binding) route {
		routes := map[string]route{}
		for topic, h := range handlers {
			routes[topic] = h.bound(b)
		}
		if routes["*"] == nil {
			unhandled := func(topic string) error {
				return fmt.Errorf("PerTopic has no handler for %q; add one, or one for \"*\"", topic)
			}
			for _, topic := range slices.AppendSeq(slices.Clone(b.cfg.Topics), maps.Keys(b.cfg.Assign)) {
				b.Check(routes[topic] != nil, "handler", unhandled(topic).Error())
			}
			routes["*"] = func(topic string) partitionworker.Handler {
				return partitionworker.Handler{New: func(Partition) Actor { panic(Terminal(unhandled(topic))) }}
			}
		}
		return func(topic string) partitionworker.Handler {
			if own, ok := routes[topic]; ok {
				return own(topic)
			}
			return routes["*"](topic)
		}
	}}
}

func (h Handler) bound(b *binding) route {
	if h.bind == nil {
		b.Add("handler", "is missing; make one with troupe.Each or troupe.Batches")
		return nil
	}
	return h.bind(b)
}

func (h Handler) edited(edit func(*partitionworker.Handler)) Handler {
	return Handler{func(b *binding) route {
		inner := h.bound(b)
		return func(topic string) partitionworker.Handler {
			handler := inner(topic)
			edit(&handler)
			return handler
		}
	}}
}

// OrderedBy makes key, in place of the record's own, what keeps records in order
// when concurrency is above 1. Records whose key is nil or empty share one lane.
func (h Handler) OrderedBy(key func(Record) []byte) Handler {
	return h.edited(func(h *partitionworker.Handler) { h.Key = key })
}

// Middleware wraps the functions of a partition's Actor, of which exactly one of Record and Batch is set.
type Middleware func(p Partition, next Actor) Actor

// With wraps the handler in middleware, the first outermost.
func (h Handler) With(middleware ...Middleware) Handler {
	return h.edited(func(h *partitionworker.Handler) {
		build := h.New
		h.New = func(p Partition) Actor {
			a := build(p)
			for _, wrap := range slices.Backward(middleware) {
				a = wrap(p, a)
			}
			return a
		}
	})
}

// PartitionOf returns the partition whose handler was given ctx.
func PartitionOf(ctx context.Context) (Partition, bool) { return partitionworker.ControlOf(ctx) }
