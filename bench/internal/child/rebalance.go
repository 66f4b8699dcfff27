package child

import (
	"context"
	"errors"
	"sync"
	"time"
)

// Change is what one member's joining, or leaving, did to partitions that are fed steadily.
type Change struct {
	// Took runs from the member's start, or stop, until every moved partition has delivered to its new owner.
	Took time.Duration
	// MovedGap and KeptGap are the longest waits between two records of a partition that moved, and of one that did not.
	MovedGap, KeptGap time.Duration
}

// Member is one member of the job's group. It starts at the log's end, reports the
// partition of each record, and leaves the group and returns when its context ends.
type Member func(ctx context.Context, job Job, handle func(partition int32)) error

// flow is what the members of one process have seen of each partition.
type flow struct {
	mu         sync.Mutex
	partitions []stream
}

type stream struct {
	owner       int // from 1
	last, moved time.Time
	gap         time.Duration
}

func (f *flow) add(member int, partition int32) {
	f.mu.Lock()
	defer f.mu.Unlock()
	s, now := &f.partitions[partition], time.Now()
	if s.owner != member {
		s.owner, s.moved = member, now
	}
	s.gap, s.last = max(s.gap, now.Sub(s.last)), now
}

// awaitBalance waits until the members from 1 to n deliver equal shares of all the partitions.
func (f *flow) awaitBalance(ctx context.Context, n int) {
	for balanced := false; !balanced && ctx.Err() == nil; time.Sleep(time.Millisecond) {
		shares := map[int]int{}
		f.mu.Lock()
		for _, s := range f.partitions {
			shares[s.owner]++
		}
		f.mu.Unlock()
		balanced = true
		for member := 1; member <= n; member++ {
			balanced = balanced && shares[member] == len(f.partitions)/n
		}
	}
}

// aftermath is how long gaps are watched for once a change is complete.
const aftermath = 100 * time.Millisecond

func (f *flow) measure(ctx context.Context, change func(), members int) (c Change) {
	f.mu.Lock()
	for i := range f.partitions {
		f.partitions[i].gap = 0
	}
	f.mu.Unlock()
	began := time.Now()
	change()
	f.awaitBalance(ctx, members)
	time.Sleep(aftermath)
	f.mu.Lock()
	defer f.mu.Unlock()
	for _, s := range f.partitions {
		if s.moved.After(began) {
			c.Took, c.MovedGap = max(c.Took, s.moved.Sub(began)), max(c.MovedGap, s.gap)
		} else {
			c.KeptGap = max(c.KeptGap, s.gap, time.Since(s.last))
		}
	}
	return c
}

// Rebalancer makes a task in which a third member joins two, and leaves again. The
// group is left alone for the job's Idle before each change.
func Rebalancer(run Member) Task {
	return func(job Job) (result Result, err error) {
		ctx, end := context.WithCancelCause(context.Background())
		f := &flow{partitions: make([]stream, job.Partitions)}
		var members sync.WaitGroup
		defer members.Wait()
		defer end(nil)
		start := func(ctx context.Context, member int) {
			members.Go(func() {
				if err := run(ctx, job, func(partition int32) { f.add(member, partition) }); ctx.Err() == nil {
					end(errors.Join(errors.New("a member stopped by itself"), err))
				}
			})
		}
		for member := 1; member <= 2; member++ {
			start(ctx, member)
			f.awaitBalance(ctx, member)
		}
		third, leave := context.WithCancel(ctx)
		defer leave()
		time.Sleep(job.Idle)
		result.Join = f.measure(ctx, func() { start(third, 3) }, 3)
		time.Sleep(job.Idle)
		result.Leave = f.measure(ctx, leave, 2)
		return result, context.Cause(ctx)
	}
}
