package deadletter_test

import (
	"context"
	"slices"
	"testing"
	"time"

	"github.com/troupe-go/troupe"
	"github.com/troupe-go/troupe/internal/rig"
)

func TestARetryInARunOfPoisonStillHoldsBackTheRecordsBehindIt(t *testing.T) {
	virtually(t, 1, func(t *testing.T, s *scene) {
		const records, retried = 1000, 700
		s.cfg.Failure.RetryDelays, s.cfg.Failure.Attempts = nil, 2
		s.Feed(records)
		m := s.Start(s.cfg, troupe.Each(func(_ context.Context, r troupe.Record) error {
			s.sink.Add(r)
			if r.Offset == retried {
				return errBoom
			}
			return troupe.Poison(errBoom)
		}))
		m.CatchUp()
		rig.Equal(t, "calls", s.sink.Offsets(0), slices.Insert(rig.Range(0, records), retried, retried))
		var stored []int64
		for _, e := range list(t, s.store(), all) {
			stored = append(stored, e.Offset)
		}
		rig.Equal(t, "dead letters, in their topic's order", stored, rig.Range(0, records))
	})
}

func TestACallThatHangsKeepsNoEarlierPoisonFromBeingStored(t *testing.T) {
	virtually(t, 1, func(t *testing.T, s *scene) {
		const hung = 700
		s.Feed(1000)
		release := make(chan struct{})
		defer close(release)
		s.Start(s.cfg, troupe.Each(func(_ context.Context, r troupe.Record) error {
			if r.Offset == hung {
				<-release
			}
			return troupe.Poison(errBoom)
		}))
		time.Sleep(time.Minute)
		rig.Equal(t, "dead letters", s.Ends(s.dlq())[0], hung)
		rig.Equal(t, "committed", s.Offsets()[0], hung)
	})
}
