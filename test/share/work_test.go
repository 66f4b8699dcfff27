package share_test

import (
	"context"
	"sync/atomic"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"go.uber.org/zap"

	"github.com/troupe-go/troupe"
	"github.com/troupe-go/troupe/deadletter"
	"github.com/troupe-go/troupe/internal/rig"
	"github.com/troupe-go/troupe/telemetry"
	"github.com/troupe-go/troupe/telemetry/health"
)

// longJobs has members come and go while they share one partition of jobs that last three locks.
func longJobs(t *testing.T, q *queue) {
	const members, job = 8, 3 * lock
	cfg := q.config()
	cfg.DrainTimeout = 2 * job
	q.Feed(members + 4)
	var running []*rig.Member
	join := func(n int) {
		began, before := time.Now(), len(q.calls.All())
		for range n {
			running = append(running, q.start(cfg, taking(job)))
		}
		took := q.calls.WaitLen(t, before+n)[before+n-1].at.Sub(began)
		t.Logf("%d new members had work after %v", n, took)
		if q.Fake != nil { // real time is for the log
			atMost(t, "the wait for work", took, 2*time.Second)
		}
	}
	join(1)
	join(3)
	join(members - 4)
	running[0].Stop()
	running[5].Stop()
	join(2)
	running[9].CatchUp()
	workers := map[*troupe.Consumer]bool{}
	for _, c := range q.done.All() {
		workers[c.member] = true
	}
	for _, m := range running {
		m.Stop()
	}
	for _, m := range running {
		m.Close()
	}
	rig.Equal(t, "members that had work", len(workers), len(running))
	q.ranOnce(members + 4)
}

func TestEightMembersShareOnePartitionOfLongJobs(t *testing.T) { virtual(t, 1, longJobs) }

func TestEveryKindOfHandlerFinishesEachRecordOnce(t *testing.T) {
	all := func(ctx context.Context, q *queue, records func(func(troupe.Record) bool)) error {
		for r := range records {
			if err := q.job(atOnce)(ctx, r); err != nil {
				return err
			}
		}
		return nil
	}
	for name, handler := range map[string]func(*queue) troupe.Handler{
		"Each": func(q *queue) troupe.Handler { return troupe.Each(q.job(atOnce)) },
		"Batches": func(q *queue) troupe.Handler {
			return troupe.Batches(func(ctx context.Context, b troupe.Batch) error { return all(ctx, q, b.All()) })
		},
		"Actors": func(q *queue) troupe.Handler {
			return troupe.Actors(func(troupe.Partition) troupe.Actor { return troupe.Actor{Record: q.job(atOnce)} })
		},
		"Collect": func(q *queue) troupe.Handler {
			return troupe.Collect(troupe.Limits{Records: 700, Wait: time.Second}, func(ctx context.Context, c troupe.Collection) error { return all(ctx, q, c.All()) })
		},
		"Defer": func(q *queue) troupe.Handler {
			return troupe.Each(func(ctx context.Context, r troupe.Record) error {
				ack := troupe.Defer(ctx)
				time.AfterFunc(2*lock, func() { ack.Done(q.job(atOnce)(ctx, r)) })
				return nil
			})
		},
	} {
		t.Run(name, func(t *testing.T) {
			virtual(t, 4, func(t *testing.T, q *queue) {
				q.Feed(2500)
				first, second := q.Start(q.config(), handler(q)), q.Start(q.config(), handler(q))
				q.done.WaitLen(t, 10_000)
				first.CatchUp()
				second.CatchUp()
				q.ranOnce(10_000)
			})
		})
	}
}

func TestAMemberLocksOnlyWhatCanStart(t *testing.T) {
	for name, c := range map[string]struct {
		concurrency, maxConcurrency int
		rate                        troupe.Rate
		want                        int
	}{
		"concurrency":     {concurrency: 2, want: 12},
		"max_concurrency": {concurrency: 4, maxConcurrency: 5, want: 5},
		"rate_limit":      {concurrency: 50, rate: "1/s", want: 9},
	} {
		t.Run(name, func(t *testing.T) {
			virtual(t, 6, func(t *testing.T, q *queue) {
				q.Feed(30)
				cfg := q.config()
				cfg.Concurrency, cfg.MaxConcurrency, cfg.RateLimit = c.concurrency, c.maxConcurrency, c.rate
				m, most := q.start(cfg, taking(2*time.Second)), 0
				for range 200 {
					time.Sleep(100 * time.Millisecond)
					locked := 0
					for _, p := range m.Snapshot().Partitions {
						locked += p.Locked
					}
					most = max(most, locked)
				}
				atMost(t, "records locked", most, c.want)
				if c.rate == "" {
					rig.Equal(t, "records locked", most, c.want)
					atMost(t, "jobs short of full speed", 9*c.want-len(q.done.All()), c.want)
				}
				// Brokers take turns. Which of its partitions a broker takes from is its own choice.
				served, leaders := map[int32]bool{}, map[int32]bool{}
				for _, c := range q.calls.All() {
					served[q.Fake.LeaderFor(q.Topic, c.Partition)] = true
				}
				for partition := range int32(q.Partitions) {
					leaders[q.Fake.LeaderFor(q.Topic, partition)] = true
				}
				rig.Equal(t, "brokers that had a turn", served, leaders)
				rig.Equal(t, "records handed back", handedBack(m), 0)
			})
		})
	}
}

func TestRecordsQueuedBehindAJobThatTurnsOutSlowGoToOthers(t *testing.T) {
	virtual(t, 1, func(t *testing.T, q *queue) {
		q.Feed(1000)
		stuck := make(chan struct{})
		first := q.start(q.config(), func(ctx context.Context, r troupe.Record) error {
			if r.Offset == 500 {
				close(stuck)
				return taking(15*time.Second)(ctx, r)
			}
			return nil
		})
		<-stuck
		q.start(q.config(), atOnce)
		time.Sleep(10 * time.Second)
		rig.Equal(t, "records finished", len(q.done.All()), 999)
		own := q.source(first)
		rig.Equal(t, "locked by the first member", own.Locked, 1)
		atMost(t, "records before the slow one that it does not show as handled", 500-int(own.Handled), 0)
		first.CatchUp()
		rig.Equal(t, "calls", len(q.calls.All()), 1000)
	})
}

func TestRecordsQueuedBehindJobsThatHaveAllBecomeSlowAreHandedBack(t *testing.T) {
	virtual(t, 1, func(t *testing.T, q *queue) {
		q.Feed(1000)
		m := q.start(q.config(), func(ctx context.Context, r troupe.Record) error {
			if r.Offset < 500 {
				return nil
			}
			return taking(500*time.Millisecond)(ctx, r)
		})
		rig.Await[telemetry.RecordsHandedBack](m, 1)
		atMost(t, "slow jobs begun by then", len(q.calls.All())-500, 6)
		m.Close()
		rig.Equal(t, "calls", len(q.calls.All()), len(distinct(q.done.All())))
	})
}

func TestACommitWaitsForTheAcksOfAllThatIsFinished(t *testing.T) {
	virtual(t, 1, func(t *testing.T, q *queue) {
		q.Feed(1000)
		p := &plug{dial: q.Dial}
		cfg := q.config()
		cfg.Dialer, cfg.Logger = p.Dial, zap.NewNop()
		died := make(chan struct{})
		first := q.start(cfg, func(ctx context.Context, r troupe.Record) error {
			if r.Offset == 500 {
				rig.Is(t, troupe.ConsumerOf(ctx).Commit(ctx), nil)
				p.cut(true)
				close(died)
				<-ctx.Done()
			}
			return ctx.Err()
		})
		<-died
		first.Stop()
		q.start(q.config(), atOnce).CatchUp()
		rig.Equal(t, "records finished", len(distinct(q.done.All())), 1000)
		rig.Equal(t, "with repeats", len(q.done.All()), 1000)
	})
}

func TestAPauseHandsBackWhatHasNotBegun(t *testing.T) {
	virtual(t, 1, func(t *testing.T, q *queue) {
		q.Feed(1)
		first := q.start(q.config(), func(context.Context, troupe.Record) error { return troupe.RetryAfter(time.Hour, errBroken) })
		rig.Await[telemetry.HandlerFailed](first, 1)
		first.Pause()
		q.Feed(9)
		q.start(q.config(), atOnce).CatchUp()
		rig.Equal(t, "retries", q.retriesOf(0), []int{0, 1})
		rig.Equal(t, "calls", len(q.calls.All()), 11)
	})
}

func TestAnOutageSpendsNoDelivery(t *testing.T) {
	virtual(t, 2, func(t *testing.T, q *queue) {
		q.Feed(50)
		cfg, until := q.config(), time.Now().Add(10*lock)
		cfg.Concurrency = 4
		m := q.start(cfg, func(context.Context, troupe.Record) error {
			if time.Now().Before(until) {
				return troupe.Outage(time.Second, errBroken)
			}
			return nil
		})
		m.CatchUp()
		m.Close()
		rig.Equal(t, "records finished", len(q.done.All()), 100)
		rig.Equal(t, "records handed back", handedBack(m), 0)
		rig.Equal(t, "locks lost", len(rig.Events[telemetry.LocksLost](m)), 0)
	})
}

func TestAPanicSpendsAttemptsAndNoDelivery(t *testing.T) {
	virtual(t, 1, func(t *testing.T, q *queue) {
		q.Feed(20)
		cfg := q.config()
		cfg.Concurrency = 4
		q.start(cfg, func(_ context.Context, r troupe.Record) error {
			if r.Offset == 7 {
				panic("a bug")
			}
			return nil
		}).CatchUp()
		rig.Equal(t, "retries", q.retriesOf(7), []int{0, 1, 2})
		rig.Equal(t, "dead letters", len(q.deadLetters()), 1)
		rig.Equal(t, "records finished", len(distinct(q.done.All())), 19)
	})
}

func TestABadRecordOfABatchIsADeadLetterAlone(t *testing.T) {
	virtual(t, 1, func(t *testing.T, q *queue) {
		q.Feed(100)
		q.Start(q.config(), troupe.Batches(func(ctx context.Context, b troupe.Batch) error {
			if b.FirstOffset() <= 41 && 41 <= b.LastOffset() {
				return errBroken
			}
			for r := range b.All() {
				_ = q.job(atOnce)(ctx, r)
			}
			return nil
		})).CatchUp()
		rig.Equal(t, "the dead letter", q.deadLetters()[0].Offset, 41)
		rig.Equal(t, "records finished", len(q.done.All()), 99)
	})
}

func replays(t *testing.T, q *queue) {
	q.Feed(5)
	var mended atomic.Bool
	m := q.start(q.config(), func(_ context.Context, r troupe.Record) error {
		if r.Offset == 3 && !mended.Load() {
			return troupe.Poison(errBroken)
		}
		return nil
	})
	m.CatchUp()
	mended.Store(true)
	store, err := deadletter.Open(t.Context(), q.config(), deadletter.Options{})
	rig.Is(t, err, nil)
	defer store.Close(t.Context())
	result, err := store.Replay(t.Context(), deadletter.Filter{})
	rig.Is(t, err, nil)
	rig.Equal(t, "entries replayed", result.Closed, 1)
	replayed := q.done.WaitLen(t, 5)[4]
	rig.Equal(t, "the replayed record", []int64{replayed.offset, int64(replayed.retries)}, []int64{3, 1})
}

func TestADeadLetterIsReplayed(t *testing.T) { virtual(t, 1, replays) }

// transactions has markers and aborted records in the log, whose offsets the group must get past.
func transactions(t *testing.T, q *queue) {
	producer := q.Client(kgo.TransactionalID(q.Name("producer")))
	for _, end := range []kgo.TransactionEndTry{kgo.TryCommit, kgo.TryAbort, kgo.TryCommit, kgo.TryAbort} {
		rig.Is(t, producer.BeginTransaction(), nil)
		rig.Is(t, producer.ProduceSync(t.Context(), &kgo.Record{Topic: q.Topic}, &kgo.Record{Topic: q.Topic}).FirstErr(), nil)
		rig.Is(t, producer.EndTransaction(t.Context(), end), nil)
	}
	m := q.start(q.config(), atOnce)
	rig.Eventually(t, "the group is past the last marker", func() bool {
		m.CatchUp()
		return q.source(m).End == 12 && q.source(m).Lag == 0
	})
	q.ranOnce(4)
}

func TestMarkersAndAbortedRecordsArePassed(t *testing.T) { virtual(t, 1, transactions) }

func TestLagAndHealthAreTheGroups(t *testing.T) {
	virtual(t, 1, func(t *testing.T, q *queue) {
		q.Feed(10)
		finish := make(chan struct{})
		work := func(_ context.Context, r troupe.Record) error {
			if r.Offset == 4 {
				<-finish
			}
			return nil
		}
		defer close(finish)
		busy := q.start(q.config(), work)
		q.calls.WaitLen(t, 5)
		idle := q.start(q.config(), work)
		time.Sleep(time.Minute)
		for m, want := range map[*rig.Member]health.Status{busy: health.Stalled, idle: health.Working} {
			p := q.source(m)
			rig.Equal(t, "position, end and lag", []int64{p.Position, p.End, p.Lag}, []int64{4, 10, 1})
			rig.Equal(t, "health", health.Options{}.Consumer(m.Snapshot()).Status, want)
		}
		rig.Equal(t, "records locked", []int{q.source(busy).Locked, q.source(idle).Locked}, []int{1, 0})
		finish <- struct{}{}
		time.Sleep(20 * time.Second)
		rig.Equal(t, "health", health.Options{CaughtUp: true}.Consumer(idle.Snapshot()), health.Consumer{Name: q.Group, Status: health.Idle})
		busy.Pause()
		time.Sleep(time.Second)
		rig.Equal(t, "memory", busy.Snapshot().Memory, 0)
	})
}

func TestAMemberFollowsAChangeOfConcurrency(t *testing.T) {
	virtual(t, 1, func(t *testing.T, q *queue) {
		q.Feed(100)
		cfg := q.config()
		cfg.Concurrency = 4
		m := q.start(cfg, taking(time.Second))
		for _, calls := range []int{9, 2} {
			rig.Is(t, m.SetConcurrency(calls), nil)
			time.Sleep(2600 * time.Millisecond) // not a moment at which jobs end
			rig.Equal(t, "records locked", q.source(m).Locked, calls)
		}
	})
}
