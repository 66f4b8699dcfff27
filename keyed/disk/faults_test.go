package disk

import (
	"errors"
	"flag"
	"io/fs"
	"os"
	"path/filepath"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/cockroachdb/pebble/v2/vfs/errorfs"

	"github.com/troupe-go/troupe/internal/rig"
	"github.com/troupe-go/troupe/keyed/store"
)

var thorough = flag.Bool("thorough", false, "damage files at many more places, and fill the disk at every write")

func TestDamagedFilesNeverGiveAWrongValue(t *testing.T) {
	s := newStore(t, t.TempDir())
	write(t, s, 0, 3)
	dir := filepath.Join(s.dir, directoryName("state", 0))
	whole := os.DirFS(copyOf(t, dir))
	files, err := fs.ReadDir(whole, ".")
	rig.Is(t, err, nil)
	places, reported := 4, 0
	if *thorough {
		places = 200
	}
	try := func(name string, damaged []byte) {
		rig.Is(t, errors.Join(os.RemoveAll(dir), os.CopyFS(dir, whole), os.Remove(filepath.Join(dir, name))), nil)
		if damaged != nil {
			rig.Is(t, os.WriteFile(filepath.Join(dir, name), damaged, 0o600), nil)
		}
		p := open(t, s, 0)
		if err := asOf(p.Mark()).Check(t, p); err != nil {
			reported++
			rig.Is(t, err, store.ErrCorrupt)
			wantText(t, err, dir)
			rig.Is(t, p.Clear(), nil)
			rig.Is(t, p.Apply(step(1)), nil)
			rig.Is(t, asOf([]byte{1}).Check(t, p), nil)
		}
		rig.Is(t, p.Close(), nil)
	}
	for _, file := range files {
		contents, err := fs.ReadFile(whole, file.Name())
		rig.Is(t, err, nil)
		try(file.Name(), nil)
		for at := len(contents) - 1; at >= 0; at -= len(contents)/places + 1 {
			try(file.Name(), contents[:at])
			contents[at] ^= 0x10
			try(file.Name(), contents)
			contents[at] ^= 0x10
		}
	}
	if reported == 0 {
		t.Error("no damage was left for a read to find")
	}
}

func TestADirectoryThatIsRemovedWhileOpenIsRebuilt(t *testing.T) {
	s := newStore(t, t.TempDir())
	p := open(t, s, 0)
	rig.Is(t, p.Apply(step(1)), nil)
	rig.Is(t, os.RemoveAll(s.dir), nil)
	rig.Is(t, asOf(p.Mark()).Check(t, p), store.ErrCorrupt)
	rig.Is(t, p.Clear(), nil)
	rig.Is(t, p.Close(), nil)
	write(t, s, 0, 1)
	wantSteps(t, s, 0, 1)
}

// refusing is a disk that refuses every write once it has taken so many.
func refusing(errno syscall.Errno, writes *atomic.Int64) Option {
	return withFS(errorfs.Wrap(roomy(), errorfs.InjectorFunc(func(op errorfs.Op) error {
		frees := op.Kind == errorfs.OpRemove || op.Kind == errorfs.OpRemoveAll || op.Kind == errorfs.OpFileClose
		if op.Kind.ReadOrWrite() == errorfs.OpIsWrite && !frees && writes.Add(-1) < 0 {
			return &fs.PathError{Op: "write", Path: op.Path, Err: errno}
		}
		return nil
	})))
}

func TestAFullDiskIsAClearErrorWheneverItComes(t *testing.T) {
	var writes atomic.Int64
	writes.Store(1 << 30)
	s := newStore(t, t.TempDir(), refusing(syscall.ENOSPC, &writes))
	// Each check writes a file, and six files bring a compaction.
	use := func(number int32) error {
		p, err := s.Open("state", number)
		if err != nil {
			return err
		}
		for n := 1; n <= 6 && err == nil; n++ {
			if err = p.Apply(step(n)); err == nil {
				err = asOf(p.Mark()).Check(t, p)
			}
		}
		return errors.Join(err, p.Close())
	}
	stride := int32(7)
	if *thorough {
		stride = 1
	}
	for room := int32(0); ; room += stride {
		writes.Store(int64(room))
		err := use(room)
		if writes.Swap(1<<30) >= 0 {
			rig.Is(t, err, nil)
			return
		}
		if err != nil {
			rig.Is(t, err, syscall.ENOSPC)
			wantText(t, err, s.dir, "disk is full")
		}
		p := open(t, s, room)
		if mark := p.Mark(); err == nil && string(mark) != "\x06" {
			t.Fatalf("with room for %d writes, there was no error and the mark is %v", room, mark)
		}
		rig.Is(t, asOf(p.Mark()).Check(t, p), nil)
		rig.Is(t, p.Close(), nil)
	}
}

func TestAPartitionOpensOnADiskThatOthersLeftFull(t *testing.T) {
	s := newStore(t, t.TempDir())
	write(t, s, 0, 1)
	s.fs = errorfs.Wrap(&free{vfs.Default, 0}, errorfs.InjectorFunc(func(op errorfs.Op) error {
		if _, err := os.Stat(filepath.Join(s.dir, directoryName("state", 0))); err == nil && op.Kind == errorfs.OpCreate {
			return syscall.ENOSPC
		}
		return nil
	}))
	wantSteps(t, s, 1, 0)
}

func TestAnUnwritableDirectoryIsAClearError(t *testing.T) {
	for _, errno := range []syscall.Errno{syscall.EACCES, syscall.EROFS} {
		for allowed := range int64(2) { // the directory itself, or the lock in it
			var writes atomic.Int64
			writes.Store(allowed)
			dir := t.TempDir()
			_, err := Open(dir, refusing(errno, &writes))
			rig.Is(t, err, errno)
			wantText(t, err, dir, "let this user write")
		}
	}
}
