package parking_test

import (
	"context"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/troupe-go/troupe"
	"github.com/troupe-go/troupe/internal/rig"
	"github.com/troupe-go/troupe/internal/testcluster"
	"github.com/troupe-go/troupe/kafka"
	"github.com/troupe-go/troupe/telemetry"
)

// waitingAt is deliver, but for the record at an offset, which waits and holds the commit back.
func (s *scene) waitingAt(offset int64) func(context.Context, troupe.Record) error {
	return func(ctx context.Context, r troupe.Record) error {
		if r.Offset == offset {
			return troupe.RetryAfter(time.Hour, errBroken)
		}
		return s.deliver(ctx, r)
	}
}

// mendAndFinish has another member deliver all that is left.
func (s *scene) mendAndFinish() {
	s.setBroken(false, 1)
	m := s.Start(s.cfg, troupe.Each(s.deliver))
	s.await()
	m.CatchUp()
	awaitParked(s.T, m, 0, 0)
	m.Close()
}

func TestRecordsThatWereParkedPastTheCommitAreNotParkedAgain(t *testing.T) {
	s := sceneOn(t, testcluster.New(t), 1)
	s.cfg.Concurrency = 8
	s.setBroken(true, 1)
	s.feed(3, 300)
	m := s.Start(s.cfg, troupe.Each(s.waitingAt(0)))
	awaitParked(t, m, 1, 300)
	m.Close()
	rig.Equal(t, "committed", s.Offsets()[0], 0)
	s.mendAndFinish()
	s.exactly()
}

func TestRecordsThatWereParkedOutOfAWaitingBatchAreNotParkedAgain(t *testing.T) {
	virtual(t, 1, func(t *testing.T, s *scene) {
		s.setBroken(true, 1)
		s.feed(3, 1)
		m := s.Start(s.cfg, troupe.Batches(func(ctx context.Context, b troupe.Batch) error {
			if b.LastOffset() > 2 && b.Len() > 1 {
				return troupe.RetryAfter(time.Hour, errBroken)
			}
			return s.deliverAll(ctx, b)
		}))
		awaitParked(t, m, 1, 1)
		s.feed(3, 4)
		awaitParked(t, m, 1, 5)
		m.Close()
		rig.Equal(t, "committed", s.Offsets()[0], 3)
		s.mendAndFinish()
		s.exactly()
	})
}

// refuseTransactions answers each commit of a transaction's offsets with a code, if its metadata is longer than a limit.
func (s *scene) refuseTransactions(limit *atomic.Int64, code kafka.Code) {
	s.Fake.ControlKey(kmsg.TxnOffsetCommit.Int16(), func(req kmsg.Request) (kmsg.Response, error, bool) {
		s.Fake.KeepControl()
		topic := req.(*kmsg.TxnOffsetCommitRequest).Topics[0]
		if int64(len(*topic.Partitions[0].Metadata)) <= limit.Load() {
			return nil, nil, false
		}
		resp := req.ResponseKind().(*kmsg.TxnOffsetCommitResponse)
		resp.Topics = []kmsg.TxnOffsetCommitResponseTopic{{Topic: topic.Topic, Partitions: []kmsg.TxnOffsetCommitResponseTopicPartition{{ErrorCode: int16(code)}}}}
		return resp, nil, true
	})
}

func TestAMapClaimsNoRecordOfATransactionThatFailed(t *testing.T) {
	virtual(t, 1, func(t *testing.T, s *scene) {
		var limit atomic.Int64
		s.refuseTransactions(&limit, kafka.GroupAuthorizationFailed)
		s.cfg.Concurrency = 8
		s.setBroken(true, 1)
		s.feed(3, 100)
		rig.Is(t, s.Start(s.cfg, troupe.Each(s.waitingAt(0))).Result(), kafka.GroupAuthorizationFailed)
		limit.Store(4096)
		s.mendAndFinish()
		rig.Equal(t, "the key that was being parked", s.delivered(1), upTo(0, 100))
	})
}

func TestATransactionWhoseMapIsTooLargeIsSentAgainWithLessOfIt(t *testing.T) {
	virtual(t, 1, func(t *testing.T, s *scene) {
		var limit atomic.Int64
		limit.Store(400)
		s.refuseTransactions(&limit, kafka.OffsetMetadataTooLarge)
		s.cfg.Concurrency = 8
		s.setBroken(true, 1)
		s.feed(3, 1000)
		m := s.Start(s.cfg, troupe.Each(s.waitingAt(0)))
		rig.Await[telemetry.CommitMetadataLimited](m, 1)
		m.Close()
		limit.Store(4096)
		s.mendAndFinish()
		for n := range 3 {
			rig.Equal(t, key(n), slices.Compact(slices.Sorted(slices.Values(s.delivered(n)))), upTo(0, 1000))
		}
	})
}
