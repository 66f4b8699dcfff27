// Package disk keeps the state of keyed actors on a local disk, in Pebble. Use it when the state is larger than
// memory, or takes too long to restore. After a restart, a partition found on disk reads only what it has missed from
// Kafka.
//
//	func runOnDisk(counter keyed.Actor[int]) error {
//		files, err := disk.Open("/var/lib/totals")
//		if err != nil {
//			return err
//		}
//		totals := keyed.New("totals", serde.JSON[int](), counter, keyed.WithStore(files))
//		return errors.Join(troupe.Run(ctx, cfg, totals.Handler()), files.Close())
//	}
//
// [Open] returns the [Store]. [Memory] sets the size of its caches.
//
// The disk holds only a copy of the state topic, so losing it loses no state. Files that are missing, damaged or of
// another version are rebuilt from Kafka. The store writes changes when memory is short, after a minute, and when a
// partition closes. After a crash, it reads the rest from Kafka again.
//
// Each partition has a directory whose name ends in ".troupe". The store touches nothing else in its own directory.
// When a partition moves to another instance, its files stay in case it comes back. They are removed at the store's
// first write after the [Retention] has passed. They go sooner if the disk has less than a tenth, and less than 4
// GiB, free.
package disk

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"sync"
	"sync/atomic"
	"time"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/troupe-go/troupe/keyed/store"
)

// The settings of a store that is given no options.
const (
	DefaultMemory    = 256 << 20
	DefaultRetention = 24 * time.Hour
)

const (
	minMemory  = 1 << 20
	openTables = 1000 // Pebble's default for one database, here for all together
)

// Option changes a setting of [Open].
type Option func(*settings)

type settings struct {
	memory    int64
	retention time.Duration
	fs        vfs.FS
}

// Memory sets how many bytes the store keeps in memory, for all its partitions together: at least 1 MiB. Five eighths
// hold the keys in use, a quarter holds blocks of files, and the rest is left for writing files. The keys are on Go's
// heap, which grows to twice what is live unless GOMEMLIMIT is set.
func Memory(bytes int) Option { return func(s *settings) { s.memory = int64(bytes) } }

// Retention sets how long the files of a partition that has moved away are kept.
func Retention(d time.Duration) Option { return func(s *settings) { s.retention = d } }

// Store is a [store.Store] in a directory. The keyed actors of one process may share it.
type Store struct {
	settings
	dir    string
	lock   io.Closer
	blocks *pebble.Cache
	tables *pebble.FileCache
	cached atomic.Int64 // the bytes in all partitions' caches

	mu sync.Mutex
	// open has the partitions by their directories, from before they are opened until they have closed. It is nil
	// once the store has closed.
	open map[string]*partition
}

// Open returns the store in dir, which is made if it is missing. One process has a directory at a time.
func Open(dir string, options ...Option) (*Store, error) {
	s := &Store{settings: settings{DefaultMemory, DefaultRetention, vfs.Default}, open: map[string]*partition{}}
	for _, option := range options {
		option(&s.settings)
	}
	switch {
	case dir == "":
		return nil, errors.New("disk.Open needs the path of a directory")
	case s.memory < minMemory:
		return nil, fmt.Errorf("disk.Memory is %d bytes, and must be at least 1 MiB", s.memory)
	case s.retention < 0:
		return nil, fmt.Errorf("disk.Retention is %v, and must not be negative", s.retention)
	}
	if err := s.claim(dir); err != nil {
		return nil, err
	}
	s.blocks, s.tables = pebble.NewCache(s.memory/4), pebble.NewFileCache(runtime.GOMAXPROCS(0), openTables)
	return s, nil
}

// claim makes the directory and locks it.
func (s *Store) claim(dir string) (err error) {
	// Within a process, Pebble tells locks apart by their paths.
	if s.dir, err = filepath.Abs(dir); err == nil {
		err = s.fs.MkdirAll(s.dir, 0o700)
	}
	if err == nil {
		s.dir, err = filepath.EvalSymlinks(s.dir)
	}
	if err != nil {
		return unusable(dir, err)
	}
	s.lock, err = s.fs.Lock(filepath.Join(s.dir, "troupe.lock"))
	if _, isFile := errors.AsType[*fs.PathError](err); isFile {
		return unusable(dir, err)
	} else if err != nil {
		return fmt.Errorf("the state directory %s is in use; stop the process that has it, or give each instance a directory of its own: %w", dir, err)
	}
	return nil
}

// Open implements [store.Store].
func (s *Store) Open(topic string, number int32) (store.Partition, error) {
	p := newPartition(s, topic, number)
	p.writing.Lock()
	defer p.writing.Unlock()
	if err := s.register(p); err != nil {
		return nil, err
	}
	if err := p.load(); err != nil {
		s.forget(p)
		return nil, err
	}
	return p, nil
}

func (s *Store) register(p *partition) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	switch {
	case s.open == nil:
		return fmt.Errorf("the store in %s is closed", s.dir)
	case s.open[p.dir] != nil:
		return fmt.Errorf("%s is open already; give each consumer of a group a store with a directory of its own", p.dir)
	}
	s.open[p.dir] = p
	return nil
}

func (s *Store) forget(p *partition) {
	now := time.Now()
	_ = os.Chtimes(p.dir, now, now) // the retention counts from here, or else from the last write
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.open, p.dir)
}

// Close gives up the directory and the memory. Call it once the consumers that use the store have stopped.
func (s *Store) Close() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	switch {
	case s.open == nil:
		return nil
	case len(s.open) > 0:
		return fmt.Errorf("the store in %s has %d partitions open; stop its consumers before closing it", s.dir, len(s.open))
	}
	s.open = nil
	s.tables.Unref()
	s.blocks.Unref()
	return s.lock.Close()
}

// cacheLimit is the most that the partitions' caches hold.
func (s *Store) cacheLimit() int64 { return s.memory / 8 * 5 }

// isCrowded is true somewhat below the limit, since reads fill the caches too, and only an Apply empties them.
func (s *Store) isCrowded() bool { return s.cached.Load() > s.cacheLimit()/16*15 }

// makeRoom shrinks caches until they fit. A partition that has its share or more shrinks its own, so that busy
// partitions write their files side by side.
func (s *Store) makeRoom(asking *partition) {
	for s.isCrowded() {
		s.mu.Lock()
		largest, share := asking, s.cached.Load()/int64(len(s.open))
		if asking.cache.Bytes() < share {
			for _, p := range s.open {
				if p.cache.Bytes() > largest.cache.Bytes() {
					largest = p
				}
			}
		}
		s.mu.Unlock()
		largest.shrink()
	}
}
