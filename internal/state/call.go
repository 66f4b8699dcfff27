package state

import (
	"context"
	"fmt"
	"sync"

	"github.com/troupe-go/troupe/internal/output"
	"github.com/troupe-go/troupe/internal/producer"
	"github.com/troupe-go/troupe/kafka"
)

// Call is the context of one call of a keyed actor. It gathers what the call would change, until Key.Apply.
type Call struct {
	context.Context
	key *Key
	// value is what the key is to have, in the form that stores keep.
	value []byte
	// timer is nil unless the call is a timer's.
	timer *Timer

	// mu guards the rest, since the application may keep the context.
	mu sync.Mutex
	// attempts counts the calls of Load. The output has it in place of each message's offset.
	attempts int64
	emitted  *output.Output
	over     bool
}

// Begin returns the context of a call for a record.
func (k *Key) Begin(ctx context.Context) *Call { return &Call{Context: ctx, key: k, value: k.value} }

// Fire calls the actor for the key's first timer, and applies what that has changed.
func (k *Key) Fire(ctx context.Context) error {
	v, err := DecodeValue(k.value)
	if err != nil {
		return err
	}
	c := k.Begin(ctx)
	defer c.Discard()
	c.timer = &v.Timers[0]
	if err := k.table.tables.cfg.Actor.Timer(c, c.timer.Name); err != nil {
		return fmt.Errorf("timer %.100q: %w", c.timer.Name, err)
	}
	return k.Apply(c, func() bool { return true })
}

type callKey struct{}

// Value implements context.Context.
func (c *Call) Value(key any) any {
	if key == (callKey{}) {
		return c
	}
	return c.Context.Value(key)
}

// CallOf returns the call that ctx is, or was derived from. It may be nil.
func CallOf(ctx context.Context) *Call {
	c, ok := ctx.(*Call)
	if !ok {
		c, _ = ctx.Value(callKey{}).(*Call)
	}
	return c
}

// Record returns what a codec is told of the key's state, but for the Value.
func (c *Call) Record() kafka.Record {
	return kafka.Record{Topic: c.key.table.topic.name, Partition: c.key.table.Partition, Key: c.key.bytes}
}

// ForTimer reports whether the call is a timer's.
func (c *Call) ForTimer() bool { return c.timer != nil }

// CheckPlace fails if the key does not belong in this partition.
func (c *Call) CheckPlace() error { return c.key.table.checkPlace(c, c.key.bytes, c.key.value == nil) }

// Load returns the key as it is, less the timer that is firing. Nobody may change the bytes of its State.
func (c *Call) Load() (Value, error) {
	c.mu.Lock()
	c.attempts++
	c.mu.Unlock()
	v, err := DecodeValue(c.value)
	if c.timer != nil && err == nil {
		v.Timers = v.Timers[1:]
	}
	return v, err
}

// Store says what the key is to have. It fails if that is too large.
func (c *Call) Store(v Value) error {
	value, topic := v.encode(), c.key.table.topic
	if size := len(c.key.bytes) + len(value) + recordOverhead; size > topic.maxBytes {
		return fmt.Errorf("the key's state and timers would take %d bytes, and topic %q takes %d; keep less for each key, or raise %s",
			size, topic.name, topic.maxBytes, topic.limitedBy)
	}
	c.value = value
	return nil
}

// Undo drops what was emitted since Load. A middleware may hide the actor's failure, or call it again.
func (c *Call) Undo() {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.emitted != nil {
		var undone *output.Output
		c.emitted, undone = c.emitted.Split(c.attempts)
		undone.Release()
	}
}

// Emit adds a message to the call's output, and reports false if the call is over.
func (c *Call) Emit(to *producer.Target, m *kafka.Message) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.over {
		return false
	}
	if c.emitted == nil {
		c.emitted = output.New()
	}
	c.emitted.Add(c.attempts, to, m)
	return true
}

// end returns the call's output, which may be nil.
func (c *Call) end() (emitted *output.Output) {
	c.mu.Lock()
	defer c.mu.Unlock()
	emitted, c.emitted, c.over = c.emitted, nil, true
	return emitted
}

// Discard ends a call, unless it has been applied.
func (c *Call) Discard() { c.end().Release() }
