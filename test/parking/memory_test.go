package parking_test

import (
	"context"
	"sync/atomic"
	"testing"
	"testing/synctest"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/troupe-go/troupe"
	"github.com/troupe-go/troupe/internal/rig"
)

func TestParkedRecordsCountAgainstTheLimitAgainAfterATryWasStuck(t *testing.T) {
	virtual(t, 2, func(t *testing.T, s *scene) {
		s.cfg.MemoryLimit, s.cfg.Failure.Attempts = troupe.MiB, 1
		feed := func(partition int32, records int) {
			for range records {
				s.Produce(&kgo.Record{Topic: s.Topic, Partition: partition, Key: []byte("key"), Value: make([]byte, 500<<10)})
			}
		}
		var others atomic.Int64
		tries, outcomes := make(chan struct{}), make(chan error)
		m := s.Start(s.cfg, troupe.Each(func(ctx context.Context, r troupe.Record) error {
			switch {
			case r.Partition == 1:
				others.Add(1)
				return nil
			case troupe.Retries(ctx) == 0:
				return errBroken
			}
			tries <- struct{}{}
			return <-outcomes
		}))
		feed(0, 1)
		<-tries
		feed(1, 10)
		rig.Eventually(t, "the try's memory is written off", func() bool { return m.Snapshot().PinnedMemory > 0 })
		rig.Eventually(t, "the other partition is done", func() bool { return others.Load() == 10 })
		outcomes <- errBroken

		<-tries
		synctest.Wait()
		pinned := m.Snapshot().PinnedMemory
		outcomes <- nil
		rig.Equal(t, "pinned as the next try begins", pinned, 0)
	})
}
