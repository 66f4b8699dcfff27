package disk

import (
	"errors"
	"fmt"
	"io/fs"
	"syscall"

	"github.com/troupe-go/troupe/keyed/store"
)

// explain tells damage to a partition's files from a refusal by the system, which a rebuild would meet again.
func explain(dir string, err error) error {
	errno, refused := errors.AsType[syscall.Errno](err)
	if refused && !errors.Is(errno, fs.ErrNotExist) && errno != syscall.ENOTDIR && errno != syscall.EISDIR {
		return unusable(dir, err)
	}
	// Pebble's own text is left out, since it may quote keys and values.
	return fmt.Errorf("%w: the files in %s are damaged, missing or of another version", store.ErrCorrupt, dir)
}

// unusable names the way out of a refusal by the system.
func unusable(dir string, err error) error {
	advice := "check the path and its disk, or give disk.Open another directory"
	errno, refused := errors.AsType[syscall.Errno](err)
	switch {
	case errno == syscall.ENOSPC || errno == syscall.EDQUOT:
		advice = "its disk is full; free some room, or give disk.Open a directory on a larger disk"
	case errno == syscall.EROFS || errors.Is(err, fs.ErrPermission):
		advice = "let this user write there, or give disk.Open another directory"
	case errno == syscall.EMFILE:
		advice = "raise the limit on open files (ulimit -n)"
	}
	if refused {
		err = errno
	}
	return fmt.Errorf("cannot keep state in %s: %w: %s", dir, err, advice)
}
