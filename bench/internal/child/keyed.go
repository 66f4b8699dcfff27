package child

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"time"
)

// Counting is the part of a job that keeps a count for each key. A record's value starts with the count that it must
// bring its key to, in 8 bytes, so a state that is lost or stale fails the run.
type Counting struct {
	Ends       []int64 // the offset that each partition ends at
	Warm       int64   // how many records come before the clock starts
	StateBytes int
	Dir        string // for the store's files
	MemoryCap  int64  // above zero: the bytes that the process should stay within
	Timers     bool   // each key sets a timer for the next day
}

// stride is how many offsets pass between two updates of the count that partitions share.
const stride = 16

// Counter is the work of a keyed job, and its clock. clients/streams has the same in Java.
type Counter struct {
	job           Job
	stop          context.CancelFunc
	seen, waiting atomic.Int64
	finished      []sync.Once
	assigned      chan time.Time
	warm          sync.Once
	began         time.Time
	cpuBefore     time.Duration
	failure       atomic.Pointer[error]
	result        Result
}

// Assigned notes that the client has been given partitions. The news may come after the first records.
func (c *Counter) Assigned() {
	select {
	case c.assigned <- time.Now():
	default:
	}
}

// Add returns a key's state after a record. A new state is random after its count, so that it cannot be compressed.
func (c *Counter) Add(partition int32, offset int64, value, state []byte) []byte {
	next := make([]byte, c.job.Counting.StateBytes)
	if copy(next, state) == 0 {
		for i := 8; i+4 <= len(next); i += 4 {
			binary.BigEndian.PutUint32(next[i:], rand.Uint32())
		}
	}
	count := binary.BigEndian.Uint64(next) + 1
	binary.BigEndian.PutUint64(next, count)
	if want := binary.BigEndian.Uint64(value); count != want {
		c.failure.Store(new(fmt.Errorf("offset %d of partition %d brought its key to %d, not %d", offset, partition, count, want)))
		c.stop()
	}
	if offset%stride == 0 && c.seen.Add(stride) >= c.job.Counting.Warm {
		c.warm.Do(func() { c.began, c.cpuBefore = time.Now(), CPUTime() })
	}
	if offset == c.job.Counting.Ends[partition]-1 {
		c.finished[partition].Do(c.finishPartition)
	}
	return next
}

func (c *Counter) finishPartition() {
	if c.waiting.Add(-1) > 0 {
		return
	}
	c.result.SinceAssigned = time.Since(<-c.assigned)
	go func() {
		defer c.stop()
		if c.job.Idle > 0 {
			c.result.watchIdle(c.job.Idle)
		}
	}()
}

// Keyed makes a task of a function that counts each record. Its context ends at the last one. It is measured until it
// returns, so that its last transaction and closing its store count.
func Keyed(count func(context.Context, Job, *Counter) error) Task {
	return func(job Job) (Result, error) {
		ctx, stop := context.WithCancel(context.Background())
		defer stop()
		c := &Counter{job: job, stop: stop, finished: make([]sync.Once, job.Partitions), began: time.Now(), assigned: make(chan time.Time, 1)}
		c.waiting.Store(int64(job.Partitions))
		if err := count(ctx, job, c); err != nil && !errors.Is(err, context.Canceled) {
			return Result{}, err
		}
		if err := c.failure.Load(); err != nil {
			return Result{}, *err
		}
		if ctx.Err() == nil {
			return Result{}, errors.New("the client stopped before the last record")
		}
		c.result.Elapsed, c.result.CPU = time.Since(c.began), CPUTime()-c.cpuBefore
		return c.result, nil
	}
}
