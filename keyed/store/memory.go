package store

import (
	"fmt"
	"maps"
	"sync"
)

// DefaultMemoryLimit is that of the store that a keyed actor has unless it is given another.
const DefaultMemoryLimit = 1 << 30

// keyOverhead is about what a key costs beside its bytes.
const keyOverhead = 96

// Memory returns a store that keeps up to limit bytes in memory, for all its partitions. One that is closed stays until
// the room is needed, so that it only has to catch up if it comes back.
func Memory(limit int) Store { return &memory{limit: limit, closed: map[partitionID]*inMemory{}} }

type partitionID struct {
	topic     string
	partition int32
}

type memory struct {
	limit int

	mu     sync.Mutex
	used   int
	closed map[partitionID]*inMemory
}

func (m *memory) Open(topic string, partition int32) (Partition, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	id := partitionID{topic, partition}
	p := m.closed[id]
	delete(m.closed, id)
	if p == nil {
		p = &inMemory{store: m, id: id, values: map[string][]byte{}, due: map[string]int64{}}
	}
	return p, nil
}

// grow counts bytes, or with a negative number gives them back.
func (m *memory) grow(bytes int) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.used += bytes
	for id, p := range m.closed {
		if m.used <= m.limit {
			break
		}
		m.used -= p.bytes
		delete(m.closed, id)
	}
	if bytes > 0 && m.used > m.limit {
		return fmt.Errorf("the state has outgrown the memory store's %d bytes; give store.Memory a higher limit, or use package keyed/disk", m.limit)
	}
	return nil
}

type inMemory struct {
	store *memory
	id    partitionID
	mark  []byte
	bytes int
	due   map[string]int64

	mu     sync.RWMutex
	values map[string][]byte
}

func (p *inMemory) Mark() []byte { return p.mark }

func size(key string, value []byte) int {
	if value == nil {
		return 0
	}
	return len(key) + len(value) + keyOverhead
}

func (p *inMemory) Apply(changes []Change, mark []byte) error {
	before := p.bytes
	p.mu.Lock()
	for _, c := range changes {
		p.bytes += size(c.Key, c.Value) - size(c.Key, p.values[c.Key])
		if c.Value == nil {
			delete(p.values, c.Key)
		} else {
			p.values[c.Key] = c.Value
		}
		if c.Due == 0 {
			delete(p.due, c.Key)
		} else {
			p.due[c.Key] = c.Due
		}
	}
	p.mu.Unlock()
	p.mark = mark
	return p.store.grow(p.bytes - before)
}

func (p *inMemory) Get(key []byte) ([]byte, error) {
	p.mu.RLock()
	defer p.mu.RUnlock()
	return p.values[string(key)], nil
}

func (p *inMemory) Scan(yield func(string, []byte) bool) error {
	p.mu.RLock()
	values := maps.Clone(p.values)
	p.mu.RUnlock()
	maps.All(values)(yield)
	return nil
}

func (p *inMemory) Timers(yield func(string, int64)) error {
	for key, due := range p.due {
		yield(key, due)
	}
	return nil
}

func (p *inMemory) Clear() error {
	p.mu.Lock()
	defer p.mu.Unlock()
	freed := p.bytes
	p.values, p.due, p.mark, p.bytes = map[string][]byte{}, map[string]int64{}, nil, 0
	return p.store.grow(-freed)
}

func (p *inMemory) Close() error {
	m := p.store
	m.mu.Lock()
	defer m.mu.Unlock()
	if earlier := m.closed[p.id]; earlier != nil { // consumers that share the store have both had it
		m.used -= earlier.bytes
	}
	m.closed[p.id] = p
	return nil
}
