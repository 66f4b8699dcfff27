package keyed

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"

	"github.com/troupe-go/troupe"
	"github.com/troupe-go/troupe/internal/partitionworker/core"
	"github.com/troupe-go/troupe/internal/state"
	"github.com/troupe-go/troupe/keyed/store"
	"github.com/troupe-go/troupe/serde"
)

// Actor is the functions that are called for each key. One key's calls come one at a time. Calls for different keys
// may run at once, so anything that the functions share beyond the Key needs a lock.
type Actor[S any] struct {
	// Record handles one of the key's records. Its error is that of any handler.
	Record func(ctx context.Context, k *Key[S], r troupe.Record) error
	// Timer is called when one of the key's timers is due. That timer is then no longer set. After an error it is set
	// again, and tried until it succeeds. Only an actor that sets timers needs this function.
	Timer func(ctx context.Context, k *Key[S], name string) error
}

// Typed returns an Actor's Record for decoded values, as [serde.Each] does for a plain handler.
func Typed[S, T any](d serde.Decoder[T], handle func(ctx context.Context, k *Key[S], r serde.Record[T]) error) func(context.Context, *Key[S], troupe.Record) error {
	return func(ctx context.Context, k *Key[S], r troupe.Record) error {
		value, err := serde.Decode(ctx, d, r)
		if err != nil {
			return err
		}
		return handle(ctx, k, serde.Record[T]{Record: r, Value: value})
	}
}

// Option changes how [New] keeps its state.
type Option struct{ apply func(*state.Actor) }

// WithStore replaces the default store, which is [store.Memory] with [store.DefaultMemoryLimit].
func WithStore(s store.Store) Option { return Option{func(a *state.Actor) { a.Store = s }} }

// WithPartitioner says how producers place the keys, if that is not by one of the usual hashes: murmur2, CRC-32 or
// FNV-1a. It is given only a message's Key.
func WithPartitioner(p troupe.Partitioner) Option {
	return Option{func(a *state.Actor) {
		a.Place = func(topic string, key []byte, partitions int32) int32 {
			if partition := p(topic, troupe.Message{Key: key}, partitions); partition >= 0 {
				return partition
			}
			return troupe.PartitionFor(key, partitions)
		}
	}}
}

// Actors runs an [Actor] for every key, and reads the keys' state. Make one with [New]. Its methods are safe to call
// from any goroutine.
type Actors[S any] struct {
	actor Actor[S]
	codec serde.Codec[S]
	spec  state.Actor
	// encode is nil until the codec has been prepared.
	encode atomic.Pointer[serde.EncoderFunc[S]]

	mu sync.Mutex
	// running has the tables of each consumer that runs the actors. It is replaced, and never changed.
	running []*state.Tables
}

// New returns a keyed actor: actor's functions, with a state of type S for each key, which codec stores. name becomes
// part of the state topic's name, so changing it leaves the old state behind.
func New[S any](name string, codec serde.Codec[S], actor Actor[S], options ...Option) *Actors[S] {
	a := &Actors[S]{actor: actor, codec: codec}
	a.spec = state.Actor{Name: name, Store: store.Memory(store.DefaultMemoryLimit), Timer: a.timer, Bind: a.bind}
	for _, o := range options {
		o.apply(&a.spec)
	}
	return a
}

// Handler returns the handler to give to a consumer. It must be the consumer's only handler, though middleware may
// wrap it. It gets all of the config's topics, which must have the same number of partitions and place keys in the
// same way.
func (a *Actors[S]) Handler() troupe.Handler {
	h := troupe.Each(a.record)
	state.Put(&h, &a.spec)
	return h
}

func (a *Actors[S]) bind(tables *state.Tables) (unbind func(), _ error) {
	a.mu.Lock()
	defer a.mu.Unlock()
	problem := ""
	switch {
	case a.spec.Name == "":
		problem = "needs a name"
	case a.codec == nil:
		problem = "needs a codec for its state, such as serde.JSON"
	case a.actor.Record == nil:
		problem = "needs a Record function"
	case a.spec.Store == nil:
		problem = "was given a nil store"
	case len(a.running) > 0 && a.running[0].Group() != tables.Group():
		problem = fmt.Sprintf("already runs in group %q; call keyed.New for each group", a.running[0].Group())
	default:
		a.running = append(a.running[:len(a.running):len(a.running)], tables)
		return func() { a.unbind(tables) }, nil
	}
	return nil, &troupe.ConfigError{Key: "handler", Problem: "the keyed actor " + problem}
}

func (a *Actors[S]) unbind(tables *state.Tables) {
	a.mu.Lock()
	defer a.mu.Unlock()
	var others []*state.Tables
	for _, ts := range a.running {
		if ts != tables {
			others = append(others, ts)
		}
	}
	a.running = others
}

var (
	errContext = troupe.Terminal(errors.New("a middleware has given the keyed actor a context that is not derived from its own"))
	errNoTimer = troupe.Terminal(errors.New("a key has a timer, and the keyed actor has no Timer function"))
)

func (a *Actors[S]) record(ctx context.Context, r troupe.Record) error {
	c := state.CallOf(ctx)
	if c == nil {
		return errContext
	}
	if err := c.CheckPlace(); err != nil {
		return troupe.Poison(err)
	}
	return a.run(c, func(k *Key[S]) error { return a.actor.Record(ctx, k, r) })
}

func (a *Actors[S]) timer(c *state.Call, name string) error {
	if a.actor.Timer == nil {
		return errNoTimer
	}
	return a.run(c, func(k *Key[S]) error { return a.actor.Timer(c, k, name) })
}

// run gives handle a Key of its own, so that a call which fails leaves no trace.
func (a *Actors[S]) run(c *state.Call, handle func(*Key[S]) error) error {
	stored := false
	defer func() {
		if !stored {
			c.Undo()
		}
	}()
	v, err := c.Load()
	record := c.Record()
	k := &Key[S]{Key: record.Key, call: c, timers: v.Timers, exists: v.State != nil}
	if err == nil {
		err = a.decode(c, record, v.State, &k.State)
	}
	switch {
	case unavailable(err):
		return troupe.RetryAfter(0, err)
	case err != nil:
		return core.Unreadable(err) // no policy may pass the key's records, which are not to blame
	}
	if err := handle(k); err != nil {
		return err
	}
	err = a.store(c, k)
	stored = err == nil
	return err
}

func unavailable(err error) bool {
	return err != nil && (errors.Is(err, serde.ErrUnavailable) || errors.Is(err, context.Canceled) || errors.Is(err, context.DeadlineExceeded))
}

// decode gives the codec a copy, which the state may keep and change.
func (a *Actors[S]) decode(ctx context.Context, record troupe.Record, encoded []byte, into *S) error {
	if encoded == nil {
		return nil
	}
	record.Value = bytes.Clone(encoded)
	if err := a.codec.Decode(ctx, record, into); err != nil {
		return fmt.Errorf("the key's stored state does not decode; give the actor a codec that reads it: %w", err)
	}
	return nil
}

func (a *Actors[S]) store(c *state.Call, k *Key[S]) (err error) {
	v := state.Value{Timers: k.timers}
	if len(v.Timers) > 0 && a.actor.Timer == nil {
		return errNoTimer
	}
	if k.hasState() {
		v.State, err = a.encoded(c, k.State)
		if err != nil {
			return err
		}
	}
	if err := c.Store(v); err != nil {
		return troupe.Poison(err)
	}
	return nil
}

func (a *Actors[S]) encoded(c *state.Call, s S) ([]byte, error) {
	encode := a.encode.Load()
	if encode == nil {
		prepared, err := a.codec.Prepare(c, serde.Target{Topic: c.Record().Topic})
		switch {
		case unavailable(err):
			return nil, troupe.RetryAfter(0, fmt.Errorf("preparing the state's codec: %w", err))
		case err != nil:
			return nil, troupe.Terminal(fmt.Errorf("preparing the state's codec: %w", err))
		}
		encode = new(prepared)
		a.encode.Store(encode)
	}
	b, err := (*encode)(s)
	switch {
	case err != nil:
		return nil, troupe.Poison(fmt.Errorf("encoding the key's state: %w", err))
	case b == nil:
		return []byte{}, nil // nil would be no state
	}
	return b, nil
}
