package share_test

import (
	"context"
	"fmt"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/troupe-go/troupe"
	"github.com/troupe-go/troupe/internal/rig"
	"github.com/troupe-go/troupe/telemetry"
	"github.com/troupe-go/troupe/telemetry/health"
)

// A disconnect spends a delivery of all that the member holds, and the broker drops a record after its last.
func TestARecordThatKillsItsProcessIsADeadLetterAndItsNeighboursAreNot(t *testing.T) {
	for _, c := range []struct{ concurrency, poison int }{{1, 0}, {1, 25}, {16, 0}, {16, 7}, {16, 15}, {64, 39}} {
		t.Run(fmt.Sprint(c), func(t *testing.T) {
			virtual(t, 1, func(t *testing.T, q *queue) {
				q.Feed(40)
				rig.Equal(t, "deaths", q.outlivePoison(c.concurrency, int64(c.poison)), 3)
				q.onlyPoisonIsDead(40, int64(c.poison))
				rig.Equal(t, "retries", q.retriesOf(int64(c.poison)), []int{0, 1, 2})
			})
		})
	}
}

// A release and a clean close spend a delivery too.
func TestDeploysBringNoRecordNearTheDeliveryLimit(t *testing.T) {
	for _, job := range []time.Duration{time.Millisecond, 2 * time.Second} {
		t.Run(job.String(), func(t *testing.T) {
			virtual(t, 1, func(t *testing.T, q *queue) {
				records := min(6000, int(100*time.Second/job))
				q.Feed(records)
				for range 8 {
					members := []*rig.Member{q.start(q.config(), taking(job)), q.start(q.config(), taking(job)), q.start(q.config(), taking(job))}
					time.Sleep(200 * time.Millisecond)
					for _, m := range members {
						m.Stop()
					}
					for _, m := range members {
						m.Close()
					}
				}
				cfg := q.config()
				cfg.Concurrency = 8
				q.start(cfg, taking(job)).CatchUp()
				rig.Equal(t, "calls", len(q.calls.All()), records)
				rig.Equal(t, "records finished", len(distinct(q.done.All())), records)
				atMost(t, "earlier deliveries", slices.MaxFunc(q.calls.All(), func(a, b call) int { return a.retries - b.retries }).retries, 2)
			})
		})
	}
}

func TestMembersThatStopTogetherDoNotPassARecordAround(t *testing.T) {
	virtual(t, 1, func(t *testing.T, q *queue) {
		var members []*rig.Member
		for range 8 {
			members = append(members, q.start(q.config(), func(context.Context, troupe.Record) error { return troupe.RetryAfter(time.Hour, errBroken) }))
		}
		q.Feed(1)
		time.Sleep(5100 * time.Millisecond)
		for _, m := range members {
			m.Stop()
		}
		for _, m := range members {
			m.Close()
		}
		q.start(q.config(), atOnce).CatchUp()
		rig.Equal(t, "retries", q.retriesOf(0), []int{0, 1})
	})
}

// The broker hands out nothing more than 2,000 offsets past the oldest unfinished one.
func TestAFailingRecordDoesNotStallThePartition(t *testing.T) {
	virtual(t, 1, func(t *testing.T, q *queue) {
		q.Feed(5000)
		q.start(q.config(), func(_ context.Context, r troupe.Record) error {
			if r.Offset == 0 {
				return errBroken
			}
			return nil
		}).CatchUp()
		rig.Equal(t, "records finished", len(q.done.All()), 4999)
		rig.Equal(t, "attempts of the dead letter", q.deadLetters()[0].Attempts, 3)
	})
}

func TestAWindowThatAnotherMemberKeepsFullIsAStall(t *testing.T) {
	virtual(t, 1, func(t *testing.T, q *queue) {
		q.Feed(1)
		q.start(q.config(), func(context.Context, troupe.Record) error { return troupe.RetryAfter(time.Hour, errBroken) })
		q.calls.WaitLen(t, 1)
		other := q.start(q.config(), atOnce)
		for range 3 {
			q.Feed(1000)
		}
		time.Sleep(time.Minute)
		rig.Equal(t, "health", health.Options{}.Consumer(other.Snapshot()).Status, health.Stalled)
	})
}

// A released record would come back at once.
func TestABackoffKeepsTheLock(t *testing.T) {
	virtual(t, 1, func(t *testing.T, q *queue) {
		q.Feed(1)
		cfg := q.config()
		cfg.Failure.Backoff = troupe.Backoff{Min: 4 * lock, Max: 4 * lock}
		fail := func(context.Context, troupe.Record) error { return errBroken }
		q.start(cfg, fail)
		q.start(cfg, fail).CatchUp()
		calls := q.calls.All()
		rig.Equal(t, "retries", q.retriesOf(0), []int{0, 1, 2})
		rig.Equal(t, "whether another member made one", calls[1].member != calls[0].member || calls[2].member != calls[0].member, false)
		atMost(t, "the lock, against the time that they took", 2*lock, calls[2].at.Sub(calls[0].at))
	})
}

// One bad range undoes all of a partition's acks in the request.
func TestALostLockCostsNoOtherRecordItsAck(t *testing.T) {
	virtual(t, 1, func(t *testing.T, q *queue) {
		q.Feed(9)
		var refusals atomic.Int32
		q.Fake.ControlKey(kmsg.ShareAcknowledge.Int16(), func(r kmsg.Request) (kmsg.Response, error, bool) {
			q.Fake.KeepControl()
			for _, topic := range r.(*kmsg.ShareAcknowledgeRequest).Topics {
				batches := topic.Partitions[0].AcknowledgementBatches
				for i, b := range batches {
					// kfake refuses a range that it has not handed out, as a broker does one that has expired.
					if b.FirstOffset == 4 && b.LastOffset == 4 && b.AcknowledgeTypes[0] == 1 {
						batches[i].FirstOffset, batches[i].LastOffset = 1000, 1000
						refusals.Add(1)
					}
				}
			}
			return nil, nil, false
		})
		cfg := q.config()
		cfg.Concurrency = 9
		m := q.start(cfg, func(ctx context.Context, r troupe.Record) error {
			return taking(time.Duration(1+r.Offset%2*20)*100*time.Millisecond)(ctx, r)
		})
		q.calls.WaitLen(t, 9)
		m.Pause() // so that acks go in no fetch
		lost := rig.Await[telemetry.LocksLost](m, 1)
		q.done.WaitLen(t, 9)
		rig.Is(t, m.Commit(t.Context()), nil)
		time.Sleep(6 * time.Second)
		rig.Equal(t, "the lock lost", []int64{lost.Offset, int64(lost.Records)}, []int64{4, 1})
		rig.Equal(t, "lag", q.source(m).Lag, 1)
		atMost(t, "two, against the requests refused", 2, int(refusals.Load()))
		q.ranOnce(9)
	})
}

// Acks cannot pass a waiting fetch, and may not take another connection.
func TestAcksDoNotWaitLongBehindAFetch(t *testing.T) {
	virtual(t, 1, func(t *testing.T, q *queue) {
		cfg := q.config()
		cfg.Concurrency, cfg.Fetch.MaxWait = 2, time.Minute
		m := q.start(cfg, taking(160*time.Millisecond))
		m.CatchUp()
		var acks rig.Log[time.Time]
		q.Fake.ControlKey(kmsg.ShareFetch.Int16(), func(r kmsg.Request) (kmsg.Response, error, bool) {
			q.Fake.KeepControl()
			for _, topic := range r.(*kmsg.ShareFetchRequest).Topics {
				if len(topic.Partitions[0].AcknowledgementBatches) > 0 {
					acks.Add(time.Now())
				}
			}
			return nil, nil, false
		})
		q.Feed(1)
		atMost(t, "the ack's wait", acks.WaitLen(t, 1)[0].Sub(q.done.All()[0].at), 20*time.Millisecond)
		m.CatchUp()
		q.ranOnce(1)
	})
}

// Opening a session again on the same connection keeps the locks.
func TestASessionThatIsOpenedAgainKeepsItsJobs(t *testing.T) {
	virtual(t, 1, func(t *testing.T, q *queue) {
		q.Feed(1)
		m := q.start(q.config(), taking(3*lock))
		q.calls.WaitLen(t, 1)
		var refused atomic.Bool
		q.Fake.ControlKey(kmsg.ShareAcknowledge.Int16(), func(r kmsg.Request) (kmsg.Response, error, bool) {
			resp := r.ResponseKind().(*kmsg.ShareAcknowledgeResponse)
			resp.ErrorCode = kerr.InvalidShareSessionEpoch.Code
			refused.Store(true)
			return resp, nil, true
		})
		m.CatchUp()
		rig.Equal(t, "the session was refused", refused.Load(), true)
		q.ranOnce(1)
	})
}

// losesLock has a fault take the lock of a running job.
func losesLock(t *testing.T, q *queue, fault func(*rig.Member, *plug)) {
	q.Feed(1)
	cfg, p := q.config(), &plug{dial: q.Dial}
	cfg.Dialer = p.Dial
	var causes rig.Log[error]
	m := q.start(cfg, func(ctx context.Context, r troupe.Record) error {
		if len(q.calls.All()) > 1 {
			return nil
		}
		causes.Add(taking(time.Hour)(ctx, r))
		return nil // a success that comes too late counts for nothing
	})
	q.calls.WaitLen(t, 1)
	fault(m, p)
	rig.Is(t, causes.WaitLen(t, 1)[0], troupe.ErrLockLost)
	m.CatchUp()
	rig.Equal(t, "calls", len(q.calls.All()), 2)
	rig.Equal(t, "restarts", q.source(m).Restarts, 0)
}

func TestALostLockCancelsTheCall(t *testing.T) {
	leader := func(q *queue) int32 { return q.Fake.LeaderFor(q.Topic, 0) }
	for name, fault := range map[string]func(*queue, *rig.Member, *plug){
		"the connection closes": func(_ *queue, _ *rig.Member, p *plug) { p.cut(false) },
		"the session's actor is killed": func(q *queue, m *rig.Member, _ *plug) {
			rig.Equal(q.t, "killed", m.Kill(fmt.Sprint("consumer/shares/session ", leader(q))), true)
		},
		"the leader moves": func(q *queue, _ *rig.Member, _ *plug) {
			rig.Is(q.t, q.Fake.MoveTopicPartition(q.Topic, 0, (leader(q)+1)%3), nil)
		},
		"the broker is silent": func(q *queue, _ *rig.Member, _ *plug) {
			q.Fake.ControlKey(kmsg.ShareAcknowledge.Int16(), func(kmsg.Request) (kmsg.Response, error, bool) {
				q.Fake.DropControl()
				q.Fake.SleepControl(func() { time.Sleep(2 * lock) })
				return nil, nil, false
			})
		},
	} {
		t.Run(name, func(t *testing.T) {
			virtual(t, 1, func(t *testing.T, q *queue) { losesLock(t, q, func(m *rig.Member, p *plug) { fault(q, m, p) }) })
		})
	}
}

func TestAJobThatOutlastsTheDrainIsHandedBack(t *testing.T) {
	virtual(t, 1, func(t *testing.T, q *queue) {
		q.Feed(1)
		m := q.start(q.config(), taking(time.Hour))
		q.calls.WaitLen(t, 1)
		m.Stop()
		rig.Is(t, m.Result(), troupe.ErrDrainTimeout)
		q.start(q.config(), atOnce).CatchUp()
		rig.Equal(t, "retries", q.retriesOf(0), []int{0, 1})
	})
}

func TestAStopWhoseAcksAreLostSaysSo(t *testing.T) {
	virtual(t, 1, func(t *testing.T, q *queue) {
		q.Feed(1)
		cfg, p := q.config(), &plug{dial: q.Dial}
		cfg.Dialer = p.Dial
		m := q.start(cfg, taking(900*time.Millisecond))
		q.calls.WaitLen(t, 1)
		m.Stop()
		time.Sleep(800 * time.Millisecond)
		p.cut(true)
		mentions(t, m.Result(), "acknowledging records of "+q.TP(0).String())
	})
}

func TestABatchThatCannotBeReadIsHeldAndNotDropped(t *testing.T) {
	virtual(t, 1, func(t *testing.T, q *queue) {
		q.Produce(&kgo.Record{Topic: q.Topic, Value: make([]byte, 8<<10)})
		cfg := q.config()
		cfg.MaxBatchBytes = troupe.KiB
		m := q.start(cfg, atOnce)
		mentions(t, rig.Await[telemetry.PartitionHeld](m, 1).Err, "max_batch_bytes")
		time.Sleep(10 * lock)
		rig.Equal(t, "state", q.source(m).State, telemetry.Held)
		m.Close()
		q.start(q.config(), atOnce).CatchUp()
		rig.Equal(t, "retries", q.retriesOf(0), []int{1})
	})
}

func TestDeferredRecordsStayWithinTheMemoryLimit(t *testing.T) {
	virtual(t, 1, func(t *testing.T, q *queue) {
		for range 60 {
			q.Produce(&kgo.Record{Topic: q.Topic, Value: make([]byte, 50<<10)})
		}
		cfg := q.config()
		cfg.MemoryLimit, cfg.MaxBatchRecords = troupe.MiB, 2
		var most atomic.Int64
		q.Start(cfg, troupe.Collect(troupe.Limits{Records: 60, Wait: time.Hour}, func(ctx context.Context, c troupe.Collection) error {
			most.Store(max(most.Load(), int64(troupe.ConsumerOf(ctx).Snapshot().Memory)))
			for r := range c.All() {
				_ = q.job(atOnce)(ctx, r)
			}
			return nil
		}))
		q.done.WaitLen(t, 48)
		atMost(t, "memory", int(most.Load()), int(troupe.MiB))
	})
}

func TestARestartOfTheManagerLosesNoRecord(t *testing.T) {
	virtual(t, 2, func(t *testing.T, q *queue) {
		q.Feed(10)
		m := q.start(q.config(), taking(time.Second))
		q.done.WaitLen(t, 4)
		rig.Equal(t, "killed", m.Kill("consumer/member/manager") && m.Kill("consumer/shares/router"), true)
		q.done.Wait(t, "every record", func(done []call) bool { return len(distinct(done)) == 20 })
		m.CatchUp()
	})
}
