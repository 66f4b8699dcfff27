package main

import (
	"context"
	"hash/maphash"
	"sync"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/troupe-go/troupe/bench/internal/child"
)

// laneDepth is enough that the poll loop seldom waits for a lane.
const laneDepth = 1024

// byKey is the pool that applications write by hand: a goroutine for each lane, and a key always in the same lane.
func byKey(ctx context.Context, job child.Job, tally *child.Tally) error {
	var workers sync.WaitGroup
	defer workers.Wait()
	var lanes [child.Lanes]chan *kgo.Record
	for i := range lanes {
		lane := make(chan *kgo.Record, laneDepth)
		defer close(lane)
		lanes[i] = lane
		workers.Go(func() {
			for r := range lane {
				tally.AddConcurrently(r.Partition, r.Value)
			}
		})
	}
	seed := maphash.MakeSeed()
	return poll(ctx, job, func(r *kgo.Record) { lanes[maphash.Bytes(seed, r.Key)%child.Lanes] <- r })
}
