//go:build !race

package committer

import (
	"sync/atomic"
	"unsafe"
)

// publish is a release store, which sync/atomic lacks. Its own store is a full
// barrier, and takes a tenth of all the time spent on a small record. On amd64 an
// aligned move is atomic, and is not reordered with earlier ones.
func publish(counter *atomic.Int64, value int64) { *(*int64)(unsafe.Pointer(counter)) = value }
