package consumer_test

import (
	"context"
	"sync/atomic"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/troupe-go/troupe"
	"github.com/troupe-go/troupe/internal/rig"
	"github.com/troupe-go/troupe/telemetry"
)

// outage fails every record until it is over.
type outage struct {
	over atomic.Bool
}

func (o *outage) judge(context.Context, troupe.Record) error {
	if !o.over.Load() {
		return troupe.RetryAfter(100*time.Millisecond, errBoom)
	}
	return nil
}

// truncate moves partition 0 to a leader that says, once, that the old leader's log ended at an offset.
func truncate(r *rig.Rig, at int64) {
	r.Fake.ControlKey(kmsg.OffsetForLeaderEpoch.Int16(), func(req kmsg.Request) (kmsg.Response, error, bool) {
		resp := req.ResponseKind().(*kmsg.OffsetForLeaderEpochResponse)
		resp.Topics = []kmsg.OffsetForLeaderEpochResponseTopic{{Topic: r.Topic, Partitions: []kmsg.OffsetForLeaderEpochResponseTopicPartition{{EndOffset: at}}}}
		return resp, nil, true
	})
	rig.Is(r.T, r.Fake.MoveTopicPartition(r.Topic, 0, (r.Fake.LeaderFor(r.Topic, 0)+1)%3), nil)
}

func TestATruncationPassesNoUnfinishedRecord(t *testing.T) {
	t.Parallel()
	for name, evicted := range map[string]bool{"in memory": false, "evicted": true} {
		t.Run(name, func(t *testing.T) {
			forEachKind(t, 1, 100, func(t *testing.T, r *rig.Rig, cfg troupe.Config, kind handlerKind) {
				var sink rig.Sink
				var down outage
				m := r.Start(cfg, kind.handler(&sink, down.judge))
				rig.Await[telemetry.HandlerFailed](m, 1)
				if evicted {
					m.Pause()
					time.Sleep(time.Second)
				}
				truncate(r, 90)
				time.Sleep(3 * time.Second)
				equal(t, "the position", stateOf(m, 0).Position, 0)
				down.over.Store(true)
				m.Resume()
				sink.WaitLen(t, 100)
				m.CatchUp()
				m.Close()
				equal(t, "handled", distinct(sink.Offsets(0)), rig.Range(0, 100))
			})
		})
	}
}

func TestRetentionPassesOnlyTheEvictedRecordsThatItDeleted(t *testing.T) {
	forEachKind(t, 1, 100, func(t *testing.T, r *rig.Rig, cfg troupe.Config, kind handlerKind) {
		// Where the deleted records had all been taken up, the position is not out of range, and no policy applies.
		if kind.name != "each" && kind.name != "actors" {
			cfg.OutOfRange = troupe.Latest
		}
		var sink rig.Sink
		var down outage
		m := r.Start(cfg, kind.handler(&sink, down.judge))
		rig.Await[telemetry.HandlerFailed](m, 1)
		m.Pause()
		time.Sleep(time.Second)
		r.DeleteRecords(r.Topic, 0, 40)
		down.over.Store(true)
		m.Resume()
		m.CatchUp()
		m.Close()
		equal(t, "handled", sorted(sink.Offsets(0)), rig.Range(40, 100))
		equal(t, "the reset", rig.Await[telemetry.OffsetReset](m, 1).To, 40)
	})
}

func TestAResetWaitsForTheAcksOfRecordsThatRetentionDeleted(t *testing.T) {
	virtual(t, 1, 10, func(t *testing.T, r *rig.Rig) {
		var acks rig.Log[*troupe.Ack]
		m := r.Start(r.Config(), troupe.Each(func(ctx context.Context, _ troupe.Record) error {
			acks.Add(troupe.Defer(ctx))
			return nil
		}))
		acks.WaitLen(t, 10)
		m.Pause()
		time.Sleep(time.Second)
		r.Feed(20)
		r.DeleteRecords(r.Topic, 0, 25)
		m.Resume()
		equal(t, "passed", rig.Await[telemetry.OffsetReset](m, 1).Passed, 15)
		all := acks.WaitLen(t, 15)
		equal(t, "the position", stateOf(m, 0).Position, 0)
		for _, ack := range all {
			ack.Done(nil)
		}
		awaitCommit(t, m, 0, 30)
	})
}
