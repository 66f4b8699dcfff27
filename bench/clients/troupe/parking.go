package main

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"github.com/troupe-go/troupe"
	"github.com/troupe-go/troupe/bench/internal/child"
	"github.com/troupe-go/troupe/telemetry"
)

func parkingConfig(job child.Job) troupe.Config {
	cfg := configFor(job)
	cfg.Failure.Then, cfg.Logger = troupe.Park, discardedLog()
	return cfg
}

// whileRunning stops a consumer once use has returned.
func whileRunning(cfg troupe.Config, handler troupe.Handler, use func(*troupe.Consumer) error) error {
	c, err := troupe.Start(context.Background(), cfg, handler)
	if err != nil {
		return err
	}
	err = use(c)
	c.Stop()
	return errors.Join(err, c.Wait())
}

func countParked(c *troupe.Consumer) (records int64) {
	for _, key := range c.Parked() {
		records += int64(key.Records)
	}
	return records
}

// withBrokenKey fails every record of one key, for good. It is timed from the first call to the last.
func withBrokenKey(broken string) child.Task {
	return func(job child.Job) (result child.Result, err error) {
		// Only calls this near the end of a partition read the clock.
		const nearEnd = 16
		type partition struct {
			handled int64
			_       [120]byte // two cache lines apart
		}
		partitions, cpuBefore := make([]partition, job.Partitions), child.CPUTime()
		firstCall := sync.OnceValue(time.Now)
		var elapsed atomic.Int64
		handler := troupe.Each(func(_ context.Context, r troupe.Record) error {
			if string(r.Key) == broken {
				return errRejected
			}
			partitions[r.Partition].handled++
			if r.Offset < nearEnd || r.Offset >= job.PerPartition-nearEnd {
				elapsed.Store(int64(time.Since(firstCall())))
			}
			return nil
		})
		err = whileRunning(parkingConfig(job), handler, func(c *troupe.Consumer) error {
			err := c.WaitCaughtUp(context.Background())
			result.CPU, result.Parked.Records = child.CPUTime()-cpuBefore, countParked(c)
			return err
		})
		for _, p := range partitions {
			result.Totals = append(result.Totals, child.Totals{Records: p.handled})
		}
		result.Elapsed = time.Duration(elapsed.Load())
		return result, err
	}
}

// parkAll parks a whole partition under the job's number of keys. A second consumer restores them, and drains them.
func parkAll(job child.Job) (result child.Result, err error) {
	ctx, cfg, measured := context.Background(), parkingConfig(job), &result.Parked
	cfg.Failure.Backoff = troupe.Backoff{Min: time.Hour, Max: time.Hour} // no key is tried before it is asked for
	keyOf := func(r troupe.Record) []byte { return strconv.AppendInt([]byte("key-"), r.Offset%job.Keys, 10) }
	refuse := troupe.Each(func(context.Context, troupe.Record) error { return troupe.Poison(errRejected) })
	if err := whileRunning(cfg, refuse.OrderedBy(keyOf), func(c *troupe.Consumer) error { return c.WaitCaughtUp(ctx) }); err != nil {
		return result, err
	}

	restored, drained := make(chan telemetry.ParkedRestored, 1), make(chan struct{})
	cfg.Subscribers = append(cfg.Subscribers, func(e telemetry.Event) {
		if e, is := e.(telemetry.ParkedRestored); is {
			restored <- e
		}
	})
	var handled atomic.Int64
	accept := troupe.Each(func(context.Context, troupe.Record) error {
		if handled.Add(1) == job.PerPartition {
			close(drained)
		}
		return nil
	})
	err = whileRunning(cfg, accept.OrderedBy(keyOf), func(c *troupe.Consumer) error {
		e := <-restored
		measured.Records, measured.Restore, measured.Heap = int64(e.Records), e.Took, child.HeapAtRest(job.Stall)
		began := time.Now()
		for _, key := range c.Parked() {
			if err := c.TryParked(ctx, key.TopicPartition, key.Offset); err != nil {
				return fmt.Errorf("try the key at offset %d: %w", key.Offset, err)
			}
		}
		<-drained
		measured.Drain = time.Since(began)
		return nil
	})
	measured.Heap -= child.HeapAtRest(job.Stall)
	result.Totals = []child.Totals{{Records: handled.Load()}}
	return result, err
}
