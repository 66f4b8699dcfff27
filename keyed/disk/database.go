package disk

import (
	"bytes"
	"cmp"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"iter"
	"path/filepath"
	"slices"
	"sync/atomic"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/bloom"
	"github.com/cockroachdb/pebble/v2/objstorage/objstorageprovider"
	"github.com/cockroachdb/pebble/v2/sstable"
	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/troupe-go/troupe/keyed/internal/table"
)

// layoutVersion is that of the rows, which docs/formats.md describes.
const layoutVersion = 1

// A row's key starts with its kind. The rest is the actor's key.
const (
	markRow   = 'm'
	timerRows = 't'
	valueRows = 'v'
)

const (
	pageBytes = 256 << 10
	// maxSublevels is how many overlapping files may wait for compaction before a write waits too. A read may have to
	// look in each.
	maxSublevels = 12
)

// database is a partition's Pebble database. It is written only by ingesting one sorted file at a time, which has the
// changes and the mark. That is atomic, needs no log or memtable, and fails in the caller when the disk is full.
//
// Its first failure is final: every later call returns it.
type database struct {
	dir      string
	identity []byte // what the mark's row starts with
	options  *pebble.Options
	pebble   *pebble.DB

	isNew     bool // it has never been written
	hasTimers bool // it may have timers' rows
	failed    atomic.Pointer[error]
	closing   atomic.Bool
	progress  chan struct{} // signalled when a compaction ends, and at a failure
}

// openDatabase returns a database, which may have failed already, and its mark.
func openDatabase(s *Store, dir string, identity []byte) (d *database, mark []byte) {
	d = &database{dir: dir, identity: identity, progress: make(chan struct{}, 1)}
	d.options = d.optionsIn(s)
	_ = d.try(func() (err error) {
		if err := s.fs.MkdirAll(dir, 0o700); err != nil {
			return err
		}
		if d.pebble, err = pebble.Open(dir, d.options); err != nil {
			return err
		}
		mark, err = d.readMark()
		return err
	})
	return d, mark
}

func (d *database) optionsIn(s *Store) *pebble.Options {
	o := &pebble.Options{
		FS: interruptible{s.fs, &d.closing}, Cache: s.blocks, FileCache: s.tables, Logger: logger{d},
		FormatMajorVersion: pebble.FormatTableFormatV6, // the first with a checksum over all of a table
		DisableWAL:         true, MemTableSize: 16 << 10, DisableTableStats: true,
		L0CompactionThreshold: 8, MaxManifestFileSize: 1 << 20,
		EventListener: &pebble.EventListener{
			BackgroundError: d.fail,
			DataCorruption:  func(info pebble.DataCorruptionInfo) { d.fail(info.Details) },
			CompactionEnd:   func(pebble.CompactionInfo) { d.signal() },
		},
	}
	o.Levels[0].FilterPolicy = bloom.FilterPolicy(10) // deeper levels inherit it
	// The default differs only in waking ten times a second, for a limit on compactions that never changes here.
	o.Experimental.CompactionScheduler = pebble.NewConcurrencyLimitSchedulerWithNoPeriodicGrantingForTest()
	o.EnsureDefaults()
	return o
}

// interruptible ends a compaction at its next file once the database is closing, since Pebble would wait for all of it.
type interruptible struct {
	vfs.FS
	closing *atomic.Bool
}

func (i interruptible) Create(name string, category vfs.DiskWriteCategory) (vfs.File, error) {
	if i.closing.Load() && filepath.Ext(name) == ".sst" {
		return nil, pebble.ErrClosed
	}
	return i.FS.Create(name, category)
}

// logger keeps Pebble from writing to standard error, and from ending the process.
type logger struct{ *database }

func (logger) Infof(string, ...any)  {}
func (logger) Errorf(string, ...any) {}

func (l logger) Fatalf(format string, args ...any) {
	for _, arg := range args {
		if err, ok := arg.(error); ok {
			l.fail(err)
		}
	}
	l.fail(errors.New(format))
}

func (d *database) signal() {
	select {
	case d.progress <- struct{}{}:
	default:
	}
}

func (d *database) fail(err error) {
	d.failed.CompareAndSwap(nil, new(explain(d.dir, err)))
	d.signal()
}

func (d *database) failure() error {
	if err := d.failed.Load(); err != nil {
		return *err
	}
	return nil
}

// try runs f unless the database has failed, and returns the failure if there is one afterwards.
func (d *database) try(f func() error) error {
	if d.failure() == nil {
		d.contain(f)
	}
	return d.failure()
}

// contain makes a failure of f's error or panic. Pebble panics at some of what it does not expect in its files.
func (d *database) contain(f func() error) {
	defer func() {
		if cause := recover(); cause != nil {
			err, _ := cause.(error)
			d.fail(cmp.Or(err, errors.New("a panic")))
		}
	}()
	if err := f(); err != nil {
		d.fail(err)
	}
}

func (d *database) close() {
	if d.pebble != nil {
		d.closing.Store(true)
		d.contain(d.pebble.Close)
		d.pebble = nil
	}
}

func (d *database) readMark() (mark []byte, err error) {
	rows, err := d.pebble.NewIter(nil)
	if err != nil {
		return nil, err
	}
	defer func() { err = cmp.Or(rows.Close(), err) }()
	if !rows.First() {
		d.isNew = rows.Error() == nil
		return nil, rows.Error()
	}
	mark, ours := bytes.CutPrefix(rows.Value(), d.identity)
	if !ours || !bytes.Equal(rows.Key(), []byte{markRow}) {
		return nil, errors.New("another layout, or another partition")
	}
	mark = append([]byte(nil), mark...)
	rows.SetBounds([]byte{timerRows}, []byte{timerRows + 1})
	d.hasTimers = rows.First()
	return mark, nil
}

func (d *database) get(key []byte) (value []byte, err error) {
	err = d.try(func() error {
		found, closer, err := d.pebble.Get(append([]byte{valueRows}, key...))
		if errors.Is(err, pebble.ErrNotFound) {
			return nil
		} else if err != nil {
			return err
		}
		value = bytes.Clone(found)
		return closer.Close()
	})
	if err != nil {
		return nil, err
	}
	return value, nil
}

type row struct {
	key   string
	value []byte
}

// due reads a timer's row.
func (r row) due() int64 {
	due, _ := binary.Varint(r.value)
	return due
}

// page returns the next rows of a kind, or none at their end.
func (d *database) page(kind byte, after string) (page []row, err error) {
	err = d.try(func() error {
		rows, err := d.pebble.NewIter(&pebble.IterOptions{LowerBound: fmt.Appendf([]byte{kind}, "%s\x00", after), UpperBound: []byte{kind + 1}})
		if err != nil {
			return err
		}
		for size, more := 0, rows.First(); more && size < pageBytes; more = rows.Next() {
			page = append(page, row{string(rows.Key()[1:]), bytes.Clone(rows.Value())})
			size += len(rows.Key()) + len(rows.Value())
		}
		return rows.Close()
	})
	return page, err
}

// write stores the changes, which are sorted, and the mark, all or none.
func (d *database) write(changes iter.Seq[table.Entry], mark []byte) error {
	return d.try(func() error {
		d.isNew = false
		path := filepath.Join(d.dir, "changes")
		defer func() { _ = d.options.FS.Remove(path) }() // a file that was ingested is gone already
		file, err := d.options.FS.Create(path, vfs.WriteCategoryUnspecified)
		if err != nil {
			return err
		}
		w := sstable.NewWriter(objstorageprovider.NewFileWritable(file), d.options.MakeWriterOptions(0, d.pebble.TableFormat()))
		if err := cmp.Or(d.writeRows(w, changes, mark), w.Close()); err != nil {
			return err
		}
		for d.failure() == nil && d.pebble.Metrics().Levels[0].Sublevels >= maxSublevels {
			<-d.progress
		}
		return d.try(func() error { return d.pebble.Ingest(context.Background(), []string{path}) })
	})
}

func (d *database) writeRows(w *sstable.Writer, changes iter.Seq[table.Entry], mark []byte) error {
	var key, due []byte
	var err error
	put := func(kind byte, name, value []byte) {
		key = append(append(key[:0], kind), name...)
		if value == nil {
			err = cmp.Or(err, w.Delete(key))
		} else {
			err = cmp.Or(err, w.Set(key, value))
		}
	}
	put(markRow, nil, slices.Concat(d.identity, mark))
	hadTimers := d.hasTimers
	for c := range changes {
		if c.Due != 0 {
			d.hasTimers, due = true, binary.AppendVarint(due[:0], c.Due)
			put(timerRows, c.Key, due)
		} else if hadTimers {
			put(timerRows, c.Key, nil)
		}
	}
	for c := range changes {
		put(valueRows, c.Key, c.Value)
	}
	return err
}
