package consumer_test

import (
	"context"
	"fmt"
	"runtime"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/asynkron/protoactor-go/actor"

	"github.com/troupe-go/troupe"
	"github.com/troupe-go/troupe/internal/rig"
	"github.com/troupe-go/troupe/supervisor"
	"github.com/troupe-go/troupe/telemetry"
)

// counting builds actors that count records, add casts to the count and answer calls with it.
func counting(steps *rig.Log[string], record func(context.Context, troupe.Record) error) troupe.Handler {
	return troupe.Actors(func(p troupe.Partition) troupe.Actor {
		count := 0
		return troupe.Actor{
			Init:      func(context.Context) error { steps.Add(fmt.Sprint("init at ", p.Position())); return nil },
			Record:    func(ctx context.Context, r troupe.Record) error { count++; return record(ctx, r) },
			Cast:      func(_ context.Context, n any) error { count += n.(int); return nil },
			Call:      func(context.Context, any) (any, error) { return count, nil },
			Terminate: func(_ context.Context, why troupe.Reason) { steps.Add(string(why)) },
		}
	})
}

func nothing(context.Context, troupe.Record) error { return nil }

func TestAnActorTakesRecordsCallsAndCastsOneAtATime(t *testing.T) {
	r := fed(t, 1, 2000)
	cfg := r.Config()
	cfg.Concurrency = 8 // which does not apply, or the race detector would object
	var steps rig.Log[string]
	m := r.Start(cfg, counting(&steps, nothing))
	steps.WaitLen(t, 1)
	var casters sync.WaitGroup
	for range 100 {
		casters.Go(func() {
			if err := m.Cast(t.Context(), r.TP(0), 10); err != nil {
				t.Error(err)
			}
		})
	}
	casters.Wait()
	m.CatchUp()
	count, err := m.Call(t.Context(), r.TP(0), "count")
	is(t, err, nil)
	equal(t, "count", count, 3000)
	_, err = m.Call(t.Context(), r.TP(1), "count")
	is(t, err, troupe.ErrNotOwned)
	m.Close()
	is(t, m.Cast(t.Context(), r.TP(0), 1), troupe.ErrStopped)
	equal(t, "steps", steps.All(), []string{"init at 0", "shutdown"})
}

func TestACrashBuildsANewActor(t *testing.T) {
	r := fed(t, 1, 10)
	var steps rig.Log[string]
	m := r.Start(r.Config(), counting(&steps, func(ctx context.Context, rec troupe.Record) error {
		if rec.Offset == 4 && troupe.Retries(ctx) == 0 {
			panic(errBoom)
		}
		return nil
	}))
	m.CatchUp()
	count, _ := m.Call(t.Context(), r.TP(0), "count")
	equal(t, "count", count, 6)
	is(t, m.Cast(t.Context(), r.TP(0), "not a number"), nil)
	equal(t, "steps", steps.WaitLen(t, 5), []string{"init at 0", "crashed", "init at 4", "crashed", "init at 10"})
}

func TestTerminateTellsRevokedFromLost(t *testing.T) {
	r := fed(t, 2, 1)
	var steps rig.Log[string]
	m := r.Start(r.Config(), counting(&steps, nothing))
	m.CatchUp()
	r.Start(r.Config(), troupe.Each(nothing))
	equal(t, "reason", steps.WaitLen(t, 3)[2], "revoked")
	rig.Await[telemetry.Revoked](m, 1)
	m.Kill("consumer/member/manager")
	equal(t, "reason", steps.WaitLen(t, 4)[3], "lost")
}

func TestInitChoosesTheStart(t *testing.T) {
	r := fed(t, 1, 10)
	var sink rig.Sink
	m := r.Start(r.Config(), troupe.Actors(func(p troupe.Partition) troupe.Actor {
		return troupe.Actor{Init: func(context.Context) error { return p.SeekTo(6) }, Record: sink.Handle}
	}))
	m.CatchUp()
	equal(t, "handled", sink.Offsets(0), rig.Range(6, 10))
}

func TestAFailingInitOrTerminateLosesNothing(t *testing.T) {
	for name, fail := range map[string]func() error{"error": boom, "panic": panics, "goexit": func() error { runtime.Goexit(); return nil }} {
		t.Run(name, func(t *testing.T) {
			r := fed(t, 1, 10)
			var sink rig.Sink
			var inits, terminates atomic.Int32
			m := r.Start(r.Config(), troupe.Actors(func(troupe.Partition) troupe.Actor {
				return troupe.Actor{
					Init: func(context.Context) error {
						if inits.Add(1) <= 2 {
							return fail()
						}
						return nil
					},
					Record:    sink.Handle,
					Terminate: func(context.Context, troupe.Reason) { terminates.Add(1); _ = fail() },
				}
			}))
			sink.Exactly(t, 1, 10)
			m.Close()
			equal(t, "calls of Terminate, which follows no failed Init", terminates.Load(), 1)
			equal(t, "committed", r.Offsets()[0], 10)
		})
	}
}

func TestAnActorThatCannotWorkStopsTheConsumer(t *testing.T) {
	for want, a := range map[string]troupe.Actor{
		"exactly one of Record and Batch": {},
		"boom":                            {Record: nothing, Init: func(context.Context) error { return troupe.Terminal(errBoom) }},
	} {
		t.Run(want, func(t *testing.T) {
			r := fed(t, 1, 1)
			err := r.Start(r.Config(), troupe.Actors(func(troupe.Partition) troupe.Actor { return a })).Result()
			if err == nil || !strings.Contains(err.Error(), want) {
				t.Fatalf("got the error %v", err)
			}
		})
	}
}

func TestTimersFireUnlessStoppedOrTheirActorIsGone(t *testing.T) {
	virtual(t, 1, 1, func(t *testing.T, r *rig.Rig) {
		var fired rig.Log[any]
		built := 0
		m := r.Start(r.Config(), troupe.Actors(func(p troupe.Partition) troupe.Actor {
			built++
			p.After(time.Second, "stopped")()
			p.After(2*time.Second, built)
			return troupe.Actor{
				Record: failingAt(func() error {
					if built == 1 {
						panic(errBoom)
					}
					return nil
				}, 0),
				Cast: func(_ context.Context, msg any) error { fired.Add(msg); return nil },
			}
		}))
		time.Sleep(10 * time.Second)
		equal(t, "fired", fired.All(), []any{2})
		_, err := m.Call(t.Context(), r.TP(0), "anyone?")
		is(t, err, troupe.ErrNoCallback)
	})
}

func TestCommitAfterCommitsBeforeTheNextRecord(t *testing.T) {
	for _, concurrency := range []int{1, 4} {
		t.Run(fmt.Sprint(concurrency), func(t *testing.T) {
			r := fed(t, 1, 10)
			cfg := r.Config()
			cfg.Commit.Manual, cfg.Concurrency = true, concurrency
			var committed rig.Log[int64]
			m := r.Start(cfg, troupe.Each(func(ctx context.Context, rec troupe.Record) error {
				committed.Add(troupe.ConsumerOf(ctx).Snapshot().Partitions[0].Committed)
				if p, _ := troupe.PartitionOf(ctx); rec.Offset%4 == 3 {
					p.CommitAfter()
				}
				return nil
			}))
			equal(t, "committed at each record", committed.WaitLen(t, 10), []int64{0, 0, 0, 0, 4, 4, 4, 4, 8, 8})
			m.Close()
			equal(t, "committed", r.Offsets()[0], 8)
		})
	}
}

func TestMiddlewareWrapsInOrder(t *testing.T) {
	r := fed(t, 1, 1)
	var steps rig.Log[string]
	named := func(name string) troupe.Middleware {
		return func(_ troupe.Partition, next troupe.Actor) troupe.Actor {
			a := next
			a.Record = func(ctx context.Context, rec troupe.Record) error { steps.Add(name); return next.Record(ctx, rec) }
			return a
		}
	}
	handler := troupe.Each(func(context.Context, troupe.Record) error { steps.Add("handler"); return nil })
	r.Start(r.Config(), handler.With(named("outer"), named("inner")))
	equal(t, "steps", steps.WaitLen(t, 3), []string{"outer", "inner", "handler"})
}

func TestEachTopicGetsItsOwnHandler(t *testing.T) {
	r := fed(t, 1, 5)
	other := r.Cluster.Topic(1)
	r.Fill(other, 1, 3)
	cfg := r.Config()
	cfg.Topics = append(cfg.Topics, other)
	var first, rest rig.Sink
	_, err := troupe.Start(t.Context(), cfg, troupe.PerTopic(map[string]troupe.Handler{r.Topic: first.Handler()}))
	if err == nil || !strings.Contains(err.Error(), other) {
		t.Fatalf("a topic with no handler gave the error %v", err)
	}
	r.Start(cfg, troupe.PerTopic(map[string]troupe.Handler{r.Topic: first.Handler(), "*": allOrNothing(&rest, nothing)})).CatchUp()
	first.Exactly(t, 1, 5)
	rest.Exactly(t, 1, 3)
}

func TestAHandlerHandsWorkToTheApplicationsOwnActors(t *testing.T) {
	r := fed(t, 2, 100)
	type job struct {
		record troupe.Record
		ack    *troupe.Ack
	}
	var sink rig.Sink
	cfg := r.Config()
	cfg.ActorSystem = supervisor.NewSystem(nil)
	defer cfg.ActorSystem.Shutdown()
	root := cfg.ActorSystem.Root
	pid := root.Spawn(actor.PropsFromFunc(func(ctx actor.Context) {
		if j, ok := ctx.Message().(job); ok {
			sink.Add(j.record)
			j.ack.Done(nil)
		}
	}))
	handler := troupe.Each(func(ctx context.Context, rec troupe.Record) error {
		root.Send(pid, job{rec, troupe.Defer(ctx)})
		return nil
	})
	// The system outlives a consumer, and can run the next.
	for n := 100; n <= 200; n += 100 {
		m := r.Start(cfg, handler)
		sink.Exactly(t, 2, n)
		m.Close()
		equal(t, "committed", r.Offsets(), r.Ends(r.Topic))
		r.Feed(100)
	}
}
