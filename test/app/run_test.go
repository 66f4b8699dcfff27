package app_test

import (
	"context"
	"fmt"
	"net"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/asynkron/protoactor-go/actor"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/troupe-go/troupe"
	"github.com/troupe-go/troupe/internal/rig"
	"github.com/troupe-go/troupe/keyed"
	"github.com/troupe-go/troupe/serde"
	"github.com/troupe-go/troupe/supervisor"
	"github.com/troupe-go/troupe/telemetry/health"
)

func TestConsumersDrainSideBySideAndThenTasksStopInReverse(t *testing.T) {
	virtual(t, func(t *testing.T, r *rig.Rig) {
		app, out := loadOn(r, "consumers: {a: {}, b: {}, c: {}}\ntasks: {first: {}, second: {}, third: {}}"), r.Cluster.Topic(1)
		var busy, stopped rig.Log[string]
		stopping := make(chan struct{})
		for i, name := range []string{"a", "b", "c"} {
			app.Consume(name, troupe.Actors(func(troupe.Partition) troupe.Actor {
				return troupe.Actor{
					Record: func(context.Context, troupe.Record) error { busy.Add(name); return nil },
					Terminate: func(context.Context, troupe.Reason) {
						<-stopping
						time.Sleep(time.Duration(5+i) * time.Second)
						stopped.Add(name)
					},
				}
			}))
		}
		task := func(name string) {
			app.Go(name, func(ctx context.Context) error {
				<-ctx.Done()
				stopped.Add(name)
				app.Client().Send(context.WithoutCancel(ctx), troupe.To(out), troupe.Message{Value: []byte(name)})
				return ctx.Err()
			})
		}
		task("third")
		app.Spawn("first", func() actor.Actor {
			return actor.ReceiveFunc(func(ctx actor.Context) {
				if _, ok := ctx.Message().(*actor.Stopping); ok {
					stopped.Add("first")
				}
			})
		})
		task("second")
		run := start(t, app)
		busy.WaitLen(t, 3*20)
		rig.Equal(t, "ready", health.Options{}.Check(app.Monitor()).Ready, true)

		began := time.Now()
		run.cancel()
		close(stopping)
		stopped.WaitLen(t, 1)
		report := health.Options{}.Check(app.Monitor())
		rig.Equal(t, "live and ready in the drain", []bool{report.Live, report.Ready}, []bool{true, false})
		rig.Is(t, run.result(), nil)
		if took := time.Since(began); took > 8*time.Second {
			t.Errorf("the stop took %v, and the slowest consumer 7s", took)
		}
		rig.Equal(t, "the order", slices.Compact(slices.Clone(stopped.All())), []string{"a", "b", "c", "second", "first", "third"})
		rig.Equal(t, "what the tasks sent last", len(r.ReadAll(out)), 2)
		for _, group := range []string{"a", "b", "c"} {
			rig.Equal(t, "committed", r.Committed(group, r.Topic), r.Ends(r.Topic))
		}
		rig.Equal(t, "left in the monitor", len(app.Monitor().Apps())+len(app.Monitor().Consumers())+len(app.Monitor().Clients()), 0)
		mentions(t, app.Run(t.Context()), "second time")
	})
}

const fragile = "restart: {partition: {max_restarts: 0, on_exhausted: escalate}}\n"

func TestAConsumerRestartsAfterAPassingFailureAndStaysLive(t *testing.T) {
	virtual(t, func(t *testing.T, r *rig.Rig) {
		app := loadOn(r, fragile+"consumers: {flaky: {group: g, restart: {consumer: {backoff: {min: 10s}}}}, steady: {}}")
		var flaky, steady rig.Sink
		var crashed atomic.Bool
		app.Consume("flaky", troupe.Each(func(ctx context.Context, record troupe.Record) error {
			if record.Partition == 0 && record.Offset == 5 && !crashed.Swap(true) {
				troupe.ConsumerOf(ctx).Pause(troupe.TopicPartition{Topic: r.Topic, Partition: 1})
				_ = troupe.ConsumerOf(ctx).SetRateLimit("500/s")
				panic("once")
			}
			return flaky.Handle(ctx, record)
		}))
		app.Consume("steady", steady.Handler())
		run := start(t, app)
		rig.Eventually(t, "it waits for its restart", func() bool {
			return find(app.Snapshot().Tree, "consumers/flaky").State == supervisor.StateRestarting
		})
		first, other, report := app.Consumer("flaky"), app.Consumer("steady"), health.Options{}.Check(app.Monitor())
		rig.Equal(t, "the report", fmt.Sprint(report.Status, " ", report.Consumers[0].Name, report.Live, report.Ready), "failing flakytrue false")
		r.Feed(10)
		steady.Exactly(t, 2, 20)

		rig.Eventually(t, "it has caught up", func() bool { return len(flaky.Offsets(0)) >= 20 })
		rig.Equal(t, "offsets", flaky.Offsets(0), rig.Range(0, 20))
		second := app.Consumer("flaky")
		rig.Equal(t, "new runs", []bool{second != first, app.Consumer("steady") != other}, []bool{true, false})
		rig.Equal(t, "the name, limit and pause", fmt.Sprint(second.Snapshot().Name, second.Snapshot().Flow.RateLimit, second.Snapshot().Partitions[1].State), "flaky500paused")
		rig.Equal(t, "ready", health.Options{}.Check(app.Monitor()).Ready, true)
		rig.Equal(t, "its actors", find(app.Snapshot().Tree, "consumers/flaky/member/manager").State, supervisor.StateRunning)
		rig.Is(t, run.stop(), nil)
	})
}

func TestAFailureThatNoRestartMendsStopsTheApplication(t *testing.T) {
	failing := func(err error) troupe.Handler {
		return troupe.Each(func(context.Context, troupe.Record) error { return err })
	}
	crashing := troupe.Each(func(context.Context, troupe.Record) error { panic(errBroken) })
	for name, c := range map[string]struct {
		settings string
		handler  troupe.Handler
		task     func(context.Context) error
		restarts int64
	}{
		"a terminal error":          {handler: failing(troupe.Terminal(errBroken))},
		"then: stop":                {settings: "failure: {then: stop}\n", handler: failing(errBroken)},
		"a consumer's restarts":     {settings: fragile + "membership: {protocol: consumer}\n", handler: crashing, restarts: 5},
		"a task's terminal error":   {task: func(context.Context) error { return troupe.Terminal(errBroken) }},
		"a task's errors":           {task: func(context.Context) error { return errBroken }, restarts: 2},
		"a task's panics":           {task: func(context.Context) error { panic(errBroken) }, restarts: 2},
		"a task's own cancellation": {task: func(context.Context) error { return fmt.Errorf("%w: %w", errBroken, context.Canceled) }, restarts: 2},
	} {
		t.Run(name, func(t *testing.T) {
			virtual(t, func(t *testing.T, r *rig.Rig) {
				app, path := loadOn(r, c.settings+"consumers: {bad: {}, good: {}}\ntasks: {bad: {max_restarts: 2}}"), "consumers/bad"
				if c.task == nil {
					c.task = idle
				} else {
					c.handler, path = accept, "tasks/bad"
				}
				app.Consume("bad", c.handler)
				app.Consume("good", accept)
				app.Go("bad", c.task)
				err := start(t, app).result()
				rig.Is(t, err, errBroken)
				mentions(t, err, "app/"+path)
				rig.Equal(t, "restarts", app.Client().Snapshot().Counts["actor_restarted"], c.restarts)
				rig.Equal(t, "live", health.Options{}.Check(app.Monitor()).Live, false)
			})
		})
	}
}

func TestRunReportsWhatAStopLeftUndone(t *testing.T) {
	virtual(t, func(t *testing.T, r *rig.Rig) {
		app, release := loadOn(r, "drain_timeout: 2s\nconsumers: {hung: {}}\ntasks: {deaf: {}, failing: {}}"), make(chan struct{})
		defer close(release)
		var called rig.Log[bool]
		app.Consume("hung", troupe.Each(func(context.Context, troupe.Record) error { called.Add(true); <-release; return nil }))
		app.Go("deaf", func(context.Context) error { <-release; return nil })
		app.Go("failing", func(ctx context.Context) error { <-ctx.Done(); return errBroken })
		run := start(t, app)
		called.WaitLen(t, 1)
		err := run.stop()
		rig.Is(t, err, troupe.ErrDrainTimeout)
		rig.Is(t, err, errBroken)
		mentions(t, err, "app/consumers/hung", "app/tasks/deaf", "app/tasks/failing")
	})
}

func TestTasksRunWhileTheBrokersAreDownAndAFailingOneShowsInHealth(t *testing.T) {
	virtual(t, func(t *testing.T, r *rig.Rig) {
		app := loadOn(r, "consumers: {a: {}}\ntasks: {once: {}, flaky: {max_restarts: 1, on_exhausted: hold}}")
		var up atomic.Bool
		app.Config.Dialer = func(ctx context.Context, network, addr string) (net.Conn, error) {
			if !up.Load() {
				return nil, errBroken
			}
			return r.Dial(ctx, network, addr)
		}
		var sink rig.Sink
		var runs atomic.Int32
		app.Consume("a", sink.Handler())
		app.Go("once", func(context.Context) error { runs.Add(1); return nil })
		app.Go("flaky", func(context.Context) error { return errBroken })
		run := start(t, app)
		time.Sleep(2 * time.Minute)
		up.Store(true)
		sink.Exactly(t, 2, 10)
		rig.Eventually(t, "health names the task", func() bool {
			report := health.Options{}.Check(app.Monitor())
			return report.Live && report.Ready && report.Status == health.Failing && report.Apps[0].Restarting[0].Name == "flaky"
		})
		rig.Equal(t, "runs of a task that finished", runs.Load(), 1)
		rig.Is(t, run.stop(), nil)
	})
}

func TestAnActorThatCannotStartDoesNotDelayTheStop(t *testing.T) {
	virtual(t, func(t *testing.T, r *rig.Rig) {
		app := loadOn(r, "consumers: {a: {}}\ntasks: {bad: {backoff: {min: 1h}}}")
		app.Consume("a", accept)
		app.Spawn("bad", func() actor.Actor { panic(errBroken) })
		run := start(t, app)
		rig.Eventually(t, "it has crashed", func() bool { return find(app.Snapshot().Tree, "tasks/bad").Restarts == 1 })
		rig.Equal(t, "ready", health.Options{}.Check(app.Monitor()).Ready, false)
		rig.Is(t, run.stop(), nil)
	})
}

func TestExactlyOnceOutputSurvivesKillsAtEveryLevel(t *testing.T) {
	virtual(t, func(t *testing.T, r *rig.Rig) {
		app, out := loadOn(r, "consumers: {copy: {producer: {transactional_id: copy}}}"), r.Cluster.Topic(1)
		app.Consume("copy", troupe.Each(func(ctx context.Context, record troupe.Record) error {
			time.Sleep(50 * time.Millisecond)
			return troupe.Emit(ctx, record, troupe.To(out), troupe.Message{Value: record.Value})
		}))
		run := start(t, app)
		for _, path := range []string{"app/consumers/copy/member/manager", "app/consumers/copy/member", "app/client/producer", "app/consumers/copy"} {
			r.Feed(10)
			before := r.Committed("copy", r.Topic)[0]
			rig.Eventually(t, "it moves", func() bool { time.Sleep(time.Second / 10); return r.Committed("copy", r.Topic)[0] > before })
			rig.Equal(t, "killing "+path, app.Kill(path), true)
			time.Sleep(time.Minute) // a killed member keeps its partitions for its session
		}
		rig.Equal(t, "restarts", find(app.Snapshot().Tree, "consumers/copy").Restarts, 2)
		rig.Is(t, run.stop(), nil)
		rig.Equal(t, "output", len(r.ReadAll(out)), 2*50)
	})
}

func TestAConsumersOwnProducerSettingsApply(t *testing.T) {
	virtual(t, func(t *testing.T, r *rig.Rig) {
		app, out := loadOn(r, "consumers: {small: {producer: {max_record_bytes: 1KiB}, failure: {then: stop}}}"), r.Cluster.Topic(1)
		app.Consume("small", troupe.Each(func(ctx context.Context, record troupe.Record) error {
			return troupe.Emit(ctx, record, troupe.To(out), troupe.Message{Value: make([]byte, 2048)})
		}))
		mentions(t, start(t, app).result(), "max_record_bytes is 1024")
	})
}

func TestAKeyedActorKeepsItsStateAcrossItsConsumersRestart(t *testing.T) {
	virtual(t, func(t *testing.T, r *rig.Rig) {
		topic := r.Cluster.Topic(1)
		app := loadOn(r, "consumers: {totals: {topics: ["+topic+"]}}")
		totals := keyed.New("totals", serde.JSON[int](), keyed.Actor[int]{
			Record: func(_ context.Context, k *keyed.Key[int], _ troupe.Record) error { k.State++; return nil },
		})
		app.Consume("totals", totals.Handler())
		run := start(t, app)
		for want := 1; want <= 3; want++ {
			r.Produce(&kgo.Record{Topic: topic, Key: []byte("k"), Value: []byte("v")})
			rig.Eventually(t, "it is counted", func() bool { total, _, _ := totals.Get(t.Context(), []byte("k")); return total == want })
			rig.Equal(t, "killed", app.Kill("app/consumers/totals"), true)
			time.Sleep(time.Second / 2)
		}
		rig.Is(t, run.stop(), nil)
	})
}
