package application_test

import (
	"context"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/troupe-go/troupe"
	"github.com/troupe-go/troupe/internal/rig"
	"github.com/troupe-go/troupe/telemetry"
)

func TestAFaultInAListenerIsReported(t *testing.T) {
	withEach(t, slices.Concat(panics, goexit), func(t *testing.T, r *rig.Rig, f fault) {
		cfg := r.Config()
		cfg.Listeners.Assigned = func(context.Context, []troupe.TopicPartition) { _ = f.commit() }
		m := r.Start(cfg, accept)
		f.reports(t, rig.Await[telemetry.ListenerFailed](m, 1).Err)
		finishes(t, r, m)
	})
}

// faultyStore stores nothing. Its first Load and its first Save fail.
type faultyStore struct {
	fault
	loads, saves atomic.Int32
}

func (s *faultyStore) Load(context.Context, []troupe.TopicPartition) (map[troupe.TopicPartition]troupe.StoredOffset, error) {
	if s.loads.Add(1) == 1 {
		return nil, s.commit()
	}
	return map[troupe.TopicPartition]troupe.StoredOffset{}, nil
}

func (s *faultyStore) Save(context.Context, map[troupe.TopicPartition]troupe.StoredOffset) error {
	if s.saves.Add(1) == 1 {
		return s.commit()
	}
	return nil
}

func TestAFaultInAnOffsetStoreIsRetried(t *testing.T) {
	withEach(t, slices.Concat(badErrors, panics, goexit), func(t *testing.T, r *rig.Rig, f fault) {
		cfg := r.Config()
		cfg.Commit.Store = &faultyStore{fault: f}
		m := r.Start(cfg, accept)
		f.reports(t, rig.Await[telemetry.CommitFailed](m, 1).Err)
		m.CatchUp()
		m.Close()
		rig.Equal(t, "restarts", len(rig.Events[telemetry.ActorRestarted](m)), 0)
	})
}

func assigningBy(r *rig.Rig, assign func()) troupe.Config {
	cfg := r.Config()
	cfg.Membership.CustomAssignors = []troupe.Assignor{{Name: "mine", Assign: func(troupe.AssignorGroup) troupe.AssignorPlan {
		assign()
		return nil
	}}}
	return cfg
}

func TestAFaultInAnAssignorStopsTheConsumerWithItsCause(t *testing.T) {
	withEach(t, slices.Concat(panics, goexit), func(t *testing.T, r *rig.Rig, f fault) {
		f.reports(t, r.Start(assigningBy(r, func() { _ = f.commit() }), accept).Result())
	})
}

func TestAnAssignorThatHangsDoesNotHoldUpAStop(t *testing.T) {
	virtual(t, func(t *testing.T, r *rig.Rig) {
		called, block := make(chan struct{}, 1), hang(t)
		m := r.Start(assigningBy(r, func() {
			called <- struct{}{}
			block()
		}), accept)
		<-called
		began := time.Now()
		m.Close()
		if took := time.Since(began); took > time.Second {
			t.Errorf("the stop took %v", took)
		}
	})
}
