package rig

import (
	"bytes"
	"context"
	"testing"

	"github.com/troupe-go/troupe"
	"github.com/troupe-go/troupe/internal/testcluster"
)

// Sink keeps the records that it is given.
type Sink struct{ Log[troupe.Record] }

// Handle is a handler function.
func (s *Sink) Handle(_ context.Context, r troupe.Record) error {
	s.Add(r)
	return nil
}

// Handler is troupe.Each of Handle.
func (s *Sink) Handler() troupe.Handler { return troupe.Each(s.Handle) }

// Offsets lists the offsets that came from a partition, in the order of their arrival.
func (s *Sink) Offsets(partition int32) (offsets []int64) {
	for _, r := range s.All() {
		if r.Partition == partition {
			offsets = append(offsets, r.Offset)
		}
	}
	return offsets
}

// Exactly waits for the first n records that Feed wrote to each partition, and
// fails the test unless the sink has just those, once each and in order.
func (s *Sink) Exactly(t testing.TB, partitions, n int) {
	t.Helper()
	next := make([]int64, partitions)
	for _, r := range s.WaitLen(t, partitions*n) {
		if r.Offset != next[r.Partition] || r.Offset >= int64(n) || !bytes.Equal(r.Value, testcluster.Value(r.Partition, r.Offset)) {
			t.Fatalf("partition %d gave offset %d (%q) where %d of %d was due", r.Partition, r.Offset, r.Value, next[r.Partition], n)
		}
		next[r.Partition]++
	}
}

// Range returns the offsets from first up to, and not including, end.
func Range(first, end int64) (offsets []int64) {
	for offset := first; offset < end; offset++ {
		offsets = append(offsets, offset)
	}
	return offsets
}
