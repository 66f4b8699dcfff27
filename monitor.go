package troupe

import (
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
// Each gets a name of its own: its name in an [App], or else its group, or else its client_id, and then
// "#2", "#3" and so on if that is taken. One that stops cleanly leaves. A consumer
// that fails stays, with its error, until another takes its name.
type Monitor struct {
	journal events.Journal

	mu        sync.Mutex
	consumers map[string]*Consumer
	clients   map[string]*Client
	apps      []*appRun
}

// Apps returns the state of each [App] that is running, or has failed. Their consumers and clients are listed too.
func (m *Monitor) Apps() (snapshots []AppSnapshot) {
	m.mu.Lock()
	apps := slices.Clone(m.apps)
	m.mu.Unlock()
	for _, app := range apps {
		snapshots = append(snapshots, app.snapshot())
	}
	return snapshots
}

func (m *Monitor) addApp(app *appRun) (leave func()) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.apps = append(m.apps, app)
	return func() {
		m.mu.Lock()
		defer m.mu.Unlock()
		m.apps = slices.DeleteFunc(m.apps, func(listed *appRun) bool { return listed == app })
	}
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

// newBus returns the bus of a consumer or a client, with the config's subscribers.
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

// claimName picks a free name, and subscribes the journal to the bus. With replacesStopped,
// the name of a consumer that has stopped counts as free. The caller holds the lock.
func (m *Monitor) claimName(base string, bus *events.Bus, replacesStopped bool) string {
	if m.consumers == nil {
		m.consumers, m.clients = map[string]*Consumer{}, map[string]*Client{}
	}
	taken := func(name string) bool {
		c := m.consumers[name]
		return m.clients[name] != nil || c != nil && (!replacesStopped || !c.stopped())
	}
	base = strings.ToValidUTF8(base, "\uFFFD") // as a label must be
	name := base
	for n := 2; taken(name); n++ {
		name = fmt.Sprintf("%s#%d", base, n)
	}
	bus.Subscribe(func(e telemetry.Event) { m.journal.Note(name, e) })
	return name
}

// addConsumer lists a consumer, under a name that is free, unless the monitor is nil. Call leave once it has stopped.
func (m *Monitor) addConsumer(c *Consumer) (leave func()) {
	if m == nil {
		return func() {}
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	c.name = m.claimName(c.name, c.bus, true)
	m.consumers[c.name] = c
	return func() {
		if c.err == nil {
			m.Forget(c)
		}
	}
}

// addClient is addConsumer for a client, whose tree must be running.
func (m *Monitor) addClient(c *Client) (leave func()) {
	c.name = c.settings.ClientID
	if m == nil {
		return func() {}
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	c.name = m.claimName(c.name, c.bus, false)
	m.clients[c.name] = c
	return func() {
		m.mu.Lock()
		defer m.mu.Unlock()
		delete(m.clients, c.name)
	}
}
