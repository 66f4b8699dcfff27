package main

import (
	"context"
	"errors"
	"runtime/debug"
	"time"

	"github.com/troupe-go/troupe"
	"github.com/troupe-go/troupe/bench/internal/child"
	"github.com/troupe-go/troupe/keyed"
	"github.com/troupe-go/troupe/keyed/disk"
	"github.com/troupe-go/troupe/keyed/store"
	"github.com/troupe-go/troupe/serde"
	"github.com/troupe-go/troupe/telemetry"
)

func countInMemory(ctx context.Context, job child.Job, counter *child.Counter) error {
	return count(ctx, job, counter, configFor(job), store.Memory(store.DefaultMemoryLimit))
}

func countOnDisk(ctx context.Context, job child.Job, counter *child.Counter) error {
	cfg, memory := configFor(job), disk.DefaultMemory
	if limit := job.Counting.MemoryCap; limit > 0 {
		debug.SetMemoryLimit(limit / 2) // the rest is the program itself, and the blocks that Pebble keeps off the heap
		cfg.MemoryLimit, cfg.Producer.BufferLimit, memory = troupe.Size(limit/16), troupe.Size(limit/16), int(limit/4)
	}
	files, err := disk.Open(job.Counting.Dir, disk.Memory(memory))
	if err != nil {
		return err
	}
	return errors.Join(count(ctx, job, counter, cfg, files), files.Close())
}

func count(ctx context.Context, job child.Job, counter *child.Counter, cfg troupe.Config, in store.Store) error {
	tomorrow := time.Now().Add(24 * time.Hour)
	counts := keyed.New("counts", serde.Bytes(), keyed.Actor[[]byte]{
		Record: func(_ context.Context, k *keyed.Key[[]byte], r troupe.Record) error {
			if k.State = counter.Add(r.Partition, r.Offset, r.Value, k.State); job.Counting.Timers {
				k.SetTimer("tomorrow", tomorrow.Add(time.Duration(r.Offset)*time.Millisecond))
			}
			return nil
		},
		Timer: func(context.Context, *keyed.Key[[]byte], string) error {
			return errors.New("a timer fired a day early")
		},
	}, keyed.WithStore(in))
	cfg.Subscribers = append(cfg.Subscribers, func(e telemetry.Event) {
		if _, ok := e.(telemetry.Assigned); ok {
			counter.Assigned()
		}
	})
	return troupe.Run(ctx, cfg, counts.Handler())
}
