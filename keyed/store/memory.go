package store

import (
	"fmt"
	"sync"
	"sync/atomic"

	"github.com/troupe-go/troupe/keyed/internal/table"
)

// DefaultMemoryLimit is the limit, in bytes, of a keyed actor's default store.
const DefaultMemoryLimit = 1 << 30

// Memory returns a store that keeps up to limit bytes in memory, for all its partitions. A key takes about 60 bytes
// more than it and its value have. A partition that is closed stays until the room is needed, so that it only has to
// catch up if it comes back.
func Memory(limit int) Store {
	return &memory{limit: int64(limit), closed: map[partitionID]*inMemory{}}
}

type partitionID struct {
	topic     string
	partition int32
}

type memory struct {
	limit int64
	used  atomic.Int64

	mu     sync.Mutex
	closed map[partitionID]*inMemory
}

func (m *memory) Open(topic string, partition int32) (Partition, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	id := partitionID{topic, partition}
	p := m.closed[id]
	delete(m.closed, id)
	if p == nil {
		p = &inMemory{store: m, id: id, keys: table.New(&m.used)}
	}
	return p, nil
}

// makeRoom forgets closed partitions until the store is within its limit, and reports whether it is.
func (m *memory) makeRoom() bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	for id, p := range m.closed {
		if m.used.Load() <= m.limit {
			break
		}
		p.keys.Clear()
		delete(m.closed, id)
	}
	return m.used.Load() <= m.limit
}

type inMemory struct {
	store *memory
	id    partitionID
	mark  []byte
	keys  *table.Table
}

func (p *inMemory) Mark() []byte { return p.mark }

func (p *inMemory) Apply(changes []Change, mark []byte) error {
	before := p.keys.Bytes()
	for _, c := range changes {
		p.keys.Put(c.Key, c.Value, c.Due, false)
	}
	p.mark = mark
	if p.keys.Bytes() > before && !p.store.makeRoom() {
		return fmt.Errorf("the state has outgrown the memory store's %d bytes; give store.Memory a higher limit, or use package keyed/disk", p.store.limit)
	}
	return nil
}

func (p *inMemory) Get(key []byte) ([]byte, error) {
	value, _ := p.keys.Get(key)
	return value, nil
}

func (p *inMemory) Scan(yield func(string, []byte) bool) error {
	return p.keys.Uncleared(func() error {
		p.keys.All()(yield)
		return nil
	})
}

func (p *inMemory) Timers(yield func(string, int64)) error {
	p.keys.Timers(yield)
	return nil
}

func (p *inMemory) Clear() error {
	p.keys.Clear()
	p.mark = nil
	return nil
}

func (p *inMemory) Close() error {
	m := p.store
	m.mu.Lock()
	defer m.mu.Unlock()
	if earlier := m.closed[p.id]; earlier != nil && earlier != p { // consumers that share the store have both had it
		earlier.keys.Clear()
	}
	m.closed[p.id] = p
	return nil
}
