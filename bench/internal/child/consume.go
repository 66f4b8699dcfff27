package child

import (
	"context"
	"errors"
	"runtime"
	"runtime/debug"
	"runtime/metrics"
	"sync"
	"sync/atomic"
	"time"
)

// Totals is what the handler saw of one partition.
type Totals struct{ Records, ValueBytes, HeaderBytes int64 }

// Tally is the handler's work, the same for every client. Calls for different partitions may run at once; those for
// one partition may not, except through AddConcurrently.
type Tally struct {
	slots              []slot
	job                Job
	unfinished         atomic.Int64
	first              sync.Once
	made, began, ended time.Time
	cpuBefore          time.Duration
	result             Result
	stop               context.CancelFunc
}

type slot struct {
	Totals
	milestone int64 // the count of records at which there is more to do than add
	adding    sync.Mutex
	_         [88]byte // two cache lines apart, since processors fetch them in pairs
}

// Add counts a record. Its header is the value of the one that the job names, or nil.
func (t *Tally) Add(partition int32, value, header []byte) {
	s := &t.slots[partition]
	s.Records++
	s.ValueBytes += int64(len(value))
	s.HeaderBytes += int64(len(header))
	if s.Records == s.milestone {
		t.reach(s)
	}
}

// Lanes is how many keys a job by key may handle at once.
const Lanes = 64

// AddConcurrently is Add for a handler that has several calls on one partition at once.
func (t *Tally) AddConcurrently(partition int32, value []byte) {
	s := &t.slots[partition]
	s.adding.Lock()
	defer s.adding.Unlock()
	t.Add(partition, value, nil)
}

func (t *Tally) reach(s *slot) {
	// Do also blocks the other partitions' handlers, so a stall holds them all.
	t.first.Do(func() {
		// The wait to join the group must not count, but a first fetch that was decoded whole before any of it was
		// delivered must. So the clock starts earlier by the least time that the work so far can have taken.
		t.result.Start = time.Since(t.made)
		t.began = time.Now().Add(-(CPUTime() - t.cpuBefore) / time.Duration(runtime.NumCPU()))
		if t.job.Stall > 0 {
			t.result.LiveHeap = watchHeap(t.job.Stall)
			t.stop()
		}
	})
	s.milestone = t.job.PerPartition
	if s.Records == s.milestone && t.unfinished.Add(-1) == 0 {
		t.ended = time.Now()
		t.result.Elapsed, t.result.CPU = t.ended.Sub(t.began), CPUTime()-t.cpuBefore
		if t.job.Idle > 0 {
			go func() {
				defer t.stop()
				t.result.watchIdle(t.job.Idle)
			}()
		} else {
			t.stop()
		}
	}
}

func (r *Result) watchIdle(d time.Duration) {
	r.IdleMemory = HeapAtRest(d)
	before := CPUTime()
	time.Sleep(d)
	r.IdleCPU = CPUTime() - before
}

// HeapAtRest returns the live heap and stacks after d, in which the last commit goes out, timers run out, pools empty,
// and stacks shrink.
func HeapAtRest(d time.Duration) int64 {
	for range 4 {
		time.Sleep(d / 4)
		debug.FreeOSMemory()
	}
	memory := []metrics.Sample{{Name: "/gc/heap/live:bytes"}, {Name: "/memory/classes/heap/stacks:bytes"}}
	metrics.Read(memory)
	return int64(memory[0].Value.Uint64() + memory[1].Value.Uint64())
}

// watchHeap returns the most that survived any of the collections it forces during d.
func watchHeap(d time.Duration) (peak int64) {
	live := []metrics.Sample{{Name: "/gc/heap/live:bytes"}}
	for range 20 {
		time.Sleep(d / 20)
		runtime.GC()
		metrics.Read(live)
		peak = max(peak, int64(live[0].Value.Uint64()))
	}
	return peak
}

// Consumer makes a task of a function that joins the job's group and adds each record to the tally. Its context ends
// at the last record; it must then close its client and return.
func Consumer(consume func(context.Context, Job, *Tally) error) Task {
	return func(job Job) (Result, error) {
		ctx, stop := context.WithCancel(context.Background())
		defer stop()
		// CPU counts from here, not from the first record: some clients have decoded a whole fetch by then.
		t := &Tally{slots: make([]slot, job.Partitions), job: job, stop: stop, made: time.Now(), cpuBefore: CPUTime()}
		t.unfinished.Store(int64(job.Partitions))
		for i := range t.slots {
			t.slots[i].milestone = 1
		}
		if err := consume(ctx, job, t); err != nil && !errors.Is(err, context.Canceled) {
			return Result{}, err
		}
		if ctx.Err() == nil {
			return Result{}, errors.New("the client stopped before the last record")
		}
		t.result.Stop = time.Since(t.ended)
		for i := range t.slots {
			t.result.Totals = append(t.result.Totals, t.slots[i].Totals)
		}
		return t.result, nil
	}
}
