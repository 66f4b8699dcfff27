//go:build !amd64 || race

package committer

import "sync/atomic"

func publish(counter *atomic.Int64, value int64) { counter.Store(value) }
