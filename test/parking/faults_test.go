package parking_test

import (
	"context"
	"fmt"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/troupe-go/troupe"
	"github.com/troupe-go/troupe/internal/rig"
	"github.com/troupe-go/troupe/kafka"
	"github.com/troupe-go/troupe/telemetry"
)

func TestAHandOverParksNothingTwiceFromABatchThatWaits(t *testing.T) {
	virtual(t, 1, func(t *testing.T, s *scene) {
		s.setBroken(true, 0)
		s.feed(1, 1)
		m := s.Start(s.cfg, troupe.Batches(func(ctx context.Context, b troupe.Batch) error {
			if b.Len() > 1 {
				return troupe.RetryAfter(time.Hour, errBroken)
			}
			return s.deliverAll(ctx, b)
		}))
		awaitParked(t, m, 1, 1)
		s.feed(2, 5)
		awaitParked(t, m, 1, 6)
		m.Close()

		m = s.Start(s.cfg, troupe.Batches(s.deliverAll))
		s.exactly()
		s.setBroken(false, 0)
		rig.Await[telemetry.KeyResumed](m, 1)
		s.exactly()
	})
}

// A try's first record succeeds, and its output is held up. The tries restart, and the same records fail.
func TestOutputThatLandsAfterARestartPassesNoOtherRecord(t *testing.T) {
	virtual(t, 1, func(t *testing.T, s *scene) {
		out := s.Cluster.Topic(1)
		var stalls *kfake.FaultHandle
		var cut, stalled atomic.Bool
		s.setBroken(true, 0)
		s.feed(1, 50)
		m := s.Start(s.cfg, troupe.Batches(func(ctx context.Context, b troupe.Batch) error {
			_, _, isTry := troupe.Requeued(ctx)
			switch {
			case isTry && b.Len() > 1 && !cut.Swap(true):
				stalls = s.Fake.Fault(kfake.Fault{Keys: []kmsg.Key{kmsg.Produce}, Topic: out, Err: kerr.NotEnoughReplicas, Count: -1})
				stalled.Store(true)
				first := slices.Collect(b.All())[0]
				rig.Is(t, troupe.Emit(ctx, first, troupe.To(out), troupe.Message{Value: first.Value}), nil)
				return troupe.FailedAt(first.Offset+1, errBroken)
			case stalled.Swap(false):
				stalls.Remove()
				time.Sleep(time.Minute)
				return errBroken
			}
			return s.deliverAll(ctx, b)
		}))
		awaitParked(t, m, 1, 50)
		s.setBroken(false, 0)
		rig.Eventually(t, "the output held up", stalled.Load)
		time.Sleep(time.Second)
		s.killTries(m)
		time.Sleep(5 * time.Minute)
		s.exactly()
	})
}

func TestAHungTryHoldsNoOtherKeyUnderExactlyOnce(t *testing.T) {
	virtual(t, 1, func(t *testing.T, s *scene) {
		s.cfg.Concurrency, s.cfg.Producer.TransactionalID = 2, "exact"
		s.setBroken(true, 0, 1)
		s.feed(2, 600)
		mended := make(chan struct{})
		m := s.Start(s.cfg, troupe.Each(func(ctx context.Context, r troupe.Record) error {
			if string(r.Key) == key(0) && troupe.Retries(ctx) >= 3 {
				<-mended
			}
			return s.deliver(ctx, r)
		}))
		defer close(mended)
		awaitParked(t, m, 2, 1200)
		rig.Await[telemetry.HandlerSlow](m, 1)
		s.setBroken(false, 1)
		s.exactly()
	})
}

// killTries crashes the worker that tries the parked records of partition 0.
func (s *scene) killTries(m *rig.Member) {
	s.T.Helper()
	rig.Equal(s.T, "killed", m.Kill("consumer/member/partitions/"+s.parkedTopic()+"-0"), true)
}

// Compaction moves a log's start once all of its first segment is gone.
func TestKeysAreRestoredFromATopicWhoseStartHasMoved(t *testing.T) {
	eachSetup(t, func(t *testing.T, s *scene) {
		s.setBroken(true, 0)
		s.feed(1, 3)
		m := s.Start(s.cfg, troupe.Each(s.deliver))
		awaitParked(t, m, 1, 3)
		s.setBroken(false, 0)
		s.await()
		m.Close()
		s.DeleteRecords(s.parkedTopic(), 0, s.Ends(s.parkedTopic())[0])

		s.setBroken(true, 0)
		s.feed(1, 3)
		for range 2 {
			m = s.Start(s.cfg, troupe.Each(s.deliver))
			awaitParked(t, m, 1, 3)
			m.Close()
			rig.Equal(t, "partitions lost", len(rig.Events[telemetry.Lost](m)), 0)
		}
		s.setBroken(false, 0)
		s.Start(s.cfg, troupe.Each(s.deliver))
		s.exactly()
	})
}

func TestAMemberBacksOffWhileItsParkedTopicCannotBeRestored(t *testing.T) {
	virtual(t, 1, func(t *testing.T, s *scene) {
		m, _ := s.parkAndIdle()
		m.Close()
		var mended atomic.Bool
		s.Fake.ControlKey(kmsg.Fetch.Int16(), func(r kmsg.Request) (kmsg.Response, error, bool) {
			if mended.Load() {
				return nil, nil, false
			}
			s.Fake.KeepControl()
			req := r.(*kmsg.FetchRequest)
			resp := req.ResponseKind().(*kmsg.FetchResponse)
			for _, topic := range req.Topics {
				answer := kmsg.NewFetchResponseTopicPartition()
				answer.ErrorCode = int16(kafka.OffsetOutOfRange)
				resp.Topics = append(resp.Topics, kmsg.FetchResponseTopic{TopicID: topic.TopicID, Partitions: []kmsg.FetchResponseTopicPartition{answer}})
			}
			return resp, nil, len(req.Topics) > 0
		})
		m = s.Start(s.cfg, troupe.Each(s.deliver))
		time.Sleep(time.Minute)
		reloads := len(rig.Events[telemetry.Lost](m))
		rig.Equal(t, fmt.Sprint(reloads, " reloads in a minute are about one a second"), reloads > 30 && reloads < 150, true)
		mended.Store(true)
		awaitParked(t, m, 2, 8)
	})
}

func TestAMemberThatMayNotSeeTheParkedTopicStops(t *testing.T) {
	virtual(t, 1, func(t *testing.T, s *scene) {
		hide := func() *kfake.FaultHandle {
			return s.Fake.Fault(kfake.Fault{Keys: []kmsg.Key{kmsg.Metadata}, Topic: s.parkedTopic(), Err: kerr.TopicAuthorizationFailed, Count: -1})
		}
		holding := s.cfg
		holding.Failure.Then = troupe.Hold
		run := func(cfg troupe.Config) {
			s.feed(2, 1)
			m := s.Start(cfg, troupe.Each(s.deliver))
			s.await()
			m.CatchUp()
			m.Close()
		}
		hidden := hide()
		run(holding) // a group that has never parked needs no right
		hidden.Remove()
		s.setBroken(true, 0)
		run(s.cfg)

		s.setBroken(false, 0)
		s.feed(2, 1)
		hidden = hide()
		err := s.Start(holding, troupe.Each(s.deliver)).Result()
		rig.Is(t, rig.ErrorAs[error](t, err, s.parkedTopic(), "grant"), kafka.TopicAuthorizationFailed)
		rig.Equal(t, "the parked key's records", s.delivered(0), []int{0})
		hidden.Remove()
		run(holding)
		s.exactly()

		s.DeleteTopic(s.parkedTopic())
		run(holding)
		hide()
		run(holding)
		s.exactly()
	})
}
