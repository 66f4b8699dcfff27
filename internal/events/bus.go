package events

import (
	"maps"
	"runtime/debug"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"go.uber.org/zap"
	"go.uber.org/zap/zapcore"

	"github.com/troupe-go/troupe/telemetry"
)

const (
	// queueLength is how many events the log or a subscriber may fall behind before it loses some.
	queueLength = 4096
	// closeGrace is how long Close waits for the log and the subscribers to catch up.
	closeGrace = time.Second
)

// roomFor gives events of the debug level, which may be frequent, half of a queue. They never crowd out the rest.
func roomFor(level zapcore.Level) int32 {
	if level == zap.DebugLevel {
		return queueLength / 2
	}
	return queueLength
}

// Bus counts events, and hands them to the log and to subscribers. It waits for none of those.
type Bus struct {
	log     *Log
	tally   *tally       // nil unless totals are kept
	verbose atomic.Int32 // subscribers

	mu          sync.Mutex
	counts      map[string]int64
	subscribers []*subscriber
	closed      bool
}

type subscriber struct {
	outlet *outlet[telemetry.Event]
	// behind is set from a loss until the subscriber has nearly caught up.
	behind  bool
	verbose bool
}

// NewBus returns a bus that writes to logger.
func NewBus(logger *zap.Logger, subscribers ...func(telemetry.Event)) *Bus {
	b := &Bus{counts: map[string]int64{}}
	b.log = newLog(logger, b.count)
	for _, handle := range subscribers {
		b.Subscribe(handle)
	}
	return b
}

// Log returns the bus's log, for lines that are not events.
func (b *Bus) Log() *Log { return b.log }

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
	s := &subscriber{verbose: verbose, outlet: newOutlet(handle, func() {
		b.count("subscriber_panicked")
		b.log.Error("an event subscriber panicked", "stack", string(debug.Stack()))
	})}
	b.mu.Lock()
	defer b.mu.Unlock()
	if !b.closed {
		b.subscribers = append(b.subscribers, s)
	}
	return func() {
		b.mu.Lock()
		defer b.mu.Unlock()
		if i := slices.Index(b.subscribers, s); i >= 0 {
			b.subscribers = slices.Delete(b.subscribers, i, i+1)
			s.outlet.close()
		}
	}
}

// Emit publishes an event.
func (b *Bus) Emit(e telemetry.Event) {
	kind := e.Kind()
	b.log.add(kind.Level, e)
	if b.tally != nil {
		b.tally.add(e)
	}
	b.deliver(e, kind, false)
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
		b.deliver(e, e.Kind(), true)
	}
}

// Relay is Emit for an event that another bus has already logged.
func (b *Bus) Relay(e telemetry.Event) { b.deliver(e, e.Kind(), false) }

func (b *Bus) deliver(e telemetry.Event, kind telemetry.Kind, detail bool) {
	fellBehind := false
	b.mu.Lock()
	if !detail {
		b.counts[kind.Name]++
	}
	for _, s := range b.subscribers {
		if detail && !s.verbose {
			continue
		}
		if queued := s.outlet.offer(e, roomFor(kind.Level)); queued {
			s.behind = s.behind && s.outlet.pending.Load() > queueLength/4
			continue
		}
		b.counts["events_dropped"]++
		fellBehind = fellBehind || !s.behind
		s.behind = true
	}
	b.mu.Unlock()
	if fellBehind {
		b.log.Warn("an event subscriber is too slow, and is losing events")
	}
}

func (b *Bus) count(name string) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.counts[name]++
}

// Counts returns how often each kind of event has occurred, by name.
func (b *Bus) Counts() map[string]int64 {
	b.mu.Lock()
	defer b.mu.Unlock()
	return maps.Clone(b.counts)
}

// Close lets the subscribers and the log finish their queues, and abandons any that take too long.
func (b *Bus) Close() {
	b.mu.Lock()
	subscribers := b.subscribers
	b.subscribers, b.closed = nil, true
	b.mu.Unlock()
	for _, s := range subscribers {
		s.outlet.close()
	}
	deadline := time.Now().Add(closeGrace)
	for _, s := range subscribers {
		s.outlet.await(deadline)
	}
	b.log.outlet.close() // last, as it reports on the subscribers
	b.log.outlet.await(deadline)
}
