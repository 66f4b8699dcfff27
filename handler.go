package troupe

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/troupe-go/troupe/internal/coordinator"
	"github.com/troupe-go/troupe/internal/partitionworker"
	"github.com/troupe-go/troupe/internal/schema"
	"github.com/troupe-go/troupe/internal/state"
)

// Handler is what a consumer does with records. Make one with [Each], [Batches],
// [Actors], [Collect] or [PerTopic]. Several consumers may use the same one.
type Handler struct {
	// bind makes the handler's state for one consumer, and checks it against that consumer's config.
	bind func(*binding) route
	keyedSlot
}

// route gives the handler of a topic.
type route func(topic string) topicHandler

// topicHandler is how one topic's records are handled.
type topicHandler struct {
	// build makes the Actor of one incarnation of a partition's worker.
	build func(Partition) Actor
	// stateless says that the Actor's Record or Batch may be called concurrently.
	stateless bool
	// key, if set, replaces the record's key as what orders concurrent calls.
	key func(Record) []byte
}

func (h topicHandler) forWorker() partitionworker.Handler {
	return partitionworker.Handler{
		New:       func(c partitionworker.Control) partitionworker.Actor { return h.build(partitionOf(c)).forWorker() },
		Stateless: h.stateless,
		Key:       h.key,
	}
}

// binding is the consumer that a Handler is being made ready for.
type binding struct {
	schema.Problems
	cfg  *Config
	base context.Context
	// concurrent says that some topic's handler takes concurrent calls.
	concurrent bool
	// collectors holds the state of each Collect handler, by the address of its limits.
	collectors map[*Limits]*partitionworker.Collector
}

// prepare checks a consumer's config, and makes it the one that handlers are bound to.
func (b *binding) prepare(cfg Config, handler Handler) (*settings, coordinator.Subscription) {
	keyed := state.Of(&handler)
	if keyed != nil && cfg.shares() {
		b.Add("membership.protocol", "is share, but a keyed actor needs one member to own each key; choose classic or consumer")
		keyed = nil // or else what follows from that would be refused too
	} else if keyed != nil {
		cfg = cfg.forKeyed()
	}
	s := cfg.resolved(&b.Problems)
	b.cfg, s.keyed = &s.Config, keyed
	return s, s.subscription(&b.Problems)
}

// ignoredSettings lists the settings that are set, and that apply to none of the consumer's handlers.
func (b *binding) ignoredSettings() (settings []string) {
	if !b.concurrent && b.cfg.Concurrency > 1 {
		settings = append(settings, "concurrency")
	}
	if !b.concurrent && b.cfg.Ordering == Unordered && !b.cfg.shares() {
		settings = append(settings, "ordering")
	}
	return settings
}

// Each calls handle for every record: in order within a partition, or within a
// key once concurrency is above 1, and concurrently across partitions.
func Each(handle func(ctx context.Context, r Record) error) Handler {
	return stateless(Actor{Record: handle})
}

// Batches calls handle with consecutive records of one partition. A batch is never empty. One that fails is tried
// again unchanged.
func Batches(handle func(ctx context.Context, b Batch) error) Handler {
	return stateless(Actor{Batch: handle})
}

func stateless(a Actor) Handler {
	if a.Record == nil && a.Batch == nil {
		return Handler{}
	}
	return forAllTopics(topicHandler{build: func(Partition) Actor { return a }, stateless: true})
}

// Actors calls build for each partition that is assigned, and again after each
// restart. An Actor's state needs no lock, so concurrency does not apply to it.
func Actors(build func(p Partition) Actor) Handler {
	if build == nil {
		return Handler{}
	}
	return forAllTopics(topicHandler{build: build})
}

func forAllTopics(h topicHandler) Handler {
	return Handler{bind: func(b *binding) route {
		b.concurrent = b.concurrent || h.stateless
		return func(string) topicHandler { return h }
	}}
}

// PerTopic gives each topic a handler of its own. The one under "*", if any, takes the rest.
func PerTopic(handlers map[string]Handler) Handler {
	handlers = maps.Clone(handlers)
	return Handler{bind: func(b *binding) route {
		routes := map[string]route{}
		for topic, h := range handlers {
			b.Check(state.Of(&h) == nil, "handler", "a keyed actor takes all of a consumer's topics, and cannot be part of PerTopic; tell its records apart by their Topic")
			routes[topic] = h.bindTo(b)
		}
		if routes["*"] == nil {
			unhandled := func(topic string) error {
				return fmt.Errorf("PerTopic has no handler for %q; add one, or one for \"*\"", topic)
			}
			for _, topic := range slices.AppendSeq(slices.Clone(b.cfg.Topics), maps.Keys(b.cfg.Assign)) {
				b.Check(routes[topic] != nil, "handler", unhandled(topic).Error())
			}
			routes["*"] = func(topic string) topicHandler {
				return topicHandler{build: func(Partition) Actor { panic(Terminal(unhandled(topic))) }}
			}
		}
		return func(topic string) topicHandler {
			if own, ok := routes[topic]; ok {
				return own(topic)
			}
			return routes["*"](topic)
		}
	}}
}

func (h Handler) bindTo(b *binding) route {
	if h.bind == nil {
		b.Add("handler", "is missing; make one with troupe.Each or troupe.Batches")
		return nil
	}
	return h.bind(b)
}

func (h Handler) modified(edit func(*topicHandler)) Handler {
	return Handler{keyedSlot: h.keyedSlot, bind: func(b *binding) route {
		inner := h.bindTo(b)
		return func(topic string) topicHandler {
			handler := inner(topic)
			edit(&handler)
			return handler
		}
	}}
}

// OrderedBy keeps records in order by what key returns, in place of by their own Key, when concurrency is above 1.
// Records for which it returns nil or an empty slice count as one key. It is refused if the ordering is [Unordered].
func (h Handler) OrderedBy(key func(Record) []byte) Handler {
	keyed := h.modified(func(h *topicHandler) { h.key = key })
	return Handler{bind: func(b *binding) route {
		b.Check(!b.cfg.shares(), "membership.protocol", "is share, whose records have no order, but the handler has OrderedBy; remove one of them")
		b.Check(b.cfg.Ordering != Unordered || b.cfg.shares(), "ordering", "is none, but the handler has OrderedBy; remove one of them")
		b.Check(state.Of(&h) == nil, "handler", "a keyed actor's key is the record's; remove OrderedBy")
		return keyed.bindTo(b)
	}}
}

// Middleware wraps the functions of a partition's Actor, of which exactly one of Record and Batch is set.
type Middleware func(p Partition, next Actor) Actor

// With wraps the handler in middleware, the first outermost.
func (h Handler) With(middleware ...Middleware) Handler {
	return h.modified(func(h *topicHandler) {
		build := h.build
		h.build = func(p Partition) Actor {
			a := build(p)
			for _, wrap := range slices.Backward(middleware) {
				a = wrap(p, a)
			}
			return a
		}
	})
}
