package troupe

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"

	"go.uber.org/zap"

	"github.com/troupe-go/troupe/internal/events"
	"github.com/troupe-go/troupe/telemetry"
)

// Monitor holds the consumers and clients of a process, for the packages under
// telemetry/ to show. Give the same one to each [Config]. The zero value is ready
// to use, and its methods are safe on any goroutine.
//
// Each gets a name of its own: its group, or without one its client_id, and then
// "#2", "#3" and so on if that is taken. One that stops cleanly leaves. A consumer
// that fails stays, with its error, until another takes its name.
type Monitor struct {
	journal events.Journal

	mu        sync.Mutex
	consumers map[string]*Consumer
	clients   map[string]*Client
}

// Consumers returns the consumers, in the order of their names.
func (m *Monitor) Consumers() []*Consumer {
	m.mu.Lock()
	defer m.mu.Unlock()
	return byName(m.consumers)
}

// Clients returns the clients, in the order of their names.
func (m *Monitor) Clients() []*Client {
	m.mu.Lock()
	defer m.mu.Unlock()
	return byName(m.clients)
}

func byName[T any](named map[string]T) (sorted []T) {
	for _, name := range slices.Sorted(maps.Keys(named)) {
		sorted = append(sorted, named[name])
	}
	return sorted
}

// Recent returns the latest failures and rebalances, up to 100 of each, newest first.
func (m *Monitor) Recent() (failures, rebalances []telemetry.Notice) { return m.journal.Recent() }

// Forget drops a consumer, so that a process that means to go on without it stays live.
func (m *Monitor) Forget(c *Consumer) {
	m.mu.Lock()
	defer m.mu.Unlock()
	maps.DeleteFunc(m.consumers, func(_ string, listed *Consumer) bool { return listed == c })
}

// newBus returns the bus of a consumer or a client, with all who listen from the start.
func (s *settings) newBus(log *zap.Logger) *events.Bus {
	bus := events.NewBus(log, s.Subscribers...)
	for _, subscriber := range s.VerboseSubscribers {
		bus.SubscribeVerbose(subscriber)
	}
	if s.Monitor == nil && s.Client != nil {
		s.Monitor = s.Client.settings.Monitor
	}
	if s.Monitor != nil {
		bus.KeepTotals()
	}
	return bus
}

// admit picks a name that is free, and has the journal listen to the bus. It needs the lock.
func (m *Monitor) admit(base string, bus *events.Bus, heir bool) string {
	if m.consumers == nil {
		m.consumers, m.clients = map[string]*Consumer{}, map[string]*Client{}
	}
	taken := func(name string) bool {
		c := m.consumers[name]
		return m.clients[name] != nil || c != nil && (!heir || !c.stopped())
	}
	base = strings.ToValidUTF8(base, "\uFFFD") // as a label must be
	name := base
	for n := 2; taken(name); n++ {
		name = fmt.Sprintf("%s#%d", base, n)
	}
	bus.Subscribe(func(e telemetry.Event) { m.journal.Note(name, e) })
	return name
}

// enroll names the consumer, before it has done anything. leave is for after its stop.
func (c *Consumer) enroll() (leave func()) {
	m := c.settings.Monitor
	if c.name = cmp.Or(c.settings.Group, c.settings.ClientID); m == nil {
		return func() {}
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	c.name = m.admit(c.name, c.bus, true)
	m.consumers[c.name] = c
	return func() {
		if c.err == nil {
			m.Forget(c)
		}
	}
}

// enroll names the client, which has its tree by now. leave is for after its stop.
func (c *Client) enroll() (leave func()) {
	m := c.settings.Monitor
	if c.name = c.settings.ClientID; m == nil {
		return func() {}
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	c.name = m.admit(c.name, c.bus, false)
	m.clients[c.name] = c
	return func() {
		m.mu.Lock()
		defer m.mu.Unlock()
		delete(m.clients, c.name)
	}
}
