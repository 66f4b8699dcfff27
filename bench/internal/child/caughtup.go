package child

import (
	"context"
	"encoding/binary"
	"errors"
	"slices"
	"sync"
	"time"
)

// Flow is the part of a job that concerns a consumer that is caught up.
type Flow struct {
	// WarmUp is how long after the first delivery a record must have been sent, to be timed.
	WarmUp time.Duration
	// Timed is how many records are timed.
	Timed int64
}

// Stamped returns a value that says when it was made.
func Stamped(size int) []byte {
	value := make([]byte, size)
	binary.BigEndian.PutUint64(value, uint64(time.Now().UnixNano()))
	return value
}

// CaughtUp makes a task that measures the CPU time and the latency of values from [Stamped], which another process sends.
func CaughtUp(consume ValueConsumer) Task {
	return func(job Job) (result Result, err error) {
		ctx, stop := context.WithCancel(context.Background())
		defer stop()
		var (
			mu        sync.Mutex
			warm      time.Time
			cpuBefore time.Duration
			latencies = make([]time.Duration, 0, job.Flow.Timed)
		)
		err = consume(ctx, job, func(value []byte) {
			now, sent := time.Now(), time.Unix(0, int64(binary.BigEndian.Uint64(value)))
			mu.Lock()
			defer mu.Unlock()
			if warm.IsZero() {
				warm = now.Add(job.Flow.WarmUp)
			}
			if sent.Before(warm) || len(latencies) == cap(latencies) {
				return
			}
			latencies = append(latencies, now.Sub(sent))
			switch len(latencies) {
			case 1:
				cpuBefore = CPUTime()
			case cap(latencies):
				result.CPU = CPUTime() - cpuBefore
				stop()
			}
		})
		if ctx.Err() == nil {
			return result, errors.Join(errors.New("the client stopped before the last record"), err)
		}
		result.setLatencies(latencies)
		return result, err
	}
}

func (r *Result) setLatencies(all []time.Duration) {
	slices.Sort(all)
	r.P50, r.P99 = all[len(all)/2], all[len(all)*99/100]
}
