package child

import (
	"context"
	"encoding/binary"
	"errors"
	"slices"
	"sync/atomic"
	"time"
)

const (
	// LatencyRate is how many records a second the latency task sends.
	LatencyRate = 10_000
	// warmUp is how many records must arrive before any is timed.
	warmUp = LatencyRate / 2
)

// ValueConsumer joins the job's group, and hands each value to handle until its context ends.
type ValueConsumer func(ctx context.Context, job Job, handle func(value []byte)) error

// Latency makes a task that times each record from just before its send to its handler, in one process.
func Latency(connect Connector, consume ValueConsumer) Task {
	return func(job Job) (Result, error) {
		start := time.Now()
		ctx, stop := context.WithCancelCause(context.Background())
		defer stop(nil)
		latencies := make([]time.Duration, job.Sending.Records)
		var warmed, timed atomic.Int64
		consumed := make(chan error)
		go func() {
			err := consume(ctx, job, func(value []byte) {
				if sent := time.Duration(binary.BigEndian.Uint64(value)); sent == 0 {
					warmed.Add(1)
				} else {
					latencies[binary.BigEndian.Uint64(value[8:])] = time.Since(start) - sent
					if timed.Add(1) == job.Sending.Records {
						stop(nil)
					}
				}
			})
			stop(err)
			consumed <- err
		}()
		send, finish, err := connect(job, new(Meter))
		if err != nil {
			return Result{}, err
		}
		tick := time.NewTicker(time.Millisecond)
		defer tick.Stop()
		for sent, n := int64(0), int64(0); n < job.Sending.Records && ctx.Err() == nil; <-tick.C {
			for due := int64(time.Since(start) * LatencyRate / time.Second); sent < due && n < job.Sending.Records; sent++ {
				value := make([]byte, 100)
				// The backlog from before the group formed must be gone, too.
				if arrived := warmed.Load(); n > 0 || arrived >= warmUp && sent-arrived < LatencyRate/20 {
					binary.BigEndian.PutUint64(value[8:], uint64(n))
					binary.BigEndian.PutUint64(value, uint64(time.Since(start)))
					n++
				}
				send(&Sample{Value: value})
			}
		}
		if err := errors.Join(finish(), <-consumed); err != nil {
			return Result{}, err
		}
		if slices.Contains(latencies, 0) {
			return Result{}, errors.New("a record never arrived")
		}
		var result Result
		result.setLatencies(latencies)
		return result, nil
	}
}
