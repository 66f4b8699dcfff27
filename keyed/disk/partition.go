package disk

import (
	"errors"
	"fmt"
	"path/filepath"
	"sync"
	"syscall"
	"time"

	"github.com/troupe-go/troupe/keyed/internal/table"
	"github.com/troupe-go/troupe/keyed/store"
)

// flushInterval bounds how much of the state topic a partition reads again after a crash.
const flushInterval = time.Minute

// partition is a write-back cache over a database. The database is as of an earlier Apply, and the cache's dirty
// entries are all that has changed since.
type partition struct {
	store    *Store
	dir      string
	identity []byte
	cache    *table.Table

	// writing is held for all but reads. Other partitions take it too, to make room. It comes before reading.
	writing    sync.Mutex
	mark       []byte
	dirtySince time.Time // zero if the database has the last Apply

	// reading is shared while the database is read, and held alone while it is replaced or the cache forgets a key.
	// So what a read has found is still current if the cache does not know the key.
	reading  sync.RWMutex
	db       *database
	complete bool // the cache has every key
}

func newPartition(s *Store, topic string, number int32) *partition {
	return &partition{
		store: s, dir: filepath.Join(s.dir, directoryName(topic, number)), cache: table.New(&s.cached),
		identity: fmt.Appendf(nil, "troupe/%d %s %d\n", layoutVersion, topic, number),
	}
}

// load opens the database that is there, or an empty one if that is of no use.
func (p *partition) load() error {
	err := p.open()
	if errors.Is(err, syscall.ENOSPC) {
		p.store.sweep()
		err = p.open()
	}
	if errors.Is(err, store.ErrCorrupt) {
		return p.rebuild()
	}
	return err
}

// rebuild replaces the database with an empty one.
func (p *partition) rebuild() error {
	p.db.close()
	if err := p.store.fs.RemoveAll(p.dir); err != nil {
		p.db.fail(err)
		return unusable(p.dir, err)
	}
	return p.open()
}

func (p *partition) open() error {
	p.db, p.mark = openDatabase(p.store, p.dir, p.identity)
	p.complete = p.db.isNew
	err := p.db.failure()
	if err != nil {
		p.db.close()
	}
	return err
}

func (p *partition) Mark() []byte { return p.mark }

func (p *partition) Apply(changes []store.Change, mark []byte) error {
	if err := p.record(changes, mark); err != nil {
		return err
	}
	p.store.makeRoom(p)
	return p.db.failure()
}

func (p *partition) record(changes []store.Change, mark []byte) error {
	p.writing.Lock()
	defer p.writing.Unlock()
	if err := p.db.failure(); err != nil {
		return err
	}
	for _, c := range changes {
		p.cache.Put(c.Key, c.Value, c.Due, true)
	}
	p.mark = mark
	if p.dirtySince.IsZero() {
		p.dirtySince = time.Now()
	} else if time.Since(p.dirtySince) >= flushInterval {
		return p.flush()
	}
	return nil
}

// flush brings the database up to the last Apply.
func (p *partition) flush() error {
	if p.dirtySince.IsZero() {
		return p.db.failure()
	}
	p.store.sweep()
	if err := p.db.write(p.cache.Dirty(), p.mark); err != nil {
		return err
	}
	p.dirtySince = time.Time{}
	p.reading.Lock()
	defer p.reading.Unlock()
	p.cache.Clean()
	return nil
}

// shrink makes the cache smaller if the store is still crowded. A failure is for this partition's next call to return.
func (p *partition) shrink() {
	p.writing.Lock()
	defer p.writing.Unlock()
	if !p.store.isCrowded() || p.cache.Bytes() == 0 {
		return
	}
	err := p.flush()
	p.reading.Lock()
	defer p.reading.Unlock()
	p.complete = false
	if err != nil {
		p.cache.Clear() // reads now reach the database, and get its failure
	} else {
		p.cache.Evict()
	}
}

func (p *partition) Get(key []byte) ([]byte, error) {
	if value, known := p.cache.Get(key); known {
		return value, nil
	}
	p.reading.RLock()
	defer p.reading.RUnlock()
	// The key may have been put before the lock was taken.
	if value, known := p.cache.Get(key); known || p.complete {
		return value, nil
	}
	value, err := p.db.get(key)
	if value != nil && p.store.cached.Load() < p.store.cacheLimit() {
		p.cache.Fill(key, value)
	}
	return value, err
}

func (p *partition) Scan(yield func(string, []byte) bool) error {
	return p.cache.Uncleared(func() error {
		p.writing.Lock()
		err := p.flush()
		p.writing.Unlock()
		if err != nil {
			return err
		}
		return p.scan(valueRows, func(r row) bool { return yield(r.key, r.value) })
	})
}

func (p *partition) Timers(yield func(string, int64)) error {
	p.writing.Lock()
	defer p.writing.Unlock()
	p.cache.Timers(func(key string, due int64) {
		if p.cache.IsDirty(key) {
			yield(key, due)
		}
	})
	return p.scan(timerRows, func(r row) bool {
		if !p.cache.IsDirty(r.key) {
			yield(r.key, r.due())
		}
		return true
	})
}

// scan reads a page at a time, so that a slow yield holds neither a lock nor files that could be deleted.
func (p *partition) scan(kind byte, yield func(row) bool) error {
	for after := ""; ; {
		p.reading.RLock()
		page, err := p.db.page(kind, after)
		p.reading.RUnlock()
		if err != nil || len(page) == 0 {
			return err
		}
		for _, r := range page {
			if !yield(r) {
				return nil
			}
		}
		after = page[len(page)-1].key
	}
}

func (p *partition) Clear() error {
	p.writing.Lock()
	defer p.writing.Unlock()
	p.reading.Lock()
	defer p.reading.Unlock()
	p.cache.Clear()
	p.mark, p.dirtySince, p.complete = nil, time.Time{}, false
	if p.db.isNew && p.db.failure() == nil {
		p.complete = true
		return nil
	}
	return p.rebuild()
}

func (p *partition) Close() error {
	p.writing.Lock()
	defer p.writing.Unlock()
	defer p.store.forget(p)
	err := p.flush()
	p.db.close()
	p.cache.Clear()
	if errors.Is(err, store.ErrCorrupt) {
		_ = p.store.fs.RemoveAll(p.dir) // or else the damage is found again
	}
	return err
}
