package events

import (
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"go.uber.org/zap"

	"github.com/troupe-go/troupe/telemetry"
)

const (
	// queueLength is how many events a subscriber may fall behind before it loses some.
	// Those of the debug level, which may be frequent, get only half, and so never crowd out the rest.
	queueLength = 4096
	// closeGrace is how long Close waits for subscribers to catch up.
	closeGrace = time.Second
)

// Bus logs and counts events, and hands them to subscribers. Each subscriber
// has a goroutine and a queue of its own, so that one that stalls or panics
// costs only its own events.
type Bus struct {
	log     *zap.Logger
	tally   *tally       // nil unless totals are kept
	verbose atomic.Int32 // subscribers

	mu          sync.Mutex
	counts      map[string]int64
	subscribers []*subscriber
	closed      bool
}

type subscriber struct {
	handle  func(telemetry.Event)
	queue   chan telemetry.Event
	done    chan struct{}
	behind  bool
	verbose bool
}

// NewBus returns a bus that writes to log.
func NewBus(log *zap.Logger, subscribers ...func(telemetry.Event)) *Bus {
	b := &Bus{log: log, counts: map[string]int64{}}
	for _, handle := range subscribers {
		b.Subscribe(handle)
	}
	return b
}

// Subscribe calls handle with each later event, in order, until cancel is called.
func (b *Bus) Subscribe(handle func(telemetry.Event)) (cancel func()) {
	return b.subscribe(handle, false)
}

// SubscribeVerbose is Subscribe, with the events of each request and handler call as well.
func (b *Bus) SubscribeVerbose(handle func(telemetry.Event)) (cancel func()) {
	b.verbose.Add(1)
	unsubscribe := b.subscribe(handle, true)
	return sync.OnceFunc(func() {
		b.verbose.Add(-1)
		unsubscribe()
	})
}

func (b *Bus) subscribe(handle func(telemetry.Event), verbose bool) (cancel func()) {
	s := &subscriber{handle: handle, verbose: verbose, queue: make(chan telemetry.Event, queueLength), done: make(chan struct{})}
	b.mu.Lock()
	defer b.mu.Unlock()
	if !b.closed {
		b.subscribers = append(b.subscribers, s)
		go b.serve(s)
	}
	return func() {
		b.mu.Lock()
		defer b.mu.Unlock()
		if i := slices.Index(b.subscribers, s); i >= 0 {
			b.subscribers = slices.Delete(b.subscribers, i, i+1)
			close(s.queue)
		}
	}
}

func (b *Bus) serve(s *subscriber) {
	finished := false
	defer func() {
		if finished {
			close(s.done)
			return
		}
		_ = recover() // the value is the subscriber's own, and may hold anything
		b.mu.Lock()
		b.counts["subscriber_panicked"]++
		b.mu.Unlock()
		b.log.Error("an event subscriber panicked", zap.Stack("stack"))
		go b.serve(s)
	}()
	for e := range s.queue {
		s.handle(e)
	}
	finished = true
}

// Emit publishes an event. It never waits for a subscriber.
func (b *Bus) Emit(e telemetry.Event) {
	kind := e.Kind()
	if entry := b.log.Check(kind.Level, kind.Message); entry != nil {
		entry.Write(fields(e)...)
	}
	if b.tally != nil {
		b.tally.add(e)
	}
	b.Relay(e)
}

// Verbose reports whether there is a verbose subscriber.
func (b *Bus) Verbose() bool { return b.verbose.Load() > 0 }

// Detailed reports whether Detail has any effect. Callers ask before they make an event, or read the clock for one.
func (b *Bus) Detailed() bool { return b.tally != nil || b.Verbose() }

// Detail is Emit for a frequent event, which only the totals and verbose subscribers get.
func (b *Bus) Detail(e telemetry.Event) {
	if b.tally != nil {
		b.tally.add(e)
	}
	if b.Verbose() {
		b.deliver(e, true)
	}
}

// Relay is Emit for an event that another bus has already logged.
func (b *Bus) Relay(e telemetry.Event) { b.deliver(e, false) }

func (b *Bus) deliver(e telemetry.Event, detail bool) {
	kind, room, fellBehind := e.Kind(), queueLength, false
	if kind.Level == zap.DebugLevel {
		room /= 2
	}
	b.mu.Lock()
	if !detail {
		b.counts[kind.Name]++
	}
	for _, s := range b.subscribers {
		switch {
		case detail && !s.verbose:
		case len(s.queue) < room: // it only shrinks while the lock is held
			s.queue <- e
			s.behind = s.behind && len(s.queue) > queueLength/4
		default:
			b.counts["events_dropped"]++
			fellBehind = fellBehind || !s.behind
			s.behind = true
		}
	}
	b.mu.Unlock()
	if fellBehind {
		b.log.Warn("an event subscriber is too slow, and is losing events")
	}
}

// Counts returns how often each kind of event has occurred, by name.
func (b *Bus) Counts() map[string]int64 {
	b.mu.Lock()
	defer b.mu.Unlock()
	return maps.Clone(b.counts)
}

// Close lets subscribers finish their queues, and abandons any that take too long.
func (b *Bus) Close() {
	b.mu.Lock()
	subscribers := b.subscribers
	b.subscribers, b.closed = nil, true
	b.mu.Unlock()
	for _, s := range subscribers {
		close(s.queue)
	}
	deadline := time.NewTimer(closeGrace)
	defer deadline.Stop()
	for _, s := range subscribers {
		select {
		case <-s.done:
		case <-deadline.C:
			return
		}
	}
}
