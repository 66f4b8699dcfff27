package share_test

import (
	"context"
	"strconv"
	"sync/atomic"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"go.uber.org/zap"

	"github.com/troupe-go/troupe"
	"github.com/troupe-go/troupe/internal/rig"
	"github.com/troupe-go/troupe/keyed"
	"github.com/troupe-go/troupe/serde"
	"github.com/troupe-go/troupe/telemetry"
)

func TestAKeyedActorIsRefusedForItsProtocolAlone(t *testing.T) {
	virtual(t, 1, func(t *testing.T, q *queue) {
		totals := keyed.New("totals", serde.JSON[int](), keyed.Actor[int]{
			Record: func(context.Context, *keyed.Key[int], troupe.Record) error { return nil },
		})
		_, err := troupe.Start(t.Context(), q.config(), totals.Handler())
		refusal := rig.ErrorAs[*troupe.ConfigError](t, err, "share", "keyed actor")
		rig.Equal(t, "the key refused", refusal.Key, "membership.protocol")
		rig.Equal(t, "the whole error", err.Error(), refusal.Error())
	})
}

func TestAMemberWhoseWorkerCannotRestartLeavesItsRecordsToOthers(t *testing.T) {
	virtual(t, 1, func(t *testing.T, q *queue) {
		q.Feed(3)
		var broken atomic.Bool
		cfg := q.config()
		cfg.Restart.Partition.OnExhausted = troupe.Hold
		q.Start(cfg, troupe.Actors(func(troupe.Partition) troupe.Actor {
			return troupe.Actor{
				Init: func(context.Context) error {
					if broken.Load() {
						return errBroken
					}
					return nil
				},
				Record: func(context.Context, troupe.Record) error { broken.Store(true); panic(errBroken) },
			}
		}))
		rig.Eventually(t, "the worker has crashed", broken.Load)
		q.start(q.config(), atOnce)
		q.done.WaitLen(t, 3)
	})
}

func TestARecordThatCameAfterALaterOneCanBeReleased(t *testing.T) {
	virtual(t, 1, func(t *testing.T, q *queue) {
		q.Feed(2)
		cfg, p := q.config(), &plug{dial: q.Dial}
		cfg.Dialer, cfg.Logger = p.Dial, zap.NewNop()
		q.start(cfg, taking(time.Minute))
		q.calls.WaitLen(t, 1)
		cfg = q.config()
		cfg.Concurrency = 2
		m := q.start(cfg, func(context.Context, troupe.Record) error { return troupe.RetryAfter(time.Hour, errBroken) })
		q.calls.WaitLen(t, 2)
		p.cut(true)
		rig.Await[telemetry.HandlerFailed](m, 2)
		rig.Is(t, m.Release(t.Context(), q.TP(0), 0, troupe.DeadLetter), nil)
		rig.Equal(t, "the dead letter's offset", rig.Await[telemetry.DeadLettered](m, 1).Offset, 0)
	})
}

// Under max_concurrency brokers take turns, and the others wait for the one whose fetch is out.
func TestASessionThatIsKilledHoldsUpNoOtherBroker(t *testing.T) {
	virtual(t, 3, func(t *testing.T, q *queue) {
		for partition := range int32(3) {
			rig.Is(t, q.Fake.MoveTopicPartition(q.Topic, partition, partition), nil)
		}
		cfg := q.config()
		cfg.MaxConcurrency, cfg.Logger = 1, zap.NewNop()
		cfg.Restart.Connection = troupe.RestartPolicy{OnExhausted: troupe.Hold, Backoff: troupe.Backoff{Min: time.Millisecond, Max: time.Millisecond}}
		m := q.start(cfg, taking(time.Second)) // quick jobs would be fetched ahead, from all brokers at once
		for round := 1; round <= 12; round++ {
			q.Feed(1)
			q.done.Wait(t, "every record", func(done []call) bool { return len(distinct(done)) == 3*round })
			time.Sleep(time.Second + time.Duration(round)*37*time.Millisecond) // at another point of the turns
			rig.Equal(t, "killed", m.Kill("consumer/shares/session "+strconv.Itoa(round%3)), true)
		}
	})
}

// A partition that had a backlog is left out of the fetches that look at idle ones, such as a replay topic's.
// Under max_concurrency an idle member's brokers wait so long for their turns that such a look is always due.
func TestAResumedPartitionGetsItsTurnBesideIdleOnes(t *testing.T) {
	virtual(t, 24, func(t *testing.T, q *queue) {
		cfg := q.config()
		cfg.MaxConcurrency, cfg.Failure.Then = 1, troupe.DeadLetter
		first := troupe.TopicPartition{Topic: q.Topic}
		m := q.Start(cfg, troupe.Batches(func(ctx context.Context, b troupe.Batch) error {
			for r := range b.All() {
				if r.Offset == 0 {
					troupe.ConsumerOf(ctx).Pause(first)
				}
				q.done.Add(call{offset: r.Offset})
			}
			return nil
		}))
		send := func() { q.Produce(&kgo.Record{Topic: q.Topic}) }
		send()
		q.done.Wait(t, "the first record", func(done []call) bool { return len(done) == 1 })
		time.Sleep(time.Minute)
		send()
		m.Resume(first)
		time.Sleep(5 * time.Second)
		rig.Equal(t, "records finished", len(q.done.All()), 2)
	})
}
